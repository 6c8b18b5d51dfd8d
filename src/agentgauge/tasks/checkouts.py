"""Fixtures that are a git tree, whose objects the tasks of a suite share.

The store is a folder of packs with no commit in it. Each tree is checked out once, into the cache, as a
repository of a single commit, so that the agent has `git diff` and no history.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from agentgauge.support.cache import built_once, cache_folder
from agentgauge.support.digests import data_digest, file_digest
from agentgauge.support.git import WITHOUT_CONFIG, git, joined_names, split_names
from agentgauge.support.temporary import DRAFTS, TemporaryFolder
from agentgauge.support.trees import is_stray, walk
from agentgauge.support.untrusted_files import write_inside

_COMMITTER = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "task"), ("EMAIL", "task@agentgauge.invalid"), ("DATE", "2000-01-01T00:00Z"))
}
own_git = partial(git, env=WITHOUT_CONFIG | _COMMITTER)


def checkouts_folder() -> Path:
    """One task's checkout holds the answer to an earlier task, so agents must not read this."""
    return cache_folder("checkouts")


def _borrow(folder: Path, store: Path, tree: str) -> Path:
    """Make an empty repository that reads the store's objects. Removing the file given back ends that."""
    object_format = "sha256" if len(tree) == 64 else "sha1"
    own_git(folder, "init", "--template=", "--initial-branch=main", f"--object-format={object_format}")
    alternates = folder / ".git/objects/info/alternates"
    alternates.write_bytes(os.fsencode(store.resolve()) + b"\n")
    return alternates


def store_tree(repository: Path, tree: str, store: Path) -> None:
    """Add a pack of the tree's objects that the store lacks."""
    (store / "pack").mkdir(parents=True, exist_ok=True)
    needed = git(repository, "rev-list", "--objects", "--stdin", given=f"{tree}\n".encode())
    with TemporaryFolder(DRAFTS, store) as scratch:
        _borrow(scratch.path, store, tree)
        held = set(own_git(scratch.path, "cat-file", "--batch-all-objects", "--batch-check").split())
        if new := [line for line in needed.splitlines(keepends=True) if line.split()[0] not in held]:
            # Through a pipe, since git would write its temporary files into the user's repository.
            pack = git(repository, "pack-objects", "--stdout", "--delta-base-offset", given=b"".join(new))
            own_git(scratch.path, "index-pack", "--stdin", given=pack)
            for suffix in ("pack", "idx"):  # git sees a pack once its index is there
                for file in scratch.path.glob(f".git/objects/pack/*.{suffix}"):
                    file.replace(store / "pack" / file.name)


def check_out(store: Path, tree: str, overlay: Path | None = None) -> Path:
    """The folder of the tree with `overlay` laid over it. Its name is a digest of both."""
    entries = walk(overlay) if overlay else ()
    files = {path: Path(entry) for path, entry in entries if entry.is_file() and not is_stray(path)}
    listing = {path: [file_digest(str(file)), _is_executable(file)] for path, file in files.items()}
    folder = checkouts_folder() / data_digest([tree, listing])
    return built_once(folder, lambda empty: _fill(empty, store, tree, files))


def _is_executable(file: Path) -> bool:
    return bool(file.stat().st_mode & 0o100)


def _fill(folder: Path, store: Path, tree: str, overlay: dict[str, Path]) -> None:
    alternates = _borrow(folder, store, tree)
    own_git(folder, "read-tree", tree)
    _write_files(folder, skipped=overlay)
    for path, file in overlay.items():
        write_inside(folder, path, file.read_bytes(), executable=_is_executable(file))
    own_git(folder, "update-index", "--add", "-z", "--stdin", given=joined_names(overlay))
    whole = own_git(folder, "write-tree").decode().strip()
    commit = own_git(folder, "commit-tree", "-m", "Start", whole).decode().strip()
    own_git(folder, "update-ref", "HEAD", commit)
    own_git(folder, "repack", "-a", "-d", "-n", "--window=0")
    alternates.unlink()
    shutil.rmtree(folder / ".git/logs", ignore_errors=True)


def _write_files(folder: Path, skipped: Iterable[str]) -> None:
    """Write the index's files. One that another checkout has too becomes a hard link, and takes no room."""
    shared = checkouts_folder() / "files"
    shared.mkdir(exist_ok=True)
    rows = (row.split("\t", 1) for row in split_names(own_git(folder, "ls-files", "--stage", "-z")))
    entries = {path: entry for entry, path in rows}
    for path in skipped:
        entries.pop(path, None)
    unwritten = {}
    for path, entry in entries.items():
        twin = shared / data_digest([entry, path]) if entry.startswith("100") else None
        if twin and twin.exists():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            os.link(twin, folder / path)
        else:
            unwritten[path] = twin
    own_git(folder, "checkout-index", "-z", "--stdin", given=joined_names(unwritten))
    for path, twin in unwritten.items():
        if twin:
            with contextlib.suppress(OSError):  # another process was first, or the disk has no hard links
                os.link(folder / path, twin)
