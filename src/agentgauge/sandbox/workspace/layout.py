"""Copies fixtures into a folder, reusing the untouched files of an earlier copy."""

import contextlib
import os
import shutil
import stat
from collections.abc import Container, Generator, Iterator
from dataclasses import dataclass, field

from agentgauge.sandbox.workspace.fixtures import Fixture, Fixtures

_LARGEST_READ = 1 << 20

Signature = tuple[int, int, int, int]


def signature(status: os.stat_result) -> Signature:
    """Differs after any change to content, mode, links or attributes: no process can set the change time."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(slots=True)
class Layout:
    """One copy of some fixtures, with the signature that each entry had when it was laid out."""

    folder: str
    fixtures: Fixtures
    signatures: dict[str, Signature] = field(default_factory=dict)
    is_reusable: bool = False

    def fill(self, used: "Layout | None" = None) -> Iterator[int]:
        """Moves from `used` only what is provably unchanged. No process may still be using it."""
        untouched: dict[str, os.stat_result] = {}
        if used:
            with contextlib.suppress(OSError):  # it was locked, or swapped for a link
                untouched = yield from used._untouched(self.fixtures)
        os.mkdir(self.folder)
        moved: set[str] = set()
        made_folders = []
        for path, fixture in self.fixtures.items():
            target, status = f"{self.folder}/{path}", untouched.get(path)
            yield 0 if status else fixture.entry.size
            if status and path.rpartition("/")[0] in moved:
                moved.add(path)
                # Reading leaves a trace too, in the access time.
                if status.st_atime_ns == status.st_mtime_ns == fixture.modified_ns:
                    self.signatures[path] = signature(status)
                    continue
            elif used and status and _renamed(f"{used.folder}/{path}", target):
                moved.add(path)
            elif fixture.entry.kind == "folder":
                os.mkdir(target)
                made_folders.append(path)
                continue
            else:
                _create(target, fixture)
            self._stamp(path)
        for path in made_folders:
            self._stamp(path)

    def _stamp(self, path: str) -> None:
        # An old time, so that a write within the same clock tick still shows.
        target, time = f"{self.folder}/{path}", self.fixtures[path].modified_ns
        os.utime(target, ns=(time, time), follow_symlinks=False)
        self.signatures[path] = signature(os.lstat(target))

    def _untouched(self, wanted: Fixtures) -> Generator[int, None, dict[str, os.stat_result]]:
        """The entries that equal the wanted fixtures. A folder counts only if all its content does."""
        untouched = {}
        for path, status in entries_under(self.folder, only=self.fixtures):
            yield 0
            fixture, same = self.fixtures[path], wanted.get(path)
            is_wanted = same is fixture or (same and same.entry == fixture.entry)
            if is_wanted and signature(status) == self.signatures[path]:
                untouched[path] = status
        for path in (self.fixtures.keys() | wanted.keys()) - untouched.keys():
            while path := path.rpartition("/")[0]:
                untouched.pop(path, None)
        return untouched


def entries_under(root: str, only: Container[str] | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """Each relative path with its status, a folder before what it holds. Links are not followed."""
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            descriptor = _open_folder(f"{root}/{folder}".removesuffix("/"))
        except (FileNotFoundError, NotADirectoryError):
            continue
        try:
            for name in os.listdir(descriptor):
                path = folder + name
                if only is not None and path not in only:
                    continue
                try:
                    status = os.lstat(name, dir_fd=descriptor)
                except FileNotFoundError:  # between rounds, a process of the agent's may still be at work
                    continue
                yield path, status
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{path}/")
        finally:
            os.close(descriptor)


def _open_folder(path: str) -> int:
    # An agent must not hide what it wrote by locking the folder.
    if not os.access(path, os.R_OK | os.X_OK) and stat.S_ISDIR(os.lstat(path).st_mode):
        os.chmod(path, 0o700)
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def _renamed(source: str, target: str) -> bool:
    try:
        os.rename(source, target)
    except OSError:  # out of a folder that was made read-only
        return False
    return True


def _create(target: str, fixture: Fixture) -> None:
    if fixture.entry.kind == "link":
        os.symlink(fixture.read(), target)
    elif fixture.entry.size > _LARGEST_READ:
        shutil.copyfile(fixture.source, target)
        os.chmod(target, fixture.entry.mode)
    else:
        content = fixture.read()
        file = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, fixture.entry.mode)
        try:
            while content:
                content = content[os.write(file, content) :]
            os.fchmod(file, fixture.entry.mode)
        finally:
            os.close(file)
