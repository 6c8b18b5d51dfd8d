"""What every report, and the console, says about a run as a whole."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Self

from agentgauge.explain.causes import explain_run, is_quick_to_explain
from agentgauge.explain.stored import stored_explanation
from agentgauge.model.explanation import Explanation
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.gate import GateVerdict
from agentgauge.model.hiding import unexpectedly_hidden
from agentgauge.model.run import Cluster, Mean, RunListing, RunStatus, Summary, TaskInfo, TrialRow
from agentgauge.model.tally import TagTally, TaskTally
from agentgauge.model.text import is_generated
from agentgauge.model.trial import Trial
from agentgauge.reports import replay_words
from agentgauge.reports.injection import InjectionReport, injection_report
from agentgauge.reports.notices import Notice, run_notices
from agentgauge.reports.words import Words
from agentgauge.stats.reliability import CheckRate, Statistics, check_rates, run_statistics
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.formatting import dollars, duration, moment, percent
from agentgauge.support.output import listed

_TRIALS_READ_FOR_FILES = 300
_MOST_HELD_TALLIES = 5000
MOST_LABELS_IN_A_MATRIX = 12


def standing(trial: Trial | TrialRow) -> str:
    """The verdict, `error` where it was not the agent's doing, or `unchecked` where there is no check."""
    if trial.failure is Failure.UNCHECKED:
        return trial.failure.value
    return trial.verdict.value if POLICY[trial.failure].counted else "error"


def shown_scores(row: TrialRow, summary: Summary) -> list[float | None]:
    """The trial's score, then its dimensions'. None for each that is no measure of the agent."""
    if summary.never_started or not (POLICY[row.failure].counted or row.failure is Failure.UNCHECKED):
        return [None] * 4
    has_score = not (row.scored_as_zero or row.failure is Failure.UNCHECKED)
    return [row.score if has_score else None, row.outcome, row.security, row.process]


def run_state(listing: RunListing) -> str:
    """The code for a run's state. One that measured nothing is not called finished."""
    if listing.run.status is RunStatus.FINISHED:
        if listing.summary.never_started:
            return "never_started"
        if not (listing.summary.counted or listing.summary.unchecked):
            return "nothing_counted"
    return listing.state


def caption(task: TaskInfo | None) -> str:
    """The title of a task whose id says nothing, as that of a row in a table of questions."""
    return task.title if task and is_generated(task.id) else ""


