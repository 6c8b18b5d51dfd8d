"""How sure a run's pass rate is, and how steadily the agent passes."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from math import comb, fsum

from agentgauge.model.base import Recorded
from agentgauge.model.tally import CheckTally, TaskTally
from agentgauge.stats.intervals import Interval, mean_interval

_SHOWN_K = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)


class PassAtK(Recorded):
    k: int
    pass_at_k: float
    """pass@k: the chance that at least one of k trials of a task passes."""
    pass_hat_k: float
    """pass^k: the chance that all k do."""
    tasks: int
    """The denominator: tasks with at least k counted trials."""


class CheckRate(Recorded):
    check: str
    passed: int
    scored: int
    pass_rate: float
    interval: Interval
    """95%, with the task as the unit."""
    credit: float
    """The mean share of its weight that it earned. Above the pass rate only if it can earn a part."""

    @property
    def is_partial(self) -> bool:
        return abs(self.credit - self.pass_rate) > 1e-9


class Statistics(Recorded):
    tasks: int = 0
    """Those with a counted trial."""
    pass_rate_interval: Interval | None = None
    """95%, with the task as the unit."""
    score_interval: Interval | None = None
    pass_k: list[PassAtK] = []
    """From k = 1 up to the number of repeats."""
    flaky: list[TaskTally] = []
    """Tasks that both passed and did not, the most evenly split first."""


def run_statistics(tallies: Iterable[TaskTally]) -> Statistics:
    counts: Counter[tuple[int, int]] = Counter()
    scores: Counter[tuple[float, int]] = Counter()
    flaky = []
    for tally in (each for each in tallies if each.trials):
        counts[tally.passed, tally.trials] += 1
        scores[tally.score or 0.0, tally.trials] += 1
        flaky += [tally] if 0 < tally.passed < tally.trials else []
    if not counts:
        return Statistics()
    repeats = max(trials for _, trials in counts)
    flaky.sort(key=lambda tally: abs(2 * tally.passed - tally.trials) / tally.trials)
    return Statistics(
        tasks=counts.total(),
        pass_rate_interval=_rate_interval(counts),
        score_interval=_interval(list(scores.elements())),
        pass_k=[_pass_at(k, counts) for k in sorted({*_SHOWN_K, repeats}) if k <= repeats],
        flaky=flaky,
    )


def check_rates(tallies: Iterable[CheckTally], order: Iterable[str]) -> list[CheckRate]:
    """`tallies` has those of one check together."""
    rates = {}
    for name, group in groupby(tallies, lambda tally: tally.name):
        counts: Counter[tuple[int, int]] = Counter()
        credit = 0.0
        for tally in group:
            counts[tally.passed, len(tally.credits)] += 1
            credit += sum(tally.credits)
        passed, scored = (sum(pair[side] * n for pair, n in counts.items()) for side in (0, 1))
        rates[name] = CheckRate(
            check=name,
            passed=passed,
            scored=scored,
            pass_rate=passed / scored,
            interval=_rate_interval(counts),
            credit=credit / scored,
        )
    return [rates[name] for name in order if name in rates]


def _rate_interval(counts: Counter[tuple[int, int]]) -> Interval:
    """From the number of tasks for each count of passes and of trials."""
    means = Counter({(passed / trials, trials): tasks for (passed, trials), tasks in counts.items()})
    return _interval(list(means.elements()))


def _interval(means: list[tuple[float, int]]) -> Interval:
    """Where errors left tasks with unequal counts, it still holds the mean over trials that reports show."""
    interval = mean_interval([mean for mean, _ in means])
    shown = fsum(mean * trials for mean, trials in means) / sum(trials for _, trials in means)
    return Interval(low=min(interval.low, shown), high=max(interval.high, shown))


def _pass_at(k: int, counts: Counter[tuple[int, int]]) -> PassAtK:
    """The unbiased estimates: k of a task's trials are drawn without replacement."""
    deep = [(passed, trials, tasks) for (passed, trials), tasks in counts.items() if trials >= k]
    total = sum(tasks for _, _, tasks in deep)
    none = fsum(tasks * comb(trials - passed, k) / comb(trials, k) for passed, trials, tasks in deep)
    every = fsum(tasks * comb(passed, k) / comb(trials, k) for passed, trials, tasks in deep)
    return PassAtK(k=k, pass_at_k=1 - none / total, pass_hat_k=every / total, tasks=total)
