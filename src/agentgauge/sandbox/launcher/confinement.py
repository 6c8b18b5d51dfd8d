"""Confines a launcher once, and then each process that it starts.

Forking Python for each process would double the cost of a small trial. So a short-lived thread restricts
itself and calls `posix_spawn`. The child can neither inspect nor signal the launcher or that thread: the
launcher is not dumpable, and seccomp refuses their ids.
"""

import _thread
import os
import resource
import socket
from collections.abc import Callable, Sequence

from . import landlock, libc, namespaces, seccomp
from .landlock import READ, READ_DIR, REFER, WRITE, Rules
from .wire import Limits

_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")]
_DEVICE_RIGHTS = landlock.READ_FILE | landlock.WRITE_FILE | landlock.TRUNCATE | landlock.IOCTL_DEV
# Where the folder is the host's, a process may use names that it knows, but not learn others.
_HOST_MEMORY_RIGHTS = _DEVICE_RIGHTS | landlock.MAKE_REG | landlock.REMOVE_FILE


def _widest(paths: Sequence[str], avoided: str) -> set[str]:
    """For each path, its highest ancestor that does not hold `avoided`."""
    widest = set()
    for path in paths:
        shared = os.path.commonpath([path, avoided]).rstrip("/").count("/") + 1
        widest.add("/".join(path.split("/")[: shared + 1]))
    return widest


def _cap(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (limit, limit))


class Confinement:
    """Two layers of Landlock apply: the launcher's, and one for each process.

    The first scopes signals, so that the processes of one role may signal each other. Unless the launcher is
    `flexible` (can grant hidden paths), it also holds the detailed read rules, and the second needs only few.
    """

    def __init__(self, limits: Limits, shielded: Sequence[int], *, flexible: bool) -> None:
        self._limits = limits
        self._handled = landlock.known_rights(limits.abi)
        self._leftovers = None
        own_memory = False
        if limits.namespaces:
            host_memory = os.stat(namespaces.SHARED_MEMORY).st_dev
            writable = [limits.work_dir, *limits.write]
            namespaces.enter_for_launcher(writable, [*writable, *limits.read], limits.memory_mb)
            own_memory = os.stat(namespaces.SHARED_MEMORY).st_dev != host_memory
            self._leftovers = namespaces.Leftovers()
        self._work_dir = os.open(limits.work_dir, os.O_PATH)

        self._rules = Rules(self._handled)
        self._allow(self._rules, limits.read if flexible else _widest(limits.read, limits.work_dir))
        self._rules.allow([namespaces.SHARED_MEMORY], WRITE if own_memory else _HOST_MEMORY_RIGHTS)
        first = Rules(self._handled & (READ | REFER))
        self._allow(first, ["/"] if flexible else [*limits.read, limits.work_dir, namespaces.SHARED_MEMORY])
        first.allow(["/"], REFER)

        _cap(resource.RLIMIT_FSIZE, limits.file_size_mb << 20)
        _cap(resource.RLIMIT_CORE, 0)
        libc.drop_privileges()
        landlock.restrict_thread(first.ruleset(scoped=limits.abi >= landlock.ABI_SCOPES))
        first.close()
        if seccomp.AVAILABLE:
            loopback = [socket.AF_INET, socket.AF_INET6] if limits.namespaces else []
            seccomp.filter_launcher(
                [*shielded, os.getpid()],
                families=None if limits.network else loopback,
                datagrams=limits.abi >= landlock.ABI_UNIX,
                truncation=limits.abi >= landlock.ABI_TRUNCATE,
            )

    def _allow(self, rules: Rules, read: Sequence[str] | set[str]) -> None:
        rules.allow(read, READ)
        rules.allow(self._limits.listed, READ_DIR)
        rules.allow(self._limits.write, WRITE)
        rules.allow(_DEVICES, _DEVICE_RIGHTS)

    def is_stale(self) -> bool:
        """The work folder was removed and made again, so rules and mounts hold the wrong one."""
        return not os.path.samestat(os.fstat(self._work_dir), os.stat(self._limits.work_dir))

    def has_leftovers(self) -> bool:
        return self._leftovers is not None and self._leftovers.exist()

    def spawn(self, start: Callable[[], int], root: str, read: Sequence[str]) -> int:
        """Call `start` in a thread that may write under `root` alone."""
        own = Rules(self._handled)
        try:
            own.allow([root], WRITE)
            own.allow(read, READ)
            ruleset = own.ruleset(self._rules.packed)
        finally:
            own.close()
        results: list[int | Exception] = []
        done = _thread.allocate_lock()

        def confined() -> None:
            try:
                landlock.restrict_thread(ruleset)
                if seccomp.AVAILABLE:
                    seccomp.filter_spawning_thread(_thread.get_native_id(), ask_to_connect=False)
                results.append(start())
            except Exception as error:
                results.append(error)
            finally:
                done.release()

        done.acquire()
        _thread.start_new_thread(confined, ())
        done.acquire()
        if isinstance(results[0], Exception):
            raise results[0]
        return results[0]
