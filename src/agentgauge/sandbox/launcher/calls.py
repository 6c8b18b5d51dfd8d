"""A system call that seccomp has suspended until the launcher answers it. See seccomp_unotify(2)."""

import contextlib
import errno
import fcntl
import os
import re
import struct

from . import libc

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("QIIiIQ6Q")  # id, thread, flags, call, architecture, address, arguments
_CONTINUE = 1
_PIDFD_GETFD = 438
_LONGEST_PATH = 4096
_OWN_PROC = re.compile(rb"^/(?:proc/(?:thread-)?self|dev(?=/fd/))/")
AT_CWD = -100


def copy_descriptor(thread: int, descriptor: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        process = os.pidfd_open(next(int(line[5:]) for line in status if line.startswith(b"Tgid:")))
    try:
        return libc.call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


class Call:
    """A suspended system call. Descriptors that its methods open stay open until `close`."""

    def __init__(self, listener: int, writable: tuple[str, ...]) -> None:
        """Takes the listener's next call. `writable` has the trial's folder first; each ends in a slash."""
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, buffer)
        fields: tuple[int, ...] = _NOTIFICATION.unpack(buffer)
        self._id, self.thread, self.number, self.arguments = fields[0], fields[1], fields[3], fields[6:]
        self.listener = listener
        self.root = writable[0]
        self._writable = writable
        self._opened: list[int] = []

    def close(self) -> None:
        while self._opened:
            os.close(self._opened.pop())

    def keep(self, descriptor: int) -> int:
        self._opened.append(descriptor)
        return descriptor

    def integer(self, argument: int) -> int:
        """The argument as a C `int`."""
        return (self.arguments[argument] + (1 << 31)) % (1 << 32) - (1 << 31)

    def memory(self, argument: int, size: int) -> bytes:
        """What the argument points to; less where the caller's memory ends."""
        memory = self.keep(os.open(f"/proc/{self.thread}/mem", os.O_RDONLY))
        try:
            return os.pread(memory, size, self.arguments[argument])
        except (OSError, OverflowError):
            raise OSError(errno.EFAULT, "") from None

    def string(self, argument: int) -> bytes:
        return self.memory(argument, _LONGEST_PATH).partition(b"\0")[0]

    def string_or_empty(self, argument: int) -> bytes:
        try:
            return self.string(argument)
        except OSError:
            return b""

    def pin(self, path: bytes, start: int = AT_CWD, *, follow: bool = True) -> str:
        """A /proc/self/fd path for the caller's file, which cannot be swapped for another one afterwards.

        A relative path starts from the caller's descriptor `start`, and an empty one means that descriptor.
        """
        process = b"/proc/%d/" % self.thread
        base = process + (b"cwd" if start == AT_CWD else b"fd/%d" % start)
        if not path.startswith(b"/") and not os.path.lexists(base):
            raise OSError(errno.EBADF, "")
        whole = os.path.join(base, _OWN_PROC.sub(process, path)) if path else base
        flags = os.O_PATH | (os.O_NOFOLLOW if path and not follow else 0)
        return f"/proc/self/fd/{self.keep(os.open(whole, flags))}"

    def require_writable(self, real_path: str) -> None:
        if not f"{real_path}/".startswith(self._writable):
            raise PermissionError(errno.EACCES, "")

    def answer(self, result: int = 0, *, error: int = 0, flags: int = 0) -> None:
        with contextlib.suppress(OSError):  # the caller has gone
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self._id, result, -error, flags))

    def answer_with_file(self, descriptor: int, flags: int) -> None:
        request = struct.pack("QIIII", self._id, 0, descriptor, 0, flags & os.O_CLOEXEC)
        self.answer(fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, bytearray(request)))

    def proceed(self) -> None:
        """Leaves the call to the kernel. The caller can still change its arguments, so this is no check."""
        self.answer(flags=_CONTINUE)
