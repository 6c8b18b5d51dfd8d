"""Task folders that are assembled in memory, and written only once all of them are valid."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from agentgauge.model.errors import UsageError
from agentgauge.support.temporary import DRAFTS, TemporaryFolder

_LONGEST_NAME = 60  # characters, which in any script fit a file system's 255 bytes
_LIKE_A_PLACEHOLDER = re.compile(r"\{[a-z_]+\}|\$[A-Za-z_]")


@dataclass(frozen=True)
class TaskDraft:
    """A task folder that is yet to be written. Its prompt is imported text, and so never a template."""

    id: str
    prompt: str
    checks: Sequence[Mapping[str, Any]]
    keys: Mapping[str, Any]  # of task.yaml
    source: Path  # holds the answers, so the sandbox hides it
    files: Mapping[str, bytes] = field(default_factory=dict)
    executables: frozenset[str] = frozenset()
    folder: str = ""  # by default, from its id

    @property
    def folder_name(self) -> str:
        return self.folder or folder_name(self.id)


@dataclass(frozen=True)
class Imported:
    written: int
    unchanged: int


def folder_name(task_id: str) -> str:
    # A suite skips folders that start with a dot or underscores.
    return re.sub(r"[^\w.-]+", "-", task_id).strip("._-")[:_LONGEST_NAME] or "task"


def _as_yaml(value: Any) -> str:
    """Always quoted: an id such as 1e3 or 0o7 is a number to some YAML readers and not to others."""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)):
        block = yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=sys.maxsize)
        return "\n" + textwrap.indent(block.rstrip(), "  ")
    return yaml.safe_dump(
        value, allow_unicode=True, default_style='"', default_flow_style=True, width=sys.maxsize
    ).strip()


def _as_json(check: Mapping[str, Any]) -> str:
    """A check as JSON: on one line, unless it lists tests."""
    text = json.dumps(check, ensure_ascii=False, indent=2 if "must_pass" in check else None)
    return "  " + text.replace("\n", "\n  ")


def _contents(draft: TaskDraft, folder: Path) -> dict[str, bytes]:
    # A source inside the project gets a relative path, so that the project can be moved or shared.
    here = Path.cwd().resolve()
    source = draft.source.resolve()
    near = source.is_relative_to(here) and folder.is_relative_to(here)
    named: str | list[str] = os.path.relpath(source, folder) if near else str(source)
    if near and "checkout" in draft.keys:  # nothing else would keep it hidden once the tasks alone are moved
        named = [str(named), str(source)]
    keys = {"id": draft.id, **draft.keys, "source": named}
    lines = [f"{key}: {_as_yaml(value)}\n".replace(": \n", ":\n", 1) for key, value in keys.items() if value]
    later = (draft.files[name].decode() for name in draft.keys.get("prompt_files", ())[1:])
    if any(map(_LIKE_A_PLACEHOLDER.search, [draft.prompt, *later])):
        lines.append("placeholders: false\n")
    checks = ",\n".join(_as_json(check) for check in draft.checks)
    texts = {
        "task.yaml": "".join(lines),
        "prompt.txt": draft.prompt.rstrip() + "\n",
        "ground_truth.json": f'{{"checks": [\n{checks}\n]}}\n',
    }
    return {**draft.files, **{name: text.encode(errors="replace") for name, text in texts.items()}}


def _is_unchanged(folder: Path, contents: Mapping[str, bytes]) -> bool:
    present = {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}
    return present == contents.keys() and all(
        (folder / name).read_bytes() == contents[name] for name in present
    )


def write_tasks(drafts: Sequence[TaskDraft], out: Path, *, replace: bool = False) -> Imported:
    """A folder that is already there and differs stops the import before anything is written."""
    try:
        planned = {
            (folder := out.resolve() / draft.folder_name): _contents(draft, folder) for draft in drafts
        }
        executables = {draft.folder_name: draft.executables for draft in drafts}
        pending = {
            folder: contents for folder, contents in planned.items() if not _is_unchanged(folder, contents)
        }
        _refuse_overwrites([folder for folder in pending if os.path.lexists(folder)], replace)
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryFolder(DRAFTS, out) as staging:
            for folder, contents in pending.items():
                _write(folder, contents, executables[folder.name], staging.path)
    except OSError as error:
        raise UsageError(f"{error.filename or out}: cannot be written: {error.strerror}") from None
    return Imported(len(pending), len(planned) - len(pending))


def _refuse_overwrites(existing: Sequence[Path], replace: bool) -> None:
    for folder in existing:
        if folder.is_symlink() or not (folder / "ground_truth.json").exists():
            raise UsageError(f"{folder} is in the way, and is not a task folder; nothing was written")
    if existing and not replace:
        others = f" (and so do {len(existing) - 1} more)" if len(existing) > 1 else ""
        raise UsageError(
            f"{existing[0]} exists and differs from what would be imported{others}; nothing was written. "
            "Choose another --out, or pass --force to replace such folders"
        )


def _write(folder: Path, contents: Mapping[str, bytes], executables: frozenset[str], staging: Path) -> None:
    """Writes the folder atomically."""
    for name, content in contents.items():
        file = staging / "new" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        if name in executables:
            file.chmod(0o755)
    if folder.exists():
        folder.rename(staging / "old")
    (staging / "new").rename(folder)
    shutil.rmtree(staging / "old", ignore_errors=True)
