"""Two or more runs, task by task. Each later run is paired with the first."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Literal

from agentgauge.config.project import Project
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.run import RunStatus, Summary
from agentgauge.model.score import DIMENSIONS, DimensionName
from agentgauge.stats.intervals import Interval, difference_interval
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile
from agentgauge.store.tallies import AlikeTrials


class ComparedRun(Recorded):
    id: str
    agent: str
    model: str | None
    label: str | None
    status: RunStatus
    summary: Summary


class Cell(Recorded):
    """One task in one run. All but `errors` is about the counted trials."""

    trials: int
    passed: int
    errors: int
    score: float | None
    """On the dimensions that every run scored for this task."""
    seconds: float | None
    """A trial's mean, as `cost_usd` is."""
    cost_usd: float | None


class MatrixRow(Recorded):
    task: str
    changed: bool
    """The runs did not all see the same version of the task."""
    cells: list[Cell | None]
    """One for each run; None where the run has no trial of the task."""


class Change(Recorded):
    """Means over the paired tasks, each task counting once."""

    before: float
    after: float
    difference: float
    tasks: int


class Difference(Change):
    interval: Interval
    """95%, with the task as the unit."""
    direction: Literal["better", "worse", "unclear"]
    """`unclear` while the interval holds 0."""


class Pairing(Recorded):
    """A run against the first, on the tasks that are the same in both and have counted trials in both."""

    baseline: str
    run: str
    pass_rate: Difference | None
    score: Difference | None
    """On the dimensions that both runs scored."""
    dimensions: dict[DimensionName, Difference]
    judges_differ: bool
    seconds: Change | None
    """A trial's mean, as `cost_usd` is."""
    cost_usd: Change | None
    better: list[str]
    """Tasks that passed more often, which may be chance."""
    worse: list[str]
    changed: list[str]
    new: list[str]
    dropped: list[str]
    unmeasured: list[str]
    """In both runs, but without a counted trial in one."""


class Comparison(Recorded):
    runs: list[ComparedRun]
    pairings: list[Pairing]
    matrix: list[MatrixRow]


@dataclass(slots=True)
class _Sample:
    """One task's trials in one run."""

    errors: int = 0
    passed: int = 0
    seconds: float = 0.0
    cost_usd: float | None = 0.0
    trials: int = 0
    scores: list[tuple[dict[DimensionName, float], int]] = field(default_factory=list)  # with their trials
    sums: dict[DimensionName, tuple[float, int]] = field(default_factory=dict)  # with their denominators

    def add(self, alike: AlikeTrials) -> None:
        if not alike.counted:
            self.errors += alike.trials
            return
        self.trials += alike.trials
        self.passed += alike.passed
        self.seconds += alike.seconds
        unknown = self.cost_usd is None or alike.cost_usd is None
        self.cost_usd = None if unknown else (self.cost_usd or 0.0) + (alike.cost_usd or 0.0)
        scores = {name: score for name in DIMENSIONS if (score := getattr(alike, name)) is not None}
        self.scores.append((scores, alike.trials))
        for name, score in scores.items():
            total, scored = self.sums.get(name, (0.0, 0))
            self.sums[name] = total + score * alike.trials, scored + alike.trials

    def per_trial(self, total: float | None) -> float | None:
        return total / self.trials if self.trials and total is not None else None

    def mean(self, name: DimensionName) -> float | None:
        total, scored = self.sums.get(name, (0.0, 0))
        return total / scored if scored else None

    def score(self, dimensions: Collection[DimensionName]) -> float | None:
        """A trial that lacks a dimension takes the task's mean of it, so that it neither gains nor loses."""
        means = [(name, mean) for name in dimensions if (mean := self.mean(name)) is not None]
        if not means:
            return None
        products = [
            math.prod([scores.get(*each) for each in means]) * trials for scores, trials in self.scores
        ]
        return math.fsum(products) / self.trials


