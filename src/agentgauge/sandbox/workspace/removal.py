"""Removes sandbox folders, whatever the agent left in them.

Freeing a folder can wait on the disk, so `rm` does it beside the run rather than the event loop.
"""

import asyncio
import contextlib
import subprocess
from pathlib import Path

from agentgauge.support.pacing import in_thread

_GATHER_SEC = 0.25
_MOST_WAITING = 256
# The second try is for folders that the agent locked.
_REMOVE = 'rm -rf -- "$@" || { chmod -R u+rwx "$@"; rm -rf -- "$@"; }'


async def remove_trees(*roots: Path) -> None:
    """Call it only once no process of the trial is left to swap a folder for a link."""
    if not roots:
        return
    command = ["/bin/sh", "-c", _REMOVE, "sh", *map(str, roots)]
    await in_thread(lambda: subprocess.run(command, capture_output=True, start_new_session=True, check=False))


class FolderRemover:
    """Removes folders in the background, in batches."""

    def __init__(self) -> None:
        self._waiting: list[Path] = []
        self._sweep: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()

    async def discard(self, root: Path) -> None:
        """Waits only when removal has fallen behind, so that the disk does not fill."""
        self._waiting.append(root)
        if self._sweep is None or self._sweep.done():
            self._sweep = asyncio.create_task(self._remove_waiting())
        if len(self._waiting) > _MOST_WAITING:
            await self.finish()

    def forget(self) -> None:
        """For when the folder that holds all that is waiting is about to be removed."""
        self._waiting.clear()

    async def finish(self) -> None:
        if self._sweep:
            self._hurry.set()
            await asyncio.shield(self._sweep)

    async def _remove_waiting(self) -> None:
        while self._waiting:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), _GATHER_SEC)
            batch, self._waiting = self._waiting[:_MOST_WAITING], self._waiting[_MOST_WAITING:]
            # What cannot be removed now, for want of a process or a descriptor, goes when the run ends.
            with contextlib.suppress(OSError):
                await remove_trees(*batch)
        self._hurry.clear()
