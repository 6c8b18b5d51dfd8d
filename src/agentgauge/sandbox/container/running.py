"""One running container, and the processes started in it."""

import asyncio
import contextlib
import csv
import errno
import io
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import MAX_ARGUMENT_BYTES, Command, Process
from agentgauge.model.reason import Reason
from agentgauge.sandbox.commands import LONGEST_LINE, Output, cannot_start
from agentgauge.sandbox.container.engine import Engine, EngineOutput
from agentgauge.sandbox.grants import PACKAGE
from agentgauge.support.digests import data_digest

SETTINGS_FOLDER = "/run/agentgauge"
# Runs on the host, and removes the container when its input closes, which agentgauge's death does too.
_SUPERVISOR = """\
trap '' HUP PIPE
engine=$1 name=$2
shift 2
"$engine" run --detach --name "$name" "$@" >/dev/null </dev/null && echo ready && read -r _
exec >/dev/null 2>&1
for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do
    "$engine" rm --force --volumes "$name" && break
    "$engine" container inspect "$name" || break
    sleep 1
done
"""
# The first process of a container cannot be killed from within, and must collect orphans.
IDLE = "while :; do sleep 3600 & wait; done"
# The command arrives on standard input, so that its keys show in no list of processes.
_RECEIVER = "nl='\n'; IFS= read -r line; eval \"$line\""
_KILL_GROUP = 'kill -9 "-$1" "$1"'
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def mount(source: str, target: str, *, writable: bool = False) -> str:
    fields = io.StringIO()
    options = ["type=bind", f"source={source}", f"target={target}", *([] if writable else ["readonly"])]
    csv.writer(fields).writerow(options)
    return f"--mount={fields.getvalue().rstrip()}"


def mountable_copy(path: str, copies: Path) -> str:
    """A copy to mount in place of a system path, since Docker Desktop shares neither /opt nor /etc."""
    copy = copies / f".copy-{data_digest(path)[:16]}"
    if os.path.isfile(path):
        if not copy.exists():
            shutil.copy(path, copy)
    elif not copy.exists():
        shutil.copytree(path, copy, symlinks=True)
    return str(copy)


def mountable(path: str, copies: Path) -> str:
    return mountable_copy(path, copies) if Path(path).is_relative_to(PACKAGE.resolve()) else path


def _quote(text: str) -> str:
    return shlex.quote(text).replace("\n", "'\"$nl\"'")


def making_folders(home: str, temporary: str, link: str) -> str:
    """The shell line that makes a role's own folders, and a link with a short path to the temporary one."""
    home, temporary, link = map(_quote, (home, temporary, link))
    return f"[ -d {link} ] || {{ mkdir -p {home} {temporary}; ln -s {temporary} {link}; }} 2>/dev/null"


def _script(argv: Sequence[str], env: Mapping[str, str], cwd: str, preparation: str) -> bytes:
    """The shell line that starts a command. It first prints the process id, or why it cannot start."""
    exports = [f"export {name}={_quote(value)}" for name, value in env.items() if _NAME.fullmatch(name)]
    odd = [_quote(f"{name}={value}") for name, value in env.items() if not _NAME.fullmatch(name)]
    steps = [
        preparation,
        f"cd {_quote(cwd)} || {{ echo cwd; exit; }}",
        f"set -- {' '.join(map(_quote, argv))}",
        *exports,
        'if [ "$1" = python ] && ! command -v python >/dev/null; then shift; set -- python3 "$@"; fi',
        'command -v "$1" >/dev/null || { echo missing; exit; }',
        'case $1 in */*) [ -x "$1" ] || { echo denied; exit; };; esac',
        "echo $$",
        f'exec {" ".join(["env", *odd]) if odd else ""} "$@"',
    ]
    return ("; ".join(steps) + "\n").encode(errors="surrogateescape")


