"""Loads a suite: a folder of task folders, each with its format, or a table of questions."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentgauge.model.errors import InvalidFileError, Problem, UsageError
from agentgauge.model.task import BrokenTask, Task, TaskFormat
from agentgauge.support.documents import invalid
from agentgauge.support.plugins import TASK_FORMATS
from agentgauge.tasks.digests import with_digests
from agentgauge.tasks.mocks import with_mocks_beside
from agentgauge.tasks.native import NativeFormat
from agentgauge.tasks.questions import DATA_SUFFIXES, SUITE_FILE_SUFFIXES
from agentgauge.tasks.schemas import id_problem
from agentgauge.tasks.toolsets import SharedFiles

BUNDLED_SUITES = {
    name: Path(__file__).parent.parent / "suites" / name for name in ("builtin", "extended", "support")
}
MAX_GROUP_DEPTH = 8


@dataclass(frozen=True)
class Suite:
    name: str  # of a bundled suite, else its path as the project would name it
    folder: Path  # or the data file or suite file
    tasks: Sequence[Task | BrokenTask]  # a task's number is its place here, from 1
    notes: Sequence[str] = ()  # how a table was read

    @property
    def bundled(self) -> bool:
        return self.folder in BUNDLED_SUITES.values()


def load_suite(name: str, root: Path) -> Suite:
    """`name` is a bundled suite, or a folder or file from `root`; `./builtin` is a folder."""
    folder = BUNDLED_SUITES.get(name) or (root / os.path.expanduser(name)).resolve()
    suffixes = (*DATA_SUFFIXES, *SUITE_FILE_SUFFIXES)
    if folder.is_file() and folder.suffix.lower() in suffixes:
        from agentgauge.tasks.questions.in_place import load_rows  # its readers are slow to import

        rows, notes = load_rows(folder)
        return Suite(suite_name(folder, root), folder, with_mocks_beside(folder, rows), notes)
    if not folder.is_dir() and name == "terminal-bench-2":
        raise UsageError(
            f"no suite {name!r}; get it with: git clone https://github.com/laude-institute/{name}"
        )
    if not folder.is_dir():
        raise UsageError(
            f"no suite {name!r}: it is not a folder, nor one of {', '.join(BUNDLED_SUITES)}, "
            f"nor an existing {', '.join(suffixes)} file"
        )
    formats = [TASK_FORMATS.find(known)() for known in TASK_FORMATS.names()]
    # The native format claims any folder with a prompt, so it is asked last.
    formats = [known for known in formats if type(known) is not NativeFormat]
    formats.append(NativeFormat(SharedFiles(folder, root)))
    tasks: dict[str, Task | BrokenTask] = {}
    for task_folder, task_format in _task_folders(folder, formats, MAX_GROUP_DEPTH):
        for task in _load(task_folder, task_format):
            if twin := tasks.get(task.id):
                problem = Problem(task_folder, None, f"the id {task.id!r} is also that of {twin.folder}")
                task = BrokenTask(f"{task.id} ({task_folder.relative_to(folder)})", task_folder, (problem,))
            tasks[task.id] = task
    return Suite(name if name in BUNDLED_SUITES else suite_name(folder, root), folder, list(tasks.values()))


def suite_name(folder: Path, root: Path) -> str:
    """What runs record for a folder of tasks, which is never a bundled suite's name."""
    name = str(folder.relative_to(root) if folder.is_relative_to(root) else folder)
    return f"./{name}" if name in BUNDLED_SUITES else name


def _natural_order(name: str) -> list[tuple[int, str]]:
    """task-2 comes before task-10."""
    return [(int(part) if index % 2 else 0, part) for index, part in enumerate(re.split("([0-9]+)", name))]


def _task_folders(
    folder: Path, formats: Sequence[TaskFormat], depth: int
) -> Iterator[tuple[Path, TaskFormat]]:
    try:
        entries = os.listdir(folder)
    except OSError as error:
        raise UsageError(f"{folder}: cannot be read: {error.strerror}") from None
    names = frozenset(name.lower() for name in entries)
    if task_format := next((known for known in formats if known.recognises(folder, names)), None):
        yield folder, task_format
    elif depth:
        for name in sorted(entries, key=_natural_order):
            if not name.startswith((".", "__")) and (folder / name).is_dir():
                yield from _task_folders(folder / name, formats, depth - 1)


def _load(folder: Path, task_format: TaskFormat) -> Sequence[Task | BrokenTask]:
    problems: Sequence[Problem]
    try:
        if (many := task_format.load_all(folder)) is not None:
            return many
        task = task_format.load(folder)
        if cause := id_problem(task.id):
            raise invalid(folder, None, cause)
        return [with_digests(task, native=isinstance(task_format, NativeFormat))]
    except InvalidFileError as error:
        problems = error.problems
    except OSError as error:
        problems = [Problem(Path(error.filename or folder), None, f"cannot be read: {error.strerror}")]
    return [BrokenTask(os.fsencode(folder.name).decode(errors="replace"), folder, tuple(problems))]
