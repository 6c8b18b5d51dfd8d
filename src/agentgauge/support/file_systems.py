"""Detects a path's file system, and whether another machine is using the path."""

import json
import os
import re
import socket
from pathlib import Path

_MOUNTS = Path("/proc/self/mountinfo")
_ESCAPE = re.compile(r"\\([0-7]{3})")
_SHARED = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs", "vboxsf", "fuse", "afs", "ceph", "lustre", "gpfs"}
    | {"beegfs", "wekafs", "gfs2", "ocfs2"}
)


def file_system_of(path: Path) -> str | None:
    """As `mount` names it, such as ext4 or nfs4. None where the system does not say."""
    try:
        lines = os.fsdecode(_MOUNTS.read_bytes()).splitlines()
    except OSError:
        return None
    place, found, kind = Path(os.path.realpath(path)), "", None
    for line in lines:
        before, _, after = line.partition(" - ")
        folder = _ESCAPE.sub(lambda code: chr(int(code[1], 8)), before.split(" ")[4])
        if len(folder) >= len(found) and place.is_relative_to(folder):
            found, kind = folder, after.split(" ")[0]
    return kind


def is_shared(path: Path) -> bool:
    """Whether it is a network file system, where locks and shared memory may not reach other machines."""
    kind = file_system_of(path) or ""
    return kind.partition(".")[0] in _SHARED


def host_mark(path: Path) -> bytes:
    """The content of a lock file, which names the machine that holds the lock."""
    return json.dumps({"host": socket.gethostname(), "shared": is_shared(path)}).encode()


def other_host(mark: bytes, path: Path) -> str | None:
    """The machine that wrote the mark, if it is another one and may still be using `path`."""
    try:
        left = json.loads(mark)
        host, shared = str(left["host"]), left["shared"]
    except (ValueError, LookupError, TypeError):
        return None
    return host if host != socket.gethostname() and (shared or is_shared(path)) else None
