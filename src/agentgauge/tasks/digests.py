"""Digests that tell whether a task is still the same test."""

import os
import stat
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from agentgauge.model.task import Task
from agentgauge.support.digests import data_digest, file_digest
from agentgauge.support.trees import walk

# These are part of the digest as they were read, so that saving one again in another style changes nothing.
_PARSED = ("task.yaml", "task.yml", "ground_truth.json")
_NOT_THE_TEST = ("solution", "counterexamples", "readme.md")


def _files(folder: Path, leave_out: Collection[str] = (), *, follow: bool = False) -> dict[str, object]:
    """Without folders, since git drops empty ones. With `follow`, a link stands for what it leads to."""
    found: dict[str, object] = {}
    for path, entry in walk(folder, leave_out):
        if entry.is_file(follow_symlinks=follow):
            found[path] = file_digest(entry.path) + "x" * bool(entry.stat().st_mode & stat.S_IXUSR)
        elif entry.is_symlink():
            found[path] = _files(Path(entry)) if follow and entry.is_dir() else os.readlink(entry)
    return found


def with_digests(task: Task, *, native: bool) -> Task:
    """Titles, tags and solutions may change without making it another task."""
    fixtures = data_digest(_files(task.fixtures) if task.fixtures else {})
    prompts = data_digest([prompt.text.strip() for prompt in task.prompts])
    leave_out = [*_NOT_THE_TEST, *(prompt.name.lower() for prompt in task.prompts), *_PARSED * native]
    if task.fixtures and task.fixtures.parent == task.folder:
        leave_out.append(task.fixtures.name.lower())
    meaning = [
        fixtures,
        prompts,
        _files(task.folder, leave_out, follow=True),
        [task.timeout_sec, task.image, task.hooks, task.evaluators, dict(task.rubric)],
        [
            part.model_dump(exclude_defaults=True, exclude={"description"})
            for part in (*task.checks * native, *task.rules, *task.canaries)
        ],
    ]
    return replace(task, digest=data_digest(meaning), fixtures_digest=fixtures, prompts_digest=prompts)
