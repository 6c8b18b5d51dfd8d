"""The fork server: forks a launcher for each socket that agentgauge sends, and kills a dead one's orphans."""

import contextlib
import os
import resource
import select
import signal
import socket
import sys
from typing import NoReturn

from . import descendants, libc, namespaces, wire
from .confinement import ProcessConfiner
from .launcher import Launcher, wake_on_child_exit

_MOST_FILES = 1 << 16


class _ForkServer:
    def __init__(self) -> None:
        self._channel = socket.socket(fileno=os.dup(0))
        self._inbox = wire.Inbox(self._channel)
        self._wake = wake_on_child_exit()
        self._launchers: set[int] = set()
        self._limits: wire.Limits | None = None
        harness = os.getppid()
        self._protected = [harness, -os.getpgid(harness), os.getpid(), -os.getpid()]

    def serve(self) -> None:
        while True:
            ready, _, _ = select.select([self._channel.fileno(), self._wake], [], [])
            if self._wake in ready:
                os.read(self._wake, 4096)
                self._reap()
                descendants.end_all(self._reap, spared=self._launchers)
            if self._channel.fileno() in ready:
                if (messages := self._inbox.receive()) is None:
                    return descendants.end_all(self._reap)
                for limits, flexible in messages:
                    self._fork(limits, flexible)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (result := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                if not os.WIFSTOPPED(result[1]):
                    self._launchers.discard(result[0])
                elif result[0] in self._launchers:
                    os.kill(result[0], signal.SIGCONT)

    def _fork(self, limits: wire.Message | None, flexible: bool) -> None:
        """Starts a launcher. The limits, if there are any, come with the first message."""
        if limits:
            self._limits = wire.Limits(*limits)
            if self._limits.namespaces:
                namespaces.enter_for_run(network=self._limits.network)
        with socket.socket(fileno=self._inbox.descriptors.pop(0)) as channel:
            if pid := os.fork():
                self._launchers.add(pid)
            else:
                self._become_launcher(channel, flexible)

    def _become_launcher(self, channel: socket.socket, flexible: bool) -> NoReturn:
        try:
            for descriptor in (self._channel.detach(), self._wake, *self._inbox.descriptors):
                os.close(descriptor)
            os.dup2(1, 0)
            if self._limits and self._limits.namespaces:
                namespaces.continue_as_init()
                self._protected = []  # these ids name other processes in the new namespace
            if descendants.ARE_KNOWN:
                libc.adopt_orphans()
            if limits := self._limits:
                confinement = ProcessConfiner(limits, self._protected, flexible=flexible)
                Launcher(channel, confinement, limits.memory_mb).serve()
            else:
                Launcher(channel, None, None).serve()
        except Exception as error:
            channel.sendall(wire.pack((wire.BROKEN, f"{type(error).__name__}: {error}")))
        finally:
            os._exit(0)


def main() -> None:
    signal.signal(signal.SIGIO, signal.SIG_IGN)  # any process may have it sent, by `F_SETOWN`
    if descendants.ARE_KNOWN:
        libc.adopt_orphans()
        # Each rule holds a file open.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_FILES)), hard))
    _ForkServer().serve()
    # Removed here, so that it goes even when agentgauge is killed. It holds only files and links.
    with contextlib.suppress(OSError):
        for entry in os.scandir(sys.argv[1]):
            os.unlink(entry)
        os.rmdir(sys.argv[1])