def compare_runs(runs: Sequence[RunFile]) -> Comparison:
    if len(runs) < 2:
        raise UsageError("a comparison needs at least two runs")
    samples = [_samples(run) for run in runs]
    return Comparison(
        runs=[ComparedRun(summary=run.summary, **run.manifest.model_dump()) for run in runs],
        pairings=[
            _pairing(runs[0], run, samples[0], later)
            for run, later in zip(runs[1:], samples[1:], strict=True)
        ],
        matrix=[
            MatrixRow(task=task, changed=_changed(task, runs), cells=_cells([of.get(task) for of in samples]))
            for task in dict.fromkeys(task for run in runs for task in run.tasks)
        ],
    )


def _samples(run: RunFile) -> dict[str, _Sample]:
    samples: dict[str, _Sample] = defaultdict(_Sample)
    for alike in run.alike_trials():
        samples[alike.task].add(alike)
    return dict(samples)


def _changed(task: str, runs: Iterable[RunFile]) -> bool:
    # A task that did not load has no digest.
    return len({run.tasks[task].digest for run in runs if task in run.tasks} - {""}) > 1


def _shared_dimensions(samples: Iterable[_Sample | None]) -> list[DimensionName]:
    shared = set(DIMENSIONS).intersection(*[sample.sums for sample in samples if sample and sample.trials])
    return sorted(shared)


def _cells(samples: Sequence[_Sample | None]) -> list[Cell | None]:
    shared = _shared_dimensions(samples)
    return [
        None
        if sample is None
        else Cell(
            trials=sample.trials,
            passed=sample.passed,
            errors=sample.errors,
            score=sample.score(shared),
            seconds=sample.per_trial(sample.seconds),
            cost_usd=sample.per_trial(sample.cost_usd),
        )
        for sample in samples
    ]


def _pairing(
    first: RunFile, second: RunFile, before: Mapping[str, _Sample], after: Mapping[str, _Sample]
) -> Pairing:
    common = [task for task in first.tasks if task in second.tasks]
    same = [task for task in common if not _changed(task, (first, second))]
    pairs = {
        task: (before[task], after[task])
        for task in same
        if all(task in side and side[task].scores for side in (before, after))
    }
    rates = {task: [side.passed / side.trials for side in pair] for task, pair in pairs.items()}
    dimensions = {
        name: difference
        for name in DIMENSIONS
        if (difference := _difference([side.mean(name) for side in pair] for pair in pairs.values()))
    }
    return Pairing(
        baseline=first.manifest.id,
        run=second.manifest.id,
        pass_rate=_difference(rates.values()),
        score=_difference([side.score(_shared_dimensions(pair)) for side in pair] for pair in pairs.values()),
        dimensions=dimensions,
        judges_differ="process" in dimensions and first.manifest.judge != second.manifest.judge,
        seconds=_change(_known([side.per_trial(side.seconds) for side in pair] for pair in pairs.values())),
        cost_usd=_change(_known([side.per_trial(side.cost_usd) for side in pair] for pair in pairs.values())),
        better=[task for task, (old, new) in rates.items() if new > old],
        worse=[task for task, (old, new) in rates.items() if new < old],
        changed=[task for task in common if _changed(task, (first, second))],
        new=[task for task in second.tasks if task not in first.tasks],
        dropped=[task for task in first.tasks if task not in second.tasks],
        unmeasured=[task for task in same if task not in pairs],
    )


def _known(pairs: Iterable[Sequence[float | None]]) -> list[tuple[float, float]]:
    return [(old, new) for old, new in pairs if old is not None and new is not None]


def _change(pairs: Sequence[tuple[float, float]]) -> Change | None:
    if not pairs:
        return None
    before, after = map(fmean, zip(*pairs, strict=True))
    return Change(before=before, after=after, difference=after - before, tasks=len(pairs))


def _difference(pairs: Iterable[Sequence[float | None]]) -> Difference | None:
    known = _known(pairs)
    if (change := _change(known)) is None:
        return None
    interval = difference_interval([new - old for old, new in known])
    direction = "better" if interval.low > 0 else "worse" if interval.high < 0 else "unclear"
    return Difference(**change.model_dump(), interval=interval, direction=direction)


def compare(project: Project, runs: Sequence[str | Path]) -> Comparison:
    """Each is a run file, a run id or an agent's results folder. The later ones are paired with the first."""
    with ExitStack() as stack:
        return compare_runs(
            [stack.enter_context(RunFile(locate_run(run, project.results_dir))) for run in runs]
        )
