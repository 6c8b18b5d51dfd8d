"""Where the answers to tasks from a repository's commits lie, beside the tasks themselves."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentgauge.model.task import Task
from agentgauge.sandbox.environment import OWN_PYTHON, search_path
from agentgauge.sandbox.installs import Installs
from agentgauge.sandbox.recognition import has_code_name
from agentgauge.support.git import GitError, git
from agentgauge.support.trees import files_under
from agentgauge.tasks.checkouts import checkouts_folder

_COPIES = (".git", "build", "dist")


def repository_answers(tasks: Sequence[Task], needed: Sequence[Path]) -> list[Path]:
    """What to hide. `needed` is what the run cannot do without: the project first, then the agent's files."""
    if not (tasks := [task for task in tasks if task.tree]):
        return []
    real = [Path(os.path.realpath(path)) for path in needed]
    holders = {up for path in real for up in (path, *path.parents)}
    clones = _clones_in_reach(real, {task.tree for task in tasks})
    hidden = {checkouts_folder(): None}
    for task in tasks:
        # Once the tasks are moved, a relative path may lead to some other folder.
        named = [source for source in task.repositories if _top_of(source) or (source / "HEAD").exists()]
        for source in (*named, *clones):
            hidden |= dict.fromkeys(_changed_parts(task, source, holders) if source in holders else [source])
    return list(hidden)


def _top_of(path: Path) -> Path | None:
    return next((up for up in (path, *path.parents) if os.path.exists(up / ".git")), None)


def _clones_in_reach(needed: Sequence[Path], trees: set[str]) -> list[Path]:
    """Other checkouts of the same history, such as a colleague's own that is installed as editable."""
    installs = Installs("", needed[0])
    for folder in (*search_path(), os.path.dirname(OWN_PYTHON)):
        installs.add_search_folder(Path(folder))
    clones = []
    for top in sorted(set(filter(None, map(_top_of, (*needed, *map(Path.resolve, installs.sources)))))):
        # A partial clone would ask its server for each object that it lacks.
        question = ("-c", "protocol.allow=never", "cat-file", "--batch-check")
        with contextlib.suppress(GitError):
            if b" tree " in git(top, *question, given="\n".join(trees).encode() + b"\n"):
                clones.append(top)
    return clones


def _changed_parts(task: Task, source: Path, holders: set[Path]) -> Iterator[Path]:
    """For each file of the commit, as wide a folder around it as can be spared."""
    paths = [*files_under(task.solution and task.solution / "files"), *files_under(task.folder / "hidden")]
    for path in (*_COPIES, *paths):
        lineage = [source / up for up in (*reversed(Path(path).parents), Path(path))]
        part = next((up for up in lineage if up not in holders), lineage[-1])
        # A file such as pyproject.toml may be what starts the agent.
        if part.is_dir() or (part.exists() and (part.parent != source or has_code_name(part.name))):
            yield part
