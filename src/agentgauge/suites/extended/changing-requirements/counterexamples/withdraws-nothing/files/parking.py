"""Fees of the Harbour Street car park."""

import calendar
import math
from datetime import timedelta

HOUR = timedelta(hours=1)


def _price(hour):
    if hour.weekday() == calendar.SUNDAY:
        return 0
    return 250 if 6 <= hour.hour < 20 else 100


def fee(entered, left, electric=False, resident=False):
    if left < entered:
        raise ValueError("left before entering")
    if left - entered <= timedelta(minutes=30):
        return 0
    prices = [_price(entered + number * HOUR) for number in range(math.ceil((left - entered) / HOUR))]
    total = sum(min(1800, sum(prices[start : start + 24])) for start in range(0, len(prices), 24))
    return total * 7 // 100 * 10 if resident else total
