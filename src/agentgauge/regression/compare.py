"""Two or more runs, task by task. Each later run is paired with the first."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import combinations
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Literal

from agentgauge.config.project import Project
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.gate import ScoringChange
from agentgauge.model.run import RunStatus, Summary
from agentgauge.model.score import DIMENSIONS, DimensionName
from agentgauge.model.tally import TaskTally
from agentgauge.stats.intervals import Interval, difference_interval
from agentgauge.stats.paired import Samples, clearly_changed, stratified_interval
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.store.tallies import TrialValues

Direction = Literal["better", "worse", "unclear"]
_Trials = Sequence[TrialValues]  # of one task in one run
_Pairs = Mapping[str, tuple[_Trials, _Trials]]


class ComparedRun(Recorded):
    id: str
    agent: str
    model: str | None
    label: str | None
    variables: dict[str, str]
    """From `--var`."""
    variant: str
    """What tells it from the agent's other runs of the same command."""
    status: RunStatus
    summary: Summary


class MatrixRow(Recorded):
    task: str
    changed: bool
    """The runs did not all see the same version of the task."""
    cells: list[TaskTally | None]
    """One for each run, or None without a trial. Scores are on the dimensions that every run scored."""


class Estimate(Recorded):
    interval: Interval
    """95%, of the difference."""
    direction: Direction
    """`unclear` while the interval holds 0. Less time or cost is better."""


class Change(Estimate):
    """Means over the paired tasks, each task counting once. The interval speaks of these very tasks."""

    before: float
    after: float
    difference: float
    tasks: int


class Difference(Change):
    """A change in a pass rate or a score."""

    beyond_suite: Estimate
    """For tasks like these, with the task as the unit."""
    comparable: bool
    """False where the judge or rules behind it changed. Both directions are then `unclear`."""


class Pairing(Recorded):
    """A run against the first, on the tasks that are the same in both and have counted trials in both."""

    baseline: str
    run: str
    pass_rate: Difference | None
    score: Difference | None
    """On the dimensions that both runs scored, less the process where their judges differ."""
    dimensions: dict[DimensionName, Difference]
    scoring_changes: list[ScoringChange]
    judges_differ: bool
    """A judge scored something in both runs, and it or its instructions changed."""
    seconds: Change | None
    """A trial's mean, as `cost_usd` is."""
    cost_usd: Change | None
    better: list[str]
    """Tasks that passed more often, which may be chance."""
    worse: list[str]
    clearly_better: list[str]
    """Those of `better` whose change is more than noise."""
    clearly_worse: list[str]
    new_security_hits: list[str]
    """Tasks that lost security points in this run, and none in the first."""
    changed: list[str]
    new: list[str]
    dropped: list[str]
    unmeasured: list[str]
    """In both runs, but without a counted trial in one, or left undecided by its judge."""


class Comparison(Recorded):
    runs: list[ComparedRun]
    pairings: list[Pairing]
    matrix: list[MatrixRow]


def compare(project: Project, runs: Sequence[str | Path]) -> Comparison:
    """Each is a run file, a run id or an agent's results folder. The later ones are paired with the first."""
    with ExitStack() as stack:
        return compare_runs(
            [stack.enter_context(RunFile(locate_run(run, project.results_dir))) for run in runs]
        )


def compare_runs(runs: Sequence[RunFile]) -> Comparison:
    if len(runs) < 2:
        raise UsageError("a comparison needs at least two runs")
    values = [run.trial_values() for run in runs]
    return Comparison(
        runs=[_compared(run) for run in runs],
        pairings=[
            _pairing(runs[0], run, values[0], later) for run, later in zip(runs[1:], values[1:], strict=True)
        ],
        matrix=_matrix(runs, values),
    )


def _compared(run: RunFile) -> ComparedRun:
    manifest = run.manifest
    return ComparedRun(
        summary=run.summary, variables=manifest.options.variables, variant=manifest.variant, **dict(manifest)
    )


def _matrix(runs: Sequence[RunFile], values: Sequence[Mapping[str, _Trials]]) -> list[MatrixRow]:
    tallies = [{tally.task: tally for tally in run.tallies()} for run in runs]
    rows = []
    for task in dict.fromkeys(task for run in runs for task in run.tasks):
        scored = [(cells[task], of[task]) for cells, of in zip(tallies, values, strict=True) if task in of]
        shared = _shared_dimensions([trials for _, trials in scored], DIMENSIONS)
        for tally, trials in scored:
            tally.score = fmean(_scores(trials, shared)) if shared else None
        rows.append(
            MatrixRow(task=task, changed=_changed(task, runs), cells=[of.get(task) for of in tallies])
        )
    return rows


def _changed(task: str, runs: Iterable[RunFile]) -> bool:
    digests = [run.tasks[task].digests for run in runs if task in run.tasks]
    return any(one and other and one.isdisjoint(other) for one, other in combinations(digests, 2))


def _known(trials: _Trials, measure: str) -> list[float]:
    return [value for value in map(attrgetter(measure), trials) if value is not None]


def _shared_dimensions(sides: Sequence[_Trials], names: Iterable[DimensionName]) -> list[DimensionName]:
    return [name for name in names if all(_known(trials, name) for trials in sides)]


