"""Digests that tell whether a task is still the same test."""

import os
import stat
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agentgauge.model.task import Task
from agentgauge.support.digests import data_digest, file_digest
from agentgauge.support.trees import is_stray, walk
from agentgauge.tasks.mocks import mocks_digest

# These are part of the digest as they were read, so that saving one again in another style changes nothing.
_PARSED = ("task.yaml", "task.yml", "ground_truth.json")
_NOT_THE_TEST = ("solution", "counterexamples", "readme.md")
# Among fixtures, such names may be what the task is about.
_BACKUP_SUFFIXES = (".bak", ".orig", ".rej")
_EDITOR_SETTINGS = ".vscode"


class _File(NamedTuple):
    digest: str  # or a link's target
    executable: bool = False


_Tree = dict[str, "_File | _Tree"]


def _read(folder: Path, leave_out: Collection[str] = (), *, follow: bool = False) -> _Tree:
    """Without folders, since git drops empty ones. With `follow`, a link stands for what it leads to."""
    found: _Tree = {}
    for path, entry in walk(folder, leave_out):
        try:
            if entry.is_file(follow_symlinks=follow):
                found[path] = _File(file_digest(entry.path), bool(entry.stat().st_mode & stat.S_IXUSR))
            elif entry.is_symlink():
                found[path] = _read(Path(entry)) if follow and entry.is_dir() else _File(os.readlink(entry))
        except OSError:
            # An editor's file may vanish at any moment, or be another user's.
            if not is_stray(path):
                raise
    return found


def _without_strays(tree: _Tree, folder: Path) -> _Tree:
    """Of the files that the agent never sees."""
    kept: _Tree = {}
    for path, item in tree.items():
        original, suffix = os.path.splitext(path)
        is_backup = suffix in _BACKUP_SUFFIXES and (folder / original).exists()
        if not (is_stray(path) or is_backup or _EDITOR_SETTINGS in path.split("/")):
            kept[path] = item if isinstance(item, _File) else _without_strays(item, folder / path)
    return kept


def _listing(tree: _Tree, *, modes: bool) -> dict[str, object]:
    listing: dict[str, object] = {}
    for path, item in tree.items():
        if isinstance(item, _File):
            listing[path] = f"{item.digest}x" if modes and item.executable else item.digest
        else:
            listing[path] = _listing(item, modes=modes)
    return listing


def with_digests(task: Task, *, native: bool) -> Task:
    """Titles, tags, solutions, stray files and the modes of hidden files do not make another task."""
    leave_out = [*_NOT_THE_TEST, *(prompt.name.lower() for prompt in task.prompts)]
    if native:
        leave_out += [*_PARSED, *(("http.yaml", "http.yml") if task.mocks else ())]
    if task.fixtures and task.fixtures.parent == task.folder:
        leave_out.append(task.fixtures.name.lower())
    prompts = data_digest([prompt.text.strip() for prompt in task.prompts])
    if task.user or task.system_prompt or task.history:
        said = [part.model_dump(exclude_defaults=True) for part in (task.user, *task.history) if part]
        prompts = data_digest([prompts, task.system_prompt.strip(), said])
    settings = _settings(task, native=native)

    all_fixtures: _Tree = {}
    if task.fixtures:
        all_fixtures = {".git": _File(task.fixtures.name)} if task.tree else _read(task.fixtures)
    all_hidden = _read(task.folder, leave_out, follow=True)
    fixtures = {path: item for path, item in all_fixtures.items() if not is_stray(path)}
    hidden = _without_strays(all_hidden, task.folder)
    given = data_digest(_listing(all_fixtures, modes=True))
    clean = given if fixtures == all_fixtures else data_digest(_listing(fixtures, modes=True))
    parts = [clean, prompts, _listing(hidden, modes=False)]
    current = data_digest([*parts, *settings])
    # What 0.1.0 made of this folder, and of a clean checkout of it.
    former_parts = [
        [given, prompts, _listing(all_hidden, modes=True)],
        [clean, prompts, _listing(hidden, modes=True)],
    ]
    former = {data_digest([*each, *settings]) for each in former_parts if each != parts}
    return replace(
        task,
        digest=current,
        former_digests=tuple(sorted(former)),
        # A stored state is a difference from the first one, so it stands only with the same tools and state.
        fixtures_digest=data_digest([given, task.tools.digest]) if task.tools else given,
        prompts_digest=prompts,
    )


def _settings(task: Task, *, native: bool) -> list[object]:
    parts = [*task.checks, *task.rules, *task.canaries] if native else [*task.rules, *task.canaries]
    settings: list[object] = [
        [task.timeout_sec, task.image, task.hooks, task.evaluators, dict(task.rubric)],
        [part.model_dump(exclude_defaults=True, exclude={"description"}) for part in parts],
    ]
    # Only where they are set, so that the digests in stored runs stay valid.
    if task.literal_prompts:
        settings.append("literal prompts")
    if not task.grade_process:
        settings.append("no process grading")
    if task.attachments:
        settings.append(task.attachments)
    if task.environment:
        settings.append(task.environment.digest)
    if task.tools:
        settings.append(task.tools.digest)
    if task.mocks:
        settings.append(mocks_digest(task.mocks))
    return settings
