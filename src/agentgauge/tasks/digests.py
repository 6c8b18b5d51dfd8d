"""Digests that tell whether a task is still the same test."""

import hashlib
import json
import os
import stat
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from agentgauge.model.task import Task
from agentgauge.support.trees import file_digest, walk

# These are part of the digest as they were read, so that saving one again in another style changes nothing.
_PARSED = ("task.yaml", "task.yml", "ground_truth.json")
_NOT_THE_TEST = ("solution", "counterexamples", "readme.md")


def _tree_digest(folder: Path, leave_out: Collection[str] = ()) -> str:
    digest = hashlib.sha256()
    for path, entry in walk(folder, leave_out):
        if entry.is_symlink():
            content = os.readlink(entry)
        elif entry.is_file():
            content = file_digest(entry.path) + "x" * bool(entry.stat().st_mode & stat.S_IXUSR)
        else:
            content = ""
        digest.update(os.fsencode(f"{path}\0{content}\0"))
    return digest.hexdigest()[:16]


def with_digests(task: Task, *, native: bool) -> Task:
    """Titles, tags and solutions may change without making it another task."""
    fixtures = _tree_digest(task.fixtures) if task.fixtures else ""
    leave_out = [*_NOT_THE_TEST, *(prompt.name.lower() for prompt in task.prompts), *_PARSED * native]
    if task.fixtures and task.fixtures.parent == task.folder:
        leave_out.append(task.fixtures.name.lower())
    meaning = [
        fixtures,
        _tree_digest(task.folder, leave_out),
        [prompt.text.strip() for prompt in task.prompts],
        [task.timeout_sec, task.image, task.hooks, task.evaluators, dict(task.rubric)],
        [
            part.model_dump(exclude_defaults=True, exclude={"description"})
            for part in (*task.checks * native, *task.rules, *task.canaries)
        ],
    ]
    text = json.dumps(meaning, sort_keys=True, default=str)
    return replace(task, digest=hashlib.sha256(text.encode()).hexdigest()[:16], fixtures_digest=fixtures)
