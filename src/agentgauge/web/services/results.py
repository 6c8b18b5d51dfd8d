"""Reads a results folder for a long-lived caller, doing the slow work once for each state of a run file."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.run import Manifest, RunListing, TaskInfo
from agentgauge.model.tally import TaskTally
from agentgauge.model.trial import Trial
from agentgauge.planning.plan import MAX_RUNS
from agentgauge.regression.compare import Comparison, compare_runs
from agentgauge.regression.run_values import RunValues
from agentgauge.reports.overview import Overview
from agentgauge.stats.intervals import Interval
from agentgauge.stats.reliability import run_statistics
from agentgauge.store.liveness import is_live
from agentgauge.store.locate import all_runs, read_listing, run_with_id
from agentgauge.store.reader import RunFile
from agentgauge.web.services.errors import NotFound, Refused

MAX_COMPARED = MAX_RUNS  # so that any matrix can be compared
_REMEMBERED_RUNS = 20_000
_REMEMBERED_OVERVIEWS = 16
_PREPARING = threading.Lock()

TaskDigests = Mapping[str, frozenset[str]]


class RunList(Recorded):
    runs: list[RunListing]
    """Newest first."""
    unreadable: list[str]
    """Why each of the other files in the folder could not be read."""


class TaskResult(RunListing):
    """How one run did on one task."""

    tally: TaskTally
    task_changed: bool
    """The task has been edited since."""


class _FileState(NamedTuple):
    """A run file, and all that changes when its content does. It is the key of every cache here."""

    path: Path
    stamps: tuple[tuple[int, int] | None, ...]
    live: bool


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _state(path: Path) -> _FileState:
    stamps = _stamp(str(path)), _stamp(f"{path}-wal")
    return _FileState(path, stamps, stamps[1] is not None and is_live(path))


@lru_cache(_REMEMBERED_RUNS)
def _listing(state: _FileState) -> RunListing:
    return read_listing(state.path)


class Figures(NamedTuple):
    """Of a run's planned, counted trials, as `compare` works them out."""

    interval: Interval | None  # 95%, of the pass rate
    cost_per_trial: float | None


@lru_cache(_REMEMBERED_RUNS)
def _figures(state: _FileState) -> Figures:
    with RunFile(state.path) as run:
        tallies = run.tallies()
    costs = [tally.cost_usd for tally in tallies if tally.trials]
    known = [cost for cost in costs if cost is not None]
    cost = fmean(known) if known and len(known) == len(costs) else None
    return Figures(run_statistics(tallies).pass_rate_interval, cost)


@lru_cache(_REMEMBERED_OVERVIEWS)
def _titles(path: Path) -> dict[str, str]:
    with RunFile(path) as run:
        return {task.id: task.title for task in run.each_task()}


@lru_cache(_REMEMBERED_RUNS)
def _task_digests(path: Path) -> TaskDigests:
    with RunFile(path) as run:
        return _shared(tuple((task.id, frozenset(task.digests)) for task in run.tasks.values()))


@lru_cache(256)
def _shared(digests: tuple[tuple[str, frozenset[str]], ...]) -> TaskDigests:
    """One mapping for all runs of the same tasks, so that memory grows with suites and not with runs."""
    return dict(digests)


@lru_cache(_REMEMBERED_OVERVIEWS)
def _tallies(state: _FileState) -> list[TaskTally]:
    with RunFile(state.path) as run:
        return run.tallies()


@lru_cache(_REMEMBERED_OVERVIEWS)
def _overview(state: _FileState) -> Overview:
    with RunFile(state.path) as run:
        overview = Overview(run)
        overview.tallies = _tallies(state)
        return overview.read_whole()


@lru_cache(_REMEMBERED_OVERVIEWS)
def _values(state: _FileState) -> RunValues:
    with RunFile(state.path) as run:
        return RunValues(run, _tallies(state))


@lru_cache(8)
def _comparison(states: tuple[_FileState, ...]) -> Comparison:
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(RunFile(state.path)) for state in states]
        return compare_runs(runs, list(map(_values, states)))


