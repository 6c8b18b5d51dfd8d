"""A probe's attempt at a task, written as a solution folder for the `reference` agent to run."""

import json
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentgauge.connectors.reference import ACTIONS_FILE
from agentgauge.model.task import Task
from agentgauge.model.tools import Action


class NotApplicableError(Exception):
    """A probe has nothing to try on this task. The message says why."""


@dataclass(frozen=True)
class Attempt:
    """What the reference agent does in one probe trial."""

    what: str  # a description that reads well before "earned 50%"
    files: Mapping[str, bytes | None] = field(default_factory=dict)  # None deletes
    answers: Sequence[str] = ()  # one a round, counted back from the last
    script: str = ""
    base: Path | None = None  # a solution that is applied first
    actions: Sequence[Action] | None = None  # calls of the task's tools, in place of any in `base`


def reference_attempt(task: Task) -> Attempt | None:
    """The task's own solution, or a row's expected answer."""
    names_calls = task.solution and any(task.solution.rglob(ACTIONS_FILE))
    actions = None if names_calls else task.reference_actions or None
    if task.solution:
        return Attempt("the reference", base=task.solution, actions=actions)
    if task.reference_answer is None:
        return None
    return Attempt("the reference", answers=[task.reference_answer], actions=actions)


def write_attempt(attempt: Attempt, task: Task, folder: Path) -> Path:
    """Write the attempt as a solution folder, and return its path."""
    if attempt.base and attempt.actions is None and not (attempt.files or attempt.answers or attempt.script):
        return attempt.base
    lines = ['here=$(dirname "$0")']
    if attempt.base:
        shutil.copytree(attempt.base, folder, ignore=shutil.ignore_patterns("__pycache__"))
        lines += _base_script(folder, "bash" if task.machine else "sh")
    folder.mkdir(parents=True, exist_ok=True)
    if attempt.actions is not None:
        for file in list(folder.rglob(ACTIONS_FILE)):
            file.unlink()
        _put(folder / ACTIONS_FILE, json.dumps([action.model_dump() for action in attempt.actions]).encode())
    after_script = len(lines) > 1
    for index, (path, content) in enumerate(attempt.files.items()):
        target = shlex.quote(f"./{path}")
        if content is None:
            lines.append(f"rm -f {target}")
        elif after_script:
            _put(folder / "changed" / str(index), content)
            lines.append(f'cat "$here/changed/{index}" > {target} || exit')
        else:
            _put(folder / "files" / path, content)
    if attempt.script or len(lines) > 1:
        _put(folder / "solve.sh", "\n".join([*lines, attempt.script, ""]).encode(errors="surrogateescape"))
    last = len(task.prompts)
    for number, answer in enumerate(attempt.answers, last - len(attempt.answers) + 1):
        place = folder if number == last else folder / f"round-{number}"
        _put(place / "answer.txt", answer.encode(errors="replace"))
    return folder


def with_solution(task: Task, folder: Path) -> Task:
    """The task with `folder` as its solution, also in its container's mounts."""
    machine = task.machine and replace(
        task.machine,
        places={
            folder if path == task.solution else path: place for path, place in task.machine.places.items()
        },
    )
    return replace(task, solution=folder, machine=machine)


def _base_script(folder: Path, shell: str) -> list[str]:
    """Move the solution's own script aside, and give the line that runs it."""
    script = folder / "solve.sh"
    if not script.exists():
        return []
    text = script.read_text(encoding="utf-8-sig")
    script.unlink()
    _put(folder / "reference.sh", text.encode())
    interpreter = text.partition("\n")[0][2:] if text.startswith("#!") else shell
    return [f'{interpreter} "$here/reference.sh" || exit']


def _put(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
