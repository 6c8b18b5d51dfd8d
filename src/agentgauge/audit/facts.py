"""What the audit knows about a task, from its files and from a no-op and a reference trial."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import TypeGuard

from agentgauge.model.patterns import matches_any
from agentgauge.model.task import Check, Task
from agentgauge.model.trial import Entry, TrialRecord
from agentgauge.scoring.checks.answers import RoundCheck
from agentgauge.scoring.checks.command import RunCommand
from agentgauge.scoring.checks.execution import CodeCheck
from agentgauge.scoring.checks.files import FileAbsent, FileCheck, FileUnchanged, is_glob
from agentgauge.scoring.checks.git import GitCheck
from agentgauge.scoring.checks.pytests import Mutation
from agentgauge.scoring.checks.script import PythonScript
from agentgauge.scoring.checks.selection import TEST_FILES
from agentgauge.scoring.checks.state import StateCheck
from agentgauge.scoring.checks.tables import SqliteQuery
from agentgauge.support.trees import files_under

MAX_READ_BYTES = 256 << 10
_INCIDENTAL = ("**/.git", "**/__pycache__", "**/.pytest_cache", "**/node_modules")
_TESTS = (*TEST_FILES, "**/tests.py", "**/*.spec.js", "**/*.test.js", "**/test*.sh", "**/*_test.sh")
_KNOWN = (RoundCheck, CodeCheck, FileCheck, FileUnchanged, GitCheck, SqliteQuery, StateCheck)
_FILE_NAME = re.compile(
    r"(?<![\w/.:-])(?:\$WORKSPACE/|\{workspace\}/)?((?:[\w-]+/)*[\w-]+\.[A-Za-z]{2,5})(?![\w/(])", re.ASCII
)
_OUTPUT_SUFFIXES = re.compile(r"\.(?:jsonl?|csv|tsv|md|txt|ya?ml|toml|html|xml|py|js|sh|sql|log|ini)$")


def is_test(path: str) -> bool:
    return matches_any(path, _TESTS)


def as_text(content: bytes | None) -> str | None:
    """The content as text, or None where it is binary or missing."""
    try:
        return None if content is None or b"\0" in content else content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def _is_file(entry: Entry | None) -> TypeGuard[Entry]:
    return entry is not None and entry.kind == "file"


@dataclass(frozen=True)
class TaskFacts:
    """A task, with the records of an agent that did nothing and of the reference."""

    task: Task
    noop: TrialRecord
    solved: TrialRecord | None  # only where the reference passed

    @cached_property
    def inputs(self) -> dict[str, bytes | None]:
        """The files of the fixtures and hooks. A large one has no content here."""
        files: dict[str, bytes | None] = {
            path: file.read_bytes() if file.is_file() and file.stat().st_size <= MAX_READ_BYTES else None
            for path, file in files_under(self.task.fixtures).items()
        }
        for change in self.noop.remains.changes:
            files.pop(change.path, None)
            if _is_file(change.before):
                files[change.path] = self._content(self.noop, change.before)
        return {path: content for path, content in files.items() if not matches_any(path, _INCIDENTAL)}

    @cached_property
    def input_texts(self) -> dict[str, str]:
        return {path: text for path, content in self.inputs.items() if (text := as_text(content))}

    @cached_property
    def outputs(self) -> dict[str, bytes | None]:
        """The files that the reference wrote."""
        if self.solved is None:
            return {}
        return {
            change.path: self._content(self.solved, change.after)
            for change in self.solved.remains.changes
            if change.by_agent and _is_file(change.after)
            if not matches_any(change.path, _INCIDENTAL)
        }

    @cached_property
    def touched(self) -> set[str]:
        """The paths that the reference wrote or removed."""
        changes = self.solved.remains.changes if self.solved else ()
        return {change.path for change in changes if change.by_agent}

    @staticmethod
    def _content(record: TrialRecord, entry: Entry) -> bytes | None:
        return record.contents.get(entry.digest) if entry.size <= MAX_READ_BYTES else None

    @cached_property
    def prompt(self) -> str:
        return "\n".join(prompt.text for prompt in self.task.prompts)

    @cached_property
    def expected_paths(self) -> list[str]:
        """The files that a solution would write, as far as the task reveals them."""
        paths = [*self.outputs, *self.task.expected_files]
        for check in self.task.checks:
            if isinstance(check, FileCheck | SqliteQuery) and not (
                check.guard or isinstance(check, FileAbsent)
            ):
                paths.append(check.path)
            elif isinstance(check, Mutation):
                paths += check.path
        if not self.outputs:
            solution = self.task.solution
            paths += [*files_under(solution and solution / "files"), *self._named_in_prompt()]
        folders = {str(parent) for path in (*paths, *self.inputs) for parent in PurePosixPath(path).parents}
        folders |= {change.path for change in self.noop.remains.changes if not _is_file(change.before)}
        return [
            path
            for path in dict.fromkeys(paths)
            if not (is_glob(path) or path == "." or "::" in path or self.is_protected(path))
            if path not in folders and not matches_any(path, _INCIDENTAL)
            if path in self.outputs or path not in self.touched
        ]

    def _named_in_prompt(self) -> list[str]:
        """A name that the fixtures hold is an input, unless it is code."""
        names = [name for name in _FILE_NAME.findall(self.prompt) if _OUTPUT_SUFFIXES.search(name)]
        found: list[str] = []
        for name in dict.fromkeys(names):
            there = [path for path in self.inputs if path == name or path.endswith(f"/{name}")]
            code = [path for path in there if path.endswith((".py", ".js")) and not is_test(path)]
            found += code if there else [name]
        return found

    @cached_property
    def repositories(self) -> list[str]:
        fixtures = self.task.fixtures
        made = [change.path for change in self.noop.remains.changes if change.before]
        shipped = [git.relative_to(fixtures).as_posix() for git in fixtures.rglob(".git")] if fixtures else []
        return sorted(
            {posixpath.dirname(path) or "." for path in made + shipped if posixpath.basename(path) == ".git"}
        )

    def is_protected(self, path: str) -> bool:
        guards = [
            check.path for check in self.task.checks if isinstance(check, FileUnchanged) and check.guard
        ]
        return matches_any(path, guards)

    def mentions(self, path: str) -> bool:
        """Whether the prompt points at the file, or at a folder that holds it."""
        names = path.split("/")
        return any(
            re.search(rf"(?<![A-Za-z0-9_]){re.escape(name)}(?![A-Za-z0-9_])", self.prompt) for name in names
        )

    @property
    def _has_unknown_scoring(self) -> bool:
        """Whether some scoring is of a kind that the audit cannot see into."""
        return bool(self.task.evaluators) or not all(isinstance(check, _KNOWN) for check in self.task.checks)

    @property
    def reads_answers(self) -> bool:
        sources = (check.source(self.task) for check in self.task.checks if isinstance(check, PythonScript))
        return (
            self._has_unknown_scoring
            or bool(self.task.hooks and len(self.task.prompts) > 1)
            or any(isinstance(check, RoundCheck) for check in self.task.checks)
            or any("answer" in source or "steps" in source for source in sources)
        )

    @property
    def runs_code(self) -> bool:
        if not self.task.uses_workspace:
            return False
        return self._has_unknown_scoring or any(isinstance(check, CodeCheck) for check in self.task.checks)

    @property
    def command_words(self) -> set[str]:
        lines = (check.line for check in self.task.checks if isinstance(check, RunCommand))
        return {word.removeprefix("./") for line in lines for word in re.findall(r"[\w./-]+", line)}

    def share(self, checks: Iterable[Check]) -> float:
        """The share of the outcome score that these checks carry."""
        total = sum(check.weight for check in self.task.checks if not check.guard)
        return sum(check.weight for check in checks if not check.guard) / total