class Container:
    def __init__(self, engine: Engine) -> None:
        self.name = f"agentgauge-{secrets.token_hex(8)}"
        self._engine = engine
        self._supervisor: asyncio.subprocess.Process | None = None

    async def start(self, arguments: Sequence[str]) -> None:
        """Starts it, with the options, image and command of `run`. Call `remove` even where this fails."""
        pipe = subprocess.PIPE
        self._supervisor = supervisor = await asyncio.create_subprocess_exec(
            *("sh", "-c", _SUPERVISOR, "sh", self._engine.program, self.name, *arguments),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=tempfile.gettempdir(),
            start_new_session=True,
        )
        assert supervisor.stdout and supervisor.stderr
        if not await supervisor.stdout.readline():
            cause = (await supervisor.stderr.read()).decode(errors="replace").strip()[-2000:]
            raise TrialError(
                Failure.INFRA_ERROR, Reason("the container does not start: {cause}", cause=cause)
            )

    async def remove(self) -> None:
        if self._supervisor and self._supervisor.stdin:
            self._supervisor.stdin.close()
            await self._supervisor.wait()

    async def shell(self, script: str, *arguments: str, user: str | None = None) -> EngineOutput:
        as_user = [f"--user={user}"] if user else []
        return await self._engine.call("exec", *as_user, self.name, "sh", "-c", script, "sh", *arguments)

    async def ran_out_of_memory(self) -> bool:
        reply = await self.shell("cd /sys/fs/cgroup; cat memory.events memory/memory.oom_control")
        return bool(re.search(r"(?m)^oom_kill [1-9]", reply.text))

    async def execute(
        self,
        command: Command,
        output: Output,
        user: str | None = None,
        preparation: str = ":",
        killer: str = _KILL_GROUP,
    ) -> "ContainerProcess":
        """Starts a command whose environment and working folder are complete.

        `killer` is the script that ends it, given its id. It leads its own group.
        """
        texts = [*command.argv, *command.env.values()]
        if max(len(text.encode(errors="replace")) for text in texts) > MAX_ARGUMENT_BYTES:
            raise cannot_start(command, errno.E2BIG)
        options = ["--interactive", *([f"--user={user}"] if user else [])]
        client = await self._engine.spawn(
            "exec", *options, self.name, "sh", "-c", _RECEIVER, stdin=subprocess.PIPE, limit=LONGEST_LINE
        )
        process = ContainerProcess(self, client, output, user, killer)
        process.stdin.write(_script(command.argv, command.env, str(command.cwd), preparation))
        return process


class ContainerProcess(Process):
    def __init__(
        self,
        container: Container,
        client: asyncio.subprocess.Process,
        output: Output,
        user: str | None,
        killer: str,
    ) -> None:
        assert client.stdin and client.stdout and client.stderr
        self.stdin, self.stdout = client.stdin, client.stdout
        self.container = container
        self._client, self._output, self._user = client, output, user
        self._killer, self._killed = killer, False
        self._first_line = asyncio.ensure_future(self.stdout.readline())
        self.ended = asyncio.ensure_future(self._follow(client.stderr))

    async def _follow(self, stderr: asyncio.StreamReader) -> int:
        while chunk := await stderr.read(1 << 16):
            self._output.feed(2, chunk)
        code = await self._client.wait()
        self.stdin.close()
        return -signal.SIGKILL if self._killed else code

    async def require_started(self, command: Command) -> None:
        first_line = (await asyncio.shield(self._first_line)).strip()
        if first_line.isdigit():
            return
        await self.wait()
        if number := {b"missing": errno.ENOENT, b"denied": errno.EACCES}.get(first_line):
            raise cannot_start(command, number, Reason("In a container, programs come from the image."))
        failure = Failure.TASK_ERROR if first_line == b"cwd" else Failure.INFRA_ERROR
        raise TrialError(
            failure,
            Reason("cannot start a process in the container: {cause}", cause=self.stderr().strip()[-1000:]),
        )

    def stderr(self) -> str:
        return self._output.stderr.text()

    async def wait(self) -> int:
        return await asyncio.shield(self.ended)

    async def kill(self) -> None:
        pid = (await asyncio.shield(self._first_line)).strip()
        if not self.ended.done():
            self._killed = True
            if pid.isdigit():
                await self.container.shell(self._killer, pid.decode(), user=self._user)
            with contextlib.suppress(ProcessLookupError):
                self._client.kill()
            # Unread output would keep the pipe, and so the wait, open.
            self._client._transport.close()  # type: ignore[attr-defined]
        await self.wait()
