"""Reads calendar dates, in digits or with the month's name, and grades an answer against one."""

import contextlib
import datetime
import re
from collections.abc import Iterator

from agentgauge.answers.grading import Mention, Result, Ruling, asking_part, grade
from agentgauge.answers.markup import plain_text, without_citations
from agentgauge.answers.numerals import parse_number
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
        rf"{_MONTH}[ -](?:the )?{_DAY}(?: ?, ?|[ -]){_YEAR}",
        # Day first or month first can be told only from a day past the 12th.
        rf"(?P<day>1[3-9]|[23][0-9])[-/.](?P<month>[01]?[0-9])[-/.]{_YEAR}",
        rf"(?P<month>[01]?[0-9])[-/.](?P<day>1[3-9]|[23][0-9])[-/.]{_YEAR}",
    )
]
_AROUND_A_KEY = re.compile(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |[ T]0?0:00(?::00)?Z?$")
_DIGITS_APART = re.compile(r"\d\D+\d\d|\d\d\D+\d")  # as in every date
_IN_CHINESE_NUMERALS = re.compile("[〇零一二三四五六七八九十]{1,4}(?=[年月日号])")
_LONGEST_KEY = 50


def scan_dates(text: str) -> Iterator[tuple[int, int, datetime.date]]:
    """Each whole, unambiguous date with its start and end, in no order."""
    if not _DIGITS_APART.search(text):
        return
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
    return next((date for start, end, date in scan_dates(text) if (start, end) == (0, len(text))), None)


def _in_digits(found: re.Match[str]) -> str:
    number = parse_number(found[0])
    return str(number.value) if number else found[0]


def grade_date(answer: str, key: datetime.date, question: str = "") -> Ruling:
    answer = _IN_CHINESE_NUMERALS.sub(_in_digits, answer)
    plain, asked = plain_text(without_citations(answer)), plain_text(question).text
    # Where the key is one of the question's dates, the answer is a choice between them.
    parts = ({date for _, _, date in scan_dates(part)} for part in (asked, asking_part(asked)))
    givens = next((dates for dates in parts if key not in dates), set())
    mentions, given = (
        [
            Mention(start, end, str(date), Result.RIGHT if date == key else Result.WRONG, date in givens)
            for start, end, date in scan_dates(text)
        ]
        for text in (plain.text, asked)
    )
    # Outside a whole date, its day or year may be the key in another form: 3/5/2024 or "March 5th".
    whole = {index for mention in mentions for index in range(mention.start, mention.end)}
    for found in re.finditer(rf"(?<![0-9])(?:0?{key.day}|{key.year}|{key:%Y%m%d})(?![0-9])", plain.text):
        if found.start() not in whole:
            written = plain.text[max(0, found.start() - 10) : found.end() + 10]
            mentions.append(Mention(*found.span(), repr(written), Result.UNCLEAR, incidental=True))
    absent = Ruling(Result.WRONG, Reason("the answer holds no date"))
    return grade(plain, sorted(mentions), absent, asked, given)
