"""Checks of the tools that the agent called."""

import contextlib
import json
from typing import Any, Self

from pydantic import Field, model_validator

from agentgauge.model.base import Text
from agentgauge.model.evidence import Evidence
from agentgauge.model.patterns import Pattern
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding
from agentgauge.model.trace import Step, StepKind
from agentgauge.scoring.checks.answers import RoundCheck
from agentgauge.scoring.checks.compare import CompareOptions
from agentgauge.scoring.checks.text import matching_text


def _arguments(step: Step) -> Any:
    arguments = step.content if step.input is None else step.input
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(arguments)
    return arguments


def _spelled(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


class ToolCalled(RoundCheck):
    value: Text = Field(min_length=1)
    """The name of the tool."""
    input: dict[str, Any] | None = None
    """Arguments that the call must have; it may have more."""
    input_matches: Pattern | None = None
    min_calls: int = Field(default=1, ge=0)
    max_calls: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.max_calls is None and not self.min_calls:
            raise ValueError("with `min_calls: 0` and no `max_calls`, it can never fail")
        if self.max_calls is not None and self.max_calls < self.min_calls:
            raise ValueError(f"`max_calls` is below `min_calls`, which is {self.min_calls}")
        return self

    def _fits(self, step: Step) -> bool:
        if step.tool != self.value:
            return False
        arguments = _arguments(step)
        if self.input is not None and CompareOptions(ignore_extra=True).difference(self.input, arguments):
            return False
        return not self.input_matches or matching_text("", self.input_matches, _spelled(arguments)).passed

    def _is_unreadable(self, step: Step) -> bool:
        """Whether the call might fit, for all that its step shows."""
        asks_input = step.tool == self.value and self.input is not None
        arguments = _arguments(step)
        is_broken_json = isinstance(arguments, str) and arguments.lstrip().startswith("{")
        return not step.tool or (asks_input and is_broken_json)

    async def verify(self, evidence: Evidence) -> Finding:
        calls = [
            step
            for step in evidence.steps
            if step.kind is StepKind.TOOL_CALL and self.round in (None, step.round)
        ]
        count = sum(map(self._fits, calls))
        gap = evidence.trace_gap(arguments=bool(self.input or self.input_matches))
        if not gap and any(map(self._is_unreadable, calls)):
            gap = Reason("a call in the trace is unreadable")
        # Part of a trace can show that a call was made, but not that none was.
        if gap and (self.max_calls is not None or count < self.min_calls):
            return Finding(False, Reason("{gap}, so its calls cannot be seen", gap=gap))
        if count >= self.min_calls and (self.max_calls is None or count <= self.max_calls):
            return Finding(True)
        bound = (
            Reason("at least {n}", n=self.min_calls)
            if count < self.min_calls
            else Reason("at most {n}", n=self.max_calls)
        )
        wanted = [self.value, _spelled(self.input or ""), self.input_matches]
        return Finding(
            False,
            Reason(
                "{count} fitting calls of {value}, where {bound} should be",
                count=count,
                value=self.value,
                bound=bound,
            ),
            " ".join(filter(None, wanted)),
            "\n".join(f"{step.tool} {_spelled(_arguments(step))}" for step in calls) or "no calls",
        )
