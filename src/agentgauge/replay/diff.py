"""Says in a few lines how a request differs from the recorded one that it is most like."""

import difflib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from agentgauge.model.replay import Divergence
from agentgauge.model.text import shared_length
from agentgauge.replay.matching import Reading, RequestPart
from agentgauge.replay.noise import Noise, Place

_MOST_LINES = 6  # of each side
_COMPARED_LINES = 200
_WIDTH = 160
_LEAD = 50  # characters before the first that differs
_UNSHOWN = frozenset({"role", "type", "tool_call_id", "tool_use_id", "call_id", "id"})
_TEXT_FIELDS = frozenset({"", "content", "text", "output", "parts"})


def divergence(number: int, pairs: Iterable[tuple[Reading, Reading]], noise: Noise) -> Divergence:
    """Of request `number`, which `pairs` hold beside each recorded request that it could have been."""
    then, now = max(pairs, key=lambda pair: _likeness(*pair))
    # An id that is noise by itself may still not pair off with its other mentions.
    strict = _differences(then, now, lambda old, new, _: old == new)
    where, old, new = next(itertools.chain(_differences(then, now, noise.is_same), strict), ("", [], []))
    return Divergence(request=number, where=where, diff=text_diff(old, new))


def last_message(request: Reading) -> list[str]:
    return list(_lines((request.messages or [request.fields["path"]])[-1].value))


def _likeness(then: Reading, now: Reading) -> tuple[bool, int, int, int]:
    messages, fields = (
        len({part.text for part in old} & {part.text for part in new})
        for old, new in ((then.messages, now.messages), (then.fields.values(), now.fields.values()))
    )
    is_same_path = then.fields["path"].text == now.fields["path"].text
    return is_same_path, -abs(len(then.messages) - len(now.messages)), messages, fields


def _differences(
    then: Reading, now: Reading, is_same: Callable[[str, str, Place], bool]
) -> Iterator[tuple[str, list[str], list[str]]]:
    names = sorted(now.fields | then.fields, key=lambda name: name.startswith("header "))
    pairs = [(name, then.fields.get(name), now.fields.get(name)) for name in names]
    for number, (old, new) in enumerate(itertools.zip_longest(then.messages, now.messages), 1):
        pairs.append((_message_name(number, new or old), old, new))
    for where, old, new in pairs:
        if old and new and is_same(old.text, new.text, old.place):
            continue
        before, after = (list(_lines(part.value)) if part else [] for part in (old, new))
        if old and new:
            for n, lines in enumerate(zip(before, after, strict=False)):
                before[n] = lines[is_same(*lines, old.place)]
            if before == after:  # in a field that is not shown, in the order of keys, or in a line's end
                before, after = [old.text], [new.text]
        yield where, before, after


def _message_name(number: int, part: RequestPart) -> str:
    message = part.value if isinstance(part.value, dict) else {}
    role = "tool" if part.is_result else message.get("role") or message.get("type")
    return f"message {number}" + (f" ({str(role)[:30]})" if role else "")


def _lines(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key in sorted(value.keys() - _UNSHOWN):
            yield from _lines(value[key], key)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, name)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield from (text if name in _TEXT_FIELDS else f"{name}: {text}").split("\n")


def text_diff(old: Sequence[str], new: Sequence[str]) -> str:
    """The first run of lines that differ, after the line before it."""
    same = shared_length(old, new)
    context = [f"  {_cut(line, 0)}" for line in old[max(0, same - 1) : same] if line.strip()]
    old, new = old[same : same + _COMPARED_LINES], new[same : same + _COMPARED_LINES]
    changes = (code for code in difflib.SequenceMatcher(None, old, new).get_opcodes() if code[0] != "equal")
    _, old_start, old_end, new_start, new_end = next(changes, ("", 0, 0, 0, 0))
    old, new = old[old_start:old_end], new[new_start:new_end]
    shared = shared_length(old[0], new[0]) if old and new else 0
    start = shared - _LEAD if shared > _WIDTH - _LEAD else 0
    lines = context
    for sign, side in (("-", old), ("+", new)):
        lines += [f"{sign} {_cut(line, 0 if n else start)}" for n, line in enumerate(side[:_MOST_LINES])]
        lines += [f"{sign} …"] if len(side) > _MOST_LINES else []
    return "\n".join(lines)


def _cut(line: str, start: int) -> str:
    return ("…" if start else "") + line[start : start + _WIDTH] + ("…" if len(line) > start + _WIDTH else "")
