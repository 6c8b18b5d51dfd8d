"""System call filters for what Landlock does not cover."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable, Sequence

from .libc import call

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column below, and audit code
_NUMBERS = {
    "add_key": (248, 217),
    "connect": (42, 203),
    "fcntl": (72, 25),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_open": (434, 434),
    "pidfd_send_signal": (424, 424),
    "prlimit64": (302, 261),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
}
_COLUMN, _ARCHITECTURE = _MACHINES.get(os.uname().machine, (0, 0))
AVAILABLE = bool(_ARCHITECTURE) and struct.calcsize("P") == 8

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _ERROR, _ASK_LISTENER = 0x7FFF0000, 0x00050000, 0x7FC00000
_X32_CALLS = 0x40000000
_SET_FILTER, _WITH_LISTENER = 1, 8
_F_SETSIG, _TIOCSTI, _TIOCLINUX = 10, 0x5412, 0x541C
_AF_NETLINK = 16

Code = list[bytes]


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value & 0xFFFFFFFF)


def _refuse(number: int = errno.EPERM) -> Code:
    return [_op(_RETURN, _ERROR | number)]


def _when(argument: int, values: Sequence[int], then: Code, *, mask: int = -1, among: bool = True) -> Code:
    """Run `then` where the low half of the argument is among the values, or else is not."""
    code = [_op(_LOAD, 16 + 8 * argument), _op(_AND, mask)]
    for left, value in zip(range(len(values) - 1, -1, -1), values, strict=True):
        on_match, on_miss = (left, 0 if left else len(then)) if among else (left + len(then), 0)
        code.append(_op(_IF_EQUAL, value, on_match, on_miss))
    return code + then


def _install(rules: Iterable[tuple[str, Code]], flags: int = 0) -> int:
    # The calls of another architecture have other numbers, and would pass every rule.
    code = [_op(_LOAD, 4), _op(_IF_EQUAL, _ARCHITECTURE, 1, 0), *_refuse(errno.ENOSYS)]
    code += [_op(_LOAD, 0), _op(_IF_AT_LEAST, _X32_CALLS, 0, 1), *_refuse(errno.ENOSYS)]
    for names, body in rules:
        for name in names.split():
            if (number := _NUMBERS[name][_COLUMN]) is not None:
                code += [_op(_IF_EQUAL, number, 0, len(body) + 1), *body, _op(_RETURN, _ALLOW)]
    code.append(_op(_RETURN, _ALLOW))
    instructions = ctypes.create_string_buffer(b"".join(code))
    program = struct.pack("HP", len(code), ctypes.addressof(instructions))
    return call("syscall", _NUMBERS["seccomp"][_COLUMN], _SET_FILTER, flags, program)


def _no_signals_to(ids: Sequence[int]) -> tuple[str, Code]:
    return "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open", _when(0, ids, _refuse())


def filter_launcher(
    shielded: Sequence[int], *, families: Sequence[int] | None, datagrams: bool, truncation: bool
) -> None:
    """For all that a launcher starts. `shielded` holds process ids, and group ids negated."""
    no_access = _refuse(errno.EACCES)
    sockets: Code = []
    if families is not None:
        sockets += _when(0, [*families, socket.AF_UNIX, _AF_NETLINK], no_access, among=False)
    if not datagrams:  # one reaches any socket file without `connect`
        connected = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
        sockets += _when(0, [socket.AF_UNIX], _when(1, connected, no_access, mask=0xF, among=False))
    rules = [
        _no_signals_to([*shielded, -1]),
        ("prlimit64", _when(0, [0], _when(2, [0], _refuse(), among=False), among=False)),
        ("fcntl", _when(1, [_F_SETSIG], _refuse())),
        ("ioctl", _when(1, [_TIOCSTI, _TIOCLINUX], _refuse())),
        # Programs take these for missing, and do without.
        ("pidfd_send_signal io_uring_setup add_key keyctl request_key", _refuse(errno.ENOSYS)),
        ("socket socketpair", sockets),
    ]
    if not truncation:
        mask = os.O_ACCMODE | os.O_TRUNC
        rules += [
            ("truncate", no_access),
            ("open", _when(1, [os.O_TRUNC, mask], no_access, mask=mask)),
            ("openat", _when(2, [os.O_TRUNC, mask], no_access, mask=mask)),
            ("openat2", _refuse(errno.ENOSYS)),
        ]
    _install(rules)


def filter_spawning_thread(thread: int, *, ask_to_connect: bool) -> int | None:
    """Shield the thread from its own child. Gives the listener that must answer each `connect`, if asked."""
    rules = [_no_signals_to([thread])]
    if not ask_to_connect:
        _install(rules)
        return None
    return _install([*rules, ("connect", [_op(_RETURN, _ASK_LISTENER)])], _WITH_LISTENER)
