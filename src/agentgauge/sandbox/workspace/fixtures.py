"""A task's fixtures, listed once for all its trials."""

import asyncio
import io
import os
import stat
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from agentgauge.model.trial import Entry
from agentgauge.support.digests import content_digest, file_digest
from agentgauge.support.pacing import paced
from agentgauge.support.trees import walk

_HELD_BYTES = 256 << 10  # of each task's files stay in memory
_HELD_TASKS = 64

FOLDER = Entry(kind="folder")


class Fixture(NamedTuple):
    entry: Entry
    source: str
    modified_ns: int
    content: bytes | None = None

    def read(self) -> bytes:
        return _read(self.source) if self.content is None else self.content


Fixtures = Mapping[str, Fixture]


def _read(path: str) -> bytes:
    with io.FileIO(path) as file:
        return file.read()


def link_entry(target: bytes) -> Entry:
    return Entry(kind="link", digest=content_digest(target), size=len(target))


def _list(folder: Path, found: dict[str, Fixture]) -> Iterator[int]:
    room = _HELD_BYTES
    for path, item in walk(folder):
        status = item.stat(follow_symlinks=False)
        yield status.st_size
        if item.is_symlink():
            target = os.fsencode(os.readlink(item))
            found[path] = Fixture(link_entry(target), item.path, status.st_mtime_ns, target)
        elif item.is_dir():
            found[path] = Fixture(FOLDER, item.path, status.st_mtime_ns)
        elif item.is_file():
            content = _read(item.path) if status.st_size <= room else None
            room -= len(content or b"")
            digest = file_digest(item.path) if content is None else content_digest(content)
            # As in git: an installer or a read-only checkout must not change what the agent may do.
            mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            entry = Entry(kind="file", digest=digest, size=status.st_size, mode=mode)
            found[path] = Fixture(entry, item.path, status.st_mtime_ns, content)


async def _load(folder: Path) -> Fixtures:
    found: dict[str, Fixture] = {}
    await paced(_list(folder, found))
    return found


class FixtureCache:
    def __init__(self) -> None:
        self._listing = lru_cache(_HELD_TASKS)(lambda folder: asyncio.ensure_future(_load(folder)))

    async def get(self, folder: Path | None) -> Fixtures:
        return await asyncio.shield(self._listing(folder)) if folder else {}
