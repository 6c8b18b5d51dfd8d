"""Whether two runs differ on the very tasks that both ran, where more repeats give more certainty."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from statistics import NormalDist

from agentgauge.stats.intervals import Interval
from agentgauge.stats.stratified import Stratum

_LEVEL = 0.05

Samples = tuple[Sequence[float], Sequence[float]]
"""One task's values in the first run and in the second. Neither is empty."""


class Sample(tuple[float, ...]):
    """One task's values in one run, with the figures that each comparison of it needs. It is not empty."""

    def __init__(self, values: Sequence[float]) -> None:
        self.mean = math.fsum(values) / len(values)
        self.squares = math.dist(values, [self.mean] * len(values)) ** 2  # of the distances from the mean


def _sample(values: Sequence[float]) -> Sample:
    return values if isinstance(values, Sample) else Sample(values)


def stratified_interval(tasks: Collection[Samples], *, shares: bool, among: int = 1) -> Interval:
    """The 95% interval of the mean difference over these tasks. `shares` says that values lie from 0 to 1.

    The variance is that of shuffling each task's trials between the runs, as in the Cochran-Mantel-Haenszel
    test, so one trial on each side will do. One more imagined trial that differs, and half of one as a
    continuity correction, keep a few equal trials from passing for certainty. It is widened so that `among`
    such intervals all hold together (Bonferroni).
    """
    total = variance = one_trial = 0.0
    for first, second in tasks:
        before, after = _sample(first), _sample(second)
        n, m, gain = len(before), len(after), after.mean - before.mean
        weight = 1 / n + 1 / m
        total += gain
        variance += (before.squares + after.squares + gain * gain / weight) / (n + m - 1) * weight
        span = 1 if shares else max(pool := before + after) - min(pool)
        one_trial += span / min(n, m) / len(tasks)
    margin = NormalDist().inv_cdf(1 - _LEVEL / 2 / among) * math.sqrt(variance + one_trial**2) + one_trial / 2
    # Means of equal values can differ in their last bits.
    total = round(total, 12)
    low, high = (total - margin) / len(tasks), (total + margin) / len(tasks)
    return Interval(low=max(low, -1), high=min(high, 1)) if shares else Interval(low=low, high=high)


def clearly_changed(tasks: Mapping[str, Samples]) -> set[str]:
    """The tasks whose passes (1) and failures (0) differ by more than chance, with 5% false discoveries.

    Fisher's exact test on each task, then the Benjamini-Hochberg rule. A task whose totals could not have
    reached the level in any order is no test, so it does not count against the others (Tarone's rule).
    """
    p_values = []
    for task, (before, after) in tasks.items():
        passes = round(sum(before) + sum(after))
        by_passes = _fisher_p_values(len(before), len(after), passes)
        if min(by_passes.values()) <= _LEVEL:
            p_values.append((by_passes[round(sum(after))], task))
    p_values.sort()
    ranks = [rank for rank, (p, _) in enumerate(p_values, 1) if p <= _LEVEL * rank / len(p_values)]
    return {task for _, task in p_values[: max(ranks, default=0)]}


@lru_cache(maxsize=256)
def _fisher_p_values(before: int, after: int, passes: int) -> dict[int, float]:
    """Twice the smaller tail, for each number of the `passes` that the second run could have."""
    p_values, below = {}, 0.0
    for later in range(max(0, passes - before), min(after, passes) + 1):
        chance = Stratum(before + after, after, passes, later).chance(later)
        p_values[later] = 2 * min(below + chance, 1 - below)
        below += chance
    return p_values
