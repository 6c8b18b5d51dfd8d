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
from .landlock import READ, READ_DIR, WRITE, Rules
from .private_ipc import SYSTEM_V_CALLS
from .supervisor import Supervisor
from .wire import Limits

_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")]
_DEVICE_RIGHTS = landlock.READ_FILE | landlock.WRITE_FILE | landlock.TRUNCATE | landlock.IOCTL_DEV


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


class ProcessConfiner:
    """Applies two layers of Landlock: one for the launcher, and one for each process.

    The first has the detailed rules and scopes signals, so that the processes of one role can signal each
    other. The second then needs only a few rules, which exclude other trials. A `flexible` launcher can grant
    hidden paths to a process, so there the detailed rules are in the second layer.
    """

    def __init__(self, limits: Limits, protected: Sequence[int], *, flexible: bool) -> None:
        self._limits = limits
        self._handled = landlock.known_rights(limits.abi)
        self._leftovers: namespaces.SharedMemoryState | None = None
        self._supervisor: Supervisor | None = None
        self._listener: int | None = None
        writable = [*limits.write, *self._enter_namespaces()]
        read = limits.read
        if limits.namespaces and not flexible:
            namespaces.mask(limits.masks)
            read = limits.read_if_masked
        self._emulated = limits.supervisor and not limits.namespaces  # see private_files.py
        listed = limits.listed
        self._work_dir = os.open(limits.work_dir, os.O_PATH)

        detailed, broad = Rules(self._handled), Rules(self._handled)
        if self._emulated:
            read, listed = [path for path in read if path != "/proc"], [*listed, "/proc"]
            detailed.allow([] if flexible else ["/proc"], READ)  # for the launcher itself
        detailed.allow(read, READ)
        detailed.allow(listed, READ_DIR)
        detailed.allow(writable, WRITE)
        detailed.allow(_DEVICES, _DEVICE_RIGHTS)
        for rules in (detailed, broad):  # a rule belongs to a file, so it holds wherever that is mounted
            rules.allow(limits.stand_ins.values(), landlock.READ_FILE)
        if flexible:
            first, self._rules = broad, detailed
            broad.allow(["/"], WRITE)
        else:
            first, self._rules = detailed, broad
            detailed.allow([limits.work_dir], WRITE)
            granted = [*read, *writable, *_DEVICES]
            broad.allow(_widest(granted, limits.work_dir), WRITE)
            broad.allow(listed, READ_DIR)

        _cap(resource.RLIMIT_FSIZE, limits.file_size_mb << 20)
        _cap(resource.RLIMIT_CORE, 0)
        libc.drop_capabilities()
        libc.forbid_inspection()
        landlock.restrict_thread(first.ruleset(scoped=limits.abi >= landlock.ABI_SCOPES))
        first.close()
        if limits.seccomp:
            self._filter([*protected, os.getpid()], writable)

    def _enter_namespaces(self) -> list[str]:
        """Enter the namespaces if they are available, and return the folders that are now private."""
        limits = self._limits
        if not limits.namespaces:
            return []
        size = limits.memory_mb if limits.shared_memory else 0
        namespaces.enter_for_launcher([limits.work_dir, *limits.write], size)
        namespaces.show_stand_ins(limits.stand_ins)
        self._leftovers = namespaces.SharedMemoryState()
        return [namespaces.SHARED_MEMORY] if size else []

    def _start_supervisor(self, writable: Sequence[str]) -> Supervisor:
        limits = self._limits
        return Supervisor(
            [*writable, "/dev/pts"] if limits.namespaces else writable,
            limits.stand_ins,
            opens=self._emulated,
            shared_memory=limits.shared_memory,
            connections=limits.connections and (limits.abi < landlock.ABI_UNIX or limits.ports_only),
            ports_only=limits.ports_only,
            abstract=limits.abi >= landlock.ABI_SCOPES,
        )

    def _filter(self, protected: list[int], writable: Sequence[str]) -> None:
        limits = self._limits
        if limits.supervisor:
            self._supervisor = self._start_supervisor(writable)
            protected.append(self._supervisor.thread)
            # One filter for all processes is cheaper, but would hold up this thread whenever it opens a file.
            if not self._emulated:
                self._listener = seccomp.filter_thread(self._supervisor.thread, self._supervisor.calls)
        unix: Sequence[int] | None = None
        if limits.abi < landlock.ABI_UNIX:
            unix = seccomp.CONNECTED_TYPES if limits.connections else ()
        loopback = [socket.AF_INET, socket.AF_INET6] if limits.namespaces else []
        families = None if limits.network else loopback
        seccomp.filter_launcher(
            protected,
            families=families,
            tcp=limits.ports_only,
            unix=unix,
            truncation=limits.abi >= landlock.ABI_TRUNCATE,
            supervised=limits.supervisor,
            unavailable=() if limits.supervisor or limits.namespaces else SYSTEM_V_CALLS,
        )

    def open_ports(self, ports: Sequence[int]) -> None:
        if self._supervisor:
            self._supervisor.ports = ports

    def is_stale(self) -> bool:
        """Whether the work folder was recreated, so that rules and mounts point at the old one."""
        return not os.path.samestat(os.fstat(self._work_dir), os.stat(self._limits.work_dir))

    def has_leftovers(self) -> bool:
        if self._supervisor and (self._supervisor.busy or self._supervisor.ipc.has_objects()):
            return True
        return bool(self._leftovers and self._leftovers.exist())

    def remove_ipc_objects(self) -> None:
        if self._supervisor:
            self._supervisor.ipc.remove_all()

    def _filter_thread(self, root: str) -> None:
        supervisor, listener = self._supervisor, self._listener
        if supervisor and listener is None:
            listener = seccomp.filter_thread(_thread.get_native_id(), supervisor.calls)
        else:
            seccomp.filter_thread(_thread.get_native_id())
        if supervisor and listener is not None:
            supervisor.watch(listener, os.path.realpath(root))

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
                if self._limits.seccomp:
                    self._filter_thread(root)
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
