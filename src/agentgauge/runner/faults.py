"""Decides whose fault an exception is."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from agentgauge.model.errors import EXHAUSTED, AgentgaugeError, TrialError
from agentgauge.model.failure import Failure

_FULL_BYTES = 1 << 20
_NEARLY_FULL_BYTES = 256 << 20


def as_fault(error: BaseException, otherwise: Failure, culprit: str) -> TrialError:
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(TrialError) or error).exceptions[0]
    if isinstance(error, TrialError):
        return error
    if isinstance(error, OSError) and error.errno in EXHAUSTED:
        return TrialError(Failure.INFRA_ERROR, f"{culprit}: {error}", stops_run=True)
    cause = error if isinstance(error, AgentgaugeError) else f"{type(error).__name__}: {error}"
    return TrialError(otherwise, f"{culprit}: {cause}")


@contextlib.contextmanager
def blaming(failure: Failure, culprit: str) -> Iterator[None]:
    """Let nothing but a `TrialError` out, so that a fault costs one trial and not the run."""
    try:
        yield
    except Exception as error:
        raise as_fault(error, failure, culprit) from None


def full_disk(folder: Path, output: str) -> TrialError | None:
    """Asked of a trial that did not pass: an agent that could not write is not to blame."""
    status = os.statvfs(folder)
    free = status.f_frsize * (status.f_bavail if os.geteuid() else status.f_bfree)
    needed = _NEARLY_FULL_BYTES if os.strerror(errno.ENOSPC) in output else _FULL_BYTES
    if (status.f_blocks and free < needed) or (status.f_files and not status.f_favail):
        return TrialError(Failure.INFRA_ERROR, f"the disk that holds {folder} is full", stops_run=True)
    return None
