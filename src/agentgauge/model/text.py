"""Text handling that all layers share: clipping what is too long, and filling placeholders."""

import re
from collections.abc import Mapping, Sequence

from agentgauge.model.reason import Reason, map_quoted

OUTPUT_LIMIT = 1 << 20


CUT_MARK = re.compile(r"\n\[\.\.\. ([0-9][0-9,]{0,20}) (characters|bytes) cut \.\.\.\]\n")
_LEAD_IN, _LEAD_IN_LINES = 200, 3  # the most that is kept before a focus


def _mark(count: int, unit: str) -> str:
    return f"\n[... {count:,} {unit} cut ...]\n"


def _mark_for(cut: str) -> str:
    """What stands for a part of a text. It also counts what earlier cuts within that part left out."""
    earlier = CUT_MARK.findall(cut)
    count, rest = sum(int(number.replace(",", "")) for number, _ in earlier), CUT_MARK.sub("", cut)
    if any(unit == "bytes" for _, unit in earlier):
        return _mark(count + len(rest.encode(errors="replace")), "bytes")
    return _mark(count + len(rest), "characters") if cut else ""


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    if isinstance(text, Reason):
        return map_quoted(text, lambda value: clip(value, limit))
    half = limit // 2
    return text[:half] + _mark_for(text[half : len(text) - half]) + text[len(text) - half :]


def clip_around(text: str, focus: str, limit: int) -> str:
    """A long text from just before `focus` on. Where that is missing or near the start, as `clip` does."""
    at = text.find(focus)
    if at <= 2 * _LEAD_IN and text.count("\n", 0, max(0, at)) <= _LEAD_IN_LINES * 2:
        return clip(text, limit)
    start = at - len("\n".join(text[max(0, at - _LEAD_IN) : at].split("\n")[-_LEAD_IN_LINES:]))
    return _mark_for(text[:start]) + text[start : start + limit] + _mark_for(text[start + limit :])


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of what both begin with."""
    unlike = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))


class ClippedStream:
    """Collects a stream of any length in flat memory."""

    def __init__(self, limit: int = OUTPUT_LIMIT) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self.cut_bytes = 0

    def feed(self, chunk: bytes) -> None:
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = len(self._tail) - self._half
        if excess > 0:
            del self._tail[:excess]
            self.cut_bytes += excess

    def text(self) -> str:
        mark = _mark(self.cut_bytes, "bytes").encode() if self.cut_bytes else b""
        return (self._head + mark + self._tail).decode(errors="replace")


_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}|\$([A-Za-z_][A-Za-z0-9_]*)")


def fill(text: str, placeholders: Mapping[str, str], variables: Mapping[str, str] | None = None) -> str:
    """Replace known `{placeholders}` and `$VARIABLES` in one pass; all else stays as written."""

    def value(match: re.Match[str]) -> str:
        known = placeholders if match[1] else variables or {}
        return known.get(match[1] or match[2], match[0])

    return _PLACEHOLDER.sub(value, text)


def is_generated(task_id: str) -> bool:
    """Whether the id says nothing about its task, as that of a table's row or of a trace."""
    return bool(re.fullmatch(r"q-[0-9a-f]{10}(?:-\d+)?|(?:row-)?\d+|[0-9a-f-]{32,36}", task_id))


def task_name(task_id: str, title: str) -> str:
    """The id, and the title too if the id is generated."""
    return f"{task_id} “{title}”" if title and is_generated(task_id) else task_id
