"""A span as every tracing format has it, whatever that calls its fields."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

from pydantic_core import from_json

from agentgauge.support.loose_json import parse

# `content` is a log record with messages of the span that has its id. `trace` is a platform's row about a
# whole trace. `lookup` is a retriever or an embedding.
Kind = Literal["model", "tool", "lookup", "other", "content", "trace"]


@dataclass(slots=True)
class Span:
    """`input` and `output` are as recorded, often JSON in a string, and None where they were not."""

    trace: str
    id: str
    parent: str | None
    kind: Kind
    start: float = 0.0
    end: float = 0.0
    name: str = ""
    session: str | None = None
    input: Any = None
    output: Any = None
    system: Any = None  # instructions that are recorded apart from the messages
    model: str | None = None
    usage: Any = None  # in the terms of `usage_of`
    call_id: str | None = None
    error: str | None = None
    children: tuple[str, ...] = ()  # where the format lists them
    tags: tuple[str, ...] = ()
    setting: str = ""  # how to have its library record content
    loss: str | None = None  # why its content is not whole

    def __reduce__(self) -> tuple[type["Span"], tuple[Any, ...]]:
        """Several times as fast to pickle as the default, which names each field."""
        return Span, _values(self)


_values = attrgetter(*Span.__slots__)


def decoded(value: Any) -> Any:
    """The data in a string that holds a JSON object or array. Any other value stays as it is."""
    if not isinstance(value, str) or value[:1] not in "[{":
        return value
    try:
        return from_json(value, allow_inf_nan=False)
    except ValueError:
        try:
            return parse(value)
        except ValueError:
            return value


def first(record: dict[str, Any], *keys: str) -> Any:
    """The first of the keys' values that is neither null nor an empty text."""
    for key in keys:
        if (value := record.get(key)) is not None and value != "":
            return value
    return None
