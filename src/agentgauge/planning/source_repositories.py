"""Finds the repository files that would reveal the answers to tasks made from its commits."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentgauge.model.task import Task
from agentgauge.planning.installed_copies import installed_copies
from agentgauge.sandbox.environment import OWN_PYTHON, search_path
from agentgauge.sandbox.installs import Installs
from agentgauge.sandbox.recognition import has_code_name
from agentgauge.support.git import GitError, git
from agentgauge.support.trees import files_under
from agentgauge.tasks.checkouts import checkouts_folder

_COPIES = (".git", "build", "dist")


def repository_answers(tasks: Sequence[Task], needed: Sequence[Path], granted: Sequence[Path]) -> list[Path]:
    """The paths to hide. `needed` must stay readable: the project first, then the agent's files."""
    if not (tasks := [task for task in tasks if task.tree]):
        return []
    real = [Path(os.path.realpath(path)) for path in needed]
    holders = {up for path in real for up in (path, *path.parents)}
    installs = Installs("", real[0])
    for folder in (*search_path(), os.path.dirname(OWN_PYTHON)):
        installs.add_search_folder(Path(folder))
    for path in needed:
        installs.add_program(str(path))
    clones = _readable_clones([*real, *map(Path.resolve, installs.sources)], {task.tree for task in tasks})
    agent_folders = (path if path.is_dir() else path.parent for path in real)
    copies = set(installed_copies(tasks, [*installs.packaged, *agent_folders, *granted]))
    hidden = dict.fromkeys([checkouts_folder(), *sorted(copies - set(map(Path.resolve, granted)))])
    for task in tasks:
        # Once the tasks are moved, a relative path may lead to some other folder.
        named = [
            source for source in task.repositories if _repository_root(source) or (source / "HEAD").exists()
        ]
        for source in (*named, *clones):
            hidden |= dict.fromkeys(_changed_parts(task, source, holders) if source in holders else [source])
    return list(hidden)


def _repository_root(path: Path) -> Path | None:
    return next((up for up in (path, *path.parents) if os.path.exists(up / ".git")), None)


def _readable_clones(paths: Sequence[Path], trees: set[str]) -> list[Path]:
    """Other checkouts of the same history, such as a colleague's own that is installed as editable."""
    clones = []
    for top in sorted(set(filter(None, map(_repository_root, paths)))):
        # A partial clone would ask its server for each object that it lacks.
        question = ("-c", "protocol.allow=never", "cat-file", "--batch-check")
        with contextlib.suppress(GitError):
            if b" tree " in git(top, *question, given="\n".join(trees).encode() + b"\n"):
                clones.append(top)
    return clones


def _changed_parts(task: Task, source: Path, holders: set[Path]) -> Iterator[Path]:
    """For each changed file, the largest parent folder that can be hidden."""
    paths = [*files_under(task.solution and task.solution / "files"), *files_under(task.folder / "hidden")]
    for path in (*_COPIES, *paths):
        lineage = [source / up for up in (*reversed(Path(path).parents), Path(path))]
        part = next((up for up in lineage if up not in holders), lineage[-1])
        # A file such as pyproject.toml may be what starts the agent.
        if part.is_dir() or (part.exists() and (part.parent != source or has_code_name(part.name))):
            yield part
