"""Finds a project's data suites, so that the console can list them and a run can hide them."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentgauge.config.project import Project
from agentgauge.tasks.questions import DATA_SUFFIXES, SUITE_FILE_SUFFIXES
from agentgauge.tasks.suite import suite_name

_MAX_DEPTH = 4
_MAX_SUITE_FILE_BYTES = 256 << 10
_NOT_SEARCHED = frozenset({"node_modules", "site-packages", "__pycache__"})
_OTHER_KINDS_OF_FOLDER = frozenset({"pyvenv.cfg", "conda-meta", "ground_truth.json", "task.toml"})
_NAMES_DATA = re.compile(rb"""(?i)\bdata["']?\s*:.*\.(?:csv|tsv|xlsx|jsonl)\b""")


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


def data_suites(project: Project, *, declared_only: bool = False) -> dict[str, list[Path]]:
    """The files of each suite file and table of questions, by the suite's name.

    An agent's own FAQ also has the headings "question" and "answer". So `declared_only` leaves out a table
    unless a suite file names it, or a heading such as "expected" says that it holds expected answers.
    """
    files = list(_files_in(str(project.root), {str(project.results_dir), str(project.work_dir)}, _MAX_DEPTH))
    found = {path: named for path in files if (named := _files_of(path))}
    if project.tasks_dir.is_file():
        found[project.tasks_dir] = files_of_suite(project.tasks_dir)
    known = {file for named in found.values() for file in named}
    if tables := [path for path in files if path.suffix.lower() in DATA_SUFFIXES and path not in known]:
        from agentgauge.tasks.questions.columns import peek

        headers = ((path, peek(path)) for path in tables)
        found |= {path: [path] for path, it in headers if it and (it.names_a_key or not declared_only)}
    return {suite_name(path, project.root): named for path, named in sorted(found.items())}


def files_of_suite(path: Path) -> list[Path]:
    """A data suite's own file, and the table that it names."""
    return _files_of(path) or [path]
