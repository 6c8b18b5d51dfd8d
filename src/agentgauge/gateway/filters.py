"""What is taken out of a reply on its way to the agent, however its bytes are split."""

import re
from collections.abc import Sequence

from agentgauge.support.loose_json import DECODER

EVENT_END = re.compile(rb"\n\r?\n|\r\r")
_LONGEST_HELD_EVENT = 64 << 10
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')


class KeyMask:
    """Masks keys. The end of a chunk that could be the start of one waits for the next chunk."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._keys = keys
        self._held = b""

    def feed(self, chunk: bytes, *, last: bool) -> bytes:
        data = self._held + chunk
        for key in self._keys:
            data = data.replace(key, b"*" * len(key))
        end = len(data) if last else min((_start_of_key(data, key) for key in self._keys), default=len(data))
        self._held = data[end:]
        return data[:end]


def _start_of_key(data: bytes, key: bytes) -> int:
    start = data.find(key[0], max(0, len(data) - len(key)))
    while start >= 0 and not key.startswith(data[start:]):
        start = data.find(key[0], start + 1)
    return len(data) if start < 0 else start


class UsageEventFilter:
    """Drops the event of a chat stream that holds only usage. Agents that did not ask for it crash on it."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, chunk: bytes, *, last: bool) -> bytes:
        data, kept, start = self._held + chunk, [], 0
        ends = [found.end() for found in EVENT_END.finditer(data)]
        if last or len(data) - (ends[-1] if ends else 0) > _LONGEST_HELD_EVENT:
            ends.append(len(data))
        for end in ends:
            if not _is_only_usage(event := data[start:end]):
                kept.append(event)
            start = end
        self._held = data[start:]
        return b"".join(kept)


def _is_only_usage(event: bytes) -> bool:
    if not _HAS_USAGE.search(event):
        return False
    try:
        data = DECODER.decode(event.partition(b"data:")[2].decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return isinstance(data, dict) and not data.get("choices") and not data.get("error")
