"""The lock file that tells a run in progress from one whose writer was killed."""

import fcntl
import os
import time
from pathlib import Path

from agentgauge.model.errors import UsageError
from agentgauge.support.file_systems import host_mark, is_shared, other_host

_STOP = b"!"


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


def killed_runs(folder: Path) -> list[Path]:
    runs = (lock.with_suffix(".db") for lock in folder.glob("*.lock"))
    return [run for run in runs if run.is_file() and not is_live(run)]


def refuse_if_elsewhere(run_file: Path) -> None:
    """SQLite's WAL uses shared memory, so opening a live run from a second machine would corrupt it."""
    try:
        mark = _lock_file(run_file).read_bytes()[1:]
    except OSError:
        return
    if host := other_host(mark, run_file):
        raise UsageError(
            f"{run_file} is being written by the machine {host!r} over a network file system; open it there, "
            f"or once it has ended. If that process is gone, delete {_lock_file(run_file)}"
        )


def request_stop(run_file: Path) -> bool:
    """Ask the writer to stop, by setting the first byte of its lock file. False if there is no writer."""
    try:
        with _lock_file(run_file).open("r+b") as file:
            return is_live(run_file) and file.write(_STOP) > 0
    except FileNotFoundError:
        return False


class WriterLock:
    """An exclusive lock on a run file. The kernel releases it however the process ends."""

    def __init__(self, run_file: Path) -> None:
        self._path = _lock_file(run_file)
        refuse_if_elsewhere(run_file)
        # Retried, because `is_live` holds the lock briefly and an exiting writer deletes the file.
        for _ in range(20):
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)
            if _try_lock(self._descriptor, fcntl.LOCK_EX) and os.fstat(self._descriptor).st_nlink:
                os.ftruncate(self._descriptor, os.write(self._descriptor, b" " + host_mark(run_file)))
                if is_shared(run_file):
                    os.fsync(self._descriptor)
                return
            os.close(self._descriptor)
            time.sleep(0.01)
        raise UsageError(f"run {run_file.stem} is still running in another process")

    @property
    def stop_requested(self) -> bool:
        return os.pread(self._descriptor, 1, 0) == _STOP

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)
