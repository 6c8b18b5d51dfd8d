"""Grades an answer against a key that is a number, with or without a unit."""

import re
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple

from agentgauge.answers.dates import scan_dates
from agentgauge.answers.declarations import declarations
from agentgauge.answers.grading import Mention, Result, Ruling, asking_part, grade, is_denied
from agentgauge.answers.markup import plain_text, without_citations
from agentgauge.answers.numerals import Number, parse_number, scan_numbers
from agentgauge.answers.units import currency_before, periods_in, quantity_of, word_at
from agentgauge.model.reason import Reason

_SHORT_ANSWER = 12  # bytes
_LONGEST_KEY = 100

_KEY_WITH_UNIT = re.compile(
    r"(?P<amount>.*?[0-9}%]) ?(?:\((?P<remark>[^\W\d][^()\d]*)\)"
    r"|\\(?:text|mathrm|mbox) ?\{(?P<latex>[^{}\d]+)\}"
    r"|(?P<word>°?[^\W\d]+|[€£]))"
)
_ASKED_UNIT = re.compile(r"(?i)\bhow many(?: more)?|(?:几|多少)")
_IN_A_UNIT = re.compile(r"(?i)(?:\bin |\()(?=°?[a-z ]{1,20}[?)])")
_ASKS_A_YEAR = re.compile(r"(?i)\b(?:what|which) year\b")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "万": 10**4, "亿": 10**8}
_OPERAND = re.compile(r"[^=\n,;。]{0,80}?[=≈]")
_REMARK = re.compile(r"[0-9](?:%|°[CF]?)?(?: [a-z]+){0,2} \((?!or |maybe )([^()\n]{1,80})\)")
_GOES_ON = re.compile(r"(?: [a-z/]+){0,2} ?[-+*/×÷] ?[0-9(]")
_YEAR = re.compile("1[0-9]{3}|20[0-9]{2}")
_BEFORE_A_YEAR = re.compile(r"(?i)(?:\b(?:in|since|from|until|as of|year|FY)|[a-z] [0-9]{1,2},) $")
_SIGNED = re.compile(r"(\$?)([0-9](?:[0-9,.]*[0-9])?)(\$?)")
_IN_OTHER_WORDS = {
    0: "no|none|nothing|free|没有|免费",
    Fraction(1, 2): "half|半",
    1: "once|single|first|an? (?:hour|day|week|month|year)",
    2: "twice|both|pair|couple|second",
    12: "dozen",
}
_ONE_OF = re.compile(r"(?i)(?:^|\b(?:within|in|for|about|up to|ha(?:s|ve|lf)|takes?) )(an? )(?=[a-z])")
_DECIMAL_COMMA = re.compile(r"[0-9]{1,3}(?:\.[0-9]{3})+(?:,[0-9]+)?(?![0-9])|[0-9]+,[0-9]+")
_ARITHMETIC = re.compile(r"[0-9 .()]+(?:[-+*/×÷^!][0-9 .()]*)+")
_SYMBOLIC = re.compile(r"[√π<>≤≥∞]|[0-9][a-z]\b|\b[a-z] ?[-+^] ?[0-9]|[0-9] ?[-+] ?[a-z]\b")
_DIRECTIONS = [
    re.compile(rf"(?i)\b(?:{english})\b|{chinese}")
    for english, chinese in (
        ("gr[eo]wn?|growth|r[io]sen?|increased?|gain(?:ed)?|profit", "增[长加]|上[升涨]|盈利"),
        ("f[ae]ll(?:en)?|drop(?:ped)?|de(?:creas|clin)ed?|shr[aiu]nk|los[est]s?", "减少|下[降跌滑]|亏损"),
    )
]


class Quantity(NamedTuple):
    number: Number
    unit: str = ""
    currency: str = ""  # of a sign before the number


@lru_cache(maxsize=1024)
def parse_quantity(written: str) -> Quantity | None:
    """A key such as 30, "30 days" or "6 (pears)". "7 Eleven" and "2x" are none."""
    if number := parse_number(written):
        is_latex = written.endswith("$")
        return Quantity(number, currency="" if is_latex else currency_before(written.lstrip("-\\"), 1))
    found = _KEY_WITH_UNIT.fullmatch(written.strip("$ ")) if len(written) <= _LONGEST_KEY else None
    if not found or not (number := parse_number(found["amount"].rstrip("\\, "))):
        return None
    word = found["word"]
    if not word:
        return Quantity(number, word_at((found["remark"] or found["latex"]).split()[-1], 0))
    unit = word_at(word, 0)
    is_apart = written.endswith(f" {word}") or not word.isascii() or len(word) > 1
    is_plural = word.islower() and len(word) > 3 and word.endswith("s")
    return Quantity(number, unit) if is_apart and (quantity_of(unit) or is_plural) else None


def numbers_in(answer: str) -> list[Number]:
    """For a check that says which number counts. Those in words count only where there are none in digits."""
    text = plain_text(re.sub(r"https?://[!-(*-~]+", "", answer)).text
    numbers = [each for each in scan_numbers(text) if not _is_article(each, text)]
    numbers = [each for each in numbers if not is_denied(text, each.start)]
    return [number for number in numbers if not number.in_words] or numbers


