"""Rebuilds a trial's final workspace from fresh fixtures and its stored changes."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agentgauge.model.trial import FileChange
from agentgauge.support.untrusted_files import open_folder, write_inside


def missing_content(changes: Sequence[FileChange], contents: Mapping[str, bytes]) -> list[str]:
    """The paths that cannot be rebuilt."""
    return [
        change.path
        for change in changes
        if change.after and change.after.kind != "folder" and change.after.digest not in contents
    ]


def rebuild(workspace: Path, changes: Sequence[FileChange], contents: Mapping[str, bytes]) -> Iterator[int]:
    """A run file may come from anywhere, so its paths are trusted no more than an agent's."""
    in_order = sorted(changes, key=lambda change: change.path.split("/"))
    for change in reversed(in_order):
        yield 0
        _clear(workspace, change)
    for change in in_order:
        if entry := change.after:
            yield entry.size
            parent, name = posixpath.split(change.path)
            with open_folder(
                workspace, change.path if entry.kind == "folder" else parent, create=True
            ) as folder:
                if entry.kind == "link":
                    os.symlink(contents[entry.digest], name, dir_fd=folder)
                elif entry.kind == "file":
                    write_inside(workspace, change.path, contents[entry.digest])
                    os.chmod(name, entry.mode & 0o777, dir_fd=folder)


def _clear(workspace: Path, change: FileChange) -> None:
    parent, name = posixpath.split(change.path)
    try:
        with open_folder(workspace, parent) as folder:
            try:
                os.unlink(name, dir_fd=folder)
            except (IsADirectoryError, PermissionError):
                if not (change.after and change.after.kind == "folder"):
                    os.rmdir(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        pass  # the fixtures never held it
