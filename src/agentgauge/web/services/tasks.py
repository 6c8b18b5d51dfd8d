"""The suites of a project, for a long-lived caller that must not reach any other file."""

import itertools
import os
import threading
import time
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.model.base import Recorded
from agentgauge.model.errors import UsageError
from agentgauge.model.task import BrokenTask, Task
from agentgauge.runner.planning import open_suite
from agentgauge.support.trees import walk
from agentgauge.support.untrusted_files import open_inside
from agentgauge.tasks.suite import BUNDLED_SUITES, Suite, suite_name
from agentgauge.web.services.errors import NotFound, Refused

MAX_LISTED_FIXTURES = 500
MAX_FIXTURE_BYTES = 200_000
_QUICK_LOAD_SEC = 0.05


class FixtureFile(Recorded):
    path: str
    size: int
    text: str | None
    """Its first 200 kB; None for a binary file."""


def suite_names(project: Project) -> list[str]:
    """The default comes first. A project's own suite has the name that its runs record."""
    own = [suite_name(project.tasks_dir, project.root)] if project.has_own_tasks else []
    return [*own, *BUNDLED_SUITES]


def known_suite(project: Project, name: str | None) -> str:
    names = suite_names(project)
    if name is not None and name not in names:
        raise NotFound("There is no suite {suite}.", suite=name[:200])
    return name or names[0]


class TaskBank:
    """A small suite is read for each request. A big one is answered from memory, and read again behind."""

    def __init__(self) -> None:
        self._slow: dict[tuple[Path, str], tuple[Suite, float]] = {}  # with when it is next worth reading

    def suite(self, project: Project, name: str | None = None) -> Suite:
        name = known_suite(project, name)
        key = (project.root, name)
        if (kept := self._slow.get(key)) is None:
            return self._read(project, name)
        suite, due = kept
        if time.monotonic() > due:
            self._slow[key] = (suite, float("inf"))
            threading.Thread(target=self.read_ahead, args=(project, name), daemon=True).start()
        return suite

    def read_ahead(self, project: Project, name: str) -> None:
        try:
            self._read(project, name)
        except UsageError:  # the next request meets it too, and reports it
            self._slow.pop((project.root, name), None)

    def _read(self, project: Project, name: str) -> Suite:
        started = time.thread_time()
        suite = open_suite(project, name)
        took = time.thread_time() - started
        if took > _QUICK_LOAD_SEC and len(suite.tasks) > 50:
            self._slow[project.root, name] = (suite, time.monotonic() + 5 * took)
        else:
            self._slow.pop((project.root, name), None)
        return suite


def find_task(suite: Suite, task_id: str) -> tuple[int, Task | BrokenTask]:
    for number, task in enumerate(suite.tasks, 1):
        if task.id == task_id:
            return number, task
    raise NotFound("The suite {suite} has no task {task}.", suite=suite.name, task=task_id[:200])


def fixture_paths(task: Task | BrokenTask) -> list[str]:
    """One more than the limit means that there are more."""
    if isinstance(task, BrokenTask) or task.fixtures is None:
        return []
    files = (path for path, entry in walk(task.fixtures) if not entry.is_dir())
    shown = (os.fsencode(path).decode(errors="replace") for path in files)
    return sorted(itertools.islice(shown, MAX_LISTED_FIXTURES + 1))


def read_fixture(task: Task | BrokenTask, path: str) -> FixtureFile:
    """Links are not followed."""
    if isinstance(task, BrokenTask) or task.fixtures is None:
        raise NotFound("This task has no fixtures.")
    try:
        with open_inside(task.fixtures, path) as file:
            size, content = os.fstat(file.fileno()).st_size, file.read(MAX_FIXTURE_BYTES)
    except OSError as error:
        raise Refused("{path} cannot be shown: {cause}", path=path[:200], cause=error.strerror) from None
    text = None if b"\0" in content else content.decode("utf-8-sig", errors="replace")
    return FixtureFile(path=path, size=size, text=text)
