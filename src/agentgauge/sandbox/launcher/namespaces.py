"""Extra isolation from namespaces, where the system allows them. Landlock works without them."""

import fcntl
import os
import signal
import socket
import struct
from collections.abc import Iterable, Mapping

from .libc import call

_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
_NEW_PIDS = 0x20000000
_NOSUID, _NODEV, _BIND, _RECURSIVE, _SLAVE = 2, 4, 0x1000, 0x4000, 0x80000
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
SHARED_MEMORY = "/dev/shm"


def enter_for_run(*, network: bool) -> None:
    """Enter a user namespace in order to mount, and a network namespace if the network is off."""
    user, group = os.geteuid(), os.getegid()
    if user != 0:
        call("unshare", _NEW_USER)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    if not network:
        call("unshare", _NEW_NETWORK)
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def continue_as_init() -> None:
    """Fork, and return only in the child, which is process 1 of a new PID namespace."""
    call("unshare", _NEW_PIDS)
    if child := os.fork():
        signal.set_wakeup_fd(-1)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        os._exit(bool(os.waitpid(child, 0)[1]))


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


def _change(path: str, flags: int, *, add: int = 0, remove: int = 0) -> None:
    attributes = struct.pack("QQQQ", add, remove, 0, 0)
    call("syscall", _MOUNT_SETATTR, _AT_CWD, os.fsencode(path), flags, attributes, len(attributes))


def enter_for_launcher(writable: Iterable[str], shared_memory_mb: int) -> None:
    """Mount a private /proc, /dev/pts and /dev/shm, and make all but `writable` read-only to stop `chmod`."""
    call("unshare", _NEW_MOUNTS | _NEW_IPC)
    _mount("none", "/", flags=_RECURSIVE | _SLAVE)
    _mount("proc", "/proc", "proc", _NOSUID | _NODEV)
    open_to_writes = [
        path for path in writable if os.path.exists(path) and not os.statvfs(path).f_flag & os.ST_RDONLY
    ]
    for path in open_to_writes:
        _mount(path, path, flags=_BIND | _RECURSIVE)
    _change("/", _AT_RECURSIVE, add=_READ_ONLY)
    for path in open_to_writes:
        _change(path, 0, remove=_READ_ONLY)
    if shared_memory_mb:
        _mount("tmpfs", SHARED_MEMORY, "tmpfs", _NOSUID | _NODEV, f"size={shared_memory_mb}m")
    _mount("devpts", "/dev/pts", "devpts", _NOSUID, "newinstance,ptmxmode=0666,mode=0620")
    _mount("/dev/pts/ptmx", "/dev/ptmx", flags=_BIND)


def mask(paths: Iterable[str]) -> None:
    """Cover each path with something that cannot be opened."""
    for path in paths:
        if os.path.isdir(path):
            _mount("tmpfs", path, "tmpfs", _READ_ONLY, "mode=0")
        elif os.path.exists(path):
            _mount(os.devnull, path, flags=_BIND)
            _change(path, 0, add=_NODEV)


def show_stand_ins(stand_ins: Mapping[str, str]) -> None:
    for path, stand_in in stand_ins.items():
        if os.path.isfile(path):
            _mount(stand_in, path, flags=_BIND)


class SharedMemoryState:
    """Tells whether a trial left anything in shared memory, where the next trial would see it."""

    def __init__(self) -> None:
        tables = (f"/proc/sysvipc/{name}" for name in ("shm", "msg", "sem"))
        self._tables = [os.open(path, os.O_RDONLY) for path in tables if os.path.exists(path)]
        self._at_first = self._state()

    def _state(self) -> tuple[object, ...]:
        folder = os.stat(SHARED_MEMORY)
        return folder.st_size, folder.st_mode, [os.pread(table, 512, 0) for table in self._tables]

    def exist(self) -> bool:
        return self._state() != self._at_first
