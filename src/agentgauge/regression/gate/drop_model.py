"""Which general drops the trials so far rule out. This only ends the search; it proves no regression.

In a drop of d, each task reaches its usual credit 1 - d times as often. The tasks' rates are taken to come
from some Beta distribution, and likelihoods are averaged over a grid of them, from nearly deterministic
agents to suites of equal tasks. So the baseline's own uncertainty counts, and 5 passes of 5 is not read as
certainty. A replayed trial that is identical to its recording says nothing new of the task's rate, only
that no drop took its credit away.
"""

import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import mul

from agentgauge.model.tally import PASS
from agentgauge.regression.gate.record import TaskRecord, reaching
from agentgauge.stats.beta import log_beta

_RULED_OUT = math.log(1 / 40)
_POINTED_TO = math.log(8)
_MEANS = [1 / (1 + math.exp(-step / 4)) for step in range(-12, 17)]
_CONCENTRATIONS = (0.03, 0.15, 0.35, 0.7, 1.5, 4, 20)
_POPULATIONS = [(mean * size, (1 - mean) * size) for mean in _MEANS for size in _CONCENTRATIONS]

_Counts = tuple[int, int, int, int]  # hits and misses in the baseline, then now


class DropModel:
    def __init__(self, records: Iterable[TaskRecord], depth: int) -> None:
        """Only the first `depth` trials of a task count, so that one broken task does not pass for a drop."""
        self._tasks: Counter[_Counts] = Counter()
        self._kept = 0
        for record in records:
            before, now = record.usual_in_baseline, record.now[:depth]
            if record.recordings:
                same = [credit for place, credit in enumerate(now) if record.is_identical(place)]
                now = [credit for place, credit in enumerate(now) if not record.is_identical(place)]
                self._kept += reaching(record.usual_credit, same)
            hits = reaching(record.usual_credit, now)
            # Partial credit is read off one baseline trial, which reaches it whatever the task does.
            given = record.usual_credit < PASS and len(record.baseline) > 1
            self._tasks[before - given, len(record.baseline) - before, hits, len(now) - hits] += 1
        self._unchanged = self._log_likelihood(0.0)

    def rules_out(self, drop: float) -> bool:
        """Whether the results are at least 40 times likelier without such a drop than with it."""
        return self._log_likelihood(drop) - self._unchanged <= _RULED_OUT

    def points_to(self, drop: float) -> bool:
        return self._log_likelihood(drop) - self._unchanged >= _POINTED_TO

    def smallest_ruled_out(self) -> float | None:
        drops = [percent / 100 for percent in range(1, 100)]
        index = bisect_left(drops, True, key=self.rules_out)
        return drops[index] if index < len(drops) else None

    def draw_population(self, rng: random.Random) -> tuple[float, float]:
        """The parameters of a Beta distribution, each as often as it explains the results."""
        return rng.choices(_POPULATIONS, [math.exp(log - self._unchanged) for log in self._by_population(0)])[
            0
        ]

    def _log_likelihood(self, drop: float) -> float:
        return _log_sum(self._by_population(drop) or [0.0]) + self._kept * math.log(1 - drop)

    def _by_population(self, drop: float) -> list[float]:
        tasks = list(self._tasks.values())
        by_population = zip(*(_task_log_likelihoods(counts, drop) for counts in self._tasks), strict=True)
        return [sum(map(mul, tasks, logs)) for logs in by_population]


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
