"""95% intervals for a mean over tasks, which hold for small suites.

Repeats of one task are not independent evidence about the agent, so each task gives one value. The bounds
are Gaffke's: the mean under uniformly random weights, after adding one imagined task at the worst value
(for the lower bound) or at the best (for the upper). That task stands for what a small suite may have
missed. The weighted mean is approximated by the Beta distribution with its range, mean and variance, which
for values of 0 and 1 gives the Clopper-Pearson interval exactly.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from agentgauge.model.base import Recorded
from agentgauge.stats.beta import beta_quantile

_TAIL = 0.025


class Interval(Recorded):
    low: float
    high: float


def mean_interval(values: Sequence[float]) -> Interval:
    """For at least one value, each from 0 to 1."""
    return Interval(low=_lower_bound(values), high=1 - _lower_bound([1 - value for value in values]))


def difference_interval(differences: Sequence[float]) -> Interval:
    """For at least one paired difference, each from -1 to 1."""
    scaled = mean_interval([(difference + 1) / 2 for difference in differences])
    return Interval(low=2 * scaled.low - 1, high=2 * scaled.high - 1)


def _lower_bound(values: Sequence[float]) -> float:
    if (top := max(values)) < 1e-12:
        return 0.0
    padded = [*(value / top for value in values), 0.0]
    mean = fmean(padded)
    variance = math.fsum((value - mean) ** 2 for value in padded) / len(padded) / (len(padded) + 1)
    weight = mean * (1 - mean) / variance - 1
    return top * beta_quantile(_TAIL, mean * weight, (1 - mean) * weight)
