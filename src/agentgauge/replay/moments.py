"""Dates and times in a request, and whether they are those at which a trial ran."""

import re
import time
from datetime import UTC, date, datetime

from agentgauge.model.recording import Period

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{0,3}day)?"
_CHINESE_WEEKDAY = r"(?:星期|周)[一二三四五六日天]"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = (
    r"(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?:\s?([AP]M))?"
    r"(?:Z| ?([+-]\d\d):?(\d\d)(?![\d:])| [A-Z]{2,4}T\b| UTC)?"
)
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[/.]\d\d?[/.]\d{{4}}"
    rf"|{_MONTH} +{_DAY},? (?:{_TIME} )?\d{{4}}|{_DAY} {_MONTH},? \d{{4}}|\d{{4}} ?年 ?\d\d? ?月 ?\d\d? ?日)"
    rf"(?:[ ,，(（]{{0,2}}(?:{_WEEKDAY}\b|{_CHINESE_WEEKDAY})[)）]?)?(?:(?:T|,? | at ){_TIME})?"
)
_EPOCH = r"\d{10}(?:\.\d+|\d{3})?(?![\w-])"
MOMENT = rf"{_DATE}|{_TIME}|{_EPOCH}"
# A model that works out a day need not give its year.
DAY_WITHOUT_YEAR = (
    rf"{_MONTH} {_DAY}\b|{_DAY} (?:of )?{_MONTH}\b|\d\d? ?月 ?\d\d? ?[日号]|{_CHINESE_WEEKDAY}"
    r"|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
)

_CLOCK = re.compile(rf"(?:T|,? | at )?{_TIME}")
_DAY_SEC, _ZONE_STEP_SEC, _SLACK_SEC = 86400, 1800, 5


def period_since(began: float) -> Period:
    """From that time of the system's clock until now."""
    ends = [datetime.fromtimestamp(each, UTC) for each in (began, time.time())]
    days = sorted({str(moment.date()) for end in ends for moment in (end, end.astimezone())})
    return Period(days, began, ends[1].timestamp(), time.localtime().tm_gmtoff)


def is_epoch(moment: str) -> bool:
    return re.fullmatch(_EPOCH, moment) is not None


def day_in(moment: str) -> str:
    """The text without its time of day. Empty where it names no day."""
    return "" if is_epoch(moment) else _CLOCK.sub("", moment)


def is_on(day: str, period: Period) -> bool:
    """Whether a written date is one of the period's, in any order of day, month and year."""
    numbers = sorted(map(int, re.findall(r"\d+", day)))
    return any(
        numbers == sorted((own.year, own.month, own.day))
        or (numbers == [own.day, own.year] and own.ctime().split()[1] in day)
        for own in map(date.fromisoformat, period.days)
    )


def time_zones(moment: str, period: Period) -> set[int | str]:
    """The offsets from UTC at which its time lies in the period, and "own" if it needs no foreign one."""
    if not period.ended:  # recorded without the time of day
        return {"own"}
    if is_epoch(moment):
        return (
            {"own"} if period.began - _SLACK_SEC <= int(moment[:10]) <= period.ended + _SLACK_SEC else set()
        )
    if (found := _CLOCK.search(moment)) is None:
        return {"own"}
    hours, minutes, seconds, half, zone_hours, zone_minutes = found.groups()
    hour = int(hours) % 12 + 12 * (half == "PM") if half else int(hours)
    written = hour * 3600 + int(minutes) * 60 + int(seconds or 0)
    earliest = period.began - _SLACK_SEC - (0 if seconds else 60)

    def fits(offset: int) -> bool:
        return (written - offset - earliest) % _DAY_SEC <= period.ended + _SLACK_SEC - earliest

    if zone_hours:
        return {"own"} if fits(int(zone_hours) * 3600 + int(zone_hours[0] + zone_minutes) * 60) else set()
    zones: set[int | str] = {offset for offset in range(0, _DAY_SEC, _ZONE_STEP_SEC) if fits(offset)}
    return zones | {"own"} if fits(0) or fits(period.utc_offset) else zones
