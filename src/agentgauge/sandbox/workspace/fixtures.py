"""A task's fixtures, listed once and copied for each trial."""

import asyncio
import os
import shutil
import stat
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from agentgauge.model.trial import Entry
from agentgauge.support.digests import content_digest, file_digest
from agentgauge.support.pacing import paced
from agentgauge.support.trees import walk

_HELD_BYTES = 256 << 10  # of each task's files stay in memory
_HELD_TASKS = 64

FOLDER = Entry(kind="folder")
Signature = tuple[int, int, int, int]


class Fixture(NamedTuple):
    entry: Entry
    source: str
    modified_ns: int = 0
    content: bytes | None = None

    def read(self) -> bytes:
        return Path(self.source).read_bytes() if self.content is None else self.content


Fixtures = Mapping[str, Fixture]


def signature(status: os.stat_result) -> Signature:
    """Differs once a file has been written to, since no process can set the change time."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def link_entry(target: bytes) -> Entry:
    return Entry(kind="link", digest=content_digest(target), size=len(target))


def _list(folder: Path, found: dict[str, Fixture]) -> Iterator[int]:
    room = _HELD_BYTES
    for path, item in walk(folder):
        status = item.stat(follow_symlinks=False)
        yield status.st_size
        if item.is_symlink():
            target = os.fsencode(os.readlink(item))
            found[path] = Fixture(link_entry(target), item.path, content=target)
        elif item.is_dir():
            found[path] = Fixture(FOLDER, item.path)
        elif item.is_file():
            content = Path(item).read_bytes() if status.st_size <= room else None
            room -= len(content or b"")
            digest = file_digest(item.path) if content is None else content_digest(content)
            # As in git: an installer or a read-only checkout must not change what the agent may do.
            mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            entry = Entry(kind="file", digest=digest, size=status.st_size, mode=mode)
            found[path] = Fixture(entry, item.path, status.st_mtime_ns, content)


class FixtureCache:
    def __init__(self) -> None:
        self._listings: OrderedDict[Path, asyncio.Future[Fixtures]] = OrderedDict()

    async def get(self, folder: Path | None) -> Fixtures:
        if folder is None:
            return {}
        if folder not in self._listings:
            self._listings[folder] = asyncio.ensure_future(self._load(folder))
            if len(self._listings) > _HELD_TASKS:
                self._listings.popitem(last=False)
        self._listings.move_to_end(folder)
        return await asyncio.shield(self._listings[folder])

    @staticmethod
    async def _load(folder: Path) -> Fixtures:
        found: dict[str, Fixture] = {}
        await paced(_list(folder, found))
        return found


def copy(fixtures: Fixtures, workspace: str, signatures: dict[str, Signature]) -> Iterator[int]:
    for path, (entry, source, modified_ns, content) in fixtures.items():
        yield entry.size
        target = f"{workspace}/{path}"
        if entry.kind == "folder":
            os.mkdir(target)
        elif entry.kind == "link":
            os.symlink(content or b"", target)
        else:
            if content is None:
                shutil.copyfile(source, target)
            file = os.open(target, os.O_WRONLY | os.O_CREAT, entry.mode)
            try:
                while content:
                    content = content[os.write(file, content) :]
                os.fchmod(file, entry.mode)
                # An old time, so that a write within the same clock tick still shows.
                os.utime(file, ns=(modified_ns, modified_ns))
                signatures[path] = signature(os.fstat(file))
            finally:
                os.close(file)
