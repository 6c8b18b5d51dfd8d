"""The errors that agentgauge expects, and the exit codes that they lead to."""

import errno
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from agentgauge.model.failure import Failure
from agentgauge.model.reason import joined

# The machine has run out of something, which says nothing of the task or the agent.
EXHAUSTED = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class ExitCode(IntEnum):
    DONE = 0
    FINDING = 1
    USAGE = 2
    INCONCLUSIVE = 3
    INTERRUPTED = 130


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong in a file that a user wrote."""

    file: Path
    line: int | None
    cause: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.cause}"


class AgentgaugeError(Exception):
    """An expected error, shown to the user as a message without a traceback."""

    exit_code = ExitCode.INCONCLUSIVE


class UsageError(AgentgaugeError):
    """Bad usage or config."""

    exit_code = ExitCode.USAGE


class InvalidFileError(UsageError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


class TrialError(AgentgaugeError):
    """Ends one trial with the given failure.

    `stops_run` is for faults that every other trial would meet too, such as a refused key.
    """

    def __init__(self, failure: Failure, message: str, *, stops_run: bool = False) -> None:
        super().__init__(message)
        self.failure = failure
        self.stops_run = stops_run


class RaisedOnOutput(TrialError):
    """A check, hook or evaluator raised on the agent's output. It counts as the agent's failure."""

    def __init__(self, message: str, culprit: str = "") -> None:
        super().__init__(Failure.CHECK_FAILED, message)
        self.culprit = culprit


class ClaimedOutage(TrialError):
    """The agent says that its provider failed. A gateway can tell whether that is so."""

    def __init__(self, message: str) -> None:
        super().__init__(Failure.INFRA_ERROR, message)


class JudgeError(TrialError):
    """The judge left a check undecided on which the verdict depends."""


def as_fault(error: BaseException, otherwise: Failure, culprit: str) -> TrialError:
    """Any exception as a `TrialError`: itself if it is one, else with the failure `otherwise`."""
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(TrialError) or error).exceptions[0]
    if isinstance(error, TrialError):
        return error
    if isinstance(error, OSError) and error.errno in EXHAUSTED:
        return TrialError(Failure.INFRA_ERROR, joined([culprit, str(error)]), stops_run=True)
    cause = str(error) if isinstance(error, AgentgaugeError) else f"{type(error).__name__}: {error}"
    return TrialError(otherwise, joined([culprit, cause]))
