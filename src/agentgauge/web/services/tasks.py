"""The suites of a project, for a long-lived caller that must not reach any other file."""

import codecs
import contextlib
import itertools
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.model.base import Recorded
from agentgauge.model.task import BrokenTask, Task
from agentgauge.planning.data_suites import data_suites
from agentgauge.reports.diff import is_utf8
from agentgauge.support.trees import walk
from agentgauge.support.untrusted_files import open_inside
from agentgauge.tasks.suite import BUNDLED_SUITES, Suite, load_suite, suite_name
from agentgauge.tasks.toolsets import shared_folders
from agentgauge.web.services.errors import NotFound, Refused

MAX_LISTED_FILES = 500
MAX_SHOWN_BYTES = 200_000


class ShownFile(Recorded):
    path: str
    size: int
    text: str | None
    """Its first 200 kB; None for a binary file."""
    utf8: bool
    """False where `text` spells out bytes that are not valid UTF-8."""


def _folder_suites(project: Project) -> list[str]:
    own = [suite_name(project.tasks_dir, project.root)] if project.has_own_tasks else []
    return [*own, *BUNDLED_SUITES]


def suite_names(project: Project) -> list[str]:
    """The suites' names as runs record them, the default first."""
    return list(dict.fromkeys([*_folder_suites(project), *data_suites(project)]))


def is_known_suite(project: Project, name: str) -> bool:
    return name in _folder_suites(project) or name in data_suites(project)


def known_suite(project: Project, name: str | None) -> str:
    if name is not None and not is_known_suite(project, name):
        raise NotFound("There is no suite {suite}.", suite=name[:200])
    return name or _folder_suites(project)[0]


def current_suite(project: Project, name: str | None = None) -> Suite:
    """The suite as it is now. It is loaded again only after a file has changed: loading is far slower."""
    name = known_suite(project, name)
    place = BUNDLED_SUITES.get(name) or project.path(name)
    if place.is_dir():
        stamps = tuple(_stamps(place))
    else:
        stamps = tuple(_stamp(file) for file in data_suites(project).get(name, []))
    return _loaded(name, project.root, hash((stamps, *_shared_stamps(place, project.root))))


@lru_cache(len(BUNDLED_SUITES) + 1)
def _loaded(name: str, root: Path, _state: int) -> Suite:
    return load_suite(name, root)


def _stamp(file: Path | os.DirEntry[str]) -> tuple[str, int, int]:
    """The file's path, change time and size."""
    try:
        status = file.stat()
    except OSError:  # such as a link that leads nowhere
        return os.fspath(file), 0, 0
    return os.fspath(file), status.st_ctime_ns, status.st_size


def _stamps(root: Path) -> Iterator[tuple[str, int, int]]:
    """A stamp for every file under the folder. Links are followed, as the loader follows them."""
    folders, followed = [str(root)], set()
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield _stamp(entry)
                elif not entry.is_symlink():
                    folders.append(entry.path)
                elif (target := os.path.realpath(entry)) not in followed:
                    followed.add(target)
                    folders.append(entry.path)


def _shared_stamps(suite: Path, root: Path) -> Iterator[tuple[str, int, int]]:
    """Of the files above the suite that its tasks may share, such as a system prompt or tools.py."""
    for folder in shared_folders(suite, root):
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            yield from sorted(_stamp(entry) for entry in entries if entry.is_file())


def find_task(suite: Suite, task_id: str) -> tuple[int, Task | BrokenTask]:
    for number, task in enumerate(suite.tasks, 1):
        if task.id == task_id:
            return number, task
    raise NotFound("The suite {suite} has no task {task}.", suite=suite.name, task=task_id[:200])


def search_tasks(suite: Suite, words: str) -> list[tuple[int, Task | BrokenTask]]:
    """The tasks, with their numbers, whose number, id, title, description, tags or prompts hold the words."""
    wanted = words.strip().lower()

    def matches(number: int, task: Task | BrokenTask) -> bool:
        texts = [task.id]
        if isinstance(task, Task):
            texts += [task.title, task.description, *task.tags, *(prompt.text for prompt in task.prompts)]
            texts += [task.user.instructions] if task.user else []
        return wanted == str(number) or wanted in " ".join(texts).lower()

    return [
        (number, task) for number, task in enumerate(suite.tasks, 1) if not wanted or matches(number, task)
    ]


