"""Checks of what the agent said, and of the tools that it called."""

import contextlib
import json
import re
import unicodedata
from abc import abstractmethod
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agentgauge.model.base import AnyCase, Text
from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.patterns import Pattern
from agentgauge.model.task import Check, Finding, Task
from agentgauge.model.trace import Step, StepKind
from agentgauge.scoring.checks.compare import CompareOptions, near
from agentgauge.scoring.checks.text import TextSearch, equal_text, matching_text
from agentgauge.support.pacing import inline_if

_SUBJECT = "the answer"
_INLINE_CHARACTERS = 16 << 10
# The hyphen in 3-5 is no sign, and the digits in Q3 or v1.2 are no number.
_NUMBER = re.compile(
    r"(?<![A-Za-z0-9_])(?<![0-9]\.)(?P<sign>[-−负][$€£¥]?)?"
    r"(?P<digits>(?:(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<!\.)\.[0-9]+)"
    r"(?:[eE][-+]?[0-9]{1,4}(?![0-9]))?)"
)
_FULL_WIDTH = {
    code: unicodedata.normalize("NFKC", chr(code)) for code in map(ord, "０１２３４５６７８９．－￥")
}


def numbers_in(text: str) -> list[Decimal]:
    return [
        Decimal(("-" if match["sign"] else "") + match["digits"].replace(",", ""))
        for match in _NUMBER.finditer(text.translate(_FULL_WIDTH))
    ]


class RoundCheck(Check):
    round: int | None = Field(default=None, ge=1)

    def problems_in(self, task: Task) -> list[str]:
        if self.round and self.round > len(task.prompts):
            return [f"round: {self.round} is past the task's last round, {len(task.prompts)}"]
        return []


class AnswerCheck(RoundCheck):
    @abstractmethod
    def examine(self, answer: str) -> Finding: ...

    async def verify(self, evidence: Evidence) -> Finding:
        answer = evidence.answer(self.round)
        return await inline_if(len(answer) <= _INLINE_CHARACTERS, lambda: self.examine(answer))


class AnswerEquals(AnswerCheck):
    value: Text
    ignore_case: bool = False
    exact: bool = False

    def examine(self, answer: str) -> Finding:
        expected = self.value
        if not self.exact:
            expected, answer = expected.strip(), answer.strip()
        if self.ignore_case:
            expected, answer = expected.casefold(), answer.casefold()
        return equal_text(_SUBJECT, expected, answer, exact=self.exact)


class AnswerContains(AnswerCheck, TextSearch):
    def examine(self, answer: str) -> Finding:
        return self.present(_SUBJECT, answer)


class AnswerNotContains(AnswerCheck, TextSearch):
    def examine(self, answer: str) -> Finding:
        return self.absent(_SUBJECT, answer)


class AnswerMatches(AnswerCheck):
    value: Pattern

    def examine(self, answer: str) -> Finding:
        return matching_text(_SUBJECT, self.value, answer.strip())


class AnswerNumber(AnswerCheck):
    value: Decimal
    tolerance: float = Field(default=0, ge=0)
    pick: Annotated[Literal["last", "first", "only", "any"], AnyCase] = "last"
    """Which number counts. `any` also rewards a list of guesses."""

    def examine(self, answer: str) -> Finding:
        numbers = numbers_in(answer)
        expected = f"{self.value} ± {self.tolerance}" if self.tolerance else str(self.value)
        if not numbers:
            return Finding(False, "the answer holds no number", expected, answer)
        if self.pick == "only" and len(set(numbers)) > 1:
            return Finding(False, "the answer holds more than one number", expected, answer)
        if self.pick == "any":
            found = any(near(self.value, number, self.tolerance) for number in numbers)
            return (
                Finding(True) if found else Finding(False, f"the answer lacks {expected}", expected, answer)
            )
        number = numbers[-1 if self.pick == "last" else 0]
        if near(self.value, number, self.tolerance):
            return Finding(True)
        return Finding(False, f"the {self.pick} number in the answer is {number}", expected, answer)


class AnswerJudged(RoundCheck):
    needs_judge = True

    value: Text = Field(min_length=1)
    """The criterion that the answer must meet."""

    async def verify(self, evidence: Evidence) -> Finding:
        answer = evidence.answer(self.round)
        if evidence.judge is None:
            raise TrialError(Failure.TASK_ERROR, "it needs a judge; choose one with --judge")
        if not answer.strip():
            return Finding(False, "there is no answer", self.value, answer)
        return await evidence.judge.grade_answer(evidence, answer, self.value)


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

    async def verify(self, evidence: Evidence) -> Finding:
        if not evidence.remains.has_trace:
            return Finding(False, "the agent gave no trace, so its calls cannot be seen")
        calls = [
            step
            for step in evidence.steps
            if step.kind is StepKind.TOOL_CALL and self.round in (None, step.round)
        ]
        count = sum(map(self._fits, calls))
        if count >= self.min_calls and (self.max_calls is None or count <= self.max_calls):
            return Finding(True)
        bound = f"at least {self.min_calls}" if count < self.min_calls else f"at most {self.max_calls}"
        wanted = [self.value, _spelled(self.input or ""), self.input_matches]
        return Finding(
            False,
            f"{count} fitting calls of {self.value}, where {bound} should be",
            " ".join(filter(None, wanted)),
            "\n".join(f"{step.tool} {_spelled(_arguments(step))}" for step in calls) or "no calls",
        )
