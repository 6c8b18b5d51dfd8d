"""Which runs may stand beside each other: on a trend's line, in a chart, or as a run's predecessor."""

from collections.abc import Sequence, Set
from itertools import pairwise
from pathlib import Path
from typing import Literal

from agentgauge.model.run import Manifest, RunListing, RunStatus
from agentgauge.regression.history import is_whole_suite
from agentgauge.regression.selection import RunChoice, Wanted, by_trial_time, pick
from agentgauge.stats.intervals import Interval
from agentgauge.support.formatting import UNKNOWN
from agentgauge.web.services.results import Results

Flaw = Literal["unfinished", "has_errors", "quick", "never_started"]
Unlikeness = Literal["other_model", "other_tasks", "other_scoring", "scored_again", "replayed"]


class TrendPoint(RunListing):
    interval: Interval | None
    """95%, of the pass rate."""
    ran_at: float
    """When its trials ran, which for a rescored run is when the original started."""
    off_line: list[Flaw | Unlikeness]
    """Why its pass rate is not to be read beside the others'."""
    like_latest: bool
    """It is on the line: `off_line` is empty."""
    changed_tasks: int = 0
    """How many were edited, added or dropped since the point before it on the line."""


def is_measured(listing: RunListing) -> bool:
    return listing.run.status is not RunStatus.RUNNING and listing.summary.pass_rate is not None


def flaws(listing: RunListing) -> list[Flaw]:
    """Why the run's pass rate is not that of all its tasks."""
    run, summary = listing.run, listing.summary
    found: dict[Flaw, object] = {
        "unfinished": run.status is not RunStatus.FINISHED,
        "has_errors": summary.errors,
        "quick": run.gate and run.gate.skipped,
        "never_started": summary.never_started,
    }
    return [flaw for flaw, present in found.items() if present]


def model_name(run: Manifest) -> str:
    """The model, with the variables that `--var` set: they may choose it, or its prompt."""
    return " ".join([run.model or UNKNOWN, *sorted(run.options.vars)])


def series_name(run: Manifest) -> str:
    """What runs must share to be compared: the suite and its injection, or the checks of recorded traces."""
    if run.recorded and run.recorded.checks_file:
        return f"--checks {run.recorded.checks_file}"
    return f"{run.suite} --inject {run.injection[:6]}" if run.injection else run.suite


def shown_model(listing: RunListing) -> str:
    """The model that the run asked for, else those that answered."""
    return listing.run.model or ", ".join(listing.summary.models)


def _is_replayed(listing: RunListing) -> bool:
    """Whether replies came from an earlier run, so that it says nothing new of the model."""
    return not listing.summary.timed


def _is_scored_otherwise(one: Manifest, other: Manifest) -> bool:
    checks = [run.recorded and run.recorded.checks for run in (one, other)]
    return checks[0] != checks[1] or bool(one.scoring.changes_since(other.scoring))