def _is_article(number: Number, text: str) -> bool:
    """ "One" and 一 are mostly an article or a pronoun."""
    return number.written.lower() in ("one", "一") and len(text.strip().encode()) > _SHORT_ANSWER


def grade_number(answer: str, key: Quantity, question: str = "", tolerance: Fraction = Fraction(0)) -> Ruling:
    if "," in (written := key.number.written):  # the key 132,133,134 may be a list
        answer = answer.replace(written.replace(",", ", "), written)
    return _NumberAnswer(answer, key, question, tolerance).ruling()


class _NumberAnswer:
    """The numbers of one answer beside the key."""

    def __init__(self, answer: str, key: Quantity, question: str, tolerance: Fraction) -> None:
        self._plain = plain_text(without_citations(answer))
        self._key, self._own_unit, self._tolerance = key.number, key.unit, tolerance
        self._answer, self._currency = answer, key.currency
        self._value = key.number.value or Fraction(0)
        self._question = plain_text(without_citations(question)).text
        # Elsewhere an ordinal numbers a step or a clause.
        self._text = self._plain.text.replace("第", " ") if "第几" in question else self._plain.text

    @cached_property
    def _unit(self) -> str:
        """The key's, else the one that the question asks for."""
        asking = asking_part(self._question)
        asked = _ASKED_UNIT.search(asking)
        named = (word_at(asking, found.end()) for found in _IN_A_UNIT.finditer(asking))
        unit = word_at(asking, asked.end()) if asked else next(filter(quantity_of, named), "")
        return self._own_unit or unit or ("" if self._currency == "yuan" else self._currency)  # ¥ is yen too

    @cached_property
    def _givens(self) -> set[Fraction | None]:
        """The question's numbers. Where the key is among them, the answer is a choice between them."""
        for part in (self._question, asking_part(self._question)):
            numbers = list(scan_numbers(part))
            if all(self._compare(number) is not Result.RIGHT for number in numbers):
                shares = {each.value / 100 for each in numbers if each.percent and each.value}
                return {each.value for each in numbers} | shares
        return set()

    @cached_property
    def _asides(self) -> set[int]:
        """The positions within dates, and within a remark in brackets just after a number."""
        spans = [(start, end) for start, end, _ in scan_dates(self._text)]
        spans += [found.span(1) for found in _REMARK.finditer(self._text)]
        return {index for span in spans for index in range(*span)}

    @cached_property
    def _in_dollars(self) -> set[str]:
        """The amounts that always have the sign. The plain text has none, since most delimit LaTeX."""
        found = _SIGNED.findall(self._answer)
        bare = {amount for before, amount, after in found if after or not before}
        return {amount for _, amount, _ in found} - bare

    @cached_property
    def _ends_in_the_unit(self) -> bool:
        """Whether the last number is a result in the unit asked for, which makes other units working."""
        *_, last = scan_numbers(self._text)
        is_result = self._text[: last.start].rstrip().endswith("=")
        return is_result and word_at(self._text, last.end) == self._unit

    def ruling(self) -> Ruling:
        mentions = [self._mention(number) for number in scan_numbers(self._text)]
        absent = Ruling(Result.WRONG, Reason("the answer holds no number"))
        given = [
            Mention(each.start, each.end, each.written, self._compare(each))
            for each in (scan_numbers(self._question) if len(mentions) > 1 else ())
        ]
        ruling = grade(self._plain, mentions, absent, self._question, given)
        if ruling.result is Result.WRONG and (form := self._other_form(mentions)):
            return Ruling(
                Result.UNCLEAR, Reason("the answer gives {found}, which may be the key", found=form)
            )
        return ruling

    def _other_form(self, mentions: list[Mention]) -> str | None:
        """What may be the key in a notation that is not read: 2^10, 41,5 or "a dozen"."""
        if self._plain.boxed:
            box = self._text[slice(*self._plain.boxed[-1])].rpartition("=")[2].strip()
            may_be_irrational = self._value.denominator > 10 and re.search("[√π]", box)
            return (
                box if may_be_irrational or (_ARITHMETIC.fullmatch(box) and not parse_number(box)) else None
            )
        for written in _DECIMAL_COMMA.findall(self._text):
            number = parse_number(written.replace(".", "").replace(",", "."))
            is_grouped = "," in written and parse_number(written)
            if number and not is_grouped and self._key.matches(number, self._tolerance):
                return str(written)
        for one in _ONE_OF.finditer(self._text) if quantity_of(self._unit) else ():
            unit = word_at(self._text, one.end())  # "within a month" for 30 days
            is_convertible = unit != self._unit and quantity_of(unit) == quantity_of(self._unit)
            if is_convertible and not declarations(self._plain) and f"{one[1]}{unit}" not in self._question:
                return f"{one[1]}{unit}"
        words = _IN_OTHER_WORDS.get(self._value) if all(each.incidental for each in mentions) else None
        found = words and re.search(rf"(?i)(?<![a-z])(?:{words})(?![a-z]| idea)", self._text)
        return found[0] if found else None

    def _compare(self, number: Number) -> Result:
        if number.value is None:
            return Result.WRONG
        if self._key.matches(number, self._tolerance):
            return Result.RIGHT
        for word, scale in _SCALES.items():
            # The key 2340 is $2.34 billion, if the question asks for millions.
            if self._key.matches(number._replace(value=number.value / scale), self._tolerance):
                if re.search(rf"(?i)\b{word}s\b|(?:\bin|\$|USD|EUR) ?{word}|[少(]{word}", self._question):
                    return Result.RIGHT
                if word in number.written and not any(each in self._question for each in _SCALES):
                    return Result.UNCLEAR
        is_rounded = not self._tolerance and (_rounds(self._key, number) or _rounds(number, self._key))
        return Result.UNCLEAR if is_rounded else Result.WRONG

    def _mention(self, number: Number) -> Mention:
        text, match = self._text, self._compare(number)
        word = word_at(text, number.end)
        is_other_unit = word != self._unit and quantity_of(word) and quantity_of(self._unit)
        is_operand = bool(number.in_expression and _OPERAND.match(text, number.end))
        if match is Result.RIGHT:
            around = f"{text[max(0, number.start - 4) : number.start]}0{text[number.end : number.end + 4]}"
            is_term = number.in_expression or (_SYMBOLIC.search(around) and not quantity_of(word))
            lacks_unit = (
                word and self._own_unit and self._own_unit not in f"{word} {text} {self._question}".lower()
            )
            if is_term or is_other_unit or lacks_unit or self._measures_another_thing(number, word):
                match = Result.UNCLEAR
        elif number.value == -self._value and number.value > 0 and not self._plain.boxed:
            match = Result.UNCLEAR  # "it fell by 5"
        elif (
            is_other_unit
            and quantity_of(word) == quantity_of(self._unit)
            and number.value not in self._givens
            and not self._ends_in_the_unit
        ):
            match = Result.UNCLEAR  # "2 weeks" for 14 days
        incidental = is_operand or (_is_article(number, text) and not (word and word == self._unit))
        incidental = incidental or (match is Result.WRONG and self._is_circumstance(number))
        written = text[number.start : number.end]
        return Mention(number.start, number.end, written, match, incidental)

    def _currency_of(self, number: Number, word: str) -> str:
        given = word if quantity_of(word) == "money" else currency_before(self._text, number.start)
        return given or ("dollar" if number.written.partition(" ")[0] in self._in_dollars else "")

    def _is_of_another_kind(self, number: Number) -> bool:
        """A price where days are asked for, or the 11 of Apollo 11 where a year is."""
        word = word_at(self._text, number.end)
        kind, wanted = quantity_of(self._currency_of(number, word) or word), quantity_of(self._unit)
        if _YEAR.fullmatch(self._key.written) and _ASKS_A_YEAR.search(self._question):
            before = self._text[max(0, number.start - 8) : number.start]
            return kind != "time" and before.endswith(" ") and not _BEFORE_A_YEAR.search(before)
        return bool(kind and wanted and kind != wanted)

    def _measures_another_thing(self, number: Number, word: str) -> bool:
        """The key's amount as a percentage, or with another currency, period or direction."""
        text, asking = self._text, asking_part(self._question)
        wanted = self._currency or (self._unit if quantity_of(self._unit) == "money" else "")
        given = self._currency_of(number, word)
        is_count = self._unit and not self._unit.startswith("per")
        if number.percent and not self._key.percent and (wanted or is_count):
            return True
        if given and quantity_of(self._unit) not in (None, "money"):
            return True
        if wanted and given and given != wanted and {given, wanted} != {"yuan", "yen"}:  # both are ¥
            return True
        periods, asked = periods_in(text[number.end : number.end + 20]), periods_in(asking)
        if periods and asked and not periods & asked:
            return True
        before = text[max(0, number.start - 20) : number.start]
        said, meant = ([bool(each.search(part)) for each in _DIRECTIONS] for part in (before, asking))
        return self._value > 0 and said[0] != said[1] and said == meant[::-1]

    def _is_circumstance(self, number: Number) -> bool:
        """A number of the question or of an aside, or one of another kind than the key."""
        is_result = self._text[max(0, number.start - 3) : number.start].rstrip().endswith("=")
        is_result = is_result and not _GOES_ON.match(self._text, number.end)
        if number.value is None or (number.value in self._givens and not is_result):
            return True
        if not _YEAR.fullmatch(number.written):
            return number.start in self._asides or self._is_of_another_kind(number)
        is_year = _BEFORE_A_YEAR.search(self._text, max(0, number.start - 8), number.start)
        return bool(is_year) and not _YEAR.fullmatch(self._key.written)


def _rounds(rounded: Number, exact: Number) -> bool:
    """Whether the one is the other to two or more decimals."""
    places = len(rounded.written.rstrip("% ").partition(".")[2])
    return places > 1 and rounded.matches(exact, Fraction(1, 2 * 10**places))