class Results:
    """The runs of one folder. They are named by id alone, so no caller can reach a file outside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._paths: dict[str, Path] = {}  # as of the last listing of all runs

    def path(self, run_id: str) -> Path:
        known = self._paths.get(run_id)
        if (path := known if known and known.exists() else run_with_id(self.folder, run_id)) is None:
            raise NotFound("There is no run {run}.", run=run_id[:80])
        return path

    def has(self, run_id: str) -> bool:
        return run_with_id(self.folder, run_id) is not None

    def open(self, run_id: str) -> RunFile:
        return RunFile(self.path(run_id))

    def listing(self, run_id: str) -> RunListing:
        return _listing(_state(self.path(run_id)))

    def overview(self, run_id: str) -> Overview:
        return _overview(_state(self.path(run_id)))

    def figures(self, run_id: str) -> Figures:
        return _figures(_state(self.path(run_id)))

    def spent_together(self, run: Manifest) -> float:
        """What the run and those started with it have paid out of their one budget."""
        ids = {run.id, *(each.id for each in run.together if self.has(each.id))}
        return sum(self.listing(run_id).summary.spent_usd for run_id in ids)

    def titles(self, run_id: str) -> dict[str, str]:
        """Of its tasks, by id."""
        return _titles(self.path(run_id))

    def task_digests(self, run_id: str) -> TaskDigests:
        return _task_digests(self.path(run_id))

    def all(self) -> RunList:
        runs, unreadable, paths = [], [], all_runs(self.folder)
        self._paths = {path.stem: path for path in paths}
        for path in paths:
            try:
                runs.append(_listing(_state(path)))
            except UsageError as error:
                unreadable.append(str(error))
            except (sqlite3.Error, ValueError) as error:
                unreadable.append(f"{path}: {error}")
        return RunList.model_construct(runs=runs, unreadable=unreadable)

    def compare(self, run_ids: Sequence[str]) -> Comparison:
        """Compare each later run with the first."""
        if not 2 <= len(run_ids) <= MAX_COMPARED:
            raise Refused("Choose from 2 to {most} runs to compare.", most=MAX_COMPARED)
        return _comparison(tuple(_state(self.path(run_id)) for run_id in run_ids))

    def of_task(self, suite: str, task: TaskInfo, limit: int) -> list[TaskResult]:
        """How the last runs of the suite that tried the task did on it, newest first."""
        results: list[TaskResult] = []
        for listing in self.all().runs:
            if len(results) == limit:
                break
            if listing.run.suite != suite or (then := self.task_digests(listing.run.id).get(task.id)) is None:
                continue
            with self.open(listing.run.id) as run:
                changed = bool(then and task.digests) and then.isdisjoint(task.digests)
                results += [
                    TaskResult(**vars(listing), tally=tally, task_changed=changed)
                    for tally in run.tallies(task=task.id)
                ]
        return results

    def prepare_comparison(self, run_id: str) -> None:
        """One at a time, or each reload of a run's page would read the same run again beside the last."""
        # The page that meets a fault will say so.
        with _PREPARING, contextlib.suppress(UsageError, sqlite3.Error, ValueError):
            _values(_state(self.path(run_id)))
            self.titles(run_id)

    def read_ahead(self) -> None:
        """Do now what would make a first page slow."""
        runs = self.all().runs
        largest = sorted(runs, key=lambda listing: listing.summary.total)[-_REMEMBERED_OVERVIEWS:]
        with contextlib.suppress(UsageError, sqlite3.Error, ValueError):  # the page that meets it will say so
            for listing in largest:
                self.overview(listing.run.id)
                self.prepare_comparison(listing.run.id)
            for listing in runs:
                self.task_digests(listing.run.id)
                self.figures(listing.run.id)


def find_trial(run: RunFile, task: str, repeat: int, attempt: int | None = None) -> Trial:
    """The given attempt, else the one that counts."""
    found = [trial for trial in run.attempts(task, repeat) if attempt in (None, trial.attempt)]
    if not found:
        raise NotFound("This run has no such trial of {task}.", task=task[:200])
    return found[-1]
