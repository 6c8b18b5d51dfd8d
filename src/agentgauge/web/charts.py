"""Where a chart's marks go, in percent of its plot, so that it fits any width without scaling its text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from agentgauge.model.run import RunListing


class Dot(NamedTuple):
    number: int  # in the chart's key
    listing: RunListing
    x: float | None  # None where it cannot be placed
    y: float | None


class CostChart(NamedTuple):
    dots: list[Dot]
    ticks: list[tuple[float, str]]  # place and label; empty where no dot can be placed


def cost_chart(listings: Sequence[RunListing]) -> CostChart:
    """A run whose cost is unknown is listed but not drawn: at 0 it would look like the best buy."""
    costs = [None if listing.summary.score is None else listing.cost_per_trial for listing in listings]
    known = [cost for cost in costs if cost is not None]
    end = _round_up(max(known, default=0) * 1.05 or 0.01)
    dots = [
        Dot(number, listing, None, None)
        if cost is None
        else Dot(
            number, listing, round(100 * cost / end, 2), round(100 - 100 * (listing.summary.score or 0), 2)
        )
        for number, (listing, cost) in enumerate(zip(listings, costs, strict=True), 1)
    ]
    ticks = [(float(x), f"${end * x / 100:,.9f}".rstrip("0").rstrip(".")) for x in (0, 50, 100)]
    return CostChart(dots, ticks if known else [])


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= value)