class Series:
    """The measured runs of a results folder, newest first. A rescored run stands where its original does."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self.listings = results.all().runs
        self._by_id = {listing.run.id: listing for listing in self.listings}
        self.measured = list(filter(is_measured, by_trial_time(self.listings)))

    def origin(self, run_id: str) -> str:
        """The id of the run that played the trials. Ids sort by time."""
        origin = run_id
        # A run file may come from anywhere, so only an older run is followed.
        while (known := self._by_id.get(origin)) and "" < (known.run.rescored_from or "") < origin:
            origin = str(known.run.rescored_from)
        return origin

    def of(self, agent: str, suite: str) -> list[RunListing]:
        """`suite` is as `series_name` gives it."""
        return [each for each in self.measured if (each.run.agent, series_name(each.run)) == (agent, suite)]

    def _choice(self, listing: RunListing, penalty: int) -> RunChoice[RunListing]:
        run = listing.run
        return RunChoice(listing, penalty, is_whole_suite(run), run.suite, self._tasks(run))

    def _tasks(self, run: Manifest) -> Set[str]:
        return self._results.task_digests(run.id).keys()

    def representative(self, listings: Sequence[RunListing]) -> RunListing:
        """The run that stands for the agent. A replayed one is preferred only to one with flaws."""
        choices = (self._choice(each, 2 * bool(flaws(each)) + _is_replayed(each)) for each in listings)
        return pick(choices) or listings[0]

    def representatives(self, suite: str) -> list[RunListing]:
        """One run of the suite for each agent and model, newest first."""
        groups: dict[tuple[str, str], list[RunListing]] = {}
        for listing in self.measured:
            if series_name(listing.run) == suite:
                groups.setdefault((listing.run.agent, model_name(listing.run)), []).append(listing)
        found = list(map(self.representative, groups.values()))
        # Beside real agents, a bundled script is only noise.
        return [listing for listing in found if not listing.run.scripted] or found

    def _changed_tasks(self, one: Manifest, other: Manifest) -> int:
        """How many tasks are in only one of the runs, or were edited between them."""
        if one.recorded and other.recorded:  # each export has its own conversations
            return 0
        these, those = self._results.task_digests(one.id), self._results.task_digests(other.id)
        if these is those:
            return 0
        shared = ((these[task], those[task]) for task in these.keys() & those.keys())
        return len(these.keys() ^ those.keys()) + sum(a != b and a.isdisjoint(b) for a, b in shared)

    def _same_selection(self, one: Manifest, other: Manifest) -> bool:
        """As for `agentgauge trend`, a suite stays the same suite while its tasks are edited."""
        return (is_whole_suite(one) and is_whole_suite(other)) or self._tasks(one) == self._tasks(other)

    def _unlikeness(self, run: Manifest, reference: Manifest) -> list[Unlikeness]:
        found: dict[Unlikeness, object] = {
            "other_model": model_name(run) != model_name(reference),
            "other_tasks": not self._same_selection(run, reference),
            "other_scoring": _is_scored_otherwise(run, reference),
        }
        return [reason for reason, present in found.items() if present]

    def comparable(self, listings: Sequence[RunListing]) -> bool:
        """Whether the runs' scores are all of the same tasks, judge and dimensions."""
        scored = {tuple(mean.scored > 0 for mean in each.summary.dimensions.values()) for each in listings}
        return len(scored) <= 1 and not any(
            self._changed_tasks(each.run, listings[0].run) or _is_scored_otherwise(each.run, listings[0].run)
            for each in listings
        )

    def trend(self, listings: Sequence[RunListing], limit: int, like: str | None = None) -> list[TrendPoint]:
        """The last runs, oldest first. The line joins those like the run `like`, else the representative."""
        if not listings:
            return []
        reference = next((each for each in listings if each.run.id == like), None)
        reference = reference or self.representative(listings)
        points, drawn = [], set()
        for listing in listings[:limit]:
            origin = self.origin(listing.run.id)
            reasons = [*flaws(listing), *self._unlikeness(listing.run, reference.run)]
            if _is_replayed(listing):
                reasons.append("replayed")
            if not reasons and origin in drawn:
                reasons.append("scored_again")
            if not reasons:
                drawn.add(origin)
            points.append(
                TrendPoint(
                    **vars(listing),
                    interval=self._results.figures(listing.run.id).interval,
                    ran_at=self._by_id.get(origin, listing).run.started_at,
                    off_line=reasons,
                    like_latest=not reasons,
                )
            )
        for later, earlier in pairwise(point for point in points if point.like_latest):
            later.changed_tasks = self._changed_tasks(later.run, earlier.run)
        return points[::-1]

    def baseline(self, run: Manifest) -> str | None:
        """The id of the run that a gate was held against, or the latest of them, if it is still stored."""
        if not (gate := run.gate):
            return None
        pinned = [Path(gate.baseline.path).stem] if gate.baseline and gate.baseline.last_line is None else []
        run_ids = gate.result.baseline.runs if gate.result else pinned
        return max(self._by_id.keys() & run_ids, default=None)

    def started_together(self, run: Manifest) -> list[str]:
        """The ids of the runs that one command or form started with this one, itself among them."""
        return [each.id for each in run.together if each.id in self._by_id]

    def previous(self, run: Manifest) -> str | None:
        """The id of the run to compare it with: its original, baseline or record, else its last like."""
        if run.rescored_from in self._by_id:
            return run.rescored_from
        if run.gate:
            return self.baseline(run)
        if (record := self._by_id.get(run.replayed_from or "")) and record.run.injection == run.injection:
            return record.run.id
        earlier = [each for each in self.of(run.agent, series_name(run)) if self.origin(each.run.id) < run.id]
        if run.recorded:
            return earlier[0].run.id if earlier else None
        same_model = [each for each in earlier if model_name(each.run) == model_name(run)] or earlier
        wanted = Wanted(run.suite, self._tasks(run))
        choices = (self._choice(each, bool(flaws(each))) for each in same_model)
        found = pick((each for each in choices if not wanted.tasks.isdisjoint(each.tasks)), wanted)
        return found.run.id if found else None
