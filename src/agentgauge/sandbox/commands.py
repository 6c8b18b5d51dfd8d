"""Code that all sandboxes share: a command's streams, its output, and start-up errors."""

import asyncio
import contextlib
import errno
import os
import signal
from collections.abc import AsyncIterator

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Finished, Role
from agentgauge.model.reason import Reason, joined
from agentgauge.model.text import ClippedStream, clip

LONGEST_LINE = 64 << 20
_OTHER_WAYS = 'pass the prompt as {prompt_file}, or with stdin: "{prompt}"'


class Output:
    """Collects what a process writes, and shows it to the command's watchers."""

    def __init__(self, command: Command, file_size_mb: int | None) -> None:
        self._watchers = {1: command.on_stdout, 2: command.on_stderr}
        self._watcher_error: Exception | None = None
        self._file_size_mb = file_size_mb
        self._stdout = ClippedStream()
        self.stderr = ClippedStream()

    def feed(self, stream: int, chunk: bytes) -> None:
        (self._stdout if stream == 1 else self.stderr).feed(chunk)
        if (watcher := self._watchers[stream]) and not self._watcher_error:
            try:
                watcher(chunk)
            except Exception as error:  # it belongs to the caller of `run`, not to the event loop
                self._watcher_error = error

    def finished(self, code: int, *, timed_out: bool, exceeded: str | None) -> Finished:
        if self._watcher_error:
            raise self._watcher_error
        stderr = self.stderr.text()
        if code and self._file_size_mb and not exceeded:
            # A shell passes the signal on as an exit code, and Python turns it into an error.
            signalled = code in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ)
            if signalled or "[Errno 27] File too large" in stderr[-200:]:
                exceeded = Reason(
                    "the file size limit of {file_size_mb} MB", file_size_mb=f"{self._file_size_mb:,}"
                )
        return Finished(code, self._stdout.text(), stderr, timed_out, exceeded, self._stdout.cut_bytes > 0)


def require_passable(command: Command) -> None:
    """Refuses what the system cannot pass: a NUL character, or a variable whose name holds `=`."""
    if "\0" in "".join([*command.argv, *command.env, *command.env.values()]):
        raise TrialError(
            Failure.TASK_ERROR,
            Reason("an argument or variable holds a NUL character; {other_ways}", other_ways=_OTHER_WAYS),
        )
    for name in command.env:
        if not name or "=" in name:
            raise TrialError(
                Failure.TASK_ERROR,
                Reason("{name} cannot be the name of an environment variable", name=repr(name)),
            )


def cannot_start(command: Command, number: int, hint: str = "") -> TrialError:
    """The error for the `errno` of executing the command's program."""
    program = repr(clip(command.argv[0], 200))
    if number == errno.E2BIG:
        size = max(len(os.fsencode(text)) for text in [*command.argv, *command.env.values()])
        cause = Reason(
            "an argument or variable of {n} bytes is more than the system can pass to {program}",
            n=f"{size:,}",
            program=program,
        )
        return TrialError(Failure.TASK_ERROR, joined([cause, _OTHER_WAYS], "{first}; {second}"))
    causes = {
        errno.ENOENT: Reason("the program, or the interpreter on its first line, was not found"),
        errno.ENOEXEC: Reason("it is not a program; a script needs a first line such as #!/bin/sh"),
    }
    message: str = Reason(
        "cannot start {program}: {error}", program=program, error=causes.get(number) or os.strerror(number)
    )
    if number in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE):
        return TrialError(Failure.INFRA_ERROR, message)
    message += ".\n" + hint if hint else ""
    if command.role is Role.AGENT:
        return TrialError(Failure.INFRA_ERROR, message, stops_run=True)
    return TrialError(Failure.TASK_ERROR, message)


async def _writer() -> tuple[asyncio.StreamWriter, int]:
    loop = asyncio.get_running_loop()
    readable, writable = os.pipe()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, open(writable, "wb", 0))  # noqa: SIM115
    return asyncio.StreamWriter(transport, protocol, None, loop), readable


@contextlib.asynccontextmanager
async def feed_pipe(data: bytes) -> AsyncIterator[int]:
    """The reading end, for the process. What it has not read when the block ends is dropped."""
    writer, readable = await _writer()
    writer.write(data)
    writer.close()
    try:
        yield readable
    finally:
        if writer.transport.get_write_buffer_size():
            writer.transport.abort()


async def open_streams() -> tuple[asyncio.StreamWriter, asyncio.StreamReader, dict[int, int]]:
    """Our ends of a process's stdin and stdout, and the child's ends by descriptor number."""
    stdin, its_stdin = await _writer()
    readable, its_stdout = os.pipe()
    stdout = asyncio.StreamReader(LONGEST_LINE)
    pipe = open(readable, "rb", 0)  # noqa: SIM115
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdout), pipe)
    return stdin, stdout, {0: its_stdin, 1: its_stdout}
