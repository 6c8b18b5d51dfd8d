"""Checks that find the answer in a text and compare it with a key: right, wrong or unclear."""

import json
from abc import abstractmethod
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agentgauge.answers import LETTERS, NoClearAnswer, formula_worker
from agentgauge.answers.choices import grade_choice, options_in_question, parse_letters
from agentgauge.answers.dates import grade_date, parse_date
from agentgauge.answers.embedded_json import json_candidates
from agentgauge.answers.formulas import grade_formula
from agentgauge.answers.free_text import grade_text
from agentgauge.answers.grading import Result, Ruling
from agentgauge.answers.numbers import grade_number, numbers_in, parse_quantity
from agentgauge.answers.numerals import Number
from agentgauge.answers.yes_no import grade_yes_no, parse_yes_no
from agentgauge.model.base import AnyCase, Text
from agentgauge.model.errors import UsageError
from agentgauge.model.evidence import Evidence
from agentgauge.model.reason import Reason
from agentgauge.model.score import Doubt
from agentgauge.model.task import Check, Finding, JudgeQuestion, Task
from agentgauge.scoring.checks.answers import SUBJECT, AnswerCheck, RoundCheck
from agentgauge.scoring.checks.compare import CompareOptions
from agentgauge.scoring.judge.rubric import key_criterion
from agentgauge.support.output import listed
from agentgauge.support.plugins import CHECKS

_PICKS = {"last": Reason("last"), "first": Reason("first"), "only": Reason("only")}
_DOUBTS: dict[Result, Doubt] = {Result.UNCLEAR: "unclear", Result.WORDING: "wording"}


class KeyCheck(AnswerCheck):
    """Rules decide what is certain, and leave the rest to the judge."""

    value: Any

    @property
    def key(self) -> str:
        """As the judge and the reports are told it."""
        return str(self.value)

    @abstractmethod
    def grade(self, answer: str, question: str) -> Ruling: ...

    def examine(self, answer: str, question: str) -> Finding:
        result, reason = self.grade(answer, question)
        if result is Result.RIGHT:
            return Finding(True, reason)
        doubt = _DOUBTS.get(result)
        asked = doubt and JudgeQuestion(key_criterion([self.key]), round=self.round)
        return Finding(False, reason, self.key, answer, doubt=doubt, ask_judge=asked)


class AnswerNumber(KeyCheck):
    value: Decimal | str = Field(union_mode="left_to_right")
    """A number, in any notation that an answer may use, and perhaps its unit."""
    tolerance: float = Field(default=0, ge=0)
    pick: Annotated[Literal["final", "last", "first", "only", "any"], AnyCase] = "final"
    """Which number counts: by default the one given as the answer. `any` also rewards a list of guesses."""

    @model_validator(mode="after")
    def _is_a_number(self) -> Self:
        if parse_quantity(str(self.value)) is None:
            raise ValueError(f"value: {self.value!r} is not a number")
        return self

    @property
    def key(self) -> str:
        return f"{self.value} ± {self.tolerance}" if self.tolerance else str(self.value)

    def _picked(self, answer: str) -> list[Number]:
        numbers = numbers_in(answer)
        if not numbers:
            raise NoClearAnswer(Reason("holds no number"))
        if self.pick == "only" and len({number.value for number in numbers}) > 1:
            raise NoClearAnswer(Reason("holds more than one number"))
        return numbers if self.pick == "any" else [numbers[-1 if self.pick == "last" else 0]]

    def grade(self, answer: str, question: str) -> Ruling:
        key, tolerance = parse_quantity(str(self.value)), Fraction(str(self.tolerance))
        assert key
        if self.pick == "final":
            return grade_number(answer, key, question, tolerance)
        numbers = self._picked(answer)
        right = [number for number in numbers if key.number.matches(number, tolerance)]
        taken = listed([number.written for number in right[:1] or numbers], spelled=str)
        if self.pick == "any":
            detail = Reason("the answer holds {found}", found=taken)
        else:
            detail = Reason(
                "the {which} number in the answer is {found}", which=_PICKS[self.pick], found=taken
            )
        return Ruling(Result.RIGHT if right else Result.WRONG, detail)


