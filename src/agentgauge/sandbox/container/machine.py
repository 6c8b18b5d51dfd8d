"""The box of a task that works on a whole container, as Harbor's tasks do."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Role
from agentgauge.model.reason import Reason
from agentgauge.model.task import Machine, Task
from agentgauge.sandbox.commands import Output
from agentgauge.sandbox.container.boxes import ContainerBox, Shared
from agentgauge.sandbox.container.bundles import PYTHON
from agentgauge.sandbox.container.network import PROBE
from agentgauge.sandbox.container.running import IDLE, ContainerProcess
from agentgauge.sandbox.container.workspace import WorkspaceBox

_PREPARE = """\
mkdir -p "$1" && cd "$1" && pwd || exit
count=$2
shift 2
while [ $((count -= 1)) -ge 0 ]; do mkdir -p "$1" && chmod 777 "$1" || exit; shift; done
for place; do [ ! -e "$place" ] || echo "$place"; done
"""
# Docker grants these and podman does not. sshd and ping need them.
_CAPABILITIES = [f"--cap-add={name}" for name in ("AUDIT_WRITE", "MKNOD", "NET_RAW")]
# Once the command has ended, the engine stops reading its output, and a service that logs there would die.
_KEEP_READING = (
    "(exec 3</proc/$$/fd/1 4</proc/$$/fd/2; { while [ -d /proc/$$ ]; do sleep 1; done; sleep 2; "
    "cat <&3 & exec cat <&4; } &) </dev/null >/dev/null 2>&1"
)
# Kills the processes that share the command's stdin. Background jobs have another, and survive.
_KILL_FOREGROUND = """\
for p in /proc/[0-9]*; do
    [ -p "$p/fd/0" ] && [ "$p/fd/0" -ef "/proc/$1/fd/0" ] && set -- "$@" "${p#/proc/}"
