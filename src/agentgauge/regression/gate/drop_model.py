"""Which general drops the trials so far rule out. This only ends the search; it proves no regression.

In a drop of d, the tasks reach their usual credit 1 - d times as often.

Live trials: the tasks' rates are taken to come from some Beta distribution, and likelihoods are averaged over
a grid of them, from nearly deterministic agents to suites of equal tasks. So the baseline's own uncertainty
counts, and 5 passes of 5 is not read as certainty.

Replays: under such a drop, a replay's expected result is 1 - d times its recording's, whatever it shares with
the recording and whichever trials the drop falls on. A bet on more than that is fair, so its winnings ever
reach 40 with a chance of at most 1 in 40. Each recorded pass that still passes wins, and each lost one loses.
"""

import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import mul
from statistics import fmean

from agentgauge.model.tally import PASS
from agentgauge.regression.gate.record import TaskRecord, mostly_fails, reaching
from agentgauge.stats.beta import log_beta

_RULED_OUT = math.log(40)
_POINTED_TO = math.log(8)
_MEANS = [1 / (1 + math.exp(-step / 4)) for step in range(-12, 17)]
_CONCENTRATIONS = (0.03, 0.15, 0.35, 0.7, 1.5, 4, 20)
_POPULATIONS = [(mean * size, (1 - mean) * size) for mean in _MEANS for size in _CONCENTRATIONS]
# The share of its winnings that a bet stakes on each recording, and its weight. Where no pass is ever lost,
# staking all wins soonest.
_STAKES = {1.0: 0.75, 0.8: 0.05, 0.6: 0.05, 0.4: 0.05, 0.25: 0.05, 0.1: 0.05}
_SPLITS = 6

_Counts = tuple[int, int, int, int]  # hits and misses in the baseline, then now


class DropModel:
    def __init__(self, records: Iterable[TaskRecord], depth: int) -> None:
        """Only the first `depth` live trials of a task count, so that one broken task is no drop."""
        self._tasks: Counter[_Counts] = Counter()
        paired = []
        live_passes = all_passes = 0.0
        for record in records:
            before = record.usual_in_baseline
            all_passes += before / len(record.baseline)
            if record.is_paired:
                paired.append(record)
                continue
            live_passes += before / len(record.baseline)
            now = record.now[:depth]
            hits = reaching(record.usual_credit, now)
            # Partial credit is read off one baseline trial, which reaches it whatever the task does.
            given = record.usual_credit < PASS and len(record.baseline) > 1
            self._tasks[before - given, len(record.baseline) - before, hits, len(now) - hits] += 1
        self._pairs = _pairs(paired)
        self._live_share = live_passes / all_passes if all_passes else 1.0
        self._unchanged = self._log_likelihood(0.0)

    def rules_out(self, drop: float) -> bool:
        """Whether the evidence against it is 40 to 1, however it falls on live and on replayed tasks."""
        return all(
            self._unchanged - self._log_likelihood(live) + _log_winnings(self._pairs, replayed) >= _RULED_OUT
            for live, replayed in self._splits(drop)
        )

    def _splits(self, drop: float) -> Iterator[tuple[float, float]]:
        """Drops of the live and of the replayed tasks that add up to this one."""
        share = self._live_share
        if share in (0, 1):
            yield (drop, 0) if share else (0, drop)
            return
        least, most = max(0, (drop - (1 - share)) / share), min(1, drop / share)
        for step in range(_SPLITS + 1):
            live = least + (most - least) * step / _SPLITS
            # Rounded, since the likelihoods of live tasks are cached.
            yield min(0.99, round(live, 2)), min(0.99, max(0, (drop - share * live) / (1 - share)))

    def points_to(self, drop: float) -> bool:
        return self._log_likelihood(drop) - self._unchanged >= _POINTED_TO

    def smallest_ruled_out(self) -> float | None:
        drops = [percent / 100 for percent in range(1, 100)]
        index = bisect_left(drops, True, key=self.rules_out)
        return drops[index] if index < len(drops) else None

    def draw_population(self, rng: random.Random) -> tuple[float, float]:
        """The parameters of a Beta distribution, each as often as it explains the results."""
        weights = [math.exp(log - self._unchanged) for log in self._by_population(0)]
        return rng.choices(_POPULATIONS, weights)[0]

    def _log_likelihood(self, drop: float) -> float:
        return _log_sum(self._by_population(drop) or [0.0])

    def _by_population(self, drop: float) -> list[float]:
        tasks = list(self._tasks.values())
        by_population = zip(*(_task_log_likelihoods(counts, drop) for counts in self._tasks), strict=True)
        return [sum(map(mul, tasks, logs)) for logs in by_population]


def _pairs(records: Sequence[TaskRecord]) -> Counter[tuple[bool, float]]:
    """Counts recordings by whether they reached the usual credit, and by how often their replays did.

    Only whole rounds count, or the tasks that are free to replay would outvote those that a change touches.
    Tasks that mostly fail may have been left out of later rounds.
    """
    needed = [it for it in records if not mostly_fails(it.baseline)] or records
    rounds = min((len(it.recordings) for it in needed), default=0)
    return Counter(
        (recorded >= record.usual_credit, fmean(credit >= record.usual_credit for credit in now))
        for record in records
        for recorded, now in record.replays(list(record.recordings)[:rounds][-1] + 1)
    )


def _log_winnings(pairs: Counter[tuple[bool, float]], drop: float) -> float:
    if not drop:
        return 0.0
    logs = []
    for stake, weight in _STAKES.items():
        factors = [(1 + stake * (now / (1 - drop) - recorded), n) for (recorded, now), n in pairs.items()]
        if all(factor > 0 for factor, _ in factors):
            logs.append(math.log(weight) + sum(n * math.log(factor) for factor, n in factors))
    return _log_sum(logs)


@lru_cache(maxsize=8192)
def _task_log_likelihoods(counts: _Counts, drop: float) -> list[float]:
    """Under each population. A miss now is either the task's own or one that the drop took away."""
    hits_before, misses_before, hits, misses = counts
    ways = [
        (taken, math.log(math.comb(misses, taken)) + (taken and taken * math.log(drop)))
        for taken in range(misses + 1 if drop else 1)
    ]
    all_hits, all_misses = hits_before + hits, misses_before + misses
    return [
        hits * math.log(1 - drop)
        + _log_sum([way + log_beta(a + all_hits + taken, b + all_misses - taken) for taken, way in ways])
        - log_beta(a, b)
        for a, b in _POPULATIONS
    ]


def _log_sum(logs: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(sum(math.exp(log - top) for log in logs))
