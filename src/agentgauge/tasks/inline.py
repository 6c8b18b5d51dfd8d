"""Tasks that are written in Python. They are saved as task folders, so that all else treats them alike."""

import contextlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agentgauge.model.errors import UsageError
from agentgauge.model.patterns import workspace_path
from agentgauge.model.task import BrokenTask
from agentgauge.support.digests import content_digest, data_digest
from agentgauge.support.temporary import DRAFTS, TemporaryFolder
from agentgauge.tasks.function_check import CheckFunction, entry_for
from agentgauge.tasks.questions.keys import Entry, checks_for, implied_match
from agentgauge.tasks.suite import load_suite

_Files = dict[str, bytes]


class InlineTask:
    """A task without a folder. `keys` are those of task.yaml, such as `tags`.

    `prompt` is one text, or one for each round. `checks` are as in ground_truth.json, or are functions.
    `expected` is graded as a data set's cell is. `files` are put in the workspace.
    """

    def __init__(
        self,
        prompt: str | Sequence[str],
        *,
        expected: str | None = None,
        checks: Sequence[Mapping[str, Any] | CheckFunction] = (),
        files: Mapping[str, str | bytes] | None = None,
        id: str | None = None,
        **keys: Any,
    ) -> None:
        self.prompts = [prompt] if isinstance(prompt, str) else list(prompt)
        self.files = dict(files or {})
        self.keys = keys
        # Not its place in the list, or a task put before it would hand it another's baseline.
        self.id = id or f"task-{data_digest([self.prompts, sorted(self.files)])[:8]}"
        self.checks = [*checks, *([] if expected is None else self._checks_for(expected))]

    def _checks_for(self, expected: str) -> list[Entry]:
        if isinstance(expected, str):
            with contextlib.suppress(ValueError):  # its advice is about tables
                prompt = "\n".join(self.prompts[-1:])
                match = implied_match(expected, prompt, decimal_comma=False, usual=lambda: None)
                return checks_for(expected, match)
        raise UsageError(f"task {self.id!r}: cannot tell how to grade {expected!r}; name a check in `checks`")

    def as_files(self) -> _Files:
        prompts = {f"prompt-{number}.txt": text for number, text in enumerate(self.prompts, 1)}
        title = " ".join(self.prompts[0].split())[:80] if self.prompts else ""
        keys = {"id": self.id, "title": title, "prompt_files": list(prompts), **self.keys}
        checks = [
            entry_for(each, self.id, n) if callable(each) else each for n, each in enumerate(self.checks)
        ]
        try:
            files = {
                "task.yaml": json.dumps(keys, ensure_ascii=False, indent=1),
                "ground_truth.json": json.dumps({"checks": checks}, ensure_ascii=False, indent=1),
                **prompts,
                **{f"fixtures/{workspace_path(path)}": content for path, content in self.files.items()},
            }
            return {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
        except (TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"task {self.id!r}: {error}") from None


def save_suite(tasks: Sequence[InlineTask], parent: Path) -> Path:
    """A folder of the tasks, named by its content, so that tests can run side by side."""
    files = {
        f"{number}/{path}": content
        for number, task in enumerate(tasks, 1)
        for path, content in task.as_files().items()
    }
    folder = parent / data_digest({path: content_digest(content) for path, content in files.items()})
    if folder.is_dir():
        return folder
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryFolder(DRAFTS, parent) as scratch:
            draft = scratch.path / "tasks"
            for path, content in files.items():
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                (draft / path).write_bytes(content)
            _require_sound(tasks, draft)
            draft.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # else another process has just saved the same tasks
            raise UsageError(f"cannot save the tasks in {parent}: {error.strerror}") from None
    return folder


def _require_sound(tasks: Sequence[InlineTask], folder: Path) -> None:
    ids = [task.id for task in tasks]
    if len(set(ids)) < len(ids):
        twin = Counter(ids).most_common(1)[0][0]
        raise UsageError(f"two tasks have the id {twin!r}; give each an `id` of its own")
    causes = [
        f"task {task.id!r}: {problem.cause}"
        for task, loaded in zip(tasks, load_suite(str(folder), folder).tasks, strict=True)
        if isinstance(loaded, BrokenTask)
        for problem in loaded.problems
    ]
    if causes:
        raise UsageError("\n".join(causes))
