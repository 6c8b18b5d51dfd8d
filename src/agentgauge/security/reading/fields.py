"""Extracts the text from a step, whatever the shape of its fields."""

from collections.abc import Iterator
from typing import Any

from agentgauge.model.trace import Step
from agentgauge.support.loose_json import parsed_or


def encoded(text: str) -> bytes:
    """Patterns run on bytes, since a trace may hold lone surrogates."""
    return text.encode(errors="replace")


def _unpacked(text: str) -> Any:
    """Tool arguments often arrive as JSON inside a string."""
    return parsed_or(text, text) if text.lstrip()[:1] in ("{", "[") else text


def arguments(step: Step) -> Iterator[tuple[str, str | list[str]]]:
    """Each text or list of words in a step, with its key in lower case and without separators.

    The key is empty for `content`, and for an `input` that is not a mapping.
    """
    pending: list[tuple[str, Any]] = [("", step.content), *(step.model_extra or {}).items(), ("", step.input)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str) and key in ("", "arguments", "args", "input", "parameters"):
            value = _unpacked(value)
        if isinstance(value, dict):
            pending.extend((str(name), item) for name, item in reversed(value.items()))
            continue
        name = key.lower().replace("_", "").replace("-", "")
        if isinstance(value, list | tuple):
            if not all(isinstance(item, str | int | float) for item in value):
                pending.extend((key, item) for item in reversed(value))
            elif value:
                yield name, [str(item) for item in value]
        elif isinstance(value, str) and value:
            yield name, value


def texts(step: Step) -> list[str]:
    return [value if isinstance(value, str) else " ".join(value) for _, value in arguments(step)]
