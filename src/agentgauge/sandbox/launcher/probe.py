"""Tries what the system may forbid. A process cannot go back from a failed try, so this has its own."""

import contextlib
import os
import signal
import sys

from . import libc, namespaces, seccomp
from .connections import copy_descriptor

NAMESPACES, SECCOMP, CONNECTIONS = 2, 4, 8  # bits of the exit code, which is 1 after a crash


def _try_namespaces() -> None:
    namespaces.enter_for_run(network=False)
    namespaces.enter_for_launcher([namespaces.SHARED_MEMORY], 16)
    namespaces.mask([namespaces.SHARED_MEMORY, "/dev/zero"])


def _try_seccomp() -> None:
    libc.drop_capabilities()
    seccomp.shield_thread(0, ask_to_connect=False)


def _try_connections() -> None:
    libc.drop_capabilities()
    if not (child := os.fork()):
        signal.pause()
    try:
        seccomp.shield_thread(0, ask_to_connect=True)
        copy_descriptor(child, 0)
        os.open(f"/proc/{child}/mem", os.O_RDONLY)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def main() -> None:
    found = 0
    trials = {NAMESPACES: _try_namespaces}
    if seccomp.KNOWS_THIS_MACHINE:
        trials |= {SECCOMP: _try_seccomp, CONNECTIONS: _try_connections}
    for bit, attempt in trials.items():
        if not (child := os.fork()):
            with contextlib.suppress(OSError):
                attempt()
                os._exit(0)
            os._exit(1)
        found |= 0 if os.waitpid(child, 0)[1] else bit
    sys.exit(found)
