"""Starts the processes of one role of one trial at a time, relays their output, and ends them."""

import contextlib
import errno
import os
import select
import signal
import socket
import time
from collections.abc import Sequence
from functools import partial

from . import descendants, wire
from .confinement import ProcessConfiner

MAX_PROCESSES = 2048
_WATCH_SECONDS = 0.1
_CHUNK = 1 << 16
_LARGEST_PIPE = 1 << 20
_IGNORED_HERE = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGIO, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def wake_on_child_exit() -> int:
    """A descriptor that becomes readable whenever a child has ended or stopped."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return readable


def _find(program: str, search_path: str) -> str:
    if "/" in program:
        return program
    for folder in search_path.split(":"):
        if os.access(path := f"{folder or '.'}/{program}", os.X_OK) and not os.path.isdir(path):
            return path
    raise FileNotFoundError(errno.ENOENT, program)


def _start(path: str, argv: list[str], env: dict[str, str], ends: dict[int, int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, stream) for stream, descriptor in ends.items()]
    return os.posix_spawn(path, argv, env, file_actions=actions, setsid=True, setsigdef=_IGNORED_HERE)


class _Job:
    def __init__(self, number: int) -> None:
        self.number = number
        self.pipes: list[tuple[int, int]] = []
        self.exceeded: str | None = None


class Launcher:
    def __init__(
        self, channel: socket.socket, confinement: ProcessConfiner | None, memory_mb: int | None
    ) -> None:
        self._channel = channel
        self._inbox = wire.Inbox(channel)
        self._confinement = confinement
        self._memory_mb = memory_mb
        self._jobs: dict[int, _Job] = {}  # by process id
        self._groups: set[int] = set()  # process groups, the only way to find descendants without /proc
        self._streams: dict[int, tuple[int, int] | None] = {}  # job and stream; None once the job has ended
        self._has_children = False
        self._next_watch = 0.0
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._wake = wake_on_child_exit()
        self._poll = select.poll()
        self._poll.register(channel, select.POLLIN)
        self._poll.register(self._wake, select.POLLIN)

    def serve(self) -> None:
        """Handles messages until agentgauge closes the channel, or dies."""
        try:
            while self._step():
                pass
        finally:
            self._end_all()

    def _step(self) -> bool:
        watching = self._has_children and self._memory_mb is not None
        ready = dict(self._poll.poll(_WATCH_SECONDS * 1000 if watching else None))
        for descriptor in ready.keys() & self._streams.keys():
            self._relay(descriptor, _CHUNK)
        if self._wake in ready:
            os.read(self._wake, 4096)
            self._reap()
        if self._channel.fileno() in ready:
            if (messages := self._inbox.receive()) is None:
                return False
            for kind, *details in messages:
                self._handle(kind, details)
        if watching and time.monotonic() > self._next_watch:
            self._watch()
        return True

    def _handle(self, kind: int, details: Sequence[object]) -> None:
        if kind == wire.SPAWN:
            self._spawn(*details)  # type: ignore[arg-type]
        elif kind == wire.KILL:
            for pid, job in self._jobs.items():
                if job.number == details[0]:
                    descendants.kill([pid, *descendants.below(pid)])
        else:
            self._end_all()
            self._send(wire.STOPPED, self._is_reusable())

    def _send(self, *message: object) -> None:
        with contextlib.suppress(ConnectionError):  # the next step finds the channel closed
            self._channel.sendall(wire.pack(message))

    def _is_reusable(self) -> bool:
        if self._has_children or self._streams or (self._groups and not descendants.ARE_KNOWN):
            return False
        self._groups.clear()
        return not (self._confinement and self._confinement.has_leftovers())

    def _spawn(
        self,
        number: int,
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        root: str,
        folders: list[str],
        read: list[str],
        ports: list[int],
        passed: tuple[int, ...],
    ) -> None:
        job = _Job(number)
        given = {stream: self._inbox.descriptors.pop(0) for stream in passed}
        ends = {0: self._null} | given
        step = "setup"
        try:
            if self._confinement and self._confinement.is_stale():
                raise OSError(errno.ESTALE, "")
            for stream in {1, 2} - given.keys():
                ends[stream] = self._open_pipe(job, stream)
            for folder in folders:
                with contextlib.suppress(FileExistsError, PermissionError):
                    os.mkdir(folder)
            step = "cwd"
            os.chdir(cwd)
            step = "program"
            if self._confinement:
                self._confinement.open_ports(ports)
            start = partial(_start, _find(argv[0], env["PATH"]), argv, env, ends)
            pid = self._confinement.spawn(start, root, read) if self._confinement else start()
        except OSError as error:
            self._close_pipes(job)
            self._send(wire.FAILED, number, step, error.errno, self._is_reusable())
        else:
            self._jobs[pid] = job
            self._groups.add(pid)
            if not self._has_children:
                self._has_children, self._next_watch = True, time.monotonic() + _WATCH_SECONDS
            if 1 in given:
                self._send(wire.STARTED, number)
        finally:
            for descriptor in given.values():
                os.close(descriptor)

    def _open_pipe(self, job: _Job, stream: int) -> int:
        # The writing end stays open here until the job ends, so that its end wakes this process only once.
        readable, writable = os.pipe()
        os.set_blocking(readable, False)
        job.pipes.append((readable, writable))
        self._streams[readable] = (job.number, stream)
        self._poll.register(readable, select.POLLIN)
        return writable

    def _close_pipes(self, job: _Job) -> None:
        """Relay the remaining output. Later output of the job's background processes is discarded."""
        for readable, writable in job.pipes:
            os.close(writable)
            if self._relay(readable, _CHUNK) and self._relay(readable, _LARGEST_PIPE):
                self._streams[readable] = None
                self._relay(readable, _CHUNK)

    def _relay(self, descriptor: int, size: int) -> bool:
        """Passes on what the pipe holds, and tells whether it is still open."""
        try:
            data = os.read(descriptor, size)
        except BlockingIOError:
            return True
        if not data:
            del self._streams[descriptor]
            self._poll.unregister(descriptor)
            os.close(descriptor)
        elif destination := self._streams[descriptor]:
            self._send(wire.OUTPUT, *destination, data)
        return bool(data)

    def _reap(self) -> None:
        ended = []
        try:
            while (result := os.waitpid(-1, os.WNOHANG))[0]:
                if job := self._jobs.pop(result[0], None):
                    ended.append((job, os.waitstatus_to_exitcode(result[1])))
        except ChildProcessError:
            self._has_children = False
        for job, code in ended:
            self._close_pipes(job)
            self._send(wire.EXITED, job.number, code, job.exceeded, self._is_reusable())

    def _end_all(self) -> None:
        if not descendants.ARE_KNOWN:
            descendants.kill_groups(self._groups)
            self._groups.clear()
            while self._jobs:
                time.sleep(0.001)
                self._reap()
        descendants.end_all(self._reap)
        if self._confinement:
            self._confinement.remove_ipc_objects()
        self._reap()
        for descriptor in list(self._streams):
            if self._relay(descriptor, _LARGEST_PIPE):
                self._relay(descriptor, _CHUNK)

    def _watch(self) -> None:
        began = time.monotonic()
        alive = descendants.below(os.getpid())
        exceeded = None
        if len(alive) > MAX_PROCESSES:
            exceeded = f"the limit of {MAX_PROCESSES:,} processes"
        elif self._memory_mb and descendants.use_more_than(alive, self._memory_mb << 20):
            exceeded = f"the memory limit of {self._memory_mb:,} MB"
        if exceeded:
            for job in self._jobs.values():
                job.exceeded = exceeded
            self._end_all()
        # Watching a large tree must not itself become a load.
        self._next_watch = began + max(_WATCH_SECONDS * 0.9, min(2, 10 * (time.monotonic() - began)))
