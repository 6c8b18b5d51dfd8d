"""The Linux calls that the standard library does not offer."""

import contextlib
import ctypes
import os
import struct

_library = ctypes.CDLL(None, use_errno=True)

_SET_DUMPABLE, _DROP_FROM_BOUNDING_SET, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 4, 24, 36, 38
_CAPABILITIES_VERSION_3 = 0x20080522
_MOST_HEAPS = -8


def call(name: str, *arguments: object) -> int:
    """Calls a function of the C library. Raises `OSError` where the function fails."""
    wide = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_library, name)(*wide)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def adopt_orphans() -> None:
    """Makes this process the parent of its orphaned descendants, so that none can leave its tree."""
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """Drops them for good, and for descendants too."""
    with contextlib.suppress(OSError):  # ends past the last capability, or at once for an ordinary user
        for capability in range(64):
            call("prctl", _DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)
    call("capset", struct.pack("Ii", _CAPABILITIES_VERSION_3, 0), bytes(24))
    call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def forbid_inspection() -> None:
    """Keeps other processes from this one's memory, environment and open files."""
    call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def use_one_heap() -> None:
    """Keeps glibc from opening files in `malloc` and `free`, as it does for a thread's own heap.

    A thread whose `open` is supervised would hold the interpreter's lock, which the supervisor needs.
    """
    if hasattr(_library, "mallopt"):
        _library.mallopt(_MOST_HEAPS, 1)
