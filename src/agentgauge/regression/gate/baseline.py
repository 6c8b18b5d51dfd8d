"""What a run is compared with: a stored run, or the pooled lines of a history file."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, starmap, zip_longest
from typing import Any

from agentgauge.model.errors import UsageError
from agentgauge.model.injection import UNLIKE_INJECTION
from agentgauge.model.run import Manifest, Scoring
from agentgauge.model.tally import PASS, TaskTally
from agentgauge.regression.checks import check_credits
from agentgauge.regression.history import History, HistoryEntry, agent_choices, has_traces
from agentgauge.regression.history_line import HistoryLine, TaskMeasures
from agentgauge.regression.observation import MOST_TRIALS, STORED, Observation, observations
from agentgauge.regression.selection import RunChoice, Wanted, pick
from agentgauge.stats.paired import clearly_changed
from agentgauge.store.reader import RunFile

MOST_POOLED_LINES = 50


@dataclass
class Baseline:
    agent: str | None
    model: str | None
    runs: list[str]
    """Run ids, or line numbers where a history has none."""
    suite_tasks: list[str]
    """What its latest run was asked to do."""
    scoring: Scoring
    traced: bool
    choices: dict[str, str]
    """The options of `run` that made the agent what it was."""
    tasks: dict[str, TaskTally] = field(default_factory=dict)
    digests: dict[str, set[str]] = field(default_factory=dict)
    """Of each of `tasks`; empty where unknown."""
    trials: dict[str, list[Observation]] = field(default_factory=dict)
    """Of each of `tasks`."""
    checks: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """By task and check, what each trial earned."""
    hidden_files: Collection[str] | None = None
    """What the sandbox hid from its agent; None where unknown."""
    readable_files: Collection[str] = ()
    """The agent's own files. A history does not list them."""
    warnings: list[str] = field(default_factory=list)

    def accepts(self, task: str, digests: set[str]) -> bool:
        """False for another version of the task than the one that was added first."""
        known = self.digests.get(task, digests)
        return known == digests or not known.isdisjoint(digests)

    def add(self, tally: TaskTally, digests: set[str], trials: Sequence[Observation]) -> None:
        self.trials[tally.task] = [*self.trials.get(tally.task, ()), *trials][:MOST_TRIALS]
        self.digests.setdefault(tally.task, digests)
        pooled = self.tasks.get(tally.task) or TaskTally(tally.task)
        credits, gated = pooled.credits + tally.credits, pooled.gated + tally.gated
        self.tasks[tally.task] = TaskTally.from_credits(tally.task, credits[:MOST_TRIALS], gated=gated)

    def is_contradicted_by(self, tallies: Iterable[TaskTally]) -> bool:
        """Whether they show a change that the agent's version missed, such as of a model behind its name."""
        samples = {
            tally.task: (_passes(pooled), _passes(tally))
            for tally in tallies
            if tally.trials and (pooled := self.tasks.get(tally.task)) and pooled.trials
        }
        return bool(clearly_changed(samples))


def _passes(tally: TaskTally) -> list[bool]:
    return [credit == PASS for credit in tally.credits]


def baseline_of_run(run: RunFile) -> Baseline:
    manifest = run.manifest
    if manifest.options.dry_run:
        raise UsageError(f"run {manifest.id} is a dry run, so it cannot be a baseline")
    baseline = Baseline(
        agent=manifest.agent,
        model=manifest.model,
        runs=[manifest.id],
        suite_tasks=list(run.tasks),
        scoring=manifest.scoring,
        traced=has_traces(run.summary),
        hidden_files=manifest.hidden_files,
        readable_files=set().union(*run.agent_parts()),
        choices=agent_choices(manifest.options),
        checks=check_credits(run),
    )
    tallies = {tally.task: tally for tally in run.tallies()}
    # A gate's extra trials were chosen by results, so they give no credits. A hit in one is still a hit.
    hits = {tally.task: tally.gated for tally in run.tallies(with_extra=True)}
    trials = observations(run)
    for task, info in run.tasks.items():
        if info.digest:
            tally = tallies.get(task) or TaskTally(task=task)
            tally.gated = hits.get(task, 0)
            baseline.add(tally, info.digests, trials.get(task, []))
    return baseline


