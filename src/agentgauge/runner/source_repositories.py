"""Where the answers to tasks from a repository's commits lie, beside the tasks themselves."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from agentgauge.model.task import Task
from agentgauge.sandbox.recognition import has_code_name
from agentgauge.support.trees import files_under
from agentgauge.tasks.checkouts import checkouts_folder

_COPIES = (".git", "build", "dist")


def repository_answers(tasks: Sequence[Task], needed: Iterable[Path]) -> list[Path]:
    """What to hide. `needed` is what the run cannot do without, such as the project and the agent's files."""
    holders = {
        up for path in needed for real in [Path(os.path.realpath(path))] for up in (real, *real.parents)
    }
    hidden: dict[Path, None] = {}
    for task in (task for task in tasks if task.tree):
        hidden[checkouts_folder()] = None
        for source in task.repositories:
            # Once the tasks are moved, a relative path may lead to some other folder.
            if any((up / ".git").exists() for up in (source, *source.parents)) or (source / "HEAD").exists():
                parts = _changed_parts(task, source, holders) if source in holders else [source]
                hidden |= dict.fromkeys(parts)
    return list(hidden)


def _changed_parts(task: Task, source: Path, holders: set[Path]) -> Iterator[Path]:
    """For each file of the commit, as wide a folder around it as can be spared."""
    paths = [*files_under(task.solution and task.solution / "files"), *files_under(task.folder / "hidden")]
    for path in (*_COPIES, *paths):
        lineage = [source / up for up in (*reversed(Path(path).parents), Path(path))]
        part = next((up for up in lineage if up not in holders), lineage[-1])
        # A file such as pyproject.toml may be what starts the agent.
        if part.is_dir() or (part.exists() and (part.parent != source or has_code_name(part.name))):
            yield part
