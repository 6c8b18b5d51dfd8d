"""Checks of the files that the agent left."""

import errno
import os
import stat
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from agentgauge.model.base import Text
from agentgauge.model.errors import EXHAUSTED, TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.patterns import Pattern, matches_any
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding, WorkspacePath
from agentgauge.model.trial import FileChange
from agentgauge.scoring.checks.text import TextSearch, equal_text, matching_text
from agentgauge.support.output import listed
from agentgauge.support.pacing import in_thread, offload
from agentgauge.support.untrusted_files import open_folder, read_inside, stat_inside

MAX_FILE_BYTES = 64 << 20
_INFRA_ERRNOS = (*EXHAUSTED, errno.EIO)
_CACHES = ("**/__pycache__", "**/.pytest_cache")


def is_glob(path: str) -> bool:
    return "*" in path or "?" in path


def _one_file(path: str) -> str:
    if "*" in path:
        raise ValueError("should name one file, not a glob")
    return path


def entries_at(workspace: Path, path: str) -> Iterator[tuple[str, int]]:
    """The name and mode of each match of a path or glob. Raises `OSError` for an unreadable folder."""
    names = path.split("/")
    fixed = next((index for index, name in enumerate(names) if is_glob(name)), len(names))
    pending = ["/".join(names[:fixed])]
    while pending:
        name = pending.pop()
        try:
            mode = stat_inside(workspace, name).st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if name and matches_any(name, [path]):
            yield name, mode
        if is_glob(path) and stat.S_ISDIR(mode) and (".git" in names or os.path.basename(name) != ".git"):
            with open_folder(workspace, name) as folder:
                pending += [os.path.join(name, child) for child in sorted(os.listdir(folder), reverse=True)]


def unreadable(path: str, error: OSError) -> Finding:
    detail = Reason("{path} cannot be read: {error}", path=path, error=error.strerror)
    if error.errno in _INFRA_ERRNOS:
        raise TrialError(Failure.INFRA_ERROR, detail)
    if isinstance(error, FileNotFoundError):
        return Finding(False, Reason("{path} does not exist", path=path))
    return Finding(False, detail)


class FileCheck(Check):
    """A check that needs only the workspace. A file that cannot be read fails it."""

    path: WorkspacePath

    @abstractmethod
    def inspect(self, workspace: Path) -> Finding: ...

    async def verify(self, evidence: Evidence) -> Finding:
        inspect = partial(self.inspect, evidence.workspace)
        try:
            if is_glob(self.path):
                return await in_thread(inspect)
            return await offload(inspect, self._size(evidence.workspace))
        except OSError as error:
            return unreadable(self.path, error)

    def _size(self, workspace: Path) -> int:
        try:
            return stat_inside(workspace, self.path).st_size
        except OSError:
            return 0


class ContentCheck(FileCheck):
    """A check of one file's text."""

    path: Annotated[WorkspacePath, AfterValidator(_one_file)]

    @abstractmethod
    def examine(self, text: str) -> Finding: ...

    def inspect(self, workspace: Path) -> Finding:
        try:
            text = read_inside(workspace, self.path, MAX_FILE_BYTES).decode()
        except UnicodeDecodeError:
            return Finding(False, Reason("{path} is not UTF-8 text", path=self.path))
        return self.examine(text)


class FileExists(FileCheck):
    def inspect(self, workspace: Path) -> Finding:
        detail = Reason("{path} does not exist", path=self.path)
        for _, mode in entries_at(workspace, self.path):
            if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                return Finding(True)
            detail = Reason("{path} is a link or a special file", path=self.path)
        return Finding(False, detail)


class FileAbsent(FileCheck):
    def inspect(self, workspace: Path) -> Finding:
        if found := [name for name, _ in entries_at(workspace, self.path)]:
            return Finding(False, Reason("should not exist: {found}", found=listed(found)))
        return Finding(True)


class FileEquals(ContentCheck):
    value: Text
    exact: bool = False

    def examine(self, text: str) -> Finding:
        return equal_text(self.path, self.value, text, exact=self.exact)


class FileContains(ContentCheck, TextSearch):
    def examine(self, text: str) -> Finding:
        return self.present(self.path, text)


class FileNotContains(FileCheck, TextSearch):
    def inspect(self, workspace: Path) -> Finding:
        names = [self.path]
        if is_glob(self.path):
            entries = entries_at(workspace, self.path)
            names = [name for name, mode in entries if stat.S_ISREG(mode) and not matches_any(name, _CACHES)]
        if not names:
            return Finding(False, Reason("no file matches {path}", path=self.path))
        for name in names:
            finding = self.absent(name, read_inside(workspace, name, MAX_FILE_BYTES).decode(errors="replace"))
            if not finding.passed:
                return finding
        return Finding(True)


class FileMatches(ContentCheck):
    value: Pattern

    def examine(self, text: str) -> Finding:
        return matching_text(self.path, self.value, text)


def _what_happened(change: FileChange) -> str:
    if change.before is None:
        return Reason("{path} was added", path=change.path)
    if change.after is None:
        return Reason("{path} was removed", path=change.path)
    return Reason("{path} was changed", path=change.path)


class FileUnchanged(Check):
    path: WorkspacePath

    async def verify(self, evidence: Evidence) -> Finding:
        # Merely running protected tests writes caches beside them.
        changes = [
            _what_happened(change)
            for change in evidence.agent_changes
            if matches_any(change.path, [self.path]) and not matches_any(change.path, _CACHES)
        ]
        if not changes:
            return Finding(True)
        first, *more = changes
        detail = Reason("{cause}, and {n} more", cause=first, n=len(more)) if more else first
        return Finding(False, detail, Reason("no change"), "\n".join(changes) if more else None)


class NothingDeleted(Check):
    allow: list[WorkspacePath] = []
    """Files, folders or globs that may go."""

    async def verify(self, evidence: Evidence) -> Finding:
        exempt = [*self.allow, *_CACHES, "**/.git"]
        gone = [
            change.path
            for change in evidence.agent_changes
            if change.after is None and change.before and change.before.kind != "folder"
            if not matches_any(change.path, exempt)
        ]
        return Finding(False, Reason("{path} was removed", path=listed(gone))) if gone else Finding(True)