def baseline_of_history(history: History, run: Manifest, wanted: Wanted, last_line: int) -> Baseline:
    """Pools the lines up to `last_line` that are of the agent's latest version, and were scored alike."""
    usable = _usable(history, run.agent, last_line)
    entries = [entry for entry in usable if entry.injection == run.injection]
    if usable and not entries:
        raise UsageError(f"{history.path}: {UNLIKE_INJECTION}")
    latest = _latest(history, entries, wanted)
    same_version = list(islice(_same_version(history, entries, latest), MOST_POOLED_LINES))
    scored_as_now = [each for each in same_version if not each[1].scoring.changes_since(run.scoring)]
    if latest not in dict(scored_as_now):
        # An earlier run of the same version may have had today's judge and rules.
        whole = (_choice(entry, line) for entry, line in scored_as_now if line.whole_suite)
        latest = pick(whole, wanted) or latest
    first = dict(same_version)[latest]
    baseline = Baseline(
        agent=first.agent,
        model=first.model,
        runs=[],
        suite_tasks=[*first.digests, *first.skipped],
        scoring=first.scoring,
        traced=False,
        hidden_files=first.hidden_files,
        choices=first.choices,
        # Whichever lines give the trials, the latest says which version of each task they must be of.
        digests={task: known for task, known in first.digests.items() if known},
        warnings=history.warnings,
    )
    for entry, line in sorted(same_version, key=lambda each: (each[1].replayed, each[0] != latest)):
        if line.scoring.changes_since(first.scoring):
            continue
        digests = line.digests
        # A task with neither a trial nor a digest did not load in that run.
        tallies = [tally for tally in line.tallies() if tally.trials or digests[tally.task]]
        tallies = [tally for tally in tallies if baseline.accepts(tally.task, digests[tally.task])]
        if line.replayed:  # its trials may be copies of another line's, so they only fill gaps
            have = {task for task, pooled in baseline.tasks.items() if pooled.trials}
            tallies = [tally for tally in tallies if tally.task not in have]
        if baseline.is_contradicted_by(tallies) or (line.replayed and baseline.runs and not tallies):
            continue
        baseline.runs.append(line.run_id or f"line {entry.number}")
        baseline.traced |= line.traced
        measures = history.measures(entry)
        for tally in tallies:
            kept = _spread(tally.credits, MOST_TRIALS - len(baseline.trials.get(tally.task, ())))
            trials = _observed(kept, measures.get(tally.task, {}))
            baseline.add(replace(tally, credits=kept), digests[tally.task], trials)
            for name, credits in line.checks.get(tally.task, {}).items():
                baseline.checks.setdefault(tally.task, {}).setdefault(name, []).extend(credits)
    if first.agent_digest is None:
        baseline.warnings.append(f"{history.path} has no digests, so a changed task or agent cannot be told")
    return baseline


def _spread(credits: Sequence[float], most: int) -> list[float]:
    """Evenly spaced, since a line gives only counts, and so its passes all come first."""
    count = min(most, len(credits))
    return [credits[(2 * n + 1) * len(credits) // (2 * count)] for n in range(count)]


def _observed(credits: Sequence[float], measures: TaskMeasures) -> list[Observation]:
    """A line does not say which values go with which credit, and only replay would need to know."""
    columns: list[Sequence[Any]] = [measures.get(name, ()) for name in STORED]
    return list(starmap(Observation, islice(zip_longest(credits, *columns), len(credits))))


def _usable(history: History, agent: str | None, last_line: int) -> list[HistoryEntry]:
    """The agent's lines if it has any, else those of the latest line's agent. Newest first.

    A gate's own line counts only if the gate passed, or else running it again would be enough to make a
    regression the baseline.
    """
    entries = [e for e in reversed(history.entries) if e.number <= last_line and e.gate in (None, "pass")]
    if entries and all(entry.agent != agent for entry in entries):
        agent = entries[0].agent
    return [entry for entry in entries if entry.agent == agent]


def _latest(history: History, entries: list[HistoryEntry], wanted: Wanted) -> HistoryEntry:
    finished = [entry for entry in entries if entry.status not in ("interrupted", "stopped")]
    latest = pick(map(_choice, finished, history.lines(finished)), wanted)
    if latest is None:
        raise UsageError(f"{history.path} holds no finished run to be a baseline; add one with run --history")
    return latest


def _choice(entry: HistoryEntry, line: HistoryLine) -> RunChoice[HistoryEntry]:
    tasks = {result["id"] for result in line.results}
    return RunChoice(entry, not entry.measured, line.whole_suite, line.suite, tasks, line.siblings)


def _same_version(
    history: History, entries: list[HistoryEntry], latest: HistoryEntry
) -> Iterator[tuple[HistoryEntry, HistoryLine]]:
    """The latest line, then the others of its baseline, newest first.

    A `run` starts a new baseline unless its version is known to be the same. A gate that passed adds to the
    baseline unless its version is known to differ.
    """
    first = history.line(latest)
    yield latest, first
    others = [entry for entry in entries if entry != latest and entry.measured]
    after_gate = first.gate is not None
    for entry, line in zip(others, history.lines(others), strict=True):
        same = line.is_same_agent(first)
        if entry > latest or line.whole_suite is False:
            if same or (same is None and line.gate and (entry > latest or after_gate)):
                yield entry, line
        elif same or (same is None and after_gate):
            yield entry, line
            after_gate = line.gate is not None
        else:
            return
