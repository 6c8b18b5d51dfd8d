"""The trend of a history file, and the flip rule of `cc eval`: the latest run against the one before."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from agentgauge.model.base import Recorded
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.model.gate import ScoringChange
from agentgauge.model.injection import UNLIKE_INJECTION
from agentgauge.regression.history import History, HistoryEntry, read_history
from agentgauge.regression.history_line import HistoryLine
from agentgauge.regression.selection import RunChoice, pick
from agentgauge.support.output import nearest

_BARS = "▁▂▃▄▅▆▇█"
_ROUNDING = 1e-9  # 0.7 - 0.8 is a little more than 10 points in floating point
_RUNS_SEARCHED_FOR_FLIPS = 200
_WHY_SPOILED = {
    None: "errors spoiled it",
    "spoiled": "errors spoiled it",
    "never_started": "the agent never got going",
}


class _CamelCase(Recorded):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class TrendRun(_CamelCase):
    ran_at: str | int | float | None
    label: str | None
    passed: int
    total: int
    pass_rate: float
    per_task: dict[str, bool]


class Trend(_CamelCase):
    """The keys down to `history` are those of `cc eval --trend --json`."""

    runs: int = 0
    latest: TrendRun | None = None
    previous: TrendRun | None = None
    delta: float = 0
    direction: Literal["up", "down", "flat", "n/a"] = "n/a"
    regressions: list[str] = []
    fixed: list[str] = []
    newly_missing: list[str] = []
    regressed: bool = False
    history: list[float] = []
    agent: str | None = None
    other_agents: list[str] = []
    """Other agents with lines in the file, which are ignored."""
    delta_on_shared_tasks: bool = False
    """One of the two runs is incomplete, so `delta` covers only the tasks that both measured."""
    changed: list[str] = []
    """Tasks that were edited between the two runs."""
    scoring_changes: list[ScoringChange] = []
    """What differs in how the two runs were scored."""
    flipped_before: list[str] = []
    """Those of `regressions` that had both passed and failed in earlier runs."""
    inconclusive: str | None = None
    """Why the latest run cannot pass, where it has not regressed."""
    warnings: list[str] = []

    @property
    def exit_code(self) -> ExitCode:
        if self.regressed:
            return ExitCode.FINDING
        return ExitCode.INCONCLUSIVE if self.inconclusive else ExitCode.DONE


def sparkline(rates: Sequence[float]) -> str:
    return "".join(_BARS[min(7, math.floor(rate * 7 + 0.5))] for rate in rates)


def _trend(history: History, threshold_points: float, agent: str | None) -> Trend:
    series = _series(history, agent)
    trend = Trend(runs=len(series), history=[entry.pass_rate for entry in series], warnings=history.warnings)
    last_line = max((entry.number for entry in series), default=0)
    if history.corrupt and (number := history.corrupt[-1].line or 0) > last_line:
        trend.inconclusive = f"line {number} is corrupt, and may be the latest run"
    if not series:
        return trend
    *earlier, last = series
    latest = history.line(last)
    trend.latest, trend.agent = _trend_run(latest), latest.agent
    trend.other_agents = sorted({entry.agent for entry in history.entries if entry.agent} - {latest.agent})
    if latest.spoiled:
        cause = _WHY_SPOILED.get(latest.status, f"it was {latest.status}")
        trend.inconclusive = f"the latest run is not whole: {cause}"
    # A run with errors in between, or one of a few tasks, must not hide a flip.
    if entry := pick(RunChoice(each, each.spoiled, each.whole_suite is not False) for each in earlier[::-1]):
        previous = history.line(entry)
        _apply_flip_rule(trend, previous, latest, threshold_points)
        _note_scoring_changes(trend, previous, latest)
        trend.flipped_before = _previously_flaky(trend.regressions, history, earlier, latest)
    if trend.regressed:
        trend.inconclusive = None
    return trend


def _note_scoring_changes(trend: Trend, previous: HistoryLine, latest: HistoryLine) -> None:
    """If the judge or rules changed, neither a flip nor its absence says anything about the agent."""
    if latest.injection != previous.injection:
        trend.regressed, trend.inconclusive = False, UNLIKE_INJECTION
    trend.scoring_changes = changes = latest.scoring.changes_since(previous.scoring)
    if {"rules", "user"} & {*changes} or ("judge" in changes and (previous.judged or latest.judged)):
        trend.regressed = False
        trend.inconclusive = f"the {' and the '.join(changes)} changed since the previous run"


def _is_edited(old: set[str], new: set[str]) -> bool:
    return bool(old and new) and old.isdisjoint(new)


def _series(history: History, agent: str | None) -> list[HistoryEntry]:
    """The comparable lines: those of one agent on one suite."""
    named = {entry.agent for entry in history.entries if entry.agent}
    if agent is None:
        agent = history.entries[-1].agent if history.entries else None
    elif named and agent not in named:
        raise UsageError(f"{history.path}: no line is of agent {agent!r}; {nearest(agent, named)}")
    # The lines of `cc eval` name no agent. While the file names only one, they are that agent's past.
    entries = [entry for entry in history.entries if entry.agent == agent or len(named) <= 1]
    if not entries:
        return []
    # A suite's path differs from one checkout to the next, so a shared task also makes it the same suite.
    tasks = history.line(entries[-1]).digests
    newest = {entry.suite: entry for entry in entries}
    same_suite = {
        suite
        for suite, line in zip(newest, history.lines(newest.values()), strict=True)
        if suite in (None, entries[-1].suite)
        or entries[-1].suite is None
        or any(task in tasks and not _is_edited(own, tasks[task]) for task, own in line.digests.items())
    }
    return [entry for entry in entries if entry.suite in same_suite]


def _trend_run(line: HistoryLine) -> TrendRun:
    passed, total = line.counts
    return TrendRun(
        ran_at=line.ran_at,
        label=line.label,
        passed=passed,
        total=total,
        pass_rate=line.rate,
        per_task=line.verdicts,
    )


def _apply_flip_rule(trend: Trend, previous: HistoryLine, latest: HistoryLine, threshold: float) -> None:
    was, now, old_digests, new_digests = previous.verdicts, latest.verdicts, previous.digests, latest.digests
    shared = was.keys() & now.keys()
    trend.previous = _trend_run(previous)
    trend.regressions = sorted(task for task in shared if was[task] and not now[task])
    trend.fixed = sorted(task for task in shared if now[task] and not was[task])
    trend.newly_missing = sorted(old_digests.keys() - new_digests.keys() - set(latest.skipped))
    trend.changed = sorted(task for task in shared if _is_edited(old_digests[task], new_digests[task]))
    trend.delta_on_shared_tasks = any(
        line.spoiled or line.skipped or line.whole_suite is False for line in (previous, latest)
    )
    if trend.delta_on_shared_tasks:
        trend.delta = _rate_on(shared, latest) - _rate_on(shared, previous)
    else:
        trend.delta = latest.rate - previous.rate
    trend.direction = "up" if trend.delta > _ROUNDING else "down" if trend.delta < -_ROUNDING else "flat"
    # Errors take trials out of a rate, so a spoiled run's can fall though no result got worse.
    fell = trend.delta < -abs(threshold) / 100 - _ROUNDING and not latest.spoiled and not previous.spoiled
    trend.regressed = bool(trend.regressions) or fell


def _rate_on(tasks: Collection[str], line: HistoryLine) -> float:
    rates = [tally.passed / tally.trials for tally in line.tallies() if tally.task in tasks and tally.trials]
    return fmean(rates) if rates else 0.0


def _previously_flaky(
    tasks: list[str], history: History, earlier: list[HistoryEntry], latest: HistoryLine
) -> list[str]:
    if not tasks:
        return []
    digests = latest.digests
    seen: dict[str, set[bool]] = {task: set() for task in tasks}
    for line in history.lines(earlier[-_RUNS_SEARCHED_FOR_FLIPS:]):
        for result in line.results:
            task = result["id"]
            is_same = task in seen and result.get("digest", "") in {"", *digests[task]}
            if is_same and not result.get("unsettled"):
                seen[task].add(bool(result.get("pass")))
    return [task for task in tasks if len(seen[task]) == 2]


def trend(history: str | Path, *, regression_threshold: float = 0, agent: str | None = None) -> Trend:
    """Apply the flip rule to the last two runs of `agent`, by default the latest line's.

    `regression_threshold` is how many points the pass rate may fall while no task flips.
    """
    if not math.isfinite(regression_threshold):
        raise UsageError(f"--regression-threshold should be a number of points, not {regression_threshold}")
    return _trend(read_history(Path(history).expanduser()), regression_threshold, agent)
