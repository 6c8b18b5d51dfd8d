"""System call filters for what Landlock does not cover."""

import contextlib
import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable, Sequence
from functools import cache

from .calls import AT_CWD
from .libc import call

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column below, and audit code
_NUMBERS = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fcntl": (72, 25),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "listen": (50, 201),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_open": (434, 434),
    "pidfd_send_signal": (424, 424),
    "prctl": (157, 167),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setsockopt": (54, 208),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
_COLUMN, _ARCHITECTURE = _MACHINES.get(os.uname().machine, (0, 0))
KNOWS_THIS_MACHINE = bool(_ARCHITECTURE) and struct.calcsize("P") == 8
NAMES = {numbers[_COLUMN]: name for name, numbers in _NUMBERS.items()}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _ERROR, _ASK_LISTENER = 0x7FFF0000, 0x00050000, 0x7FC00000
_X32_CALLS = 0x40000000
_SET_FILTER, _WITH_LISTENER, _NO_INTERRUPTS = 1, 8, 32
_F_SETSIG, _TIOCSTI, _TIOCLINUX = 10, 0x5412, 0x541C
_AF_NETLINK, _SET_DUMPABLE, _O_PATH = 16, 4, 0o10000000
FILE_FLAG_SIZES = {0x40086602: 4, 0x401C5820: 28}  # what FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR read
# These set a file's generation (in two spellings), fs-verity and encryption, and need it open only to read.
_OTHER_FILE_SETTINGS = (0x40087602, 0x40086604, 0x40806685, 0x800C6613)
_SET_LISTENER_FLAGS, _WAKE_ON_THE_SAME_PROCESSOR = 0x40082104, 1
_SIGNAL_A_THREAD = "kill tkill rt_sigqueueinfo pidfd_open"  # these need only its own id
_FAST_OPEN = 0x20000000
_SOME_THREAD = 0x5A5A5A5A
# A datagram reaches any socket file without `connect`.
CONNECTED_TYPES = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)

Code = list[bytes]


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value & 0xFFFFFFFF)


def _refuse(number: int = errno.EPERM) -> Code:
    return [_op(_RETURN, _ERROR | number)]


def _among(values: Sequence[int], then: Code, *, among: bool = True) -> Code:
    """Run `then` where the value last loaded is among the values, or else where it is not."""
    code = []
    for left, value in zip(range(len(values) - 1, -1, -1), values, strict=True):
        on_match, on_miss = (left, 0 if left else len(then)) if among else (left + len(then), 0)
        code.append(_op(_IF_EQUAL, value, on_match, on_miss))
    return code + then


def _when(argument: int, values: Sequence[int], then: Code, *, mask: int = -1, among: bool = True) -> Code:
    """The same, for the low half of an argument."""
    return [_op(_LOAD, 16 + 8 * argument), _op(_AND, mask), *_among(values, then, among=among)]


def _assemble(rules: Iterable[tuple[str, Code]]) -> bytes:
    # The calls of another architecture have other numbers, and would pass every rule.
    code = [_op(_LOAD, 4), _op(_IF_EQUAL, _ARCHITECTURE, 1, 0), *_refuse(errno.ENOSYS)]
    code += [_op(_LOAD, 0), _op(_IF_AT_LEAST, _X32_CALLS, 0, 1), *_refuse(errno.ENOSYS)]
    for names, body in rules:
        for name in names.split():
            if (number := _NUMBERS[name][_COLUMN]) is not None:
                code += [_op(_IF_EQUAL, number, 0, len(body) + 1), *body, _op(_RETURN, _ALLOW)]
    return b"".join([*code, _op(_RETURN, _ALLOW)])


def _install(code: bytes, flags: int = 0) -> int:
    instructions = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    return call("syscall", _NUMBERS["seccomp"][_COLUMN], _SET_FILTER, flags, program)


