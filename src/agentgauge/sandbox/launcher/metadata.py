"""Changes a file's mode, owner, times or attributes for a trial, if the file is the trial's own.

Landlock has no rule for these. Read-only mounts are not always available, and cannot separate two trials.
"""

import errno
import fcntl
import os
from typing import NamedTuple

from . import libc, seccomp
from .calls import AT_CWD, Call

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
_LARGEST_ATTRIBUTE = 1 << 16


class _Signature(NamedTuple):
    """What a call changes, and the positions of its arguments."""

    change: str
    values: int  # the first that says what to set
    descriptor: int | None = None
    path: int | None = None
    flags: int | None = None
    follow: bool = True


SIGNATURES = {
    "chmod": _Signature("mode", 1, path=0),
    "fchmod": _Signature("mode", 1, descriptor=0),
    "fchmodat": _Signature("mode", 2, descriptor=0, path=1),
    "fchmodat2": _Signature("mode", 2, descriptor=0, path=1, flags=3),
    "chown": _Signature("owner", 1, path=0),
    "lchown": _Signature("owner", 1, path=0, follow=False),
    "fchown": _Signature("owner", 1, descriptor=0),
    "fchownat": _Signature("owner", 2, descriptor=0, path=1, flags=4),
    "utime": _Signature("seconds", 1, path=0),
    "utimes": _Signature("microseconds", 1, path=0),
    "futimesat": _Signature("microseconds", 2, descriptor=0, path=1),
    "utimensat": _Signature("nanoseconds", 2, descriptor=0, path=1, flags=3),
    "setxattr": _Signature("attribute", 1, path=0),
    "lsetxattr": _Signature("attribute", 1, path=0, follow=False),
    "fsetxattr": _Signature("attribute", 1, descriptor=0),
    "removexattr": _Signature("no attribute", 1, path=0),
    "lremovexattr": _Signature("no attribute", 1, path=0, follow=False),
    "fremovexattr": _Signature("no attribute", 1, descriptor=0),
    "ioctl": _Signature("flags", 1, descriptor=0),  # only what `chattr` asks for comes here
}


def _target(call: Call, signature: _Signature) -> str:
    start = AT_CWD if signature.descriptor is None else call.integer(signature.descriptor)
    if signature.path is None or (not call.arguments[signature.path] and start != AT_CWD):
        return call.pin(b"", start)
    flags = 0 if signature.flags is None else call.integer(signature.flags)
    if not (path := call.string(signature.path)) and not flags & _EMPTY_PATH:
        raise OSError(errno.ENOENT, "")
    return call.pin(path, start, follow=signature.follow and not flags & _NO_FOLLOW)


def _structure(call: Call, argument: int, size: int) -> bytes | None:
    if not call.arguments[argument]:
        return None
    if len(content := call.memory(argument, size)) < size:
        raise OSError(errno.EFAULT, "")
    return content


def change_metadata(call: Call) -> None:
    signature = SIGNATURES[seccomp.NAMES[call.number]]
    pinned, first = _target(call, signature), signature.values
    real = os.readlink(pinned)
    if real.startswith("/") and os.stat(pinned).st_nlink:  # a pipe or a removed file is nobody else's
        call.require_writable(real)
    path = pinned.encode()
    match signature.change:
        case "mode":
            os.chmod(path, call.integer(first) & 0o7777)
        case "owner":
            libc.call("chown", path, call.integer(first), call.integer(first + 1))
        case "seconds":
            libc.call("utime", path, _structure(call, first, 16))
        case "microseconds":
            libc.call("utimes", path, _structure(call, first, 32))
        case "nanoseconds":
            libc.call("utimensat", AT_CWD, path, _structure(call, first, 32), 0)
        case "attribute":
            if (size := call.arguments[first + 2]) > _LARGEST_ATTRIBUTE:
                raise OSError(errno.E2BIG, "")
            value = _structure(call, first + 1, size) or b""
            os.setxattr(path, call.string(first), value, call.integer(first + 3))
        case "no attribute":
            os.removexattr(path, call.string(first))
        case "flags":
            request = call.arguments[first] & 0xFFFFFFFF
            file = call.keep(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY))
            fcntl.ioctl(file, request, _structure(call, first + 1, seccomp.FILE_FLAG_SIZES[request]) or 0)
    call.answer()
