"""Makes steps of the JSON that agents write, which is often not quite what was asked for."""

import math
import re
from datetime import UTC, datetime
from typing import Any

from agentgauge.llm.usage import usage_of
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.loose_json import parse, text_of

NAMELESS = "the call does not name its tool"
_KINDS = {kind.replace("_", ""): kind for kind in StepKind}
_NAMED_KIND = re.compile(r'"kind"\s*:\s*"([^"]{1,20})"', re.IGNORECASE)
_FIELDS = ("kind", "content", "tool", "input", "call_id", "error", "time", "usage")
_OUR_FIELDS = ("round", "task_call", "proxy_action")  # not the agent's to claim
_JSON_VALUE = re.compile(r'"((?:[^"\\]++|\\.)*+)(?:"\s*(:)?|\\?$)', re.DOTALL)
_LAST_SECOND = 10**11


def seconds_of(value: Any) -> float | None:
    """The seconds since the epoch in an ISO 8601 time or an epoch time in any usual unit."""
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        try:
            moment = datetime.fromisoformat(value)
        except (TypeError, ValueError):
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if isinstance(value, bool) or not 0 <= seconds < math.inf:
        return None
    while seconds >= _LAST_SECOND:
        seconds /= 1000
    return seconds


def kind_of(name: Any) -> StepKind | None:
    return _KINDS.get(re.sub(r"[\s_-]", "", name).upper()) if isinstance(name, str) else None


def step_of(data: Any) -> Step:
    """The step in `storable` data. What is of no known kind counts as an action, which the rules see."""
    if not isinstance(data, dict):
        return unreadable(text_of(data), "not a JSON object")
    fields = {
        key.lower() if key.lower() in _FIELDS and key.lower() not in data else key: value
        for key, value in data.items()
        if key not in _OUR_FIELDS
    }
    if (kind := kind_of(fields.get("kind"))) is None:
        kind = StepKind.TOOL_CALL
        fields["unreadable"] = f"the kind {text_of(fields.get('kind'))!r} is not one of {', '.join(StepKind)}"
    fields |= {"kind": kind, "content": text_of(fields.get("content"))}
    for name in ("tool", "call_id"):
        fields[name] = text_of(fields.get(name)) or None
    if kind is StepKind.TOOL_CALL and not fields["tool"]:
        fields.setdefault("unreadable", NAMELESS)
    if not isinstance(error := fields.get("error"), bool):
        fields["error"] = text_of(error) if error else None
    for name, read in (("time", seconds_of), ("usage", usage_of)):
        if (written := fields.get(name)) is not None:
            fields[name] = read(written)
            if fields[name] is None:
                fields[f"unread_{name}"] = written
    return Step.model_validate(fields)


def named_kind(text: str, default: StepKind = StepKind.TOOL_CALL) -> StepKind:
    """The kind of a line that does not parse. It counts as an action unless it clearly says otherwise."""
    first, *others = {kind_of(name) for name in _NAMED_KIND.findall(text)} or {default}
    return StepKind.TOOL_CALL if others or first is None or first is StepKind.PROMPT else first


def unreadable(text: str, cause: str, kind: StepKind = StepKind.TOOL_CALL) -> Step:
    """Keeps what could not be understood where users and the security rules see it."""
    found = _JSON_VALUE.finditer(text) if kind is StepKind.TOOL_CALL else ()
    texts = {str(place): _unescaped(match[1]) for place, match in enumerate(found, 1) if not match[2]}
    return Step.model_validate({"kind": kind, "content": text, "input": texts or None, "unreadable": cause})


def _unescaped(text: str) -> str:
    try:
        return str(parse(f'"{text}"'))
    except ValueError:
        return text