def filter_launcher(
    protected: Sequence[int],
    *,
    families: Sequence[int] | None,
    tcp: bool,
    unix: Sequence[int] | None,
    truncation: bool,
    supervised: bool,
    unavailable: Sequence[str] = (),
) -> None:
    """Filters the calls of all that a launcher starts. `protected` holds process ids, and group ids negated.

    `families` are the socket families allowed beside local ones, and `unix` the types of Unix socket.
    `tcp` allows it too, where the supervisor answers `connect` and `listen`. `unavailable` calls are refused.
    """
    no_access = _refuse(errno.EACCES)
    sockets: Code = []
    pairs: Code = []
    if tcp:
        only_tcp = _when(1, [socket.SOCK_STREAM], no_access, mask=0xF, among=False)
        only_tcp += _when(2, [0, socket.IPPROTO_TCP], no_access, among=False)
        sockets += _when(0, [socket.AF_INET], [*only_tcp, _op(_RETURN, _ALLOW)])
    if families is not None:
        sockets += _when(0, [*families, socket.AF_UNIX, _AF_NETLINK], no_access, among=False)
    if unix is not None:
        sockets += _when(0, [socket.AF_UNIX], _when(1, unix, no_access, mask=0xF, among=False))
        pairs += _when(1, CONNECTED_TYPES, no_access, mask=0xF, among=False)
    rules = [
        (f"{_SIGNAL_A_THREAD} tgkill rt_tgsigqueueinfo", _when(0, [*protected, -1], _refuse())),
        ("prlimit64", _when(0, [0], _when(2, [0], _refuse(), among=False), among=False)),
        ("fcntl", _when(1, [_F_SETSIG], _refuse())),
        ("ioctl", _when(1, [_TIOCSTI, _TIOCLINUX, *_OTHER_FILE_SETTINGS], _refuse())),
        # Programs treat ENOSYS as a missing feature, and fall back.
        ("pidfd_send_signal io_uring_setup add_key keyctl request_key", _refuse(errno.ENOSYS)),
        # Landlock refuses to open a POSIX queue, but only after making it for later trials to find.
        ("mq_open mq_unlink", _refuse(errno.ENOSYS)),
        (" ".join(unavailable), _refuse(errno.ENOSYS)),
        ("socket", sockets),
        ("socketpair", pairs),
    ]
    if tcp:  # the ways to choose where a packet goes without `connect`
        rules += [
            ("sendto sendmmsg", _when(3, [_FAST_OPEN], no_access, mask=_FAST_OPEN)),
            ("sendmsg", _when(2, [_FAST_OPEN], no_access, mask=_FAST_OPEN)),
            ("setsockopt", _when(1, [socket.IPPROTO_IP], _when(2, [socket.IP_OPTIONS], no_access))),
        ]
    if supervised:
        rules += [
            ("setxattrat removexattrat file_setattr", _refuse(errno.ENOSYS)),  # each has an older form
            # The supervisor could not read the arguments of a process that is not dumpable.
            ("prctl", _when(0, [_SET_DUMPABLE], [_op(_RETURN, _ERROR | 0)])),
        ]
    if not truncation:
        mask = os.O_ACCMODE | os.O_TRUNC
        rules += [
            ("truncate", no_access),
            ("open", _when(1, [os.O_TRUNC, mask], no_access, mask=mask)),
            ("openat", _when(2, [os.O_TRUNC, mask], no_access, mask=mask)),
            ("openat2", _refuse(errno.ENOSYS)),
        ]
    _install(_assemble(rules))


@cache
def _thread_filter(supervised: tuple[str, ...]) -> bytes:
    """Compiling it is a fair part of the cost of a small process, so it is kept short."""
    ask, allow = [_op(_RETURN, _ASK_LISTENER)], [_op(_RETURN, _ALLOW)]
    not_a_file = os.O_DIRECTORY | _O_PATH
    conditions = {
        "ioctl": _when(1, list(FILE_FLAG_SIZES), ask),
        "open": _when(1, [0], ask, mask=not_a_file),
        "openat": _when(2, [0], ask, mask=not_a_file),
        "unlinkat": _when(0, [AT_CWD & 0xFFFFFFFF], ask),  # `rm -r` works from descriptors, and stays fast
    }
    groups = [([name for name in supervised if name not in conditions], ask)]
    groups += [([name], conditions[name] + allow) for name in supervised if name in conditions]
    groups += [(_SIGNAL_A_THREAD.split(), _when(0, [_SOME_THREAD], _refuse()))]
    code = [_op(_LOAD, 0)]
    for names, body in groups:
        if numbers := [number for name in names if (number := _NUMBERS[name][_COLUMN]) is not None]:
            code += _among(numbers, body)
    return b"".join(code + allow)


def filter_thread(thread: int, supervised: tuple[str, ...] = ()) -> int:
    """Keeps the thread's child from signalling it. Gives the listener that must answer `supervised` calls."""
    code = _thread_filter(supervised).replace(struct.pack("I", _SOME_THREAD), struct.pack("I", thread))
    if not supervised:
        return _install(code)
    try:
        listener = _install(code, _WITH_LISTENER | _NO_INTERRUPTS)
    except OSError:  # before Linux 5.19
        return _install(code, _WITH_LISTENER)
    with contextlib.suppress(OSError):  # since Linux 6.6
        call("ioctl", listener, _SET_LISTENER_FLAGS, _WAKE_ON_THE_SAME_PROCESSOR)
    return listener