class _Captions(Mapping[str, str]):
    """Looked up in the open run file, since a report shows few of a large run's tasks."""

    def __init__(self, run: RunFile) -> None:
        self._run = run

    def __getitem__(self, task: str) -> str:
        if text := is_generated(task) and caption(self._run.task(task)):
            return text
        raise KeyError(task)

    def __iter__(self) -> Iterator[str]:
        return (task.id for task in self._run.each_task() if caption(task))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Overview:
    """A run's totals, charts and notices. Each part is read from the run when it is first asked for."""

    def __init__(self, run: RunFile) -> None:
        self.run = run
        self.manifest = run.manifest
        self.summary = run.summary
        self.counted = self.summary.counted
        self.listing = RunListing(run=self.manifest, summary=self.summary)
        self.captions: Mapping[str, str] = _Captions(run)

    @cached_property
    def tallies(self) -> list[TaskTally]:
        return self.run.tallies()

    def _each_tally(self) -> Iterable[TaskTally]:
        """Those of a large run are not held, unless they have been read already."""
        is_held = "tallies" in vars(self) or self.summary.total <= _MOST_HELD_TALLIES
        return self.tallies if is_held else self.run.each_tally()

    @cached_property
    def task_count(self) -> int:
        return sum(1 for _ in self._each_tally())

    @cached_property
    def by_tag(self) -> list[TagTally]:
        return [] if self.summary.never_started else self.run.tag_tallies()

    @cached_property
    def by_check(self) -> list[CheckRate]:
        if self.summary.never_started:
            return []
        return check_rates(self.run.check_tallies(), self.summary.checks)

    @property
    def shows_confusion(self) -> bool:
        return bool(self.summary.labels and len(self.summary.labels.confusion) <= MOST_LABELS_IN_A_MATRIX)

    @cached_property
    def divergences(self) -> list[replay_words.SharedDivergence]:
        return replay_words.divergences(self.run)

    @cached_property
    def injection(self) -> InjectionReport | None:
        return injection_report(self.run)

    @cached_property
    def statistics(self) -> Statistics:
        return run_statistics(self._each_tally())

    @cached_property
    def clusters(self) -> list[Cluster]:
        return self.run.clusters()

    @property
    def explanation(self) -> Explanation | None:
        """The one that `explain` stored, else one made now, unless the run is large or has no failure."""
        return stored_explanation(self.run.path, self.manifest) or self._quick_explanation

    @cached_property
    def _quick_explanation(self) -> Explanation | None:
        if self.summary.passed == self.counted or self.manifest.status is RunStatus.RUNNING:
            return None
        is_worth_it = not self.summary.never_started and is_quick_to_explain(self.run)
        return explain_run(self.run) if is_worth_it else None

    @cached_property
    def unexpected_files(self) -> list[tuple[str, str, int]]:
        """Task, path and number of trials, from the first trials that changed any."""
        if not self.summary.caveats.unexpected_files:
            return []
        query = TrialQuery(only="unexpected_files", with_extra=False, limit=_TRIALS_READ_FOR_FILES)
        found = Counter(
            (trial.task, path) for trial in self.run.trials(query) for path in trial.unexpected_files
        )
        return [(task, path, trials) for (task, path), trials in found.most_common()]

    @cached_property
    def extra_cost_usd(self) -> float | None:
        """What the agent spent on the gate's extra trials, where that is known."""
        if not self.summary.extra_trials or self.summary.usage.agent.cost_usd is None:
            return None
        return sum(row.cost_usd or 0 for row in self.run.rows(TrialQuery(only="extra")))

    def read_whole(self) -> Self:
        """Read every part now, so that the run may be closed."""
        self.captions = {task.id: text for task in self.run.each_task() if (text := caption(task))}
        for part in (
            "tallies",
            "statistics",
            "divergences",
            "by_tag",
            "by_check",
            "clusters",
            "injection",
            "_quick_explanation",
            "unexpected_files",
            "extra_cost_usd",
        ):
            getattr(self, part)
        return self

    @property
    def gate_result(self) -> GateVerdict | None:
        """The verdict of the gate that made the run, once it has ended."""
        gate = self.manifest.gate
        return gate.result if gate and self.manifest.status is not RunStatus.RUNNING else None

    @property
    def lists_every_unexpected_file(self) -> bool:
        return self.summary.caveats.unexpected_files <= _TRIALS_READ_FOR_FILES

    def worst_tasks(self, limit: int) -> list[TaskTally]:
        """The tallies to show: all, in the suite's order, where they fit; else those that did worst."""
        if self.task_count <= limit:
            return self.tallies
        return heapq.nsmallest(
            limit, self._each_tally(), lambda each: each.passed / (each.trials + each.errors)
        )

    def headline(self, _: Words) -> str:
        if self.summary.unchecked and not self.counted:
            return _("No check was given, so there is no outcome")
        if not self.counted:
            return _("No trial counts") if self.summary.total else _("No trial has finished")
        if self.summary.never_started:
            return _("The agent never got going")
        passed = self.summary.passed
        return _.plural(
            "{passed} of {n} trial passed", "{passed} of {n} trials passed", self.counted, passed=passed
        )

    def bounds(self, _: Words) -> str:
        """How far errors and unclear answers could move the pass rate. Empty without any."""
        if self.summary.pass_rate_bounds is None:
            return ""
        low, high = map(percent, self.summary.pass_rate_bounds)
        if unclear := self.summary.unclear:
            values = {"low": low, "high": high, "errors": self.summary.errors}
            if self.summary.errors:
                return _(
                    "With the unclear answers ({n}) and errors ({errors}), the rate could be {low} to {high}",
                    n=unclear,
                    **values,
                )
            return _.plural(
                "{n} answer is unclear, so the rate could be {low} to {high}",
                "{n} answers are unclear, so the rate could be {low} to {high}",
                unclear,
                **values,
            )
        return _.plural(
            "Had its {n} error counted, the rate would be {low} or {high}",
            "Had its {n} errors counted, the rate would be between {low} and {high}",
            self.summary.errors,
            low=low,
            high=high,
        )

    def interval(self, _: Words) -> str:
        interval = self.statistics.pass_rate_interval
        if interval is None or self.summary.never_started:
            return ""
        return _("95% interval {low} to {high}", low=percent(interval.low), high=percent(interval.high))

    def denominator(self, mean: Mean, _: Words) -> str:
        return _(
            "{scored} of {counted} scored",
            scored=mean.scored,
            counted=mean.scored + sum(mean.unscored.values()),
        )

    def notices(self, _: Words, *, live: bool = False) -> list[Notice]:
        """What a reader must know before trusting the totals. A `live` page shows the progress itself."""
        return run_notices(self.listing, _, live=live, shows_gate=bool(self.gate_result))

    def facts(self, _: Words) -> list[tuple[str, str]]:
        manifest, usage = self.manifest, self.summary.usage
        judged = usage.judge.tokens > 0
        cancelled, gate_cost = self.summary.cancelled_usd, self.listing.gate_cost_usd
        start_up = self.summary.server.usage.cost_usd if self.summary.server else None
        protections = _(", ").join(map(_.code, manifest.protections)) or _("none")
        facts = [
            (_("Run"), manifest.id),
            (_("Agent"), f"{manifest.agent_id or manifest.agent} ({manifest.connector})"),
            (_("Model"), manifest.model),
            (_("Answered by"), _(", ").join(self.summary.models)),
            (_("Variables"), " ".join(manifest.options.vars)),
            (_("Label"), manifest.label),
            (_("Suite"), manifest.suite),
            (_("Repeats"), str(manifest.repeat)),
            (_("Simulated user"), manifest.user_model),
            (_("Judge"), manifest.judge or _("none")),
            (_("Rescored from"), manifest.rescored_from),
            (_("Started"), moment(manifest.started_at)),
            (_("Ended"), moment(manifest.ended_at) if manifest.ended_at else None),
            (
                _("Agent time"),
                duration(self.summary.seconds) if self.summary.timed and self.summary.seconds else None,
            ),
            (_("Agent tokens"), _.tokens(usage.agent)),
            (_("Agent cost"), _.cost(usage.agent)),
            (_("Of that, for extra trials"), dollars(self.extra_cost_usd) if self.extra_cost_usd else None),
            (_("Of that, for starting its server"), dollars(start_up) if start_up else None),
            (_("Spent on cancelled trials"), dollars(cancelled) if cancelled else None),
            (_("The whole gate cost"), None if gate_cost is None else dollars(gate_cost)),
            (_("Judge tokens"), _.tokens(usage.judge) if judged else None),
            (_("Judge cost"), _.cost(usage.judge) if judged else None),
            (_("Simulated user's tokens"), _.tokens(usage.user) if usage.user.tokens else None),
            (_("Simulated user's cost"), _.cost(usage.user) if usage.user.tokens else None),
            (_("Sandbox"), None if manifest.recorded else manifest.sandbox),
            (
                _("Hidden from the agent"),
                listed(list(unexpectedly_hidden(manifest.hidden_files or {})), 20, str),
            ),
            (_("Protections in force"), None if manifest.recorded else protections),
        ]
        return [(name, value) for name, value in facts if value]


def unscored(mean: Mean, _: Words) -> str:
    reasons = (_("{reason} ({n})", reason=_.code(code), n=n) for code, n in sorted(mean.unscored.items()))
    return _(", ").join(reasons)
