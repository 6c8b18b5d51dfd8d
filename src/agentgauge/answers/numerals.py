"""Reads each number of a text whole, in digits or in English or Chinese words."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from agentgauge.answers.markup import plain_text

_LONGEST_NUMBER = 400  # characters; a longer run of digits is slow to convert, and is no answer

_ONES = "zero one two three four five six seven eight nine ten eleven twelve"
_TEENS = "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {
    **{word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{character: value for value, character in enumerate("零一二三四五六七八九")},
    "〇": 0,
    "两": 2,
}
_SCALES = {
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
    "k": 10**3,
    "bn": 10**9,
    "十": 10,
    "百": 100,
    "千": 10**3,
    "万": 10**4,
    "亿": 10**8,
}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}

_DIGITS = (
    r"(?:(?:[1-9][0-9]{0,2}(?:(?:,[0-9]{3})++|(?:[ '][0-9]{3})++)(?![0-9])"
    r"|[0-9]{1,2}(?:,[0-9]{2}){1,4},[0-9]{3}(?![0-9])|[0-9]++)(?:\.[0-9]++)?|(?<![.)])\.[0-9]++)"
)
_SCALE_WORD = "(?i:hundred|thousand|million|billion|trillion)"
_WORD = rf"(?i:{'|'.join(filter(str.isascii, _VALUES))})\b"
_HAN_DIGIT = "[零〇一二两三四五六七八九]"
# 千克 is a kilogram, and 百分点 a percentage point.
_HAN_SCALE = "(?:[十万亿]|百(?!分[点比])|千(?![克米瓦卡焦帕伏赫]|字节))"
_HAN = rf"(?:{_HAN_DIGIT}|十(?!分(?![之钟])))(?:{_HAN_DIGIT}|{_HAN_SCALE}|点(?={_HAN_DIGIT})){{0,40}}"
_NUMBER = re.compile(
    rf"""(?ax)
    # The digits in Q3, GPT-4, v1.2, m^2 and [1] are no number, and the hyphen in 3-5 is no sign.
    (?<![A-Za-z0-9_])(?<![A-Z][A-Z]-)(?<![0-9]\.)(?<![A-Za-z]\^)(?<![A-Za-z]\^-)
    (?<!第)(?!(?<=[\w.]\[)[0-9]{{1,2}}\])
    (?P<sign>(?<![-)%])(?<![0-9)]\ )-[€£¥]?|(?<=[=:]\ )-\ |^-\ (?=[0-9./]+\s*$)|负|零下
      |(?i:negative\ |(?<![0-9]\ )minus\ ))?
    (?:(?P<other>[0-9]++(?:(?:[-/][0-9]++){{2,}}+(?![.,][0-9])|(?:\.[0-9]++){{2,}}+|(?::[0-9]++)++))
    |(?P<below>[百千万]|{_HAN}|[0-9]++)分之(?P<above>{_HAN}|百|{_DIGITS})
    |(?:(?P<whole>[0-9]++)(?:\ |\ and\ |又))?(?P<top>{_DIGITS})\ ?/\ ?(?P<bottom>{_DIGITS})
    |(?:(?P<mantissa>{_DIGITS})\ ?[×x*·]\ ?)?10\^(?P<power>[-+]?[0-9]{{1,3}})(?![0-9])
    |(?P<digits>{_DIGITS}(?:[eE][-+]?[0-9]{{1,4}}(?![0-9])|(?:[kK]|bn)\b|(?:\ ?{_SCALE_WORD}\b){{1,3}}
      |\ ?{_HAN_SCALE}{{1,3}}(?:零?[0-9]{{1,4}}{_HAN_SCALE}{{0,2}}){{0,5}})?)
    |(?P<words>(?:{_WORD}|(?i:(?:half\ )?a)(?=\ {_SCALE_WORD}))
      (?:[ -](?:{_WORD}|{_SCALE_WORD}\b(?:\ and(?=\ {_WORD}))?)){{0,20}}|{_HAN})
      (?:[ -](?P<part>(?i:{"|".join(_PARTS)}))s?\b)?)
    (?P<half>\ and\ a\ half\b|个?半)?
    (?P<percent>\ ?%|\ (?i:per\ ?cent)\b)?"""
)
_TOKEN = re.compile(r"[0-9.][0-9.]*(?:e[-+]?[0-9]+)?|[a-z]+|\S")
_OPERATOR_BEFORE = re.compile(r"(?:[0-9)%π] ?(?:[-+*/×÷·^]| x ) ?\(?|[√±^] ?\(?|[a-z] ?[+×÷] ?|[a-z]/)$")
_OPERATOR_AFTER = re.compile(r"\)? ?(?:(?:[-+*/×÷·]|x ) ?[(√π0-9.]*[0-9π]|[+*×÷] ?[A-Za-z]|[√π^])")
_AROUND_A_KEY = " \n€£¥"


class Number(NamedTuple):
    """A number as it stands in a text."""

    written: str
    start: int
    end: int
    value: Fraction | None  # None for a date, time, ratio or version
    percent: bool = False
    in_words: bool = False
    in_expression: bool = False  # one term of 3 + 4, 2√3 or 5-6

    def matches(self, other: "Number", tolerance: Fraction = Fraction(0)) -> bool:
        """25% matches both 25 and 0.25, since a key may be written either way."""
        if self.value is None or other.value is None:
            return False
        readings = [other.value]
        if self.percent != other.percent:
            readings.append(other.value / 100 if other.percent else other.value * 100)
        return any(abs(self.value - reading) <= tolerance for reading in readings)


def _sum_of(tokens: Iterable[str]) -> Fraction:
    """Each scale multiplies the smaller parts before it: 3 hundred 5 thousand is 305,000."""
    parts: list[Fraction] = []
    for token in tokens:
        if scale := _SCALES.get(token):
            factor = parts.pop() if parts else Fraction(1)
            while parts and parts[-1] < scale:
                factor += parts.pop()
            parts.append(factor * scale)
        elif token not in ("a", "and", "-", "零") or not parts:
            parts.append(Fraction(1 if token == "a" else _VALUES.get(token, token)))
    return sum(parts, Fraction(0))


def _amount(written: str) -> Fraction:
    """Raises `ValueError` for what is no single amount, such as 三四 (three or four)."""
    if written.isdecimal():
        return Fraction(int(written))
    if written.lower().startswith("half "):
        return _amount(written[5:]) / 2
    whole, point, rest = re.sub(r"(?<=[0-9])[, '](?=[0-9])", "", written.lower()).partition("点")
    tokens = _TOKEN.findall(whole)
    if point:
        decimals = "".join(str(_VALUES[character]) for character in rest if character in _VALUES)
        amount = _amount(whole) + Fraction(f"0.{decimals}")
        return _sum_of([str(amount), *(character for character in rest if character in _SCALES)])
    if not whole.isascii() and len(tokens) > 1:
        if all(token in _VALUES for token in tokens):
            if len(tokens) == 2:
                raise ValueError(written)
            return Fraction("".join(str(_VALUES[token]) for token in tokens))
        # 两百五 is short for 两百五十.
        if len(tokens[-1]) == 1 and tokens[-1] not in _SCALES and tokens[-2] in _SCALES:
            return _sum_of(tokens[:-1]) + _sum_of(tokens[-1:]) * _SCALES[tokens[-2]] / 10
    return _sum_of(tokens)


def _value(found: re.Match[str]) -> Fraction:
    if found["below"]:
        value = _amount(found["above"]) / (1 if found["below"] == "百" else _amount(found["below"]))
    elif found["top"]:
        value = int(found["whole"] or 0) + _amount(found["top"]) / _amount(found["bottom"])
    elif found["power"]:
        value = _amount(found["mantissa"] or "1") * Fraction(10) ** int(found["power"])
    else:
        value = _amount(found["digits"] or found["words"]) / _PARTS.get((found["part"] or "").lower(), 1)
    if found["half"]:
        value += Fraction(1, 2)
    return -value if found["sign"] else value


def scan_numbers(text: str) -> Iterator[Number]:
    """The numbers of a `PlainText`'s text, in order."""
    for found in _NUMBER.finditer(text):
        start, end = found.span()
        try:
            value = None if found["other"] or end - start > _LONGEST_NUMBER else _value(found)
        except (ValueError, ZeroDivisionError):
            value = None
        yield Number(
            found[0],
            start,
            end,
            value,
            percent=bool(found["percent"]) or found["below"] == "百",
            in_words=bool(found["words"]),
            in_expression=bool(
                _OPERATOR_BEFORE.search(text, max(0, start - 6), start)
                or _OPERATOR_AFTER.match(text, end, end + 12)
            ),
        )


@lru_cache(maxsize=1024)
def parse_number(written: str) -> Number | None:
    """The number that the text is, with nothing beside it but a currency sign."""
    if written.isascii() and written.isdecimal() and len(written) <= _LONGEST_NUMBER:
        return Number(written, 0, len(written), Fraction(int(written)))
    text = plain_text(written).text.strip(_AROUND_A_KEY).removeprefix("+")
    number = next(scan_numbers(text), None)
    return number if number and number.written == text and number.value is not None else None
