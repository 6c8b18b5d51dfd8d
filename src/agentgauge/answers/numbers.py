"""Which number of an answer is its final one."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

from agentgauge.answers import NoClearAnswer
from agentgauge.answers.markup import (
    ALTERNATIVE,
    ANNOUNCEMENT,
    CORRECTION,
    FILLER,
    REFUSAL,
    SENTENCE_END,
    plain_text,
)
from agentgauge.answers.numerals import Number, scan_numbers
from agentgauge.model.reason import Reason

_NEARBY = 60  # characters beside a number that can bear on it
_SHORT_ANSWER = 12
_ROUNDING = Fraction(1, 50)

_UNIT = r"(?P<unit>(?: ?[^\W\d]{1,15}+| ?[°€£¥/]){0,3}?)"
_ANNOUNCED = re.compile(rf"{ANNOUNCEMENT}{FILLER}(?:[a-z] ?= ?)?[€£¥]?|(?m:^#### (?=\S+\s*$))")
_ENDS_A_STATEMENT = re.compile(
    rf"{_UNIT}(?: ?[.!;)\"}}](?![0-9])|,\s*\"| ?[。\n(]| ?$|"
    rf",? ?(?:because|since|as|因为)| - |,? ?{ALTERNATIVE})"
)
_FINAL = re.compile(r"(?i)(?:final |最终)$")
_AFTERTHOUGHT = re.compile(
    r"(?im)(?:^|(?<=[.。]) ?)[#*(\- ]{0,6}(?:(?:(?:double[- ])?check|verification|note|to (?:check|verify)|"
    r"confidence|sources?|references?) ?[:,]|let(?:'s| me) (?:double[- ])?(?:check|verify|know)|"
    r"(?:验证|检验|验算|注意?|置信度|来源|参考资料)[:,])"
)
_CONCLUSION = re.compile(r"(?i)\b(?:therefore|thus|hence)\b|所以|因此")
_WORKING = re.compile(r"(?i)=|\b(?:so|therefore|thus|total|altogether)\b|所以|因此|共|合计")
_ASKS_A_YEAR = re.compile(r"(?i)\b(?:what|which) year\b|^when\b|哪一?年|何年|什么时候")
_YEAR = re.compile("[12][0-9]{3}")
_ASKS_A_UNIT = re.compile(r"(?i)\bhow many (?!more\b)([a-z]{2,}?)s?\b|(?:几|多少)个?([一-鿿])")
_HAS_A_UNIT = re.compile(r"[ -](?!(?:in|of|on|at|for|left|now|more|each|per|and)\b)[a-z]| ?[一-鿿]")
_LINK = re.compile(r"https?://[!-(*-~]+")
_BECAUSE = re.compile(r"\bbecause\b|因为")
_BRACKETED = re.compile(r"(?<![/√])\([^()\n]{1,200}\)(?!/)")
_DENIED = re.compile(r"(?i)(?:\bnot|n't|\brather than|\binstead of|不是|而非|并非|不等于|≠) ?[€£¥]?$")
_CIRCUMSTANCE = re.compile(
    r"(?i)\b(?:(?P<aside>for|with|out of|as of)|in|on|at|of|over|after|within|during|across|from|"
    r"among|per|than|and|to(?: [a-z]+)?|first|last|by|all|each|every|the|those|these|his|her|their)"
    r"(?: [a-z]+ing)?(?: the| all| an?)? [€£¥]?$"
)
_OR = re.compile(
    rf"{_UNIT}[\s,.;?。(]{{0,4}}(?:{ALTERNATIVE}[ ,]{{0,2}}){{1,3}}"
    rf"(?:(?:the )?{ANNOUNCEMENT}|it(?: is|'s| could be)|是)?{FILLER}[€£¥]?"
)
_RANGE = re.compile(r" ?(?:to|and|~|到|至|和) ?[€£¥]?")
_CHANGE = re.compile(r"(?:from |从|由)[€£¥]?$")
_LIST = re.compile(r"[\s,;、]{1,4}")


def numbers_in(answer: str) -> list[Number]:
    """All of its numbers. Those in words count only where there are none in digits."""
    return _Reading(answer, "").candidates


def final_number(answer: str, question: str = "") -> Number:
    """The number that the answer declares, else the one that it ends on. Raises `NoClearAnswer`.

    The question tells a result from a given that is merely repeated, as in "$64 for the 16 glasses".
    """
    return _Reading(answer, question).final()


class _Reading:
    """The numbers of one answer, with the text around them."""

    def __init__(self, answer: str, question: str) -> None:
        self._text, self._boxed, self._bold = plain_text(_LINK.sub("", answer))
        self._question = question
        if "第几" in question:  # elsewhere an ordinal numbers a step or a clause
            self._text = self._text.replace("第", " ")
        self._all = [number for number in scan_numbers(self._text) if not self._is_after(_DENIED, number)]
        self._starts = [number.start for number in self._all]

    @cached_property
    def _givens(self) -> set[Fraction | None]:
        return {number.value for number in scan_numbers(plain_text(self._question).text)}

    @cached_property
    def candidates(self) -> list[Number]:
        # "One" and 一 are mostly an article or a pronoun.
        is_short = len(self._text.strip()) <= _SHORT_ANSWER
        words = [
            number
            for number in self._all
            if number.in_words and (number.written.lower() not in ("one", "一") or is_short)
        ]
        digits = [number for number in self._all if not number.in_words]
        if words and all(number.value in self._givens for number in digits):
            words = [number for number in words if not digits or number.value not in self._givens]
            return sorted(digits + words, key=lambda number: number.start)
        return digits

    def _is_after(self, pattern: re.Pattern[str], number: Number) -> re.Match[str] | None:
        return pattern.search(self._text, max(0, number.start - _NEARBY // 2), number.start)

    def _between(self, start: int, end: int) -> list[Number]:
        found = self._all[bisect.bisect_left(self._starts, start) : bisect.bisect_left(self._starts, end)]
        return [number for number in found if not number.in_words] or found

    def _sentence_end(self, start: int) -> int:
        found = SENTENCE_END.search(self._text, start, start + 5 * _NEARBY)
        return found.start() if found else min(len(self._text), start + 5 * _NEARBY)

    def final(self) -> Number:
        declared = sorted({*self._in_boxes(), *self._announced()}, key=lambda number: number.start)
        number = self._last_declared(declared) if declared else self._opening() or self._closing()
        number = self._without_rivals(number)
        if number.value is None or number.in_expression:
            around = self._text[max(0, number.start - 10) : number.end + 10]
            raise NoClearAnswer(
                Reason("ends on {text}, which is not one number", text=repr(" ".join(around.split())))
            )
        return number

    def _in_boxes(self) -> Iterator[Number]:
        for start, end in self._boxed:
            result = max(self._text.rfind("=", start, end) + 1, start)
            numbers = self._outside_brackets(self._between(result, end), result, end)
            if (start, end) == self._boxed[-1] and len(numbers) != 1:
                raise NoClearAnswer(
                    Reason("gives {text}, which is not one number", text=repr(self._text[start:end]))
                )
            yield from numbers[-1:]

    def _announced(self) -> Iterator[Number]:
        for found in _ANNOUNCED.finditer(self._text):
            start, end = found.end(), self._sentence_end(found.end())
            numbers = self._between(start, end)
            first = next(iter(self._between(start, start + 1)), None)
            is_firm = first and (found["verb"] or "案" in found[0])
            if (
                first
                and not first.in_expression
                and (is_firm or _ENDS_A_STATEMENT.match(self._text, first.end))
            ):
                yield first
            elif numbers and not numbers[0].in_words:
                is_final = _FINAL.search(self._text, max(0, found.start() - 6), found.start())
                # A bare "Answer:" with more numbers after its sentence merely introduces the working.
                if is_firm or is_final or self._starts[0] < found.start() <= self._starts[-1] < end:
                    yield self._result_among(self._outside_brackets(numbers, start, end))

    def _last_declared(self, declared: Sequence[Number]) -> Number:
        """An earlier one is taken back by a correction or by more working, and not by the next guess."""
        last = declared[-1]
        other = next((number for number in reversed(declared) if not number.matches(last)), last)
        working = set(self._between(other.end, last.start)).difference(declared)
        if other is not last and not working and not CORRECTION.search(self._text, other.end, last.start):
            raise NoClearAnswer(
                Reason(
                    "gives both {first} and {second}",
                    first=other.written,
                    second=last.written,
                )
            )
        return last

    def _opening(self) -> Number | None:
        """A number that is given first and explained afterwards: alone on its line, or the only bold one."""
        if not self.candidates or CORRECTION.search(self._text):
            return None
        first, start = self.candidates[0], len(self._text) - len(self._text.lstrip())
        bold = [number for number in self.candidates if self._is_bold(number)]
        if bold and bold[0].start < self._sentence_end(start) and all(map(bold[0].matches, bold)):
            return bold[0]
        rest = self._text[first.end : first.end + _NEARBY]
        is_alone = re.match(rf"{_UNIT}(?:[.。]?\s*\n|[.,。]? ?(?i:because|since|因为))", rest)
        is_first = not self._text[start : first.start].strip("€£¥")
        return first if is_first and is_alone and not (first.value == 1 and rest[0] == ".") else None

    def _is_bold(self, number: Number) -> bool:
        index = bisect.bisect_right(self._bold, (number.start, len(self._text))) - 1
        if index < 0:
            return False
        start, end = self._bold[index]
        is_heading = re.search(r"^\.? ?\w+ \w+ \w+|^\. |:", self._text[number.end : end])
        return number.start - start <= 1 and number.end <= end and not is_heading

    def _closing(self) -> Number:
        numbers = self.candidates
        if not numbers:
            raise NoClearAnswer(Reason("holds no number"))
        afterthought = _AFTERTHOUGHT.search(self._text, numbers[0].end)
        if afterthought and not any(
            pattern.search(self._text, afterthought.end()) for pattern in (CORRECTION, _CONCLUSION)
        ):
            numbers = [number for number in numbers if number.start < afterthought.start()]
        numbers = self._outside_brackets(numbers, 0, len(self._text))
        numbers = self._of_the_kind_asked(numbers) or numbers
        last = numbers[-1]
        ends = SENTENCE_END.finditer(self._text, max(0, last.start - 5 * _NEARBY), last.start + 1)
        start = max((found.end() for found in ends), default=0)
        if REFUSAL.search(self._text, start):
            raise NoClearAnswer(Reason("commits to no number"))
        return self._result_among([number for number in numbers if number.start >= start] or [last])

    def _of_the_kind_asked(self, numbers: list[Number]) -> list[Number]:
        """In an answer that does no sums: the years for "when", or the days for "how many days"."""
        if len(numbers) == 1 or _WORKING.search(self._text):
            return []
        if _ASKS_A_YEAR.search(self._question):
            years = [number for number in numbers if _YEAR.fullmatch(number.written)]
            # Later years are the story that follows the answer.
            return [number for number in years if number.start <= self._sentence_end(years[0].start)]
        asked = _ASKS_A_UNIT.search(self._question)
        if not asked or not _HAS_A_UNIT.match(self._text, numbers[-1].end):
            return []
        unit = re.compile(rf"(?i)[ -]?(?:[a-z]+ |个)?{re.escape(asked[1] or asked[2])}")
        counted = [number for number in numbers if unit.match(self._text, number.end)]
        return [number for number in counted if number.value not in self._givens]

    def _result_among(self, numbers: Sequence[Number]) -> Number:
        """Of one sentence: the bold number, else the last that is no mere reason or circumstance."""
        if bold := [number for number in numbers if self._is_bold(number)]:
            numbers = bold
        elif reason := _BECAUSE.search(self._text, numbers[0].end, numbers[-1].start):
            numbers = [number for number in numbers if number.start < reason.start()]
        for number in reversed(numbers):
            found = self._is_after(_CIRCUMSTANCE, number)
            if not found or not (found["aside"] or number.value in self._givens):
                is_new = number.value not in self._givens or numbers[-1].value in self._givens
                return number if is_new and not number.in_expression else numbers[-1]
        return numbers[-1]

    def _outside_brackets(self, numbers: list[Number], start: int, end: int) -> list[Number]:
        inside = {
            number.start
            for found in _BRACKETED.finditer(self._text, start, end)
            for number in self._between(*found.span())
        }
        return [number for number in numbers if number.start not in inside] or numbers

    def _without_rivals(self, number: Number) -> Number:
        """Refuses "5 or 6", "5 to 6" and "4, 5, 6". Of "120 minutes, or 2 hours", the first counts."""
        index = bisect.bisect_left(self._starts, number.start)
        near = self._all[max(0, index - 2) : index + 3]
        gaps = [self._text[a.end : min(b.start, a.end + _NEARBY + 1)] for a, b in itertools.pairwise(near)]
        for place, (first, second) in enumerate(itertools.pairwise(near)):
            if number not in (first, second) or len(gaps[place]) > _NEARBY or _same_amount(first, second):
                continue
            either = _OR.fullmatch(gaps[place])
            unit = either["unit"].strip() if either else ""
            other_unit = re.match(r" ?([^\W\d]+)", self._text[second.end : second.end + _NEARBY])
            if unit and other_unit and other_unit[1][:1] != unit[:1]:
                return first
            is_range = _RANGE.fullmatch(gaps[place]) and not self._is_after(_CHANGE, first)
            in_list = _LIST.fullmatch(gaps[place]) and sum(bool(_LIST.fullmatch(gap)) for gap in gaps) > 1
            if either or is_range or in_list:
                raise NoClearAnswer(
                    Reason(
                        "gives both {first} and {second}",
                        first=first.written,
                        second=second.written,
                    )
                )
        return number


def _same_amount(first: Number, second: Number) -> bool:
    """Equal, or a fraction and its rounded decimal."""
    is_rounded = ("/" in first.written) != ("/" in second.written)
    return first.matches(second, abs(first.value or Fraction(0)) * _ROUNDING if is_rounded else Fraction(0))
