"""File access inside a folder that an agent controls.

Each name is opened relative to its parent without following links, so nothing that the agent leaves or
swaps in can lead outside the folder, and a FIFO is never waited on. Every failure is an `OSError`.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from io import BufferedReader, FileIO
from pathlib import Path

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def _names(path: str) -> list[str]:
    names = [name for name in path.split("/") if name not in ("", ".")]
    if path.startswith("/") or ".." in names or "\0" in path:
        raise PermissionError(errno.EACCES, "outside the workspace", path)
    return names


def resolve_inside(root: Path, path: str) -> str:
    """Where an absolute or relative path leads, relative to `root`: for tools, which may follow links."""
    if "\0" not in path:
        target = os.path.realpath(os.path.join(root, path))
        if target == str(root) or target.startswith(f"{root}/"):
            return target[len(str(root)) + 1 :] or "."
    raise PermissionError(errno.EACCES, "outside the workspace", path)


@contextlib.contextmanager
def open_folder(root: Path, path: str, *, create: bool = False) -> Iterator[int]:
    folder = os.open(root, _FOLDER)
    try:
        for name in _names(path):
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            parent, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def _open(root: Path, path: str, flags: int) -> int:
    *folders, name = _names(path) or ["."]
    with open_folder(root, "/".join(folders), create=bool(flags & os.O_CREAT)) as folder:
        try:
            file = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=folder)
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise OSError(errno.ELOOP, "a symbolic link, which is not followed", path) from None
            raise
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise OSError(errno.EINVAL, "not a regular file", path)
    return file


def open_inside(root: Path, path: str) -> BufferedReader:
    return BufferedReader(FileIO(_open(root, path, os.O_RDONLY)))


def read_inside(root: Path, path: str, limit: int) -> bytes:
    with open_inside(root, path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise OSError(errno.EFBIG, f"larger than the limit of {limit:,} bytes", path)
        return file.read(size)


def write_inside(root: Path, path: str, content: bytes, *, executable: bool | None = None) -> None:
    """Make or replace a file, and the folders that lead to it."""
    with open(_open(root, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
        file.write(content)
        if executable is not None:
            os.fchmod(file.fileno(), 0o755 if executable else 0o644)


def stat_inside(root: Path, path: str) -> os.stat_result:
    """Of the link itself, where the path is one."""
    *folders, name = _names(path) or ["."]
    with open_folder(root, "/".join(folders)) as folder:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
