"""A private /proc and /dev/shm for systems without namespaces.

Landlock denies the files in both folders, and the supervisor opens them on the trial's behalf. So a call that
gets past the supervisor gains nothing.
"""

import contextlib
import os
import re

from . import descendants
from .calls import Call

# For each call, the positions of its path arguments. The `at` forms have a folder descriptor before each.
SHARED_MEMORY_CALLS = {"link": (0, 1), "linkat": (1, 3), "unlink": (0,), "unlinkat": (1,)}

_SHARED_MEMORY_FILE = re.compile(rb"/dev/shm/([^/]+)")
_PROCESS_FILE = re.compile(r"/proc/(\d+)(?:/task/\d+)?/(.+)")
# What `ps` and `df` need of other processes. /proc/mounts and /proc/net resolve to the launcher's own.
_PUBLIC = re.compile(r"stat|statm|status|comm|cgroup|mounts|mountinfo|net/.+")


def open_proc_file(real_path: str, pinned: str) -> int | None:
    """A descriptor for a file under /proc, or None if it would reveal a process of another trial or role."""
    if found := _PROCESS_FILE.fullmatch(real_path):
        # Until it calls exec, a new process shares the launcher's memory.
        is_own = found[2] != "mem" and descendants.is_below(int(found[1]), os.getpid())
        if not (is_own or _PUBLIC.fullmatch(found[2])):
            return None
    return os.open(pinned, os.O_RDONLY | os.O_NONBLOCK)


def _shared_memory_folder(call: Call) -> int:
    """The trial's replacement for /dev/shm. It is not followed if the trial has made it a link."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(f"{call.root}shm")
    return call.keep(os.open(f"{call.root}shm", os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW))


def open_shared_memory(call: Call, path: bytes, flags: int) -> int | None:
    """A descriptor for the trial's own file of that name, or None if the path is not in /dev/shm."""
    if not (found := _SHARED_MEMORY_FILE.fullmatch(path)):
        return None
    flags = flags & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND)
    flags |= os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    return os.open(found[1], flags, 0o600, dir_fd=_shared_memory_folder(call))


def link_or_unlink(call: Call, name: str) -> None:
    """`sem_open` makes a file under a temporary name, links it to the real one, and unlinks the first."""
    paths = list(map(call.string_or_empty, SHARED_MEMORY_CALLS[name]))
    names = [found[1] for path in paths if (found := _SHARED_MEMORY_FILE.fullmatch(path))]
    if len(names) < len(paths):
        return call.proceed()
    folder = _shared_memory_folder(call)
    if len(names) == 1:
        os.unlink(names[0], dir_fd=folder)
    else:
        os.link(names[0], names[1], src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    return call.answer()
