"""Landlock's three system calls. See the kernel's Documentation/userspace-api/landlock.rst."""

import os
import stat
import struct
import sys
from collections.abc import Iterable

from .libc import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
MAKE_CHAR, MAKE_BLOCK = 1 << 6, 1 << 11
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16

READ = EXECUTE | READ_FILE | READ_DIR
WRITE = (1 << 17) - 1 & ~(MAKE_CHAR | MAKE_BLOCK)
_OF_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX

# The ABI version that brought each.
ABI_REFER, ABI_TRUNCATE, ABI_IOCTL, ABI_SCOPES, ABI_UNIX = 2, 3, 5, 6, 9
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11


def abi_version() -> int:
    """0 where there is no Landlock."""
    try:
        return call("syscall", _CREATE_RULESET, 0, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def known_rights(abi: int) -> int:
    later = {REFER: ABI_REFER, TRUNCATE: ABI_TRUNCATE, IOCTL_DEV: ABI_IOCTL, RESOLVE_UNIX: ABI_UNIX}
    return REFER - 1 | sum(right for right, since in later.items() if abi >= since)


class Rules:
    """Rights to files and folders, which stay open so that a ruleset is quickly made from them."""

    def __init__(self, handled: int) -> None:
        self._handled = handled
        self._descriptors: list[int] = []
        self.packed: list[bytes] = []

    def allow(self, paths: Iterable[str], rights: int) -> None:
        """Paths that are gone, or have become links, are left out."""
        for path in paths:
            try:
                descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            self._descriptors.append(descriptor)
            mode = os.fstat(descriptor).st_mode
            allowed = rights & self._handled & (-1 if stat.S_ISDIR(mode) else _OF_FILES)
            if allowed and not stat.S_ISLNK(mode):
                self.packed.append(struct.pack("=Qi", allowed, descriptor))

    def ruleset(self, more: Iterable[bytes] = (), *, scoped: bool = False) -> int:
        attributes = struct.pack("QQQ", self._handled, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if scoped else 0)
        ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
        for rule in (*self.packed, *more):
            call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        return ruleset

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)


def restrict_thread(ruleset: int) -> None:
    """Confine the calling thread and all that it starts, and close the ruleset."""
    try:
        call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
