"""What a run is held against: a stored run, or the pooled lines of a history file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from agentgauge.model.errors import UsageError
from agentgauge.model.tally import TaskTally
from agentgauge.model.task import BrokenTask, Task
from agentgauge.regression.gate.record import PASS, credit_of
from agentgauge.regression.history import History, agent_choices
from agentgauge.store.reader import RunFile

MOST_POOLED_LINES = 50  # older ones would speak for an agent that no longer exists
MOST_TRIALS = 100  # of one task


@dataclass
class BaselineTask:
    digest: str  # empty where unknown
    credits: list[float] = field(default_factory=list)
    gated: bool = False

    def add(self, tally: TaskTally) -> None:
        passes = tally.passed
        for outcome in tally.outcomes[: MOST_TRIALS - len(self.credits)]:
            passed = outcome >= PASS and passes > 0
            passes -= passed
            self.credits.append(credit_of(outcome, passed=passed))
        self.gated |= tally.gated > 0


@dataclass
class Baseline:
    agent: str | None
    model: str | None
    runs: list[str]
    """Run ids, or line numbers where a history has none."""
    tasks: dict[str, BaselineTask]
    suite_tasks: list[str]
    """What its latest run was asked to do."""
    warnings: list[str] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)
    """The options of `run` that made the agent what it was."""


def baseline_of_run(run: RunFile) -> Baseline:
    manifest = run.manifest
    if manifest.options.dry_run:
        raise UsageError(f"run {manifest.id} is a dry run, so it cannot be a baseline")
    tasks = {task: BaselineTask(info.digest) for task, info in run.tasks.items()}
    for tally in run.tallies():
        tasks[tally.task].add(tally)
    # A gate's extra trials were chosen by results, so they give no credits. A hit in one is still a hit.
    for tally in run.tallies(with_extra=True):
        tasks[tally.task].gated |= tally.gated > 0
    loaded = {task: before for task, before in tasks.items() if before.digest}
    choices = agent_choices(manifest)
    return Baseline(manifest.agent, manifest.model, [manifest.id], loaded, list(tasks), choices=choices)


def baseline_of_history(history: History, agent: str, last_line: int) -> Baseline:
    """Pools the lines up to `last_line` that have the agent config of the latest, and each task's digest.

    The latest is that of `agent`, if the file has any. A gate's own line counts only if the gate passed, or
    else running it again would be enough to make a regression the baseline.
    """
    usable = [
        entry for entry in history.entries if entry.number <= last_line and entry.gate in (None, "pass")
    ]
    if not usable:
        raise UsageError(f"{history.path} holds no run that can be a baseline; add one with run --history")
    latest = next((entry for entry in reversed(usable) if entry.agent == agent), usable[-1])
    alike = [e for e in reversed(usable) if (e.agent, e.agent_digest) == (latest.agent, latest.agent_digest)]
    newest = history.line(latest)
    baseline = Baseline(
        latest.agent,
        newest.model,
        [],
        {},
        [*newest.digests, *newest.skipped],
        history.warnings,
        newest.choices,
    )
    pooled = alike[:MOST_POOLED_LINES]
    for entry, line in zip(pooled, history.lines(pooled), strict=True):
        baseline.runs.append(line.run_id or f"line {entry.number}")
        digests = line.digests
        for tally in line.tallies():
            if not tally.trials and not digests[tally.task]:
                continue  # the task did not load in that run
            task = baseline.tasks.setdefault(tally.task, BaselineTask(digests[tally.task]))
            if task.digest == digests[tally.task]:
                task.add(tally)
    if latest.agent_digest is None:
        baseline.warnings.append(f"{history.path} has no digests, so a changed task or agent cannot be told")
    return baseline


@dataclass
class Lineup:
    """How the tasks of today's run stand to the baseline's."""

    compared: dict[str, BaselineTask] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    unmeasured: list[str] = field(default_factory=list)
    """The baseline has them, but no counted trial of them."""


def line_up(baseline: Baseline, selected: Sequence[Task | BrokenTask], in_suite: Iterable[str]) -> Lineup:
    """A task that is in the suite and was only not selected has not been dropped."""
    present = set(in_suite)
    lineup = Lineup(dropped=[task for task in baseline.suite_tasks if task not in present])
    for task in selected:
        if isinstance(task, BrokenTask):
            continue  # its trials are errors, which the run reports
        if (before := baseline.tasks.get(task.id)) is None:
            lineup.new.append(task.id)
        elif before.digest not in ("", task.digest):
            lineup.changed.append(task.id)
        elif before.credits:
            lineup.compared[task.id] = before
        else:
            lineup.unmeasured.append(task.id)
    return lineup