def fixture_paths(task: Task | BrokenTask) -> list[str]:
    """The files that an agent is given."""
    return _listed(task.fixtures) if isinstance(task, Task) and task.fixtures else []


def own_paths(task: Task | BrokenTask) -> list[str]:
    """The task's other files, such as hidden tests, check scripts and solutions."""
    if not task.folder.is_dir():  # a row of a data file
        return []
    fixtures = task.fixtures if isinstance(task, Task) else None
    inside = fixtures and fixtures.is_relative_to(task.folder)
    return _listed(
        task.folder, str(fixtures.relative_to(task.folder)).lower() if fixtures and inside else "fixtures"
    )


def tool_files(task: Task | BrokenTask) -> list[ShownFile]:
    """The script of the task's tools and their first state, which may lie above its folder."""
    tools = task.tools if isinstance(task, Task) else None
    paths = [path.resolve() for path in (tools.script, tools.state) if path] if tools else []
    return [read_file(path.parent, path.name) for path in paths if path.is_file()]


def _listed(folder: Path, *leave_out: str) -> list[str]:
    """The folder's files. One more than the limit means that there are more."""

    def files() -> Iterator[str]:
        for path, entry in walk(folder, leave_out):
            if not entry.is_dir():
                yield path
            elif entry.is_symlink() and leave_out and "/" not in path:  # such as shared hidden tests
                yield from (f"{path}/{name}" for name, inner in walk(Path(entry)) if not inner.is_dir())

    shown = (os.fsencode(path).decode(errors="replace") for path in files())
    return sorted(itertools.islice(shown, MAX_LISTED_FILES + 1))


def read_fixture(suite: Suite, task: Task | BrokenTask, path: str) -> ShownFile:
    """A link is followed where it stays within the suite."""
    if isinstance(task, BrokenTask) or task.fixtures is None:
        raise NotFound("This task has no fixtures.")
    return _read_linked(task.fixtures, path, fixture_paths(task), suite.folder.resolve())


def read_own_file(project: Project, suite: Suite, task: Task | BrokenTask, path: str) -> ShownFile:
    """A link may also lead elsewhere in the project, though not to its config, results or hidden files."""
    listed = own_paths(task)
    target = Path(os.path.realpath(task.folder / path)) if path in listed else task.folder
    private = [project.results_dir, project.work_dir, *project.config_files]
    is_shared = (
        target.is_relative_to(project.root)
        and not any(map(target.is_relative_to, private))
        and not any(part.startswith(".") for part in target.relative_to(project.root).parts)
    )
    return _read_linked(task.folder, path, listed, project.root if is_shared else suite.folder.resolve())


def _read_linked(folder: Path, path: str, listed: list[str], within: Path) -> ShownFile:
    if path in listed and (target := Path(os.path.realpath(folder / path))).is_relative_to(within):
        return read_file(target.parent, target.name).model_copy(update={"path": path})
    return read_file(folder, path)


def read_file(folder: Path, path: str) -> ShownFile:
    """The start of a file inside the folder. Links are not followed."""
    try:
        with open_inside(folder, path) as file:
            size, content = os.fstat(file.fileno()).st_size, file.read(MAX_SHOWN_BYTES)
    except OSError as error:
        raise Refused("{path} cannot be shown: {cause}", path=path[:200], cause=error.strerror) from None
    # Unless it is final, the decoder holds back a character that the limit cut in two.
    decoder = codecs.getincrementaldecoder("utf-8-sig")("backslashreplace")
    text = decoder.decode(content, final=len(content) == size)
    whole = content[: len(content) - len(decoder.getstate()[0])]
    return ShownFile(path=path, size=size, text=None if b"\0" in content else text, utf8=is_utf8(whole))
