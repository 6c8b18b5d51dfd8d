"""Tells a run that is being written from one whose writer was killed."""

import fcntl
import os
import time
from pathlib import Path

from agentgauge.model.errors import UsageError


def _lock_file(run_file: Path) -> Path:
    # Not the database itself: closing any descriptor of that drops SQLite's own locks.
    return run_file.with_suffix(".lock")


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_live(run_file: Path) -> bool:
    try:
        with _lock_file(run_file).open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def request_stop(run_file: Path) -> bool:
    """Ask the writer to interrupt its run, by leaving a byte in its lock. False where there is none."""
    try:
        with _lock_file(run_file).open("r+b") as file:
            return is_live(run_file) and file.write(b"!") > 0
    except FileNotFoundError:
        return False


class WriterLock:
    """The kernel releases it however the process ends."""

    def __init__(self, run_file: Path) -> None:
        self._path = _lock_file(run_file)
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)
        # `is_live` holds the lock for an instant.
        for _ in range(20):
            if _try_lock(self._descriptor, fcntl.LOCK_EX):
                os.ftruncate(self._descriptor, 0)  # a killed writer may have left a request to stop
                return
            time.sleep(0.01)
        os.close(self._descriptor)
        raise UsageError(f"run {run_file.stem} is still running in another process")

    @property
    def stop_requested(self) -> bool:
        return os.fstat(self._descriptor).st_size > 0

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)
