"""The pool of launchers, which are started on demand, leased to one role of one trial, and reused."""

import asyncio
import contextlib
import itertools
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentgauge.sandbox.environment import make_scratch_folder
from agentgauge.sandbox.helpers import start_helper
from agentgauge.sandbox.launcher import wire
from agentgauge.support.temporary import TemporaryFolder

_HANDOVER_SEC = 5


class _Outbox:
    """Sends messages in order without ever blocking, and closes the descriptors that go with them."""

    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(False)
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[bytes, Sequence[int]]] = deque()
        self._blocked = False

    def send(self, message: wire.Message, descriptors: Sequence[int] = ()) -> None:
        self._waiting.append((wire.pack(message), descriptors))
        if not self._blocked:
            self._flush()

    def _flush(self) -> None:
        while self._waiting:
            data, descriptors = self._waiting[0]
            try:
                channel = self._channel
                sent = socket.send_fds(channel, [data], descriptors) if descriptors else channel.send(data)
            except BlockingIOError:
                break
            except OSError:  # the reader learns of it
                sent = len(data)
            self._waiting.popleft()
            for descriptor in descriptors:
                os.close(descriptor)
            if sent < len(data):
                self._waiting.appendleft((data[sent:], ()))
        if self._waiting and not self._blocked:
            self._loop.add_writer(self._channel, self._flush)
        elif self._blocked and not self._waiting:
            self._loop.remove_writer(self._channel)
        self._blocked = bool(self._waiting)

    def close(self) -> None:
        if self._blocked:
            self._loop.remove_writer(self._channel)
        self._channel.close()
        self._blocked = False
        self._flush()


@dataclass(slots=True)
class Job:
    """One process. Each future resolves to a message from the launcher."""

    on_output: Callable[[int, bytes], None]
    started: "asyncio.Future[wire.Message]" = field(default_factory=asyncio.Future)
    ended: "asyncio.Future[wire.Message]" = field(default_factory=asyncio.Future)
    number: int = field(default_factory=itertools.count().__next__)

    def end(self, message: wire.Message) -> None:
        for future in (self.started, self.ended):
            if not future.done():
                future.set_result(message)


class LauncherHandle:
    """The channel to one launcher."""

    def __init__(self, channel: socket.socket, retire: Callable[["LauncherHandle", bool], None]) -> None:
        self._channel = channel
        self._inbox = wire.Inbox(channel)
        self._outbox = _Outbox(channel)
        self._retire = retire
        self._jobs: dict[int, Job] = {}
        self._stops: deque[asyncio.Future[None]] = deque()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(channel, self._receive)
        self.on_release: Callable[[], object] | None = None

    def spawn(self, job: Job, request: Sequence[Any], descriptors: Sequence[int]) -> None:
        self._jobs[job.number] = job
        self._outbox.send((wire.SPAWN, job.number, *request), descriptors)

    def kill(self, job: Job) -> None:
        if job.number in self._jobs:
            self._outbox.send((wire.KILL, job.number))

    def stop(self) -> "asyncio.Future[None]":
        self._stops.append(self._loop.create_future())
        self._outbox.send((wire.STOP,))
        return self._stops[-1]

    def _receive(self) -> None:
        messages = self._inbox.receive()
        for message in [(wire.BROKEN, None)] if messages is None else messages:
            kind = message[0]
            if kind == wire.OUTPUT:
                self._jobs[message[1]].on_output(message[2], message[3])
            elif kind == wire.STARTED:
                with contextlib.suppress(asyncio.InvalidStateError):
                    self._jobs[message[1]].started.set_result(message)
            elif kind == wire.BROKEN:
                return self.close(message[1])
            elif kind == wire.STOPPED:
                self._finish_stop()
                if not self._jobs and not self._stops:
                    return self._release(reusable=True) if message[1] else self.close()
            else:
                self._jobs.pop(message[1]).end(message)
                if message[-1] and not self._jobs and not self._stops:
                    self._release(reusable=True)
        return None

    def _finish_stop(self) -> None:
        if not (future := self._stops.popleft()).done():
            future.set_result(None)

    def _release(self, *, reusable: bool) -> None:
        if self.on_release:
            self.on_release()
        self.on_release = None
        self._retire(self, reusable)

    def close(self, why: str | None = None) -> None:
        """Closes the channel, upon which the launcher ends its descendants and exits."""
        if self._channel.fileno() < 0:
            return
        self._loop.remove_reader(self._channel)
        self._outbox.close()
        while self._jobs:
            self._jobs.popitem()[1].end((wire.BROKEN, why))
        while self._stops:
            self._finish_stop()
        self._release(reusable=False)


class LauncherPool:
    def __init__(self) -> None:
        self._scratch_folder: TemporaryFolder | None = None
        self._fork_server: tuple[subprocess.Popen[bytes], _Outbox] | None = None
        self._has_limits = False  # whether the fork server has been sent them
        self._flexible: dict[LauncherHandle, bool] = {}  # each, and whether it can grant hidden paths
        self._idle: dict[bool, dict[LauncherHandle, None]] = {False: {}, True: {}}

    @property
    def scratch(self) -> str:
        """A folder for files and links, which goes with the pool even if agentgauge is killed."""
        self._scratch_folder = self._scratch_folder or make_scratch_folder()
        return str(self._scratch_folder.path)

    def start(self) -> _Outbox:
        """The way to the fork server, which is started unless it is running."""
        if self._fork_server is None or self._fork_server[0].poll() is not None:
            if self._fork_server:
                self._fork_server[1].close()
            ours, theirs = socket.socketpair()
            with theirs:
                process = start_helper("fork_server", self.scratch, stdin=theirs.fileno())
            self._fork_server, self._has_limits = (process, _Outbox(ours)), False
        return self._fork_server[1]

    def lease(self, limits: wire.Limits | None, *, flexible: bool) -> LauncherHandle:
        """Lease a launcher. It returns to the pool once all its processes have ended."""
        if self._idle[flexible]:
            return self._idle[flexible].popitem()[0]
        fork_server = self.start()
        first = tuple(limits) if limits and not self._has_limits else None
        ours, theirs = socket.socketpair()
        if sys.platform == "darwin":  # it may lose a socket that is closed before the receiver has taken it
            asyncio.get_running_loop().call_later(_HANDOVER_SEC, theirs.dup().close)
        fork_server.send((first, flexible), [theirs.detach()])
        self._has_limits = True
        launcher = LauncherHandle(ours, self._retire)
        self._flexible[launcher] = flexible
        return launcher

    def _retire(self, launcher: LauncherHandle, reusable: bool) -> None:
        if reusable:
            self._idle[self._flexible[launcher]][launcher] = None
        else:
            self._idle[self._flexible.pop(launcher)].pop(launcher, None)

    def discard_idle(self) -> None:
        for launcher in [*self._idle[False], *self._idle[True]]:
            launcher.close()

    async def close(self) -> None:
        for launcher in list(self._flexible):
            launcher.close()
        if self._fork_server:
            (process, outbox), self._fork_server = self._fork_server, None
            outbox.close()
            await asyncio.to_thread(process.wait)
        if self._scratch_folder:
            self._scratch_folder.remove()
            self._scratch_folder = None
