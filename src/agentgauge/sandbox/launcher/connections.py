"""Keeps the host's Unix sockets out of reach on kernels whose Landlock cannot.

Seccomp hands each `connect` to a thread of the launcher, which makes the call itself, on a copy of the socket
and of the address. Letting the caller proceed after a look would not do: it could change either meanwhile.
"""

import _thread
import contextlib
import errno
import fcntl
import os
import select
import socket
import struct
from collections.abc import Sequence

from .libc import call

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("QIIiIQ6Q")  # id, thread, flags, call, architecture, address, arguments
_PIDFD_GETFD = 438
_LONGEST_ADDRESS = 128
_UNIX = struct.pack("H", socket.AF_UNIX)

_Request = tuple[int, int]  # the listener, and the notification's id


def copy_descriptor(thread: int, descriptor: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        process = os.pidfd_open(next(int(line[5:]) for line in status if line.startswith(b"Tgid:")))
    try:
        return call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def _answer(request: _Request, number: int) -> None:
    with contextlib.suppress(OSError):  # the caller has gone
        fcntl.ioctl(request[0], _SEND, struct.pack("QqiI", request[1], 0, -number, 0))


class Connections:
    def __init__(self, folders: Sequence[str], *, abstract: bool) -> None:
        """Sockets under `folders` and the trial's root may be reached, and abstract ones if said so."""
        self._folders, self._abstract = folders, abstract
        self._roots: dict[int, str] = {}  # by listener
        self._waiting: dict[int, _Request] = {}  # by socket
        self._poll = select.epoll()
        self.busy = False
        self.thread = 0
        started = _thread.allocate_lock()
        started.acquire()
        _thread.start_new_thread(self._serve, (started,))
        started.acquire()

    def watch(self, listener: int, root: str) -> None:
        self._roots[listener] = root
        self._poll.register(listener, select.EPOLLIN)

    def _serve(self, started: _thread.LockType) -> None:
        self.thread = _thread.get_native_id()
        started.release()
        while True:
            ((descriptor, events),) = self._poll.poll(maxevents=1)
            if descriptor in self._waiting:
                self._finish(descriptor)
            elif events & select.EPOLLIN:
                self._receive(descriptor)
            else:  # every process under that filter has ended
                for waiting in [key for key, request in self._waiting.items() if request[0] == descriptor]:
                    self._finish(waiting)
                del self._roots[descriptor]
                self._poll.unregister(descriptor)
                os.close(descriptor)

    def _finish(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)
        with socket.socket(fileno=descriptor) as connected:
            _answer(self._waiting.pop(descriptor), connected.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

    def _receive(self, listener: int) -> None:
        buffer = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, buffer)
        except OSError:
            return
        number, thread, _, _, _, _, descriptor, pointer, size, *_ = _NOTIFICATION.unpack(buffer)
        request = listener, number
        self.busy = True
        try:
            with contextlib.ExitStack() as cleanup:
                cleanup.callback(os.close, copy := copy_descriptor(thread, descriptor & 0xFFFFFFFF))
                cleanup.callback(os.close, memory := os.open(f"/proc/{thread}/mem", os.O_RDONLY))
                address = os.pread(memory, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS), pointer)
                if address.startswith(_UNIX):
                    address = self._checked(address, thread, self._roots[listener], cleanup)
                self._connect(copy, address, request)
        except (OSError, OverflowError) as error:
            _answer(request, getattr(error, "errno", None) or errno.EFAULT)
        self.busy = False

    def _checked(self, address: bytes, thread: int, root: str, cleanup: contextlib.ExitStack) -> bytes:
        """The same socket, under a name that cannot be turned to another."""
        if not (name := address[len(_UNIX) :].partition(b"\0")[0]):
            if self._abstract:
                return address
            raise PermissionError(errno.EACCES, "")
        cleanup.callback(os.close, file := os.open(os.path.join(b"/proc/%d/cwd" % thread, name), os.O_PATH))
        pinned = f"/proc/self/fd/{file}"
        if not f"{os.readlink(pinned)}/".startswith(tuple(f"{folder}/" for folder in (root, *self._folders))):
            raise PermissionError(errno.EACCES, "")
        return _UNIX + pinned.encode()

    def _connect(self, descriptor: int, address: bytes, request: _Request) -> None:
        blocking = os.get_blocking(descriptor)
        # A local server accepts soon; a distant one must not hold up the trial's other connections.
        deferred = blocking and not address.startswith(_UNIX)
        os.set_blocking(descriptor, blocking and not deferred)
        try:
            call("connect", descriptor, address, len(address))
        except OSError as error:
            if not (deferred and error.errno in (errno.EINPROGRESS, errno.EALREADY)):
                raise
            self._waiting[kept := os.dup(descriptor)] = request
            self._poll.register(kept, select.EPOLLOUT)
            return
        finally:
            os.set_blocking(descriptor, blocking)
        _answer(request, 0)
