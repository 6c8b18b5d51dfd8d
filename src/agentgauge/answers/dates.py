"""Reads calendar dates, in digits or with the month's name."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterator

from agentgauge.answers import NoClearAnswer
from agentgauge.answers.markup import ALTERNATIVE, ANNOUNCEMENT, FILLER, plain_text
from agentgauge.model.reason import Reason

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    r"sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>[12][0-9]{3})"
_SPELLINGS = [
    re.compile(rf"(?i)(?<![0-9a-z])(?:{spelling})(?![0-9])")
    for spelling in (
        rf"{_YEAR} ?[-/.年] ?(?P<month>[01]?[0-9]) ?[-/.月] ?{_DAY}(?: ?[日号])?",
        rf"{_DAY}(?: of |[- /]|\. ){_MONTH},?[- /]{_YEAR}",
        rf"{_DAY}-{_MONTH}-(?P<year>[0-9]{{2}})",
        rf"{_MONTH}[ -](?:the )?{_DAY}(?:, ?|[ -]){_YEAR}",
        # Day first or month first can be told only from a day past the 12th.
        rf"(?P<day>1[3-9]|[23][0-9])[-/.](?P<month>[01]?[0-9])[-/.]{_YEAR}",
        rf"(?P<month>[01]?[0-9])[-/.](?P<day>1[3-9]|[23][0-9])[-/.]{_YEAR}",
    )
]
_AROUND_A_KEY = re.compile(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |[ T]0?0:00(?::00)?Z?$")
_OR = re.compile(rf",? ?{ALTERNATIVE} ?(?:on )?")
_DIGITS_APART = re.compile(r"\d\D+\d\d|\d\d\D+\d")  # as in every date
_LONGEST_KEY = 50


def _scan(text: str) -> Iterator[tuple[int, int, datetime.date]]:
    for found in (found for spelling in _SPELLINGS for found in spelling.finditer(text)):
        month, year = found["month"].lower(), found["year"]
        with contextlib.suppress(ValueError):
            yield (
                *found.span(),
                datetime.date(
                    datetime.datetime.strptime(year, "%y").year if len(year) == 2 else int(year),
                    int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1,
                    int(found["day"]),
                ),
            )


def parse_date(written: str) -> datetime.date | None:
    """The date that the text is, with nothing beside it but its weekday or midnight."""
    if len(written) > _LONGEST_KEY or not _DIGITS_APART.search(written):
        return None
    text = _AROUND_A_KEY.sub("", plain_text(written).text.strip())
    return next((date for start, end, date in _scan(text) if (start, end) == (0, len(text))), None)


def given_date(answer: str, question: str = "") -> datetime.date:
    """The date that the answer declares, else its last that is not the question's. Raises `NoClearAnswer`."""
    text = plain_text(answer).text
    found = sorted(_scan(text))
    if not found:
        raise NoClearAnswer(Reason("holds no date"))
    for (_, end, first), (start, _, second) in itertools.pairwise(found):
        if first != second and _OR.fullmatch(text, end, start):
            raise NoClearAnswer(Reason("gives both {first} and {second}", first=first, second=second))
    announced = {each.end() for each in re.finditer(ANNOUNCEMENT + FILLER, text)}
    givens = {date for _, _, date in _scan(plain_text(question).text)}
    declared = [date for start, _, date in found if start in announced]
    return (declared or [date for _, _, date in found if date not in givens] or [found[-1][2]])[-1]
