"""Formats numbers for people. A value is never rounded to exactly 0% or 100%."""

from collections.abc import Callable
from datetime import UTC, datetime

UNKNOWN = "–"


def count(number: int) -> str:
    return f"{number:,}"


def percent(share: float | None, *, keep_zero: bool = False) -> str:
    """A share as `75%` or `87.5%`. With `keep_zero` it is `75.0%`, as `cc eval` prints it."""
    if share is None:
        return UNKNOWN
    text = _rounded(share, whole=100, decimals=1)
    return (text if keep_zero else text.removesuffix(".0")) + "%"


def score(value: float | None) -> str:
    return UNKNOWN if value is None else _rounded(value, whole=1, decimals=2)


def points(difference: float) -> str:
    """The difference of two shares in percentage points, with its sign."""
    return signed(difference, lambda share: _rounded(share, whole=100, decimals=1))


def signed(difference: float, shown: Callable[[float], str]) -> str:
    difference = round(difference, 12)  # equal means may differ in their last bits
    return ("−" if difference < 0 else "+") + shown(abs(difference))


def _rounded(share: float, *, whole: int, decimals: int) -> str:
    shown, step = round(share * whole, decimals), 10**-decimals
    if shown == 0 and share > 0:
        return f"<{step:.{decimals}f}"
    if shown == whole and share < 1:
        return f">{whole - step:.{decimals}f}"
    return f"{abs(shown) if shown == 0 else shown:.{decimals}f}"


def dollars(amount: float | None) -> str:
    """A cost, with more decimals the smaller it is."""
    if amount is None:
        return UNKNOWN
    if amount == 0 or amount >= 0.1:
        return f"${amount:,.2f}"
    if amount >= 0.001:
        return f"${amount:.4f}"
    return f"${amount:.7f}".rstrip("0") if amount >= 1e-7 else "<$0.0000001"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(timestamp: float) -> str:
    """A date and time in UTC, so that a report is the same wherever it is built."""
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M} UTC"
