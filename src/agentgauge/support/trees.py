"""Walking folders that a task's author wrote."""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

# Left by Python, installers and file browsers, so not part of what the author wrote.
_LITTER = frozenset({"__pycache__", ".pytest_cache", ".DS_Store", "Thumbs.db"})


def walk(root: Path, leave_out: Collection[str] = ()) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each entry with its relative path, in a fixed order, a folder before what it holds.

    Links are not followed. `leave_out` holds lower-cased relative paths.
    """
    folders = [""]
    while folders:
        folder = folders.pop()
        for entry in sorted(os.scandir(f"{root}/{folder}"), key=lambda entry: entry.name):
            path = folder + entry.name
            if entry.name not in _LITTER and path.lower() not in leave_out:
                yield path, entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{path}/")


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def stream_digest(file: BinaryIO) -> str:
    """The same as `content_digest` of its bytes, in flat memory."""
    digest = hashlib.sha256()
    while chunk := file.read(1 << 16):
        digest.update(chunk)
    return digest.hexdigest()


def file_digest(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return stream_digest(file)
