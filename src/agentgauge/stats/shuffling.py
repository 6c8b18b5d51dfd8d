"""A permutation test of a sum over groups, for values of any distribution."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

_ROUNDING = 1e-9  # sums of equal values differ in their last bits
_TILTS = (0.7, 1, 1.4, 2, 3, 5, 10, 30, 100, 1000)  # times the one that is best for a normal sum
_MOST_DRAWN = 24  # beyond that the exact moment costs too much, and the power is not needed


class Shuffle(NamedTuple):
    """Values that chance alone may have put on either side. Neither is empty."""

    before: Sequence[float]
    now: Sequence[float]


class ShuffledSum:
    """How far the values now exceed the means of their groups' earlier ones, in all."""

    def __init__(self, groups: Sequence[Shuffle], fixed: float = 0.0) -> None:
        """`fixed` is added to what was observed, and to no shuffle."""
        self._groups: list[tuple[list[float], int]] = []
        observed, variance, size = fixed, 0.0, abs(fixed)
        for before, now in groups:
            pool, drawn = [*before, *now], len(now)
            mean = fmean(pool)
            centred = [(value - mean) * len(pool) / len(before) for value in pool]
            self._groups.append((centred, drawn))
            observed += sum(centred[-drawn:])
            variance += drawn * len(before) / (len(pool) - 1) * fmean(value**2 for value in centred)
            size += abs(mean) * drawn
        self.observed, self.deviation = (
            value if abs(value) > _ROUNDING * size else 0.0 for value in (observed, math.sqrt(variance))
        )

    def p_value(self) -> float:
        """At least the chance that a shuffle gives as large a sum: Chernoff's bound."""
        if self.observed <= 0 or not self.deviation:
            return 1.0
        best = 0.0
        for factor in _TILTS:
            tilt = factor * self.observed / self.deviation**2
            bound = sum(_log_moment(*group, tilt) for group in self._groups) - tilt * self.observed
            if bound > best and best < 0:  # it is convex in the tilt
                break
            best = min(best, bound)
        return math.exp(best)


def _log_moment(values: Sequence[float], drawn: int, tilt: float) -> float:
    """The log of the mean of exp(tilt × sum) over every way to draw that many of the values."""
    if drawn == 1 or drawn > _MOST_DRAWN:
        # Drawing with replacement is the same for one, and never gives less (Hoeffding, 1963, theorem 4).
        top = max(values)
        return drawn * (tilt * top + math.log(fmean(math.exp(tilt * (value - top)) for value in values)))
    sums = [0.0] + [-math.inf] * drawn  # by how many are drawn
    for seen, value in enumerate(values, 1):
        for count in range(min(seen, drawn), 0, -1):
            low, high = sorted((sums[count], sums[count - 1] + tilt * value))
            sums[count] = high + math.log1p(math.exp(low - high))
    return sums[drawn] - math.log(math.comb(len(values), drawn))
