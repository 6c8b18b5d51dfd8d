"""Packs files and objects for another machine, where their paths differ."""

import io
import os
import pickle
import tarfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from agentgauge.model.errors import UsageError
from agentgauge.sandbox.grants import agent_file_grants
from agentgauge.sandbox.installs import is_install
from agentgauge.support.trees import walk
from agentgauge.trial.setup import RunSetup

MAX_PROJECT_BYTES = 1 << 30
_COPIED_AS_LINKS = frozenset({"fixtures", "files"})  # the folders that are laid in a workspace


def pack(
    root: Path,
    parts: Iterable[Path] = (),
    leave_out: Callable[[Path], bool] = lambda path: False,
    followed: Iterable[Path] = (),
) -> bytes:
    """An archive of `root`, or of those parts of it, with the targets of the `followed` links."""

    def keep(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        wanted = member.isfile() or member.isdir() or member.issym() or member.islnk()
        return member if wanted and not leave_out(root / member.name) else None

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for part in parts or [root]:
            archive.add(f"{part}/." if part.is_dir() else part, os.path.relpath(part, root), filter=keep)
        for link in followed:
            archive.add(link.resolve(), os.path.relpath(link, root))
    return buffer.getvalue()


def pack_task(folder: Path) -> bytes:
    """An archive of a task, with what its links lead to elsewhere, such as tests that several tasks share."""
    real = folder.resolve()
    shared = [
        folder / path
        for path, entry in walk(folder)
        if entry.is_symlink()
        and _COPIED_AS_LINKS.isdisjoint(path.lower().split("/")[:-1])
        and os.path.exists(entry)
        and not (target := Path(entry).resolve()).is_relative_to(real)
        and not real.is_relative_to(target)
    ]
    return pack(folder, leave_out=shared.__contains__, followed=shared)


def unpack(archive: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if archive:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="tar")


def pack_project(setup: RunSetup) -> bytes:
    """An archive of what the agent may read of the project, less what belongs to this machine."""
    root = setup.sandbox.project_root
    readable = map(Path, agent_file_grants(setup.sandbox).read)
    parts = [path for path in readable if path.is_relative_to(root)]
    parts = [
        path for path in parts if not any(is_install(str(root / up)) for up in path.relative_to(root).parents)
    ]
    size = 0

    def leave_out(path: Path) -> bool:
        nonlocal size
        if path.name == "__pycache__" or is_install(str(path)):
            return True
        size += path.lstat().st_size
        if size > MAX_PROJECT_BYTES:
            raise UsageError(
                f"the agent's files in {root} are over {MAX_PROJECT_BYTES >> 30} GB; give the agent a "
                "folder of its own, or leave files out with `confinement.deny`"
            )
        return False

    return pack(root, parts, leave_out) if parts else b""


def pickle_portable(value: object, places: Mapping[Path, str]) -> bytes:
    """Pickle the value, storing each path under one of `places` relative to that place's name."""

    class Freezer(pickle.Pickler):
        def persistent_id(self, part: Any) -> tuple[str, str] | None:
            if isinstance(part, Path):
                for place, name in places.items():
                    if part.is_relative_to(place):
                        return name, str(part.relative_to(place))
            return None

    buffer = io.BytesIO()
    Freezer(buffer).dump(value)
    return buffer.getvalue()


def unpickle_portable(frozen: bytes, root: Path) -> Any:
    """Unpickle, resolving each place's name to a folder under `root`."""

    class Thawer(pickle.Unpickler):
        def persistent_load(self, place: tuple[str, str]) -> Path:
            return root.joinpath(*place)

    return Thawer(io.BytesIO(frozen)).load()
