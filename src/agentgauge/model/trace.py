"""The steps of an agent's trace, and their token usage."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from agentgauge.model.base import Recorded
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason

_OPEN_CALLS_SEARCHED = 64  # which keeps the search for results linear
MAX_STEPS = 200_000
MAX_TRACE_CHARS = 64 << 20
REQUEST_FIELDS = ("model", "requested_model", "provider")  # of a step that has a request's usage

ProxyAction = Literal["record", "mock", "pass", "refused"]


def trace_too_long() -> TrialError:
    limits = {"steps": f"{MAX_STEPS:,}", "size": MAX_TRACE_CHARS >> 20}
    return TrialError(Failure.LIMIT, Reason("the trace is longer than {steps} steps or {size} MB", **limits))


class StepKind(StrEnum):
    PROMPT = "PROMPT"
    REASONING = "REASONING"
    TOOL_CALL = "TOOL_CALL"
    TOOL_RESULT = "TOOL_RESULT"
    OUTPUT = "OUTPUT"


class Meter(NamedTuple):
    """What a provider bills for one model's work on one request."""

    model: str | None  # as the reply names it
    counts: "Usage"
    units: dict[str, float]  # what has a rate of its own, such as audio tokens or searches
    tiers: dict[str, str]  # where they are not the usual ones
    splits_output: bool  # whether the reply says of what kind its output tokens are
    unknown: str | None  # why no price can be right
    is_advisor: bool  # another model than the one that was asked


class Usage(Recorded):
    model_config = ConfigDict(frozen=True)

    input_tokens: int = 0
    """Every input token, the cached ones included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    """Every output token, reasoning included."""
    reasoning_tokens: int = 0
    cost_usd: float | None = None
    """None where the price is unknown, which is not the same as free."""
    incomplete: bool = Field(default=False, exclude_if=lambda incomplete: not incomplete)
    """Set where a request's usage is missing. The counts are then lower bounds, and the cost is unknown."""
    one_request: bool = Field(default=False, exclude=True)
    """Set where this is known to be a single request, whose size decides a tiered price."""
    model: str | None = Field(default=None, exclude=True)
    """The model that used the tokens, where that is known. Its price applies, whatever the agent's model."""
    meters: tuple[Any, ...] = Field(default=(), exclude=True, repr=False)
    """The `Meter`s of a provider's replies, until they are priced."""
    unpriced: Any = Field(default=None, exclude=True, repr=False)
    """Why its meters could not be priced, so that the token counts alone must not be either."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        parts = [part for part in (self, other) if part.tokens or part.meters or part.cost_usd is not None]
        costs = [part.cost_usd for part in parts]
        models = {part.model for part in parts if part.tokens}
        incomplete, unpriced = self.incomplete or other.incomplete, self.unpriced or other.unpriced
        is_known = costs and None not in costs and not incomplete and not unpriced
        return Usage(
            incomplete=incomplete,
            unpriced=unpriced,
            meters=self.meters + other.meters if all(part.meters for part in parts) else (),
            model=models.pop() if len(models) == 1 else None,
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            cost_usd=sum(cost or 0.0 for cost in costs) if is_known else None,
        )


class Step(Recorded):
    """One line of a trace. Steps are numbered from 1 across a trial; other fields are kept."""

    model_config = ConfigDict(extra="allow")

    kind: StepKind
    content: str = ""
    tool: str | None = None
    input: Any = None
    call_id: str | None = None
    error: bool | str | None = None
    time: float | None = None
    """Seconds since the Unix epoch."""
    usage: Usage | None = None
    round: int = 1
    task_call: int | None = None
    """Set on a call that the task's own tools received, and on its result: its number among such calls."""
    proxy_action: ProxyAction | None = Field(default=None, exclude_if=lambda action: action is None)
    """Set on an HTTP request that the proxy received, and on its result: what it did with the request."""

    @property
    def other_fields(self) -> dict[str, Any]:
        """Those without a fixed meaning, which a trace shows as they are."""
        known = REQUEST_FIELDS if self.usage else ()
        return {name: value for name, value in (self.model_extra or {}).items() if name not in known}

    @model_validator(mode="after")
    def _usage_is_of_its_model(self) -> Self:
        model = self.usage and not self.usage.model and (self.model_extra or {}).get("model")
        if self.usage and isinstance(model, str):
            self.usage = self.usage.model_copy(update={"model": model})
        return self


def with_calls(steps: Iterable[Step]) -> Iterator[tuple[Step, int | None]]:
    """Each step, and for a result the place of its call: without ids, the first open one of its tool."""
    open_calls: list[tuple[int, str | None, str | None]] = []
    for place, step in enumerate(steps):
        answered = None
        if step.kind is StepKind.TOOL_CALL:
            open_calls.append((place, step.call_id, step.tool))
        elif step.kind is StepKind.TOOL_RESULT:
            for at in range(max(0, len(open_calls) - _OPEN_CALLS_SEARCHED), len(open_calls)):
                _, call_id, tool = open_calls[at]
                if call_id == step.call_id if call_id and step.call_id else step.tool in (None, tool):
                    answered = open_calls.pop(at)[0]
                    break
        yield step, answered


def results_by_call(steps: Iterable[Step]) -> dict[int, int]:
    """The place of each call's result, by the place of the call."""
    return {call: place for place, (_, call) in enumerate(with_calls(steps)) if call is not None}
