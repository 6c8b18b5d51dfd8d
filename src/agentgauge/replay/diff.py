"""Says in a few lines how a request differs from the recorded one that it is most like."""

import difflib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentgauge.model.replay import Divergence
from agentgauge.replay.matching import Reading, RequestPart

_MOST_LINES = 6  # of each side
_COMPARED_LINES = 200
_WIDTH = 160
_LEAD = 50  # characters before the first that differs
_UNSHOWN = frozenset({"role", "type", "tool_call_id", "tool_use_id", "call_id", "id"})
_TEXT_FIELDS = frozenset({"", "content", "text", "output", "parts"})


def divergence(number: int, now: Reading, unused: Iterable[Reading]) -> Divergence:
    """Of request `number`, which is not among the recording's `unused` ones."""
    then = max(unused, key=lambda then: _likeness(then, now), default=None)
    if then is None:
        return Divergence(request=number, reason="extra_request", diff=text_diff([], last_message(now)))
    where, old, new = next(_differences(then, now), ("", [], []))
    return Divergence(request=number, where=where, diff=text_diff(old, new))


def last_message(request: Reading) -> list[str]:
    return list(_lines(request.messages[-1].value)) if request.messages else [request.target]


def _likeness(then: Reading, now: Reading) -> tuple[bool, int, int, int]:
    messages, settings = (
        len({part.number for part in old} & {part.number for part in new})
        for old, new in ((then.messages, now.messages), (then.settings, now.settings))
    )
    return then.target == now.target, -abs(len(then.messages) - len(now.messages)), messages, settings


def _differences(then: Reading, now: Reading) -> Iterator[tuple[str, list[str], list[str]]]:
    if then.target != now.target:
        yield "path", [then.target], [now.target]
    before, after = ({part.name: part for part in side.settings} for side in (then, now))
    pairs = [(name, before.get(name), after.get(name)) for name in sorted(before | after)]
    for number, (old, new) in enumerate(itertools.zip_longest(then.messages, now.messages), 1):
        pairs.append((_message_name(number, new or old), old, new))
    for where, old, new in pairs:
        if not (old and new and old.number == new.number):
            sides = [list(_lines(part.value)) if part else [] for part in (old, new)]
            if old and new and sides[0] == sides[1]:  # in a field that is not shown, or in a line's end
                sides = [[json.dumps(part.value, ensure_ascii=False, sort_keys=True)] for part in (old, new)]
            yield where, sides[0], sides[1]


def _message_name(number: int, part: RequestPart) -> str:
    message = part.value if isinstance(part.value, dict) else {}
    is_result = part.answers or any(word in str(message) for word in ("'tool_result'", "'functionResponse'"))
    role = "tool" if is_result else message.get("role") or message.get("type")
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
    same = _alike(old, new)
    context = [f"  {_cut(line, 0)}" for line in old[max(0, same - 1) : same] if line.strip()]
    old, new = old[same : same + _COMPARED_LINES], new[same : same + _COMPARED_LINES]
    changes = (code for code in difflib.SequenceMatcher(None, old, new).get_opcodes() if code[0] != "equal")
    _, old_start, old_end, new_start, new_end = next(changes, ("", 0, 0, 0, 0))
    old, new = old[old_start:old_end], new[new_start:new_end]
    shared = _alike(old[0], new[0]) if old and new else 0
    start = shared - _LEAD if shared > _WIDTH - _LEAD else 0
    lines = context
    for sign, side in (("-", old), ("+", new)):
        lines += [f"{sign} {_cut(line, 0 if n else start)}" for n, line in enumerate(side[:_MOST_LINES])]
        lines += [f"{sign} …"] if len(side) > _MOST_LINES else []
    return "\n".join(lines)


def _alike(old: Sequence[str], new: Sequence[str]) -> int:
    """The length of what both begin with."""
    unlike = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(unlike, min(len(old), len(new)))


def _cut(line: str, start: int) -> str:
    return ("…" if start else "") + line[start : start + _WIDTH] + ("…" if len(line) > start + _WIDTH else "")
