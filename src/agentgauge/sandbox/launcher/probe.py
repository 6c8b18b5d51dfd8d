"""Probes what the kernel allows. Each probe runs in its own process, since none can be undone."""

import contextlib
import os
import signal
import sys

from . import libc, namespaces, seccomp
from .calls import copy_descriptor

NAMESPACES, SECCOMP, SUPERVISOR, CONNECTIONS = 2, 4, 8, 16  # bits of the exit code, which is 1 after a crash


def _try_namespaces() -> None:
    namespaces.enter_for_run(network=False)
    namespaces.continue_as_init()
    namespaces.enter_for_launcher([namespaces.SHARED_MEMORY], 16)
    namespaces.mask([namespaces.SHARED_MEMORY, "/dev/zero"])


def _try_seccomp() -> None:
    libc.drop_capabilities()
    seccomp.filter_thread(0)


def _try_supervisor(*, connections: bool = False) -> None:
    libc.drop_capabilities()
    if not (child := os.fork()):
        signal.pause()
    try:
        seccomp.filter_thread(0, ("connect",))
        os.open(f"/proc/{child}/mem", os.O_RDONLY)
        if connections:
            copy_descriptor(child, 0)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def main() -> None:
    found = 0
    attempts = {NAMESPACES: _try_namespaces}
    if seccomp.KNOWS_THIS_MACHINE:
        attempts |= {SECCOMP: _try_seccomp, SUPERVISOR: _try_supervisor}
        attempts[CONNECTIONS] = lambda: _try_supervisor(connections=True)
    for bit, attempt in attempts.items():
        if not (child := os.fork()):
            with contextlib.suppress(OSError):
                attempt()
                os._exit(0)
            os._exit(1)
        found |= 0 if os.waitpid(child, 0)[1] else bit
    sys.exit(found)