class AnswerChoice(KeyCheck):
    value: Text
    """A letter from A to J, several that must all be chosen, or yes or no."""
    options: list[Text] = Field(default=[], max_length=len(LETTERS))
    """The texts of A, B and so on, by which an answer may name its choice too."""

    @model_validator(mode="after")
    def _is_a_choice(self) -> Self:
        letters = parse_letters(self.value)
        if not letters and not parse_yes_no(self.value):
            raise ValueError(f"value: {self.value!r} is neither a letter from A to J, nor yes or no")
        if letters and self.options and LETTERS.index(letters[-1]) >= len(self.options):
            raise ValueError(f"value: there is no option {letters[-1]}")
        return self

    @property
    def key(self) -> str:
        letters = parse_letters(self.value) if self.options else None
        texts = [self.options[LETTERS.index(letter)] for letter in letters or ""]
        return f"{self.value} ({'; '.join(texts)})" if texts else self.value

    def grade(self, answer: str, question: str) -> Ruling:
        if letters := parse_letters(self.value):
            return grade_choice(answer, letters, self.options or options_in_question(question))
        return grade_yes_no(answer, parse_yes_no(self.value) or "", question)


class AnswerDate(KeyCheck):
    value: Text
    """A date, such as 2024-03-15 or 15 Mar 2024."""

    @model_validator(mode="after")
    def _is_a_date(self) -> Self:
        if parse_date(self.value) is None:
            raise ValueError(f"value: {self.value!r} is not a clear date; write it as 2024-03-15")
        return self

    def grade(self, answer: str, question: str) -> Ruling:
        date = parse_date(self.value)
        assert date
        return grade_date(answer, date, question)


class AnswerFormula(KeyCheck):
    blocks = True

    value: Text = Field(pattern=r"\S")
    """In LaTeX, or as in 2*sqrt(3)."""

    def problems_in(self, task: Task) -> list[str]:
        return super().problems_in(task) + ([] if formula_worker.is_installed() else [formula_worker.MISSING])

    def grade(self, answer: str, question: str) -> Ruling:
        return grade_formula(answer, self.value, question)


class AnswerText(KeyCheck):
    value: Text = Field(pattern=r"\S")
    """A name or a phrase, or a list of them with commas."""

    def grade(self, answer: str, question: str) -> Ruling:
        return grade_text(answer, self.value, question)


class AnswerJson(AnswerCheck, CompareOptions):
    value: Any

    def examine(self, answer: str, question: str) -> Finding:
        findings = [self.compared(SUBJECT, self.value, value) for value in json_candidates(answer)]
        if len({finding.passed for finding in findings}) == 1:
            return findings[-1]
        key = json.dumps(self.value, ensure_ascii=False, default=str)
        detail = Reason("the answer {does}", does=Reason("holds several different JSON values"))
        asked = JudgeQuestion(key_criterion([key]), round=self.round)
        return Finding(False, detail, key, answer, doubt="unclear", ask_judge=asked)


class AnswerAny(RoundCheck):
    value: list[dict[str, Any]] = Field(min_length=1)
    """Answer checks, one for each accepted answer."""

    @cached_property
    def _checks(self) -> list[Check]:
        models = [CHECKS.find(str(entry.get("type")).lower()) for entry in self.value]
        if not all(issubclass(model, AnswerCheck) for model in models):
            raise ValueError("value: each entry should be a check of the answer that needs no judge")
        pairs = zip(models, self.value, strict=True)
        return [model.model_validate({"round": self.round} | entry) for model, entry in pairs]

    @model_validator(mode="after")
    def _holds_answer_checks(self) -> Self:
        try:
            _ = self._checks
        except UsageError as error:
            raise ValueError(f"value: {error}") from None
        return self

    def problems_in(self, task: Task) -> list[str]:
        return [problem for check in self._checks for problem in check.problems_in(task)]

    async def verify(self, evidence: Evidence) -> Finding:
        findings = [await check.verify(evidence) for check in self._checks]
        best = max(findings, key=lambda each: (each.passed, each.doubt == "unclear", bool(each.doubt)))
        if best.passed:
            return best
        keys = [each.expected for each in findings if each.expected]
        asked = best.ask_judge and replace(best.ask_judge, criterion=key_criterion(keys))
        return replace(best, expected=" | ".join(keys), diff=None, ask_judge=asked)
