"""Walks the folders of a task."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

# Left by Python, installers and file browsers, so not part of what the author wrote.
_IGNORED = frozenset({"__pycache__", ".pytest_cache", ".DS_Store", "Thumbs.db"})
# These are usually junk too. But a task may be about them, so only its digest ignores them.
_STRAY_NAMES = (
    *("*~", ".*.sw[a-p]", ".*.kate-swp", "#*#", ".#*", "~$*", ".~lock.*#", "*___jb_*___"),  # editors
    *(".idea", ".ipynb_checkpoints", ".mypy_cache", ".ruff_cache"),  # tools
    *("._*", "__MACOSX", ".localized", ".directory", ".nfs*", ".fuse_hidden*", ".Trash-*"),  # macOS, Linux
    *("desktop.ini", "thumbs.db", "ehthumbs.db", "*:Zone.Identifier"),  # Windows
)
_STRAY = re.compile("|".join(map(fnmatch.translate, _STRAY_NAMES)), re.IGNORECASE)


def is_stray(path: str) -> bool:
    """Whether an editor or the system left this file, or a folder on its relative path."""
    return any(map(_STRAY.match, path.split("/")))


def walk(root: Path, leave_out: Collection[str] = ()) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each entry with its relative path, in a fixed order, a folder before what it holds.

    Links are not followed. `leave_out` holds lower-cased relative paths.
    """
    folders = [""]
    while folders:
        folder = folders.pop()
        for entry in sorted(os.scandir(f"{root}/{folder}"), key=lambda entry: entry.name):
            path = folder + entry.name
            if entry.name not in _IGNORED and path.lower() not in leave_out:
                yield path, entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{path}/")


def files_under(folder: Path | None) -> dict[str, Path]:
    """A folder's files, by their relative paths. A repository's own are left out."""
    found = {}
    for parent, folders, names in os.walk(folder) if folder else ():
        folders[:] = sorted(set(folders) - {"__pycache__", ".git"})
        for name in sorted(names):
            file = Path(parent, name)
            found[Path(os.path.relpath(file, folder)).as_posix()] = file
    return found
