"""A trial's workspace, and who changed what in it."""

import contextlib
import os
import stat
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.trial import Entry, FileChange
from agentgauge.sandbox.workspace.fixtures import FOLDER, Fixtures, Signature, copy, link_entry, signature
from agentgauge.support.digests import content_digest, stream_digest
from agentgauge.support.pacing import paced
from agentgauge.support.untrusted_files import open_inside

MAX_KEPT_FILE = 8 << 20
MAX_KEPT_TOTAL = 32 << 20
MAX_NEW_ENTRIES = 200_000
MAX_PATH_BYTES = 3000

State = dict[str, Entry | None]  # the paths that differ from the fixtures; None is deleted


class Workspace:
    def __init__(self, path: Path, fixtures: Fixtures) -> None:
        self.path = path
        self.contents: dict[str, bytes] = {}
        self._fixtures = fixtures
        self._signatures: dict[str, Signature] = {}
        self._by_task: State = {}
        self._sizes_read: dict[str, int] = {}
        self._room = MAX_KEPT_TOTAL

    async def fill(self) -> None:
        os.mkdir(self.path)
        await paced(copy(self._fixtures, str(self.path), self._signatures))

    @contextlib.asynccontextmanager
    async def task_writes(self) -> AsyncIterator[None]:
        """What changes within this block is the task's doing, not the agent's."""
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
        return size <= min(MAX_KEPT_FILE, self._room)

    def _keep(self, digest: str, content: bytes) -> None:
        if digest not in self.contents:
            self.contents[digest] = content
            self._room -= len(content)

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
        folders = [""]
        while folders:
            folder = folders.pop()
            for item in _entries(f"{self.path}/{folder}"):
                path = folder + item.name
                if (
                    len(state) > len(self._fixtures) + MAX_NEW_ENTRIES
                    or len(os.fsencode(path)) > MAX_PATH_BYTES
                ):
                    limits = f"{MAX_NEW_ENTRIES:,} new files, or a path of more than {MAX_PATH_BYTES:,} bytes"
                    raise TrialError(Failure.LIMIT, f"the workspace holds more than {limits}")
                # Between rounds, a process that the agent left running may remove what was just listed.
                with contextlib.suppress(FileNotFoundError):
                    yield from self._look_at(path, item, state)
                    if item.is_dir(follow_symlinks=False):
                        folders.append(f"{path}/")

    def _restore_root(self) -> None:
        """The agent may have removed the workspace, or left a link to another place in its stead."""
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(self.path).st_mode):
                return
        self.path.parent.chmod(0o700)
        if self.path.is_symlink() or not self.path.is_dir():
            self.path.unlink(missing_ok=True)
            self.path.mkdir()

    def _look_at(self, path: str, item: os.DirEntry[str], state: State) -> Iterator[int]:
        status = item.stat(follow_symlinks=False)
        if self._signatures.get(path) == signature(status):
            yield 0
            del state[path]
            return
        yield status.st_size
        if stat.S_ISREG(status.st_mode):
            entry = self._file_entry(path, status)
        elif stat.S_ISLNK(status.st_mode):
            target = os.fsencode(os.readlink(item))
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


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        # An agent must not hide what it wrote by locking the folder.
        if not os.access(folder, os.R_OK | os.X_OK):
            os.chmod(folder, 0o700)
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
