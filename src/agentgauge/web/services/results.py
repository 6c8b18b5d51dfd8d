"""Reads a results folder for a long-lived caller, doing the slow work once for each state of a run file."""

import contextlib
import os
import sqlite3
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.run import Manifest, RunListing, RunStatus
from agentgauge.model.trial import Trial
from agentgauge.regression.compare import Comparison, compare_runs
from agentgauge.reports.overview import Overview
from agentgauge.stats.intervals import Interval
from agentgauge.stats.reliability import run_statistics
from agentgauge.store.liveness import is_live
from agentgauge.store.locate import all_runs, run_with_id
from agentgauge.store.reader import RunFile, Standing, TrialQuery
from agentgauge.web.services.errors import NotFound, Refused

MAX_COMPARED = 8
_REMEMBERED_RUNS = 20_000
_BIG_RUN = 2000
_STANDINGS: tuple[Standing, ...] = ("pass", "partial", "fail", "error")


class RunList(Recorded):
    runs: list[RunListing]
    """Newest first."""
    unreadable: list[str]
    """Why each of the other files in the folder could not be read."""


class TrendPoint(RunListing):
    interval: Interval | None
    """95%, of the pass rate."""
    like_latest: bool
    """The run is whole, and had the very tasks of the latest one."""


class TaskResult(Recorded):
    run: Manifest
    counts: dict[Standing, int]
    task_changed: bool
    """The task has been edited since."""


class _Version(NamedTuple):
    """A run file, and all that changes when its content does."""

    path: Path
    stamps: tuple[tuple[int, int] | None, ...]
    live: bool


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _version(path: Path) -> _Version:
    stamps = _stamp(str(path)), _stamp(f"{path}-wal")
    return _Version(path, stamps, stamps[1] is not None and is_live(path))


@lru_cache(_REMEMBERED_RUNS)
def _listing(version: _Version) -> RunListing:
    with RunFile(version.path) as run:
        # The file's name is what addresses find it by.
        return RunListing(run=run.manifest.model_copy(update={"id": version.path.stem}), summary=run.summary)


@lru_cache(_REMEMBERED_RUNS)
def _interval(version: _Version) -> Interval | None:
    with RunFile(version.path) as run:
        return run_statistics(run.tallies()).pass_rate_interval


@lru_cache(_REMEMBERED_RUNS)
def _task_digests(path: Path) -> Mapping[str, str]:
    with RunFile(path) as run:
        return _shared(tuple((task.id, task.digest) for task in run.tasks.values()))


@lru_cache(256)
def _shared(digests: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    """Runs of the same tasks share one mapping, so memory grows with suites and not with runs."""
    return dict(digests)


@lru_cache(16)
def _overview(version: _Version) -> Overview:
    with RunFile(version.path) as run:
        return Overview(run).read_whole()


@lru_cache(8)
def _comparison(versions: tuple[_Version, ...]) -> Comparison:
    with contextlib.ExitStack() as stack:
        return compare_runs([stack.enter_context(RunFile(version.path)) for version in versions])


class Results:
    """Runs are named by their id alone, so no caller can reach a file outside the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, run_id: str) -> Path:
        if (path := run_with_id(self.folder, run_id)) is None:
            raise NotFound("There is no run {run}.", run=run_id[:80])
        return path

    def open(self, run_id: str) -> RunFile:
        return RunFile(self.path(run_id))

    def listing(self, run_id: str) -> RunListing:
        return _listing(_version(self.path(run_id)))

    def overview(self, run_id: str) -> Overview:
        return _overview(_version(self.path(run_id)))

    def before(self, run_id: str) -> str | None:
        """The id of the same agent's previous run."""
        path = self.path(run_id)
        return max((other.stem for other in path.parent.glob("*.db") if other.name < path.name), default=None)

    def all(self) -> RunList:
        found, unreadable = self._scan()
        return RunList.model_construct(runs=[listing for _, listing in found], unreadable=unreadable)

    def _scan(self) -> tuple[list[tuple[_Version, RunListing]], list[str]]:
        found, unreadable = [], []
        for version in map(_version, all_runs(self.folder)):
            try:
                found.append((version, _listing(version)))
            except UsageError as error:
                unreadable.append(str(error))
            except (sqlite3.Error, ValueError) as error:
                unreadable.append(f"{version.path}: {error}")
        return found, unreadable

    def compare(self, run_ids: Sequence[str]) -> Comparison:
        """Each later run against the first."""
        if not 2 <= len(run_ids) <= MAX_COMPARED:
            raise Refused("Choose from 2 to {most} runs to compare.", most=MAX_COMPARED)
        return _comparison(tuple(_version(self.path(run_id)) for run_id in run_ids))

    def trend(self, agent: str, suite: str, limit: int) -> list[TrendPoint]:
        """The agent's last ended runs on the suite, oldest first."""
        series = [
            (version, listing)
            for version, listing in self._scan()[0]
            if (listing.run.agent, listing.run.suite) == (agent, suite) and is_measured(listing)
        ][:limit]
        return [
            TrendPoint(
                run=listing.run,
                summary=listing.summary,
                interval=_interval(version),
                like_latest=listing.run.status is RunStatus.FINISHED
                and _task_digests(version.path) == _task_digests(series[0][0].path),
            )
            for version, listing in reversed(series)
        ]

    def alike(self, listings: Sequence[RunListing]) -> bool:
        """Whether their scores are of the same tasks and dimensions."""
        tasks = [_task_digests(self.path(listing.run.id)) for listing in listings]
        scored = {
            tuple(mean.scored > 0 for mean in listing.summary.dimensions.values()) for listing in listings
        }
        whole = all(listing.run.status is RunStatus.FINISHED for listing in listings)
        return whole and len(scored) <= 1 and all(each == tasks[0] for each in tasks)

    def of_task(self, task: str, digest: str, limit: int) -> list[TaskResult]:
        """How the last runs that held the task did on it, newest first."""
        results: list[TaskResult] = []
        for version, listing in self._scan()[0]:
            if len(results) < limit and (then := _task_digests(version.path).get(task)) is not None:
                with RunFile(version.path) as run:
                    counts = {
                        standing: run.count(TrialQuery(task=task, standing=standing, with_extra=False))
                        for standing in _STANDINGS
                    }
                results.append(TaskResult(run=listing.run, counts=counts, task_changed=then != digest))
        return results

    def read_ahead(self) -> None:
        """Do now what would make a first page slow."""
        found = self._scan()[0]
        with contextlib.suppress(UsageError, sqlite3.Error, ValueError):  # the page that meets it will say so
            for version in [version for version, listing in found if listing.summary.total > _BIG_RUN][:4]:
                _overview(version)
            for version, _ in found:
                _task_digests(version.path)
                _interval(version)


def is_measured(listing: RunListing) -> bool:
    return listing.run.status is not RunStatus.RUNNING and listing.summary.pass_rate is not None


def find_trial(run: RunFile, task: str, repeat: int, attempt: int | None = None) -> Trial:
    """The given attempt, else the one that counts."""
    found = [trial for trial in run.attempts(task, repeat) if attempt in (None, trial.attempt)]
    if not found:
        raise NotFound("This run has no such trial of {task}.", task=task[:200])
    return found[-1]
