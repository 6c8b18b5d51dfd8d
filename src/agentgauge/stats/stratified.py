"""Whether a sign is more common among cases than among the controls of the same stratum."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_NORMAL_VARIANCE = 25  # above it, the normal approximation replaces the exact sum


class Stratum(NamedTuple):
    size: int
    cases: int
    marked: int  # with the sign
    marked_cases: int

    def chance(self, marked_cases: int) -> float:
        """The hypergeometric probability of that count."""
        ways = _log_comb(self.cases, marked_cases)
        ways += _log_comb(self.size - self.cases, self.marked - marked_cases)
        return math.exp(ways - _log_comb(self.size, self.marked))


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if 0 <= k <= n else -math.inf


class Association:
    """Fisher's exact test over several strata, one-sided."""

    def __init__(self, strata: Iterable[Stratum]) -> None:
        self.strata = [each for each in strata if 0 < each.cases < each.size and 0 < each.marked < each.size]
        self._excess = sum(both - cases * marked / n for n, cases, marked, both in self.strata)
        self._variance = sum(
            cases * (n - cases) * marked * (n - marked) / (n * n * (n - 1))
            for n, cases, marked, _ in self.strata
        )
        self.z = self._excess / math.sqrt(self._variance) if self.strata else 0.0

    @property
    def smallest_p(self) -> float:
        """What the most extreme outcome would give."""
        return math.prod(each.chance(min(each.cases, each.marked)) for each in self.strata)

    @property
    def p(self) -> float:
        if self._variance > _NORMAL_VARIANCE:
            return math.erfc((self._excess - 0.5) / math.sqrt(2 * self._variance)) / 2
        # The distribution of the shortfall from the most extreme outcome, as far as the observed one.
        shortfall = sum(min(each.cases, each.marked) - each.marked_cases for each in self.strata)
        chances = [1.0]
        for each in self.strata:
            most = min(each.cases, each.marked)
            summed = [0.0] * min(len(chances) + most, shortfall + 1)
            for short in range(min(most, shortfall) + 1):
                chance = each.chance(most - short)
                for before, earlier in enumerate(chances[: len(summed) - short]):
                    summed[before + short] += earlier * chance
            chances = summed
        return min(1.0, sum(chances))

    @property
    def effect(self) -> float:
        """The share of the would-be controls that the sign turns into cases (Mantel-Haenszel weights)."""
        room = sum((n - marked - cases + both) * marked / n for n, cases, marked, both in self.strata)
        return self._excess / room if room else 0.0
