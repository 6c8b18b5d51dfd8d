"""Two or more runs, task by task. Each later run is paired with the first."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Literal

from agentgauge.config.project import Project
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.gate import CheckChange, GateVerdict, ScoringChange
from agentgauge.model.injection import UNLIKE_INJECTION
from agentgauge.model.run import RunStatus, Summary
from agentgauge.model.score import DIMENSIONS, DimensionName
from agentgauge.model.tally import TaskTally
from agentgauge.regression.checks import paired_changes, unpaired_changes
from agentgauge.regression.run_values import RunValues, TaskValues
from agentgauge.stats.intervals import Interval, difference_interval
from agentgauge.stats.paired import Sample, clearly_changed, stratified_interval
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile, TrialQuery

Direction = Literal["better", "worse", "unclear"]
_Pairs = Mapping[str, tuple[TaskValues, TaskValues]]
_Samples = tuple[Sample, Sample]
_ROUNDING = 1e-9


class ComparedRun(Recorded):
    id: str
    agent: str
    model: str | None
    label: str | None
    variables: dict[str, str]
    """From `--var`."""
    variant: str
    """What distinguishes it from the agent's other runs of the same command."""
    status: RunStatus
    summary: Summary


class MatrixRow(Recorded):
    task: str
    title: str = ""
    """Where the id says nothing, as that of a row in a table."""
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
    """Means over the paired tasks, equally weighted. The interval is for these tasks only."""

    before: float
    after: float
    difference: float
    tasks: int


class Difference(Change):
    """A change in a pass rate or a score."""

    beyond_suite: Estimate
    """The change to expect on similar tasks, with the task as the sampling unit."""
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
    checks: list[CheckChange]
    """Those that fell come first. Empty where the outcome was scored differently."""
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
    """The same of `worse`, and the regressions that `gate` found."""
    lower_outcome: list[str]
    """Tasks that passed as often, and yet earned less partial credit."""
    gate: GateVerdict | None
    """Where the run is a gate's, and the first its baseline. Only the gate counts its extra trials."""
    new_security_hits: list[str]
    """Tasks that lost security points in this run, and none in the first."""
    changed: list[str]
    new: list[str]
    dropped: list[str]
    unmeasured: list[str]
    """In both runs, but without a counted trial in one, or left undecided by its judge."""

    @property
    def worse_beside_gate(self) -> list[str]:
        """`clearly_worse` without the gate's regressions, since its evidence says which are proven."""
        named = set(self.gate.regressions if self.gate else ())
        return [task for task in self.clearly_worse if task not in named]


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


def compare_runs(runs: Sequence[RunFile], values: Sequence[RunValues] | None = None) -> Comparison:
    """`values` is for a caller that keeps them from one comparison to the next."""
    if len(runs) < 2:
        raise UsageError("a comparison needs at least two runs")
    if len({run.manifest.injection for run in runs}) > 1:
        raise UsageError(UNLIKE_INJECTION)
    values = values or [RunValues(run) for run in runs]
    return Comparison(
        runs=[_compared(run) for run in runs],
        pairings=[
            _pairing(runs[0], run, values[0], later) for run, later in zip(runs[1:], values[1:], strict=True)
        ],
        matrix=_matrix(values),
    )


def _compared(run: RunFile) -> ComparedRun:
    manifest = run.manifest
    return ComparedRun(
        summary=run.summary, variables=manifest.options.variables, variant=manifest.variant, **dict(manifest)
    )


def _matrix(runs: Sequence[RunValues]) -> list[MatrixRow]:
    rows = []
    for task in dict.fromkeys(task for run in runs for task in run.digests):
        shared = _shared_dimensions([run.tasks[task] for run in runs if task in run.tasks], DIMENSIONS)
        cells = [run.tally(task, shared) for run in runs]
        title = next((run.titles[task] for run in runs if task in run.titles), "")
        rows.append(MatrixRow(task=task, title=title, changed=_changed(task, runs), cells=cells))
    return rows


def _changed(task: str, runs: Iterable[RunValues]) -> bool:
    digests = [run.digests[task] for run in runs if task in run.digests]
    return any(one and other and one.isdisjoint(other) for one, other in combinations(digests, 2))


def _shared_dimensions(
    sides: Sequence[TaskValues], names: Iterable[DimensionName]
) -> tuple[DimensionName, ...]:
    for side in sides:
        names = [name for name in names if name in side.samples]
    return tuple(names)


