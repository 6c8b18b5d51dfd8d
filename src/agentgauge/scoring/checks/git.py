"""Checks of a git repository. Its config can start programs, so git runs in the sandbox."""

import stat
from abc import abstractmethod
from typing import Annotated, Self

from pydantic import Field, model_validator

from agentgauge.model.base import Text, TextList
from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.patterns import Pattern
from agentgauge.model.process import Command, Role
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding, WorkspacePath
from agentgauge.scoring.checks.execution import abort_reason, run_untruncated
from agentgauge.scoring.checks.text import (
    Texts,
    all_found,
    equal_text,
    first_failure,
    found_in,
    matching_text,
)
from agentgauge.support.output import listed, one_line
from agentgauge.support.untrusted_files import stat_inside

_TIMEOUT_SEC = 60
_ENV = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
_SETTINGS = (
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.excludesFile=/dev/null",
    "core.quotePath=false",
    "log.showSignature=false",
    "i18n.logOutputEncoding=UTF-8",
)
_IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisection",
}


class _RepositoryError(Exception):
    """The agent left no usable git repository."""


class GitCheck(Check):
    path: WorkspacePath = "."
    """The repository."""

    @abstractmethod
    async def inspect(self, evidence: Evidence) -> Finding: ...

    async def verify(self, evidence: Evidence) -> Finding:
        try:
            if stat.S_ISLNK(stat_inside(evidence.workspace, f"{self.path}/.git").st_mode):
                return Finding(False, Reason("{path}/.git is a link, which is not followed", path=self.path))
        except OSError:
            return Finding(False, Reason("there is no git repository at {path}", path=repr(self.path)))
        try:
            return await self.inspect(evidence)
        except _RepositoryError as error:
            return Finding(False, Reason("git {error}", error=error))

    async def git(self, evidence: Evidence, *arguments: str) -> str:
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        command = Command(
            ["git", "-C", self.path, "--git-dir=.git", "--work-tree=.", *settings, *arguments],
            Role.CHECK,
            env=_ENV,
            timeout_sec=_TIMEOUT_SEC,
        )
        try:
            finished = await run_untruncated(evidence.box, command)
        except TrialError as error:
            raise TrialError(Failure.TASK_ERROR, Reason("it needs git: {error}", error=error)) from None
        if cause := abort_reason(finished, _TIMEOUT_SEC):
            raise _RepositoryError(cause)
        if finished.exit_code:
            raise _RepositoryError(Reason("failed: {stderr}", stderr=one_line(finished.stderr)))
        return finished.stdout


class GitClean(GitCheck):
    async def inspect(self, evidence: Evidence) -> Finding:
        status = await self.git(evidence, "status", "--porcelain", "--untracked-files=all")
        if status:
            paths = [line[3:] for line in status.splitlines()]
            detail = Reason("not committed: {paths}", paths=listed(paths))
            return Finding(False, detail, Reason("nothing to commit"), status)
        for marker, operation in _IN_PROGRESS.items():
            try:
                stat_inside(evidence.workspace, f"{self.path}/.git/{marker}")
            except OSError:
                continue
            return Finding(False, Reason("a {operation} is still under way", operation=operation))
        # Flags in the index make `status` overlook a file's changes.
        index = (await self.git(evidence, "ls-files", "-v")).splitlines()
        if overlooked := [line[2:] for line in index if not line.startswith("H")]:
            return Finding(
                False, Reason("git was told to overlook {overlooked}", overlooked=listed(overlooked))
            )
        return Finding(True)


class GitBranch(GitCheck):
    value: Text | None = None
    """The branch that is checked out."""
    exists: TextList = []
    absent: TextList = []

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.value is None and not self.exists and not self.absent:
            raise ValueError("needs `value`, `exists` or `absent`")
        return self

    async def inspect(self, evidence: Evidence) -> Finding:
        listing = await self.git(
            evidence, "for-each-ref", "--format=%(HEAD) %(refname:lstrip=2)", "refs/heads"
        )
        branches = {line[2:]: line.startswith("*") for line in listing.splitlines()}
        current = next(
            (name for name, is_current in branches.items() if is_current), "no branch with a commit"
        )
        if self.value is not None and not branches.get(self.value):
            detail = Reason("the repository is on {current}, not {value}", current=current, value=self.value)
            return Finding(False, detail, self.value, current)
        if missing := [name for name in self.exists if name not in branches]:
            detail = Reason("there is no branch {missing}", missing=listed(missing))
            return Finding(False, detail, "\n".join(self.exists), listing)
        if left := [name for name in self.absent if name in branches]:
            return Finding(
                False, Reason("there should be no branch {left}", left=listed(left)), actual=listing
            )
        return Finding(True)


class GitLog(GitCheck):
    ref: Annotated[Text, Field(pattern=r"^[^-\s][^\s\x00]*$")] = "HEAD"
    """A branch, tag or range."""
    file: WorkspacePath | None = None
    """Look only at commits that touch it."""
    value: Texts = []
    """Each must be in some commit's message."""
    not_contains: Texts = []
    subjects: TextList | None = None
    """All of them, newest first."""
    matches: Pattern | None = None
    """For the newest message."""
    count: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not (self.value or self.not_contains) and (self.subjects, self.matches, self.count) == (None,) * 3:
            raise ValueError("needs `value`, `not_contains`, `subjects`, `matches` or `count`")
        return self

    async def inspect(self, evidence: Evidence) -> Finding:
        files = [self.file] if self.file else []
        log = await self.git(evidence, "log", "-z", "--topo-order", "--format=%B", self.ref, "--", *files)
        messages = log.split("\0")[:-1]
        subjects = "\n".join(message.partition("\n")[0] for message in messages)
        findings = [all_found(Reason("the log"), self.value, found_in(log, self.value), subjects)]
        if unwanted := found_in(log, self.not_contains, unwanted=True):
            detail = Reason("the log contains {unwanted}", unwanted=listed(unwanted))
            findings.append(Finding(False, detail, actual=subjects))
        if self.count is not None and self.count != len(messages):
            detail = Reason(
                "{ref} has {n} commits, not {count}", ref=self.ref, n=len(messages), count=self.count
            )
            findings.append(Finding(False, detail, Reason("{n} commits", n=self.count), subjects))
        if self.subjects is not None:
            findings.append(equal_text(Reason("the log"), "\n".join(self.subjects), subjects, exact=False))
        if self.matches is not None:
            findings.append(
                matching_text(Reason("the newest message"), self.matches, messages[0] if messages else "")
            )
        return first_failure(findings)