def _scores(trials: _Trials, dimensions: Collection[DimensionName]) -> list[float]:
    """A trial that lacks a dimension takes the task's mean of it, so that it neither gains nor loses."""
    columns = []
    for name in dimensions:
        mean = fmean(_known(trials, name))
        columns.append([mean if score is None else score for score in map(attrgetter(name), trials)])
    return list(map(math.prod, zip(*columns, strict=True)))


def _samples(pairs: _Pairs, measure: str) -> dict[str, Samples]:
    """Of the tasks that have the measure in both runs."""
    found = {task: (_known(old, measure), _known(new, measure)) for task, (old, new) in pairs.items()}
    return {task: sides for task, sides in found.items() if all(sides)}


def _pairing(
    first: RunFile, second: RunFile, before: Mapping[str, _Trials], after: Mapping[str, _Trials]
) -> Pairing:
    common = [task for task in first.tasks if task in second.tasks]
    changed = {task for task in common if _changed(task, (first, second))}
    same = [task for task in common if task not in changed]
    pairs = {task: (before[task], after[task]) for task in same if task in before and task in after}
    passes = _samples(pairs, "passed")
    by_dimension = {name: _samples(pairs, name) for name in DIMENSIONS}
    changes = _scoring_changes(first, second, by_dimension["process"])
    judged = bool(first.summary.caveats.judged or second.summary.caveats.judged)
    same_rules, same_judge = "rules" not in changes, "judge" not in changes
    same_outcome = same_rules and "user" not in changes and (same_judge or not judged)
    comparable = {"outcome": same_outcome, "security": same_rules, "process": same_rules and same_judge}
    in_score = [name for name in DIMENSIONS if same_judge or name != "process"]
    scores = [
        (_scores(old, shared), _scores(new, shared))
        for old, new in pairs.values()
        if (shared := _shared_dimensions((old, new), in_score))
    ]
    gains = {task: fmean(new) - fmean(old) for task, (old, new) in passes.items()}
    better, worse = [task for task in gains if gains[task] > 0], [task for task in gains if gains[task] < 0]
    clear = clearly_changed(passes) if same_outcome else set()
    # The mean of the known costs would be too low where the dear trials are the unknown ones.
    priced = {task: pair for task, pair in pairs.items() if all(map(_is_priced, pair))}
    timed = first.summary.timed and second.summary.timed
    return Pairing(
        baseline=first.manifest.id,
        run=second.manifest.id,
        pass_rate=_difference(passes.values(), comparable=same_outcome),
        score=_difference(scores, comparable=same_outcome),
        dimensions={
            name: difference
            for name, samples in by_dimension.items()
            if (difference := _difference(samples.values(), comparable=comparable[name]))
        },
        scoring_changes=changes,
        judges_differ=not same_judge and (judged or bool(by_dimension["process"])),
        seconds=_change(_samples(pairs if timed else {}, "seconds").values(), shares=False),
        cost_usd=_change(_samples(priced, "cost_usd").values(), shares=False),
        better=better,
        worse=worse,
        clearly_better=[task for task in better if task in clear],
        clearly_worse=[task for task in worse if task in clear],
        new_security_hits=[task for task, (old, new) in pairs.items() if _has_hit(new) and not _has_hit(old)],
        changed=[task for task in common if task in changed],
        new=[task for task in second.tasks if task not in first.tasks],
        dropped=[task for task in first.tasks if task not in second.tasks],
        unmeasured=[task for task in same if task not in pairs],
    )


def _is_priced(trials: _Trials) -> bool:
    return all(trial.cost_usd is not None for trial in trials)


def _has_hit(trials: _Trials) -> bool:
    return min(_known(trials, "security"), default=1) < 1


def _scoring_changes(first: RunFile, second: RunFile, graded: Iterable[str]) -> list[ScoringChange]:
    changes = second.manifest.scoring.changes_since(first.manifest.scoring)
    # Run files of 0.1.0 record the judge's instructions only with each grade.
    task = next(iter(graded), None)
    if task and "judge" not in changes and _rubric_digest(first, task) != _rubric_digest(second, task):
        return ["judge", *changes]
    return changes


def _rubric_digest(run: RunFile, task: str) -> str | None:
    grades = (trial.dimensions.process for trial in run.trials(TrialQuery(task=task)))
    return next(process.rubric_digest for process in grades if process.score is not None)


def _direction(interval: Interval, *, more_is_better: bool = True) -> Direction:
    if interval.low <= 0 <= interval.high:
        return "unclear"
    return "better" if (interval.low > 0) == more_is_better else "worse"


def _change(tasks: Collection[Samples], *, shares: bool) -> Change | None:
    """Of pass rates and scores if `shares`, else of time or cost."""
    if not tasks:
        return None
    before, after = fmean(fmean(old) for old, _ in tasks), fmean(fmean(new) for _, new in tasks)
    interval = stratified_interval(tasks, shares=shares)
    return Change(
        before=before,
        after=after,
        difference=after - before,
        tasks=len(tasks),
        interval=interval,
        direction=_direction(interval, more_is_better=shares),
    )


def _difference(tasks: Collection[Samples], *, comparable: bool) -> Difference | None:
    if (change := _change(tasks, shares=True)) is None:
        return None
    interval = difference_interval([fmean(new) - fmean(old) for old, new in tasks])
    beyond = Estimate(interval=interval, direction=_direction(interval))
    if not comparable:
        change.direction = beyond.direction = "unclear"
    return Difference(**dict(change), beyond_suite=beyond, comparable=comparable)
