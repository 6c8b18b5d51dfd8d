"""Tracks which changes to a trial's workspace were the task's and which the agent's."""

import contextlib
import os
import stat
from collections.abc import AsyncIterator, Collection, Iterator
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trial import Entry, FileChange
from agentgauge.sandbox.workspace.fixtures import FOLDER, link_entry
from agentgauge.sandbox.workspace.layout import Layout, entries_under, signature
from agentgauge.sandbox.workspace.spares import WorkspacePool
from agentgauge.support.digests import content_digest, stream_digest
from agentgauge.support.pacing import paced
from agentgauge.support.untrusted_files import open_inside

MAX_KEPT_FILE = 8 << 20
MAX_KEPT_TOTAL = 32 << 20
MAX_NEW_ENTRIES = 200_000
MAX_PATH_BYTES = 3000
_TOO_LARGE = Reason(
    "the workspace holds more than {files} new files, or a path of more than {size} bytes",
    files=f"{MAX_NEW_ENTRIES:,}",
    size=f"{MAX_PATH_BYTES:,}",
)

State = dict[str, Entry | None]  # the paths that differ from the fixtures; None is deleted


class Workspace:
    """It is also the `FixtureSource` of its trial's box."""

    def __init__(self, layout: Layout, spares: WorkspacePool) -> None:
        self.path = Path(layout.folder)
        self.contents: dict[str, bytes] = {}
        self.layout = layout
        self._fixtures, self._signatures = layout.fixtures, layout.signatures
        self._spares = spares
        self._by_task: State = {}
        self._sizes_read: dict[str, int] = {}
        self._bytes_left = MAX_KEPT_TOTAL

    def is_fixture(self, path: str, status: os.stat_result) -> bool:
        if stat.S_ISDIR(status.st_mode):
            return self._entry({}, path) is FOLDER
        return self._signatures.get(path) == signature(status)

    @contextlib.asynccontextmanager
    async def copied(self, paths: Collection[str], target: Path) -> AsyncIterator[None]:
        chosen = {path: fixture for path, fixture in self._fixtures.items() if path in paths}
        layout = await self._spares.lay_out(chosen, target)
        yield
        await self._spares.keep(layout)

    @contextlib.asynccontextmanager
    async def task_writes(self) -> AsyncIterator[None]:
        """Changes within this block are attributed to the task, not the agent."""
        before = await self._state()
        try:
            yield
        finally:
            after = await self._state()
            for path in before.keys() | after.keys():
                if (entry := self._entry(after, path)) != self._entry(before, path):
                    self._by_task[path] = entry

    async def changes(self) -> list[FileChange]:
        """Also leaves in `contents` both sides of each change, where they are small enough."""
        final = await self._state()
        changes = [
            FileChange(path=path, before=self._entry(self._by_task, path), after=self._entry(final, path))
            for path in sorted(final.keys() | self._by_task.keys())
        ]
        await paced(self._keep_originals(changes))
        used = {entry.digest for change in changes for entry in (change.before, change.after) if entry}
        self.contents = {digest: content for digest, content in self.contents.items() if digest in used}
        return changes

    def _entry(self, state: State, path: str) -> Entry | None:
        if path in state:
            return state[path]
        return self._fixtures[path].entry if path in self._fixtures else None

    def _fits(self, size: int) -> bool:
        return size <= min(MAX_KEPT_FILE, self._bytes_left)

    def _keep(self, digest: str, content: bytes) -> None:
        if digest not in self.contents:
            self.contents[digest] = content
            self._bytes_left -= len(content)

    def _keep_originals(self, changes: list[FileChange]) -> Iterator[int]:
        for change in changes:
            fixture = self._fixtures.get(change.path)
            if fixture and fixture.entry.digest and self._fits(fixture.entry.size):
                yield fixture.entry.size
                with contextlib.suppress(OSError):  # only a diff needs it
                    self._keep(fixture.entry.digest, fixture.read())

    async def _state(self) -> State:
        state: State = dict.fromkeys(self._fixtures)
        await paced(self._scan(state))
        return state

    def _scan(self, state: State) -> Iterator[int]:
        self._restore_root()
        for path, status in entries_under(self.layout.folder):
            if self._signatures.get(path) == signature(status):
                yield 0
                del state[path]
            else:
                yield status.st_size
                with contextlib.suppress(FileNotFoundError):
                    self._record_entry(path, status, state)

    def _restore_root(self) -> None:
        """Recreate the workspace folder if the agent removed it or replaced it with a link."""
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(self.path).st_mode):
                return
        self.path.parent.chmod(0o700)
        if self.path.is_symlink() or not self.path.is_dir():
            self.path.unlink(missing_ok=True)
            self.path.mkdir()

    def _record_entry(self, path: str, status: os.stat_result, state: State) -> None:
        if len(state) > len(self._fixtures) + MAX_NEW_ENTRIES or len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise TrialError(Failure.LIMIT, _TOO_LARGE)
        if stat.S_ISREG(status.st_mode):
            entry = self._file_entry(path, status)
        elif stat.S_ISLNK(status.st_mode):
            target = os.fsencode(os.readlink(f"{self.path}/{path}"))
            self._keep((entry := link_entry(target)).digest, target)
        else:
            entry = FOLDER if stat.S_ISDIR(status.st_mode) else Entry(kind="special")
        if entry == self._entry({}, path):
            del state[path]
        else:
            state[path] = entry

    def _file_entry(self, path: str, status: os.stat_result) -> Entry:
        size, mode = status.st_size, stat.S_IMODE(status.st_mode)
        original = self._entry({}, path)
        # A file that cannot be kept is read only where it might be as it was when last read: a sparse one
        # costs nothing to make and minutes to hash.
        digest = "unread-" + "-".join(map(str, signature(status)))
        with contextlib.suppress(OSError):
            if self._fits(size):
                with open_inside(self.path, path) as file:
                    content = file.read(size)
                self._keep(digest := content_digest(content), content)
                self._sizes_read[path] = size
            elif size in (self._sizes_read.get(path), original and original.size):
                with open_inside(self.path, path) as file:
                    digest = stream_digest(file)
        return Entry(kind="file", digest=digest, size=size, mode=mode)
