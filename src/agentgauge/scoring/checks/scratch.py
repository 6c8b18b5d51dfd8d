"""A check's temporary folder in the sandbox, and copies of the workspace."""

import asyncio
import contextlib
import errno
import os
import secrets
import shutil
import stat
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

from agentgauge.model.process import Box, Role
from agentgauge.support.pacing import paced
from agentgauge.support.untrusted_files import open_folder, open_inside, write_inside

MAX_COPY_BYTES = 2 << 30

# By path in the workspace: a file of the task, the content itself, or None to leave the path out.
Overlay = Mapping[str, Path | bytes | None]


@contextlib.asynccontextmanager
async def scratch_folder(box: Box) -> AsyncIterator[Path]:
    """On exit, the folder is removed and the check's processes are killed."""
    folder = box.root / f"check-{secrets.token_hex(6)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        await box.stop(Role.CHECK)
        with contextlib.suppress(RecursionError):  # what is too deep for Python goes with the sandbox
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


@contextlib.asynccontextmanager
async def workspace_copy(box: Box, target: Path, overlay: Overlay) -> AsyncIterator[Path]:
    """Raises `OSError` on entry if the agent's files cannot be copied."""
    assert box.fixtures
    fixtures: set[str] = set()
    others: dict[str, os.stat_result] = {}
    await paced(_classify(box, overlay, fixtures, others))
    async with box.fixtures.copied(fixtures, target):
        await paced(_copy_rest(box.workspace, target, others, overlay))
        yield target
        await box.stop(Role.CHECK)


def _classify(
    box: Box, overlay: Overlay, fixtures: set[str], others: dict[str, os.stat_result]
) -> Iterator[int]:
    """Splits the paths to copy into unchanged `fixtures` and `others`. Folders come before their content."""
    assert box.fixtures
    needed_folders = {
        str(parent) for path, source in overlay.items() if source is not None for parent in Path(path).parents
    }
    pending, size = [""], 0
    while pending:
        parent = pending.pop()
        with open_folder(box.workspace, parent) as folder:
            for name in os.listdir(folder):
                yield 0
                path = parent + name
                # Planted bytecode could replace a test's source.
                if path in overlay or name == "__pycache__":
                    continue
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if (size := size + status.st_size) > MAX_COPY_BYTES:
                    raise OSError(errno.EFBIG, f"larger than the limit of {MAX_COPY_BYTES >> 30} GB")
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{path}/")
                elif path in needed_folders:
                    continue
                if box.fixtures.is_fixture(path, status):
                    fixtures.add(path)
                else:
                    others[path] = status


def _copy_rest(
    workspace: Path, target: Path, others: Mapping[str, os.stat_result], overlay: Overlay
) -> Iterator[int]:
    for path, status in others.items():
        yield status.st_size
        if stat.S_ISDIR(status.st_mode):
            (target / path).mkdir()
        elif stat.S_ISLNK(status.st_mode):
            (target / path).symlink_to(os.readlink(workspace / path))
        elif stat.S_ISREG(status.st_mode):
            _copy_file(workspace, path, target / path, status)
    for path, source in overlay.items():
        yield source.stat().st_size if isinstance(source, Path) else 0
        if isinstance(source, Path):
            write_inside(target, path, source.read_bytes(), executable=bool(source.stat().st_mode & 0o100))
        elif source is not None:
            write_inside(target, path, source)


def _copy_file(workspace: Path, path: str, copy: Path, status: os.stat_result) -> None:
    with open_inside(workspace, path) as original, copy.open("xb") as file:
        shutil.copyfileobj(original, file)
    copy.chmod(status.st_mode & 0o777)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
