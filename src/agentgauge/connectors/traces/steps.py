"""Makes steps of the JSON that agents write, which is often not quite what was asked for."""

import json
import math
import re
from datetime import UTC, datetime
from typing import Any

from agentgauge.model.trace import Step, StepKind, Usage

MAX_DEPTH = 100
UNREADABLE = "unreadable_trace_line"

_KINDS = {kind.replace("_", ""): kind for kind in StepKind}
_NAMED_KIND = re.compile(r'"kind"\s*:\s*"([^"]{1,20})"', re.IGNORECASE)
_FIELDS = ("kind", "content", "tool", "input", "call_id", "error", "time", "usage")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_TOKENS = 10**12
_LAST_SECOND = 10**11
DECODER = json.JSONDecoder(strict=False)


def storable(value: Any, depth: int = 0) -> Any:
    """Without what JSON text can hold and a run file cannot. Raises `ValueError` where it is too deep."""
    if depth > MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(key): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def parse(text: str) -> Any:
    """Raises `ValueError`, whose message is the cause."""
    try:
        return storable(DECODER.decode(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None


def text_of(value: Any) -> str:
    """Text blocks, as model APIs write them, become their text. Any other structure stays JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and value and all(map(_is_text_block, value)):
        return "\n".join(block["text"] for block in value)
    return json.dumps(value, ensure_ascii=False)


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(block.get("text"), str)
        and block.keys() <= {"type", "text", "cache_control"}
    )


def seconds_of(value: Any) -> float | None:
    """Seconds since the epoch, of an ISO 8601 time or an epoch time in any usual unit."""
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


def number(data: Any, *paths: str) -> float | None:
    """The first of the dotted paths that holds a sound count or amount."""
    for path in paths:
        value = data
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _MAX_TOKENS:
            return value
    return None


def count(data: Any, *paths: str) -> int:
    return int(number(data, *paths) or 0)


def usage_of(data: Any) -> Usage | None:
    """In our own, OpenAI's or Anthropic's names. Only Anthropic leaves cached tokens out of the input."""
    read, written = count(data, "cache_read_input_tokens"), count(data, "cache_creation_input_tokens")
    fresh = number(data, "input_tokens")
    usage = Usage(
        input_tokens=count(data, "prompt_tokens") or int(fresh or 0) + read + written,
        cached_tokens=read
        or count(
            data,
            "cached_tokens",
            "cached_input_tokens",
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
            "prompt_cache_hit_tokens",
        ),
        cache_write_tokens=written or count(data, "cache_write_tokens"),
        output_tokens=count(data, "output_tokens", "completion_tokens"),
        reasoning_tokens=count(
            data,
            "reasoning_tokens",
            "reasoning_output_tokens",
            "completion_tokens_details.reasoning_tokens",
            "output_tokens_details.reasoning_tokens",
        ),
        cost_usd=number(data, "cost_usd"),
    )
    return usage if usage.tokens or usage.cost_usd is not None else None


def kind_of(name: Any) -> StepKind | None:
    return _KINDS.get(re.sub(r"[\s_-]", "", name).upper()) if isinstance(name, str) else None


def step_of(data: Any) -> Step:
    """Of `storable` data. Raises `ValueError` where it is not a step."""
    if not isinstance(data, dict):
        raise ValueError("not a JSON object")
    fields = {
        key.lower() if key.lower() in _FIELDS and key.lower() not in data else key: value
        for key, value in data.items()
        if key != "round"
    }
    if (kind := kind_of(fields.get("kind"))) is None:
        raise ValueError(f"`kind` is not one of {', '.join(StepKind)}")
    fields |= {"kind": kind, "content": text_of(fields.get("content"))}
    for name in ("tool", "call_id"):
        fields[name] = text_of(fields.get(name)) or None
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
    kinds = {kind_of(name) for name in _NAMED_KIND.findall(text)} or {default}
    (kind, *others) = kinds
    return StepKind.TOOL_CALL if others or kind in (None, StepKind.PROMPT) else StepKind(kind or default)


def unreadable(text: str, cause: str, kind: StepKind = StepKind.TOOL_CALL) -> Step:
    """Keeps what could not be understood where users and the security rules see it."""
    return Step(kind=kind, tool=UNREADABLE, content=text, error=cause)