def _samples(pairs: _Pairs, measure: str) -> dict[str, _Samples]:
    """Of the tasks that have the measure in both runs."""
    return {
        task: (old.samples[measure], new.samples[measure])
        for task, (old, new) in pairs.items()
        if measure in old.samples and measure in new.samples
    }


def _pairing(first: RunFile, second: RunFile, before: RunValues, after: RunValues) -> Pairing:
    common = [task for task in before.digests if task in after.digests]
    changed = {task for task in common if _changed(task, (before, after))}
    same = [task for task in common if task not in changed]
    pairs = {
        task: (before.tasks[task], after.tasks[task])
        for task in same
        if task in before.tasks and task in after.tasks
    }
    passes = _samples(pairs, "passed")
    by_dimension = {name: _samples(pairs, name) for name in DIMENSIONS}
    changes = _scoring_changes(first, second, by_dimension["process"])
    judged = bool(first.summary.caveats.judged or second.summary.caveats.judged)
    same_rules, same_judge = "rules" not in changes, "judge" not in changes
    same_outcome = same_rules and "user" not in changes and (same_judge or not judged)
    comparable = {"outcome": same_outcome, "security": same_rules, "process": same_rules and same_judge}
    in_score = [name for name in DIMENSIONS if same_judge or name != "process"]
    scores = [
        (old.scores(shared), new.scores(shared))
        for old, new in pairs.values()
        if (shared := _shared_dimensions((old, new), in_score))
    ]
    gains = {task: new.mean - old.mean for task, (old, new) in passes.items()}
    better, worse = [task for task in gains if gains[task] > 0], [task for task in gains if gains[task] < 0]
    clear = clearly_changed(passes) if same_outcome else set()
    timed = first.summary.timed and second.summary.timed
    gate = _gate_between(first, second)
    regressions = gate.regressions if gate else []
    fell = {task for task, (old, new) in by_dimension["outcome"].items() if new.mean < old.mean - _ROUNDING}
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
        checks=_check_changes(first, second, before, after, pairs) if same_outcome else [],
        scoring_changes=changes,
        judges_differ=not same_judge and (judged or bool(by_dimension["process"])),
        seconds=_change(_samples(pairs if timed else {}, "seconds").values(), shares=False),
        cost_usd=_change(_samples(pairs, "cost_usd").values(), shares=False),
        better=better,
        worse=worse,
        clearly_better=[task for task in better if task in clear],
        clearly_worse=list(dict.fromkeys([*regressions, *(task for task in worse if task in clear)])),
        lower_outcome=[
            task for task in gains if task in fell and not gains[task] and task not in regressions
        ],
        gate=gate,
        new_security_hits=[task for task, (old, new) in pairs.items() if new.has_hit and not old.has_hit],
        changed=[task for task in common if task in changed],
        new=[task for task in after.digests if task not in before.digests],
        dropped=[task for task in before.digests if task not in after.digests],
        unmeasured=[task for task in same if task not in pairs],
    )


def _gate_between(baseline: RunFile, run: RunFile) -> GateVerdict | None:
    verdict = run.manifest.gate.result if run.manifest.gate else None
    is_over = run.manifest.status is not RunStatus.RUNNING
    return verdict if verdict and is_over and baseline.manifest.id in verdict.baseline.runs else None


def _check_changes(
    first: RunFile, second: RunFile, before: RunValues, after: RunValues, pairs: _Pairs
) -> list[CheckChange]:
    old, new = first.manifest.recorded, second.manifest.recorded
    if old and new and old.checks == new.checks and 2 * len(pairs) < min(len(before.tasks), len(after.tasks)):
        return unpaired_changes(before.checks, after.checks)
    return paired_changes(before.checks, after.checks, pairs)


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


def _change(tasks: Collection[_Samples], *, shares: bool) -> Change | None:
    """Of pass rates and scores if `shares`, else of time or cost."""
    if not tasks:
        return None
    before, after = fmean([old.mean for old, _ in tasks]), fmean([new.mean for _, new in tasks])
    interval = stratified_interval(tasks, shares=shares)
    return Change(
        before=before,
        after=after,
        difference=after - before,
        tasks=len(tasks),
        interval=interval,
        direction=_direction(interval, more_is_better=shares),
    )


def _difference(tasks: Collection[_Samples], *, comparable: bool) -> Difference | None:
    if (change := _change(tasks, shares=True)) is None:
        return None
    interval = difference_interval([new.mean - old.mean for old, new in tasks])
    beyond = Estimate(interval=interval, direction=_direction(interval))
    if not comparable:
        change.direction = beyond.direction = "unclear"
    return Difference(**dict(change), beyond_suite=beyond, comparable=comparable)
