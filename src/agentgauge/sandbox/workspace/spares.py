"""A pool of used workspaces, so that a new one costs only what the last trial changed."""

import asyncio
import itertools
import os
from functools import cached_property
from pathlib import Path

from agentgauge.sandbox.workspace.fixtures import Fixtures
from agentgauge.sandbox.workspace.layout import Layout
from agentgauge.sandbox.workspace.removal import FolderRemover, remove_trees
from agentgauge.support.file_systems import file_system_of, is_shared
from agentgauge.support.pacing import in_thread, paced

# These move a file's change time at every write. tmpfs misses writes through a mapping, and a network's
# times are cached.
_TRUSTED = frozenset({"ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay"})
_MOST_KEPT = 8
_SMALLEST_ENTRIES, _SMALLEST_BYTES = 100, 4 << 20
_TICK_SEC, _MOST_TICKS = 0.001, 20


class WorkspacePool:
    """The used workspaces of a run. They lie in its folder, which no trial can read."""

    def __init__(self, folder: Path, remover: FolderRemover) -> None:
        self._folder, self._remover = folder, remover
        self._kept: list[Layout] = []
        self._numbers = itertools.count()

    @cached_property
    def _is_trusted(self) -> bool:
        return file_system_of(self._folder) in _TRUSTED

    async def lay_out(self, fixtures: Fixtures, target: Path) -> Layout:
        layout = Layout(str(target), fixtures)
        if not (_is_large(fixtures) and self._is_trusted):
            if len(fixtures) >= _SMALLEST_ENTRIES and is_shared(self._folder):
                await in_thread(lambda: sum(layout.fill()))  # each file waits for the network
            else:
                await paced(layout.fill())
            return layout
        used = self._take(fixtures)
        try:
            await paced(layout.fill(used))
        finally:
            if used:
                await self._remover.discard(Path(used.folder))
        layout.is_reusable = await _next_tick(target)
        return layout

    async def keep(self, layout: Layout) -> None:
        """Move the folder into the pool if it is reusable. No process may still be writing to it."""
        if not layout.is_reusable:
            return
        place = f"{self._folder}/.spare-{next(self._numbers)}"
        try:
            os.rename(layout.folder, place)
        except OSError:  # the agent removed or locked it
            return
        self._kept.append(Layout(place, layout.fixtures, layout.signatures))
        if len(self._kept) > _MOST_KEPT:
            await self._remover.discard(Path(self._kept.pop(0).folder))

    async def close(self) -> None:
        """Remove the pool's folders in parallel, since deleting a file can wait on the disk."""
        kept, self._kept = self._kept, []
        await asyncio.gather(*(remove_trees(Path(spare.folder)) for spare in kept))

    def _take(self, wanted: Fixtures) -> Layout | None:
        """A workspace with the same fixtures, else with mostly the same paths, as in another commit."""
        same = [index for index, spare in enumerate(self._kept) if spare.fixtures is wanted]
        alike = (
            index
            for index, spare in enumerate(self._kept)
            if 2 * len(spare.fixtures.keys() & wanted.keys()) > len(wanted)
        )
        index = next(itertools.chain(same, alike), None)
        return None if index is None else self._kept.pop(index)


def _is_large(fixtures: Fixtures) -> bool:
    size = (fixture.entry.size for fixture in fixtures.values())
    return len(fixtures) >= _SMALLEST_ENTRIES or sum(size) >= _SMALLEST_BYTES


async def _next_tick(folder: Path) -> bool:
    """Waits until the file system's clock has moved on, after which any change shows in a signature."""
    os.utime(folder)
    filled_at = os.stat(folder).st_ctime_ns
    for _ in range(_MOST_TICKS):
        os.utime(folder)
        if os.stat(folder).st_ctime_ns > filled_at:
            return True
        await asyncio.sleep(_TICK_SEC)
    return False
