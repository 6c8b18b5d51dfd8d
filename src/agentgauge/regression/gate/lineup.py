"""Which of today's tasks can be compared with the baseline, and what it means when the others fail."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from agentgauge.model.gate import Doubt, ScoringChange
from agentgauge.model.run import Scoring
from agentgauge.model.tally import TaskTally
from agentgauge.model.task import BrokenTask, Task
from agentgauge.regression.gate.baseline import Baseline

STEADY_PASS_RATE = 0.8
MOST_UNCOMPARED_FAILURES = 0.1  # as a share of the tasks being gated


@dataclass
class Lineup:
    """How the tasks of today's run stand to the baseline's."""

    compared: dict[str, TaskTally] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    unmeasured: list[str] = field(default_factory=list)
    """The baseline has them, but no counted trial of them."""
    scored_differently: list[str] = field(default_factory=list)
    scoring_changes: list[ScoringChange] = field(default_factory=list)
    once_steady: set[str] = field(default_factory=set)
    """The changed and new tasks that passed steadily before they were edited or renamed."""

    def doubts(self) -> set[Doubt]:
        """What rules out a pass, whatever the trials show."""
        doubts = set()
        if self.scored_differently:
            doubts.add(Doubt.SCORING_CHANGED)
        elif not self.compared:
            doubts.add(Doubt.NOTHING_COMPARED)
        elif not any(tally.passed for tally in self.compared.values()):
            doubts.add(Doubt.BASELINE_PASSED_NOTHING)
        if self.unmeasured:
            doubts.add(Doubt.THIN_BASELINE)
        return doubts

    def doubts_about(self, uncompared_failures: Collection[str], gated_tasks: int) -> set[Doubt]:
        """What follows from the new and changed tasks that fail now."""
        doubts = set()
        if len(uncompared_failures) / gated_tasks > MOST_UNCOMPARED_FAILURES:
            doubts.add(Doubt.UNCOMPARED_FAILURES)
        if self.once_steady.intersection(uncompared_failures):
            doubts.add(Doubt.EDITED_AND_FAILING)
        return doubts


def line_up(
    baseline: Baseline, selected: Sequence[Task | BrokenTask], in_suite: Iterable[str], scoring: Scoring
) -> Lineup:
    """A task that is in the suite and was only not selected has not been dropped."""
    present = set(in_suite)
    lineup = Lineup(
        dropped=[task for task in baseline.suite_tasks if task not in present],
        scoring_changes=scoring.changes_since(baseline.scoring),
    )
    steady = {task for task, tally in baseline.tasks.items() if _is_steady(tally)}
    # A task's id is no part of its digest, so a renamed one is found again.
    gone = {digest for task in steady.intersection(lineup.dropped) for digest in baseline.digests[task]}
    for task in selected:
        if isinstance(task, BrokenTask):
            continue  # its trials are errors, which the run reports
        before, digests = baseline.tasks.get(task.id), {task.digest, *task.former_digests}
        if before is None:
            lineup.new.append(task.id)
            if digests & gone:
                lineup.once_steady.add(task.id)
        elif baseline.digests[task.id] and digests.isdisjoint(baseline.digests[task.id]):
            lineup.changed.append(task.id)
            if task.id in steady:
                lineup.once_steady.add(task.id)
        elif is_affected(task, lineup.scoring_changes):
            lineup.scored_differently.append(task.id)
        elif before.trials:
            lineup.compared[task.id] = before
        else:
            lineup.unmeasured.append(task.id)
    return lineup


def _is_steady(tally: TaskTally) -> bool:
    return tally.trials > 0 and tally.passed / tally.trials >= STEADY_PASS_RATE


def is_affected(task: Task, changes: Collection[ScoringChange]) -> bool:
    """A judge bears on outcomes only where it decides a check."""
    return (
        "rules" in changes
        or ("judge" in changes and any(check.needs_judge for check in task.checks))
        or ("user" in changes and task.user is not None)
    )
