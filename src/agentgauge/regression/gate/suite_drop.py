"""Has the suite as a whole got worse? An exact permutation test, stratified by task.

Each task's trials, the baseline's and today's together, are split into better and worse ones. If nothing
changed, which of them are today's is a matter of chance. The test counts today's worse trials, and weighs
those of steady tasks most. Where a task is run only because its baseline was good, only the assignments
that would also have led to its being run are counted, which removes regression to the mean.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import product

from agentgauge.regression.gate.record import HALF_CREDIT, reaching

_NEGLIGIBLE = 1e-15

Distribution = tuple[tuple[int, float], ...]  # each value with its probability


class PermutationTest:
    def __init__(self, tasks: Iterable[tuple[Sequence[float], Sequence[float], bool]]) -> None:
        """Each task's baseline credits, its credits now, and whether it was chosen for not mostly failing."""
        self._observed = 0
        self._distributions: Counter[Distribution] = Counter()
        for baseline, now, chosen in tasks:
            observed, distribution = _stratum(tuple(sorted(baseline)), tuple(sorted(now)), chosen)
            self._observed += observed
            if len(distribution) > 1:
                self._distributions[distribution] += 1
            else:
                self._observed -= distribution[0][0]

    @cached_property
    def excess(self) -> float:
        """How far the worse trials exceed their expected number, in standard deviations."""
        mean = variance = 0.0
        for distribution, tasks in self._distributions.items():
            own = sum(value * chance for value, chance in distribution)
            mean += tasks * own
            variance += tasks * sum((value - own) ** 2 * chance for value, chance in distribution)
        return round((self._observed - mean) / math.sqrt(variance), 9) if variance else 0.0

    def significant(self, level: float) -> bool:
        # The exact sum is slow on large suites, and a result this near the mean is never rare.
        return self.excess > 1 and self.p_value <= level

    @cached_property
    def p_value(self) -> float:
        """The chance of at least this many worse trials from an unchanged agent."""
        lowest, chances, dropped = 0, [1.0], 0.0
        for distribution in self._distributions.elements():
            summed = [0.0] * (len(chances) + distribution[-1][0])
            for value, chance in distribution:
                span = slice(value, value + len(chances))
                summed[span] = [old + chance * new for old, new in zip(summed[span], chances, strict=True)]
            while summed[-1] < _NEGLIGIBLE:
                dropped += summed.pop()
            start = next(index for index, chance in enumerate(summed) if chance >= _NEGLIGIBLE)
            lowest, chances = lowest + start, summed[start:]
        return min(1.0, dropped + math.fsum(chances[max(0, self._observed - lowest) :]))


@lru_cache(maxsize=65536)
def _stratum(baseline: tuple[float, ...], now: tuple[float, ...], chosen: bool) -> tuple[int, Distribution]:
    """One task's weighted count of worse trials now, and how chance distributes it."""
    pool = baseline + now
    bar = min(set(pool), key=lambda credit: (abs(2 * reaching(credit, pool) - len(pool)), -credit))
    share = reaching(bar, pool) / len(pool)
    weight = 3 if share > 0.75 else 2 if share > 0.5 else 1
    kinds = Counter((credit < bar, chosen and credit < HALF_CREDIT) for credit in pool)
    failing = sum(count for (_, fails), count in kinds.items() if fails)
    ways: dict[int, int] = defaultdict(int)
    *others, _ = kinds.values()
    for some in product(*(range(min(count, len(now)) + 1) for count in others)):
        if sum(some) > len(now):
            continue
        drawn = dict(zip(kinds, (*some, len(now) - sum(some)), strict=True))
        if 2 * (failing - sum(count for (_, fails), count in drawn.items() if fails)) <= len(baseline):
            worse = sum(count for (is_worse, _), count in drawn.items() if is_worse)
            ways[weight * worse] += math.prod(math.comb(kinds[kind], count) for kind, count in drawn.items())
    total = sum(ways.values())
    distribution = tuple((value, count / total) for value, count in sorted(ways.items()) if count)
    return weight * (len(now) - reaching(bar, now)), distribution
