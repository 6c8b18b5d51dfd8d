"""The tables of questions in a project: the console offers them, and no run lets its agent read them."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.tasks.questions import DATA_SUFFIXES, SUITE_FILE_SUFFIXES
from agentgauge.tasks.suite import Suite, suite_name

_USED = ".suites"  # under the results: the data suites that have been run, one a line
_MAX_DEPTH = 4
_MAX_SUITE_FILE_BYTES = 256 << 10
_NOT_SEARCHED = frozenset({"node_modules", "site-packages", "__pycache__"})
_OTHER_KINDS_OF_FOLDER = frozenset({"pyvenv.cfg", "conda-meta", "ground_truth.json", "task.toml"})
_NAMES_DATA = re.compile(rb"""(?i)\bdata["']?\s*:.*\.(?:csv|tsv|xlsx|jsonl)\b""")


def _used(project: Project) -> list[Path]:
    try:
        names = os.fsdecode((project.results_dir / _USED).read_bytes()).splitlines()
    except OSError:
        return []
    return [project.root / name for name in names if name]


def remember(project: Project, suite: Suite) -> None:
    """Notes a data suite, which then stays hidden in later runs wherever it lies."""
    if suite.folder.is_file() and suite.folder not in _used(project):
        # Results that cannot be written are reported when the run file is made.
        with contextlib.suppress(OSError):
            project.results_dir.mkdir(parents=True, exist_ok=True)
            with (project.results_dir / _USED).open("ab") as file:
                file.write(os.fsencode(suite.name) + b"\n")


def _files_in(folder: str, skipped: set[str], depth: int) -> Iterator[Path]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    if depth < _MAX_DEPTH and any(entry.name in _OTHER_KINDS_OF_FOLDER for entry in entries):
        return
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name in _NOT_SEARCHED or entry.path in skipped:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry.path, skipped, depth - 1) if depth else ()
        elif entry.name.lower().endswith((*DATA_SUFFIXES, *SUITE_FILE_SUFFIXES)) and entry.is_file():
            yield Path(entry.path)


def _files_of(path: Path) -> list[Path]:
    """A suite file and its data. Empty for any other file."""
    with contextlib.suppress(OSError):
        is_small_yaml = (
            path.suffix.lower() in SUITE_FILE_SUFFIXES and path.stat().st_size < _MAX_SUITE_FILE_BYTES
        )
        if is_small_yaml and _NAMES_DATA.search(path.read_bytes()):
            from agentgauge.tasks.questions.suite_file import files_of

            return files_of(path)
    return []


def data_suites(project: Project) -> dict[str, list[Path]]:
    """The files of each data suite, by its name.

    Those are the ones that have been run, the suite files, and the tables whose headings say that they hold
    expected answers. "Question" and "answer" alone may head an agent's own FAQ, so such a table counts only
    among the tasks, or beside a suite with the same headings.
    """
    own = [project.tasks_dir, *_used(project)]
    used = {path: _files_of(path) or [path] for path in own if path.is_file()}
    files = list(_files_in(str(project.root), {str(project.results_dir), str(project.work_dir)}, _MAX_DEPTH))
    found = {path: named for path in files if (named := _files_of(path))} | used
    known = {file for named in found.values() for file in named}
    if tables := [path for path in files if path.suffix.lower() in DATA_SUFFIXES and path not in known]:
        from agentgauge.tasks.questions.columns import peek

        models = {(file.parent, peek(file)) for file in known if file.suffix.lower() in DATA_SUFFIXES}
        granted = set(map(project.path, project.app.confinement.read))
        for path in tables:
            header = None if path in granted else peek(path)
            is_among_tasks = project.tasks_dir != project.root and path.is_relative_to(project.tasks_dir)
            if header and (header.names_a_key or is_among_tasks or (path.parent, header) in models):
                found[path] = [path]
    return {suite_name(path, project.root): named for path, named in sorted(found.items())}


def data_suite_files(project: Project, suite: Suite) -> list[Path]:
    """What a run of the suite must hide of all data suites, its own among them."""
    remember(project, suite)
    return [file for files in data_suites(project).values() for file in files]
