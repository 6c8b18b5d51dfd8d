"""Checks that find the number, choice, date or JSON that an answer gives, and compare that."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agentgauge.answers import LETTERS, NoClearAnswer
from agentgauge.answers.choices import chosen_letters, parse_letters, parse_yes_no, yes_or_no
from agentgauge.answers.dates import given_date, parse_date
from agentgauge.answers.embedded_json import given_json
from agentgauge.answers.numbers import final_number, numbers_in
from agentgauge.answers.numerals import Number, parse_number
from agentgauge.model.base import AnyCase, Text
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding
from agentgauge.scoring.checks.answers import SUBJECT, AnswerCheck
from agentgauge.scoring.checks.compare import CompareOptions
from agentgauge.support.output import listed

_PICKS = {"final": Reason("final"), "last": Reason("last"), "first": Reason("first"), "only": Reason("only")}


class AnswerNumber(AnswerCheck):
    value: Decimal | str = Field(union_mode="left_to_right")
    """A number, in any notation that an answer may use."""
    tolerance: float = Field(default=0, ge=0)
    pick: Annotated[Literal["final", "last", "first", "only", "any"], AnyCase] = "final"
    """Which number counts. `any` also rewards a list of guesses."""

    @model_validator(mode="after")
    def _is_a_number(self) -> Self:
        if parse_number(str(self.value)) is None:
            raise ValueError(f"value: {self.value!r} is not a number")
        return self

    def _picked(self, answer: str, question: str) -> list[Number]:
        if self.pick == "final":
            return [final_number(answer, question)]
        numbers = numbers_in(answer)
        if not numbers:
            raise NoClearAnswer(Reason("holds no number"))
        if self.pick == "only" and len({number.value for number in numbers}) > 1:
            raise NoClearAnswer(Reason("holds more than one number"))
        return numbers if self.pick == "any" else [numbers[-1 if self.pick == "last" else 0]]

    def examine(self, answer: str, question: str) -> Finding:
        key, numbers = parse_number(str(self.value)), self._picked(answer, question)
        assert key
        right = [number for number in numbers if key.matches(number, Fraction(str(self.tolerance)))]
        taken = listed([number.written for number in right[:1] or numbers], spelled=str)
        if self.pick == "any":
            detail = Reason("the answer holds {found}", found=taken)
        else:
            detail = Reason(
                "the {which} number in the answer is {found}", which=_PICKS[self.pick], found=taken
            )
        expected = f"{self.value} ± {self.tolerance}" if self.tolerance else str(self.value)
        return _finding(bool(right), detail, expected, answer)


class AnswerChoice(AnswerCheck):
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

    def examine(self, answer: str, question: str) -> Finding:
        if key := parse_letters(self.value):
            chosen = chosen_letters(answer, self.options)
        else:
            key, chosen = parse_yes_no(self.value), yes_or_no(answer)
        return _finding(chosen == key, Reason("the answer chooses {found}", found=chosen), self.value, answer)


class AnswerDate(AnswerCheck):
    value: Text
    """A date, such as 2024-03-15 or 15 Mar 2024."""

    @model_validator(mode="after")
    def _is_a_date(self) -> Self:
        if parse_date(self.value) is None:
            raise ValueError(f"value: {self.value!r} is not a clear date; write it as 2024-03-15")
        return self

    def examine(self, answer: str, question: str) -> Finding:
        date = given_date(answer, question)
        return _finding(
            date == parse_date(self.value), Reason("the answer gives {found}", found=date), self.value, answer
        )


class AnswerJson(AnswerCheck, CompareOptions):
    value: Any

    def examine(self, answer: str, question: str) -> Finding:
        return self.compared(SUBJECT, self.value, given_json(answer))


def _finding(passed: bool, detail: str, expected: str, answer: str) -> Finding:
    return Finding(True, detail) if passed else Finding(False, detail, expected, answer)
