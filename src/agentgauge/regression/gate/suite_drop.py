"""Has the suite as a whole got worse? An exact permutation test, stratified by task.

Each task's trials, the baseline's and today's together, are split into better and worse ones. If nothing
changed, which of them are today's is a matter of chance. The test counts today's worse trials, and weighs
those of steady tasks most. Where a task is run only because its baseline was good, only the assignments
that would also have led to its being run are counted, which removes regression to the mean.

A replay is not independent of its recording: the two are one trial up to the first request that differs. If
the change does no harm, the recorded ending is as likely as that of any replay to be the best. So a recording
is shuffled only with its own replays, and adds no noise where all of them earned the same.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import product
from statistics import fmean
from typing import NamedTuple, Self

from agentgauge.regression.gate.record import HALF_CREDIT, Replays, TaskRecord, reaching

_NEGLIGIBLE = 1e-15
_CLEARLY_MORE = 2  # standard errors

Distribution = tuple[tuple[int, float], ...]  # each value with its probability
_Ways = Counter[tuple[int, int]]  # by the worse trials now, and the failing ones in the baseline


class TaskCredits(NamedTuple):
    baseline: Sequence[float]
    now: Sequence[float]
    chosen: bool = False
    """It was run only because it does not mostly fail in the baseline."""
    replays: Sequence[Replays] = ()
    """These are in neither `baseline` nor `now`."""

    @classmethod
    def of(cls, record: TaskRecord, depth: int, *, chosen: bool) -> Self:
        _, olds, news = record.split(depth)
        baseline, now = [record.baseline[old] for old in olds], [record.now[new] for new in news]
        return cls(baseline, now, chosen, record.replays(depth))


class PermutationTest:
    def __init__(self, tasks: Iterable[TaskCredits]) -> None:
        self._observed = 0
        self._distributions: Counter[Distribution] = Counter()
        tasks = list(tasks)
        most = 1 if _may_be_a_trade([each for task in tasks for each in task.replays]) else None
        for baseline, now, chosen, replays in tasks:
            counted = (Replays(recorded, tuple(sorted(credits[:most]))) for recorded, credits in replays)
            observed, distribution = _stratum(
                tuple(sorted(baseline)), tuple(sorted(now)), chosen, tuple(sorted(counted))
            )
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


def _may_be_a_trade(recordings: Sequence[Replays]) -> bool:
    """Whether the change reliably mends some recordings, and does not break clearly more.

    Replaying again shows that a loss is no luck of the agent's. It cannot show that losses outnumber gains
    on other replies too, so then each recording counts once.
    """
    if not any(len(now) > 1 and min(now) > recorded for recorded, now in recordings):
        return False
    losses = [recorded - fmean(now) for recorded, now in recordings]
    return sum(losses) < _CLEARLY_MORE * math.hypot(*losses)


@lru_cache(maxsize=65536)
def _stratum(
    baseline: tuple[float, ...], now: tuple[float, ...], chosen: bool, replays: tuple[Replays, ...]
) -> tuple[int, Distribution]:
    """One task's weighted count of worse trials now, and how chance distributes it."""
    pool = baseline + now
    groups = [(recorded, *credits) for recorded, credits in replays]
    everything = [*pool, *(credit for group in groups for credit in group)]
    bar = min(set(everything), key=lambda it: (abs(2 * reaching(it, everything) - len(everything)), -it))
    share = reaching(bar, everything) / len(everything)
    weight = 3 if share > 0.75 else 2 if share > 0.5 else 1

    def fails(credit: float) -> bool:
        return chosen and credit < HALF_CREDIT

    ways = _shuffles(Counter((credit < bar, fails(credit)) for credit in pool), len(now))
    for group in groups:
        choices = Counter((_is_above_mean(credit, group), fails(credit)) for credit in group)
        combined: _Ways = Counter()
        for ((worse, failing), count), ((is_better, is_failing), times) in product(
            ways.items(), choices.items()
        ):
            combined[worse + is_better, failing + is_failing] += count * times
        ways = combined
    possible: Counter[int] = Counter()
    for (worse, failing), count in ways.items():
        if count and 2 * failing <= len(baseline) + len(groups):
            possible[weight * worse] += count
    total = possible.total()
    observed = len(now) - reaching(bar, now) + sum(_is_above_mean(it[0], it) for it in groups)
    return weight * observed, tuple((value, count / total) for value, count in sorted(possible.items()))


def _is_above_mean(credit: float, group: Sequence[float]) -> bool:
    return credit > fmean(group) + 1e-9


def _shuffles(kinds: Counter[tuple[bool, bool]], now: int) -> _Ways:
    """The ways to take `now` of the trials for today's. `kinds` counts them by being worse and by failing."""
    ways: _Ways = Counter()
    for some in product(*(range(min(count, now) + 1) for count in list(kinds.values())[:-1])):
        if sum(some) > now:
            continue
        drawn = dict(zip(kinds, (*some, now - sum(some)), strict=bool(kinds)))
        worse = sum(count for (is_worse, _), count in drawn.items() if is_worse)
        failing = sum(kinds[kind] - count for kind, count in drawn.items() if kind[1])
        ways[worse, failing] += math.prod(math.comb(kinds[kind], count) for kind, count in drawn.items())
    return ways