done
kill -9 "$@"
"""
_HEALTHCHECK = 'cd "$1" && exec "$(command -v bash || echo sh)" -c "$2"'
_HEALTHCHECK_PAUSE_SEC = 1
# A shell or interpreter without a script, which sets nothing up and cannot run its arguments.
_BARE_INTERPRETER = re.compile(r"(?:\S*/)?(?:(?:ba|da|a|z)?sh|python[\d.]*|node)(?: --?\w+)*")
_ENTRYPOINT_WAIT_SEC = 10


def _archive(file: IO[bytes], source: Path, place: str, *, contents_only: bool) -> None:
    def readable_by_all(member: tarfile.TarInfo) -> tarfile.TarInfo:
        runnable = member.isdir() or member.name.endswith(".sh") or member.mode & 0o100
        member.mode = 0o755 if runnable else 0o644
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(fileobj=file, mode="w") as archive:
        for name in sorted(os.listdir(source)) if contents_only else [""]:
            archive.add(source.resolve() / name, f"{place}/{name}".strip("/"), filter=readable_by_all)
    file.seek(0)


class MachineBox(ContainerBox):
    """A container in which the agent may change anything.

    Wherever a command names the workspace, the container's working directory is meant.

    Services that the agent started stay up when it is stopped, because checks may be about them.
    """

    has_workspace = False

    def __init__(self, shared: Shared, root: Path, image: str, task: Task, machine: Machine) -> None:
        caps = shared.confinement
        own = {
            "cpus": machine.cpus or caps.cpus,
            "memory_mb": machine.memory_mb or caps.memory_mb,
            "network": caps.network and machine.network,
        }
        super().__init__(shared, root, image, caps.model_copy(update=own))
        self._task, self._machine = task, machine
        self.offline = machine.network and not caps.network
        self._workdir, self._agent_has_run = "/", False
        self._in_image: list[str] = []
        self._placed: set[Path] = set()

    @property
    def working_folder(self) -> str:
        return self._workdir

    async def _start(self) -> None:
        machine = self._machine
        self.root.chmod(0o777)  # the image chooses the user, who must be able to write a trace here
        variables = [f"--env={name}={value}" for name, value in machine.env.items()]
        entrypoint = await self._run_container([*_CAPABILITIES, *self._options(), *variables])
        folders = [str(len(machine.open_folders)), *machine.open_folders, *machine.places.values()]
        reply = await self._main.shell(_PREPARE, machine.workdir or ".", *folders, user="0")
        if reply.code:
            cause = reply.text
            if entrypoint and (await self._main.shell(":")).code:
                cause = Reason(
                    "the image's ENTRYPOINT {entrypoint} exited; it must run its arguments, "
                    "or be reset with ENTRYPOINT []",
                    entrypoint=entrypoint,
                )
            raise TrialError(
                Failure.TASK_ERROR, Reason("the task's container cannot be prepared: {text}", text=cause)
            )
        self._workdir, *self._in_image = (line for line in reply.text.splitlines() if line.startswith("/"))
        if machine.files and os.listdir(machine.files):  # podman refuses an empty archive
            await self._copy_in(machine.files, self._workdir, contents_only=True)
        if machine.ready:
            await self._wait_until_healthy(machine.ready, machine.ready_timeout_sec)

    async def _run_container(self, options: Sequence[str]) -> str:
        """Starts it through the image's ENTRYPOINT, as Harbor does. Returns that command, if it ran."""
        query = "--format=entrypoint={{json .Config.Entrypoint}}"
        reply = await self._shared.engine.call("image", "inspect", query, "--", self._image)
        found = re.search(r"(?m)^entrypoint=(\[.*\])$", reply.text)
        entrypoint = " ".join(json.loads(found[1])) if found else ""
        if not entrypoint or _BARE_INTERPRETER.fullmatch(entrypoint):
            await self._main.start([*options, "--entrypoint=sh", "--", self._image, "-c", IDLE])
            return ""
        marker = self.root / ".started"
        idle = f"touch {shlex.quote(str(marker))}; {IDLE}"
        await self._main.start([*options, "--", self._image, "sh", "-c", idle])
        # It has set things up once it runs its arguments. A server in the foreground never does.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ENTRYPOINT_WAIT_SEC):
                while not marker.exists():
                    await asyncio.sleep(0.05)
        marker.unlink(missing_ok=True)
        return entrypoint

    async def _wait_until_healthy(self, ready: str, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                while (await self._main.shell(_HEALTHCHECK, self._workdir, ready)).code:
                    await asyncio.sleep(_HEALTHCHECK_PAUSE_SEC)
        except TimeoutError:
            raise TrialError(
                Failure.TASK_ERROR,
                Reason("the healthcheck did not pass in {seconds} s", seconds=f"{seconds:g}"),
            ) from None

    async def why_unreachable(self, urls: Sequence[str]) -> str | None:
        shared = replace(self._shared, package=PYTHON, urls=())
        with tempfile.TemporaryDirectory(dir=self.root.parent) as folder:
            fresh = WorkspaceBox(shared, Path(folder), self._image)
            try:
                await fresh.open()
                probe = Command([PYTHON.program, "-I", "-c", PROBE, *urls], Role.AGENT, Path("/"))
                finished = await fresh.run(probe)
            finally:
                await fresh.close()
        return finished.stderr.strip()[-300:] if finished.exit_code else None

    async def _copy_in(self, source: Path, place: str, *, contents_only: bool = False) -> None:
        with tempfile.TemporaryFile() as file:
            await asyncio.to_thread(_archive, file, source, place, contents_only=contents_only)
            reply = await self._shared.engine.call("cp", "-", f"{self._main.name}:/", stdin=file)
        if reply.code:
            raise TrialError(
                Failure.INFRA_ERROR,
                Reason(
                    "{source} cannot be copied into the container: {text}", source=source, text=reply.text
                ),
            )

    async def _place(self, source: Path) -> None:
        place = self._machine.places.get(source)
        if place and place not in self._in_image:  # whatever is there now, the agent planted
            await self._main.shell('rm -rf "$1"', place, user="0")
        await self._copy_in(source, place or str(source))
        self._placed.add(source)

    def _inside(self, text: str) -> str:
        for path, place in {self.workspace: self._workdir, **self._machine.places}.items():
            text = text.replace(str(path), place)
        return text

    async def _execute(self, command: Command, output: Output) -> ContainerProcess:
        machine = self._machine
        for source in command.read:
            if source not in self._placed and not source.is_relative_to(self.root):
                await self._place(source)
        own = {*machine.env, "GIT_CONFIG_SYSTEM", "LANG"}  # the image's are part of the task
        env = {name: value for name, value in self._variables.items() if name not in own}
        env |= {name: self._inside(value) for name, value in command.env.items()}
        if self._task.solution in command.read:
            env |= machine.solution_env
        argv, cwd = list(map(self._inside, command.argv)), Path(self._inside(str(command.cwd)))
        command = replace(command, argv=argv, env=env, cwd=cwd)
        if command.role is not Role.AGENT:
            return await self._main.execute(command, output, machine.check_user)
        if not self._agent_has_run:  # later, the agent could have put links there
            self._agent_has_run = True
            for name in ("home", "tmp"):
                (self.root / name).mkdir(exist_ok=True)
            for path in self.root.rglob("*"):
                path.chmod(0o777 if path.is_dir() else 0o666)
        preparation = f'{_KEEP_READING}; [ -w "$HOME" ] || export HOME={shlex.quote(f"{self.root}/home")}'
        return await self._main.execute(command, output, machine.agent_user, preparation, _KILL_FOREGROUND)

    async def close(self) -> None:
        if os.geteuid() != 0:  # or the user could not remove what the container's users wrote
            await self._main.shell(
                'chown -Rh "$1" "$2"', self._shared.engine.host_user, str(self.root), user="0"
            )
        await super().close()
