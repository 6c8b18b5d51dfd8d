"""What a spreadsheet shows for a stored number, date or time under a format code such as 0.00 or h:mm."""

import calendar
import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

# The codes that a workbook names only by number (ECMA-376, 18.8.30).
BUILT_IN = {
    **dict.fromkeys([14, 15], "yyyy-mm-dd"),
    **dict.fromkeys([1, 3, 5, 6, 37, 38, 41, 42], "0"),
    **dict.fromkeys([2, 4, 7, 8, 39, 40, 43, 44], "0.00"),
    9: "0%",
    10: "0.00%",
    12: "# ?/?",
    13: "# ??/??",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd h:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
}
_TOKEN = re.compile(r'(?i)"[^"]*"|[\\_*].|\[[^]]*\]|AM/PM|y+|m+|d+|h+|s+|[0#?][0#?,]*(?:\.[0#?]*)?,*|.')
_FRACTION = re.compile(r"\?+/(\?+|[1-9][0-9]*)")
_CURRENCY = re.compile(r"(?<!\[)[$€£¥]")  # "[$" only opens a locale
_DIGITS = Context(prec=400, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=256)
def _tokens(code: str) -> list[str]:
    """Of the section for positive numbers, less padding, colours and locales."""
    tokens = _TOKEN.findall(code)
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    return [each for each in tokens if each[0] not in "_*[" or each.lower().strip("[]") in ("h", "hh")]


def _literal(token: str) -> str:
    return token.strip('"').removeprefix("\\")


def _number(value: float, code: str) -> str | None:
    if fraction := _FRACTION.search(code):
        bottom = int(fraction[1].replace("?", "9"))
        return str(
            Fraction(value).limit_denominator(bottom)
            if "?" in fraction[1]
            else Fraction(round(value * bottom), bottom)
        )
    tokens = _tokens(code)
    digits = [each for each in tokens if each[0] in "0#?"]
    # General, scientific, scaled, or a pattern such as 000-0000.
    if len(digits) != 1 or digits[0].endswith(","):
        return None
    whole, _, decimals = digits[0].partition(".")
    exact = Decimal(f"{value:.15G}") * (100 if "%" in tokens else 1)
    before, _, after = f"{_DIGITS.quantize(abs(exact), Decimal(10) ** -len(decimals)):f}".partition(".")
    after = after.rstrip("0").ljust(decimals.count("0"), "0")
    shown = before.zfill(whole.count("0")) + (f".{after}" if after else "")
    unit = "".join(map(_literal, tokens[tokens.index(digits[0]) + 1 :])).rstrip(" )")
    sign = _CURRENCY.search(code.partition(digits[0])[0])
    return ("-" if exact < 0 and float(shown) else "") + (sign[0] if sign else "") + shown + unit


def _moment(value: datetime.date | datetime.time | datetime.timedelta, code: str) -> str | None:
    tokens = _tokens(code)
    kinds = [each.lower().lstrip("[")[0] if each[0] not in '"\\' else "" for each in tokens]
    if isinstance(value, datetime.date) and {"y", "d"} <= set(kinds):
        # A whole date is written as ISO, since 3/5/2024 would not say which is the month.
        day = f"{value:%Y-%m-%d}"
        return f"{day} {_moment(value, ''.join(tokens[kinds.index('h') :]))}" if "h" in kinds else day
    if isinstance(value, datetime.timedelta):
        seconds = round(value.total_seconds())
    else:
        seconds = sum(
            getattr(value, name, 0) * size for name, size in (("hour", 3600), ("minute", 60), ("second", 1))
        )
    hours, fields = seconds // 3600, [kind for kind in kinds if kind in ("y", "m", "d", "h", "s")]
    parts = {"h": (hours % 12 or 12) if "a" in kinds else hours, "s": seconds % 60}
    parts["m"] = seconds // 60 % 60
    if isinstance(value, datetime.date) and not {"h", "s"} & set(fields):
        parts = {"y": value.year, "m": value.month, "d": value.day}
    if not fields or not parts.keys() >= set(fields):
        return None
    return "".join(_part(token, kind, parts, value, hours) for token, kind in zip(tokens, kinds, strict=True))


def _part(token: str, kind: str, parts: dict[str, int], value: Any, hours: int) -> str:
    if token.upper() == "AM/PM":
        return "PM" if hours >= 12 else "AM"
    if kind not in parts:
        return _literal(token)
    width = len(token.strip("[]"))
    if kind == "y":
        return str(parts[kind]) if width > 2 else f"{parts[kind] % 100:02}"
    if width > 2 and kind in "md" and "y" in parts:
        name: str = calendar.month_name[value.month] if kind == "m" else calendar.day_name[value.weekday()]
        return name if width > 3 else name[:3]
    return f"{parts[kind]:0{width}}"


def shown(value: Any, code: str) -> str | None:
    """None where the stored value is as good, or the code is not understood."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return _moment(value, code)
    return _number(value, code) if type(value) in (int, float) else None
