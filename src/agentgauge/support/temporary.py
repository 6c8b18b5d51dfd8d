"""Temporary folders. Those of a killed command are removed by a later one."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from agentgauge.support.file_systems import host_mark, other_host

OWNER = ".agentgauge-owner"
DRAFTS = ".agentgauge-draft-"  # begins the name of a folder whose files are renamed into place once whole


def claim(folder: Path) -> int:
    """Marks the folder as temporary, and as in use until the descriptor is closed or the process ends."""
    descriptor = os.open(folder / OWNER, os.O_RDWR | os.O_CREAT, 0o600)
    with contextlib.suppress(OSError):  # without locks or room it stays unmarked, and is never swept
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        mark = host_mark(folder)
        os.ftruncate(descriptor, os.write(descriptor, mark))
    return descriptor


def abandoned(parent: Path, pattern: str) -> Iterator[Path]:
    """This user's temporary folders whose owning process has gone."""
    with contextlib.suppress(OSError):
        for owner in parent.glob(f"{pattern}/{OWNER}"):
            if _is_abandoned(owner):
                yield owner.parent


def _is_abandoned(owner: Path) -> bool:
    try:
        if owner.parent.is_symlink() or owner.parent.stat().st_uid != os.geteuid():
            return False
        with owner.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            mark = file.read(1000)
    except OSError:
        return False
    return bool(mark) and not other_host(mark, owner)  # an empty one is only just being claimed


class TemporaryFolder:
    """A private folder. Creating one removes abandoned folders with the same prefix."""

    def __init__(self, prefix: str = "agentgauge-", parent: Path | None = None) -> None:
        parent = parent or Path(tempfile.gettempdir())
        for folder in abandoned(parent, f"{prefix}*"):
            shutil.rmtree(folder, ignore_errors=True)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
        self._owner = claim(self.path)

    def remove(self) -> None:
        # The lock goes first: NFS keeps an open file, and so its folder.
        os.close(self._owner)
        shutil.rmtree(self.path, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()
