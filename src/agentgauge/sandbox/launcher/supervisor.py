"""A launcher thread that handles the system calls which Landlock cannot restrict.

It makes each call itself, on copies of the arguments. Checking a call and letting it proceed would be a race,
since the caller could change the arguments in between.
"""

import _thread
import contextlib
import errno
import os
import select
import socket
import struct
from collections.abc import Mapping, Sequence

from . import libc, private_files, seccomp
from .calls import AT_CWD, Call, copy_descriptor
from .metadata import SIGNATURES, change_metadata
from .private_ipc import SYSTEM_V_CALLS, PrivateIpc

_LONGEST_ADDRESS = 128
_UNIX, _INET, _NETLINK = (struct.pack("H", family) for family in (socket.AF_UNIX, socket.AF_INET, 16))


class Supervisor:
    def __init__(
        self,
        folders: Sequence[str],
        stand_ins: Mapping[str, str],
        *,
        opens: bool,
        shared_memory: bool,
        connections: bool,
        abstract: bool,
        ports_only: bool,
    ) -> None:
        """`folders` are writable in every trial.

        With `opens`, it serves /proc, System V IPC, `stand_ins` for hidden files and, if asked, /dev/shm.
        With `connections`, a trial reaches only its own Unix sockets, and `abstract` ones if said so.
        With `ports_only`, it reaches only `ports` of 127.0.0.1, and cannot listen for TCP.
        """
        self._folders, self._stand_ins, self._abstract = folders, stand_ins, abstract
        self._writable: dict[int, tuple[str, ...]] = {}  # by listener
        self._connecting: dict[int, Call] = {}  # by socket
        self._poll = select.epoll()
        self.calls: tuple[str, ...] = tuple(SIGNATURES)
        self.ipc = PrivateIpc()
        if connections:
            self.calls += ("connect",)
        self._ports_only, self._shared_memory = ports_only, shared_memory
        self.ports: Sequence[int] = ()
        if ports_only:
            self.calls += ("listen",)
        if opens:
            self.calls += ("open", "openat", *(private_files.SHARED_MEMORY_CALLS if shared_memory else ()))
            self.calls += SYSTEM_V_CALLS
            libc.use_one_heap()
        self.busy = False
        self.thread = 0
        started = _thread.allocate_lock()
        started.acquire()
        _thread.start_new_thread(self._serve, (started,))
        started.acquire()

    def watch(self, listener: int, root: str) -> None:
        """Answers the listener's calls from now on for the trial in `root`."""
        is_new = listener not in self._writable
        self._writable[listener] = tuple(f"{folder}/" for folder in (root, *self._folders))
        if is_new:
            self._poll.register(listener, select.EPOLLIN)

    def _serve(self, started: _thread.LockType) -> None:
        self.thread = _thread.get_native_id()
        started.release()
        while True:
            ((descriptor, events),) = self._poll.poll(maxevents=1)
            if descriptor in self._connecting:
                self._finish_connecting(descriptor)
            elif events & select.EPOLLIN:
                self._receive(descriptor)
            else:  # every process under that filter has ended
                for waiting in [key for key, call in self._connecting.items() if call.listener == descriptor]:
                    self._finish_connecting(waiting)
                del self._writable[descriptor]
                self._poll.unregister(descriptor)
                os.close(descriptor)

    def _receive(self, listener: int) -> None:
        try:
            call = Call(listener, self._writable[listener])
        except OSError:  # the caller has gone
            return
        name = seccomp.NAMES[call.number]
        try:
            if name == "connect":
                self._connect(call)
            elif name == "listen":
                self._listen(call)
            elif name in SIGNATURES:
                change_metadata(call)
            elif name in SYSTEM_V_CALLS:
                self.ipc.system_v(call, name)
            elif name in private_files.SHARED_MEMORY_CALLS:
                private_files.link_or_unlink(call, name)
            else:
                self._open(call, has_start=name == "openat")
        except Exception as error:  # bad arguments must not kill this thread, which later trials need too
            call.answer(error=getattr(error, "errno", None) or errno.EINVAL)
        finally:
            call.close()

    def _open(self, call: Call, *, has_start: bool) -> None:
        """Opens a private file or a stand-in for the caller. Any other file is left to Landlock."""
        start, argument = (call.integer(0), 1) if has_start else (AT_CWD, 0)
        path, flags = call.string_or_empty(argument), call.integer(argument + 1)
        descriptor = private_files.open_shared_memory(call, path, flags) if self._shared_memory else None
        if descriptor is None and path and not flags & os.O_ACCMODE:
            with contextlib.suppress(OSError):
                real = os.readlink(pinned := call.pin(path, start))
                if real in self._stand_ins:
                    descriptor = os.open(self._stand_ins[real], os.O_RDONLY)
                elif real.startswith("/proc/"):
                    descriptor = private_files.open_proc_file(real, pinned)
        if descriptor is None:
            call.proceed()
        else:
            call.answer_with_file(call.keep(descriptor), flags)

    def _listen(self, call: Call) -> None:
        with socket.socket(fileno=os.dup(call.keep(copy_descriptor(call.thread, call.integer(0))))) as own:
            if own.family != socket.AF_UNIX:
                raise PermissionError(errno.EACCES, "")
            own.listen(call.integer(1))
        call.answer()

    def _checked_address(self, call: Call) -> bytes:
        address = call.memory(1, min(call.arguments[2] & 0xFFFFFFFF, _LONGEST_ADDRESS))
        if not address.startswith(_UNIX):
            allowed = tuple(_INET + struct.pack("!H4B", port, 127, 0, 0, 1) for port in self.ports)
            if self._ports_only and not address.startswith((*allowed, _NETLINK)):
                raise PermissionError(errno.EACCES, "")
            return address
        if not (name := address[len(_UNIX) :].partition(b"\0")[0]):
            if self._abstract:
                return address
            raise PermissionError(errno.EACCES, "")
        pinned = call.pin(name)
        call.require_writable(os.readlink(pinned))
        return _UNIX + pinned.encode()

    def _connect(self, call: Call) -> None:
        descriptor = call.keep(copy_descriptor(call.thread, call.integer(0)))
        address = self._checked_address(call)
        blocking = os.get_blocking(descriptor)
        # A local server accepts soon; a distant one must not hold up the trial's other calls.
        deferred = blocking and not address.startswith(_UNIX)
        os.set_blocking(descriptor, blocking and not deferred)
        self.busy = True
        try:
            libc.call("connect", descriptor, address, len(address))
        except OSError as error:
            if not (deferred and error.errno in (errno.EINPROGRESS, errno.EALREADY)):
                raise
            self._connecting[kept := os.dup(descriptor)] = call
            self._poll.register(kept, select.EPOLLOUT)
            return
        finally:
            self.busy = False
            os.set_blocking(descriptor, blocking)
        call.answer()

    def _finish_connecting(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)
        with socket.socket(fileno=descriptor) as connected:
            error = connected.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            self._connecting.pop(descriptor).answer(error=error)
