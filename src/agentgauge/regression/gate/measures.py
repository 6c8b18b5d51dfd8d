"""Have cost, tokens, time or the process score moved past their limit?

The baseline's values are scaled to the limit. If today's are no worse than that, which trials of a task are
today's is a matter of chance. The p-value is Chernoff's bound on that permutation test, so it holds however
skewed the costs are.
"""

import math
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple, get_args

from agentgauge.model.gate import Measure, MeasureChange
from agentgauge.regression.gate.record import TaskRecord
from agentgauge.regression.observation import Observation
from agentgauge.stats.shuffling import Shuffle, ShuffledSum

MEASURES: tuple[Measure, ...] = get_args(Measure)
_MOST_UNKNOWN = 0.1  # of the trials that ended before they used anything, and of the baseline's tasks
_NEAR = 0.25
_SUSPICIOUS = 1.645  # standard errors


class _Group(NamedTuple):
    """Values of one task that are exchangeable: a recording and its replays, or all of its other trials."""

    before: list[float]
    now: list[float]
    weight: float
    """Of each value now, so that every task counts once."""
    identical: bool = False


class MeasureTest:
    def __init__(self, records: Iterable[TaskRecord], name: Measure, depth: int, limit: float | None) -> None:
        """Only the first `depth` trials of each task count."""
        self._records, self._name, self._depth, self._limit = list(records), name, depth, limit
        by_task = [list(self._groups(record)) for record in self._records]
        self._tasks = sum(map(bool, by_task))
        self._all = [group for groups in by_task for group in groups]
        self._excess = None if limit is None or not self._all else self._excess_over(limit)

    @property
    def is_clearly_within(self) -> bool:
        """By a standard error or more, so that further trials would seldom change the answer."""
        return self._excess is not None and self._excess.observed <= -self._excess.deviation

    def change(self, level: float = 0.0) -> MeasureChange:
        """`level` is the p-value that proves an excess."""
        change = MeasureChange(tasks=self._tasks, limit=self._limit)
        if self._all:
            change.baseline = before = self._mean(
                it.weight * len(it.now) * fmean(it.before) for it in self._all
            )
            change.now = now = self._mean(it.weight * sum(it.now) for it in self._all)
            change.change = round(now / before - 1, 9) if before else None if now else 0.0
        else:
            change.baseline = self._mean_alone(record.observed_before for record in self._records)
            change.now = self._mean_alone(record.observed_now[: self._depth] for record in self._records)
        if self._limit is None:
            return change
        is_past = self._excess is not None and self._excess.observed > 0
        change.p_value = self._excess.p_value() if self._excess and is_past else None
        if change.p_value is not None and change.p_value <= level:
            change.finding = "exceeded"
        elif not self._is_known():
            change.finding = "unknown"
        elif is_past:
            change.finding = "chance" if self._is_noise(change.change, self._limit) else "unsettled"
        else:
            change.finding = "within"
        return change

    def _is_noise(self, change: float | None, limit: float) -> bool:
        """Whether it is near the limit, and what an unchanged agent would often show."""
        unchanged = self._excess_over(0)
        is_near = change is not None and abs(change - limit) <= _NEAR * (1 + limit)
        return is_near and unchanged.observed < _SUSPICIOUS * unchanged.deviation

    def _mean(self, parts: Iterable[float]) -> float:
        return math.fsum(parts) / self._tasks

    def _mean_alone(self, tasks: Iterable[Iterable[Observation]]) -> float | None:
        means = [fmean(values) for trials in tasks if (values := self._values(trials))]
        return fmean(means) if means else None

    def _values(self, trials: Iterable[Observation]) -> list[float]:
        return [value for trial in trials if (value := getattr(trial, self._name)) is not None]

    def _groups(self, record: TaskRecord) -> Iterator[_Group]:
        replays, baseline, now = record.split(self._depth)
        places = [*(([old], news) for old, news in replays.items()), (baseline, now)]
        if now and not baseline:  # every recording was replayed, so the live trials have only those to go by
            places = [(list(replays), [*(new for news in replays.values() for new in news), *now])]
        known = []
        for olds, news in places:
            before = self._values(record.observed_before[old] for old in olds)
            after = self._values(record.observed_now[new] for new in news)
            if before and after:
                identical = {*before, *after} == {before[0]} and news[0] in record.recordings
                known.append((before, after, identical))
        for before, after, identical in known:
            yield _Group(before, after, 1 / sum(len(values) for _, values, _ in known), identical)

    def _excess_over(self, limit: float) -> ShuffledSum:
        sign, scale = -1 if self._name == "process" else 1, 1 + limit
        shuffles, fixed = [], 0.0
        for group in self._all:
            before = [sign * group.weight * scale * value for value in group.before]
            now = [sign * group.weight * value for value in group.now]
            if group.identical:  # it was no second draw, so it adds no noise
                fixed += sum(now) - len(now) * before[0]
            else:
                shuffles.append(Shuffle(before, now))
        return ShuffledSum(shuffles, fixed)

    def _is_known(self) -> bool:
        """False where what is unknown could hide an excess."""
        records = self._records
        if self._name == "process":  # a task may go without grading
            records = [it for it in records if self._values([*it.observed_before, *it.observed_now])]
        trials = [trial for record in records for trial in record.observed_now[: self._depth]]
        unknown = [trial for trial in trials if getattr(trial, self._name) is None]
        return (
            bool(self._all)
            and not any(trial.credit or trial.tokens for trial in unknown)
            and len(unknown) <= _MOST_UNKNOWN * len(trials)
            and sum(not self._values(it.observed_before) for it in records) <= _MOST_UNKNOWN * len(records)
        )
