"""Where a chart's marks go, in percent of its plot, so that it fits any width without scaling its text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from agentgauge.model.run import Manifest

_CROWDED = 10  # dots closer than this, in percent of the plot, share a label


class CostPoint(NamedTuple):
    run: Manifest
    score: float | None
    cost_usd: float | None  # of a trial
    flaws: Sequence[str] = ()  # why it has neither


class Dot(NamedTuple):
    number: int  # in the chart's key
    x: float
    y: float


class CostChart(NamedTuple):
    points: Sequence[CostPoint]
    groups: list[list[Dot]]  # dots that would hide each other's labels
    ticks: list[tuple[float, str]]  # place and label


def cost_chart(points: Sequence[CostPoint]) -> CostChart:
    """Score against cost. A run of unknown cost is listed but not drawn: at 0 it would look the best buy."""
    known = [
        (number, point.cost_usd, point.score)
        for number, point in enumerate(points, 1)
        if point.cost_usd is not None and point.score is not None
    ]
    end = _round_up(max((cost for _, cost, _ in known), default=0) * 1.05 or 0.01)
    groups: list[list[Dot]] = []
    for number, cost, score in known:
        dot = Dot(number, round(100 * cost / end, 2), round(100 - 100 * score, 2))
        near = (group for group in groups if any(math.dist(dot[1:], other[1:]) < _CROWDED for other in group))
        if group := next(near, None):
            group.append(dot)
        else:
            groups.append([dot])
    ticks = [(float(x), f"${end * x / 100:,.9f}".rstrip("0").rstrip(".")) for x in (0, 50, 100)]
    return CostChart(points, groups, ticks)


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= value)
