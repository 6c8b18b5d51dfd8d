"""A trial whose subject is its whole container, as in Harbor's tasks."""

import asyncio
import os
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import IO

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Role
from agentgauge.model.task import Machine, Task
from agentgauge.sandbox.commands import Output
from agentgauge.sandbox.container.boxes import ContainerBox, Shared
from agentgauge.sandbox.container.running import IDLE, ContainerProcess

_PREPARE = """\
mkdir -p "$1" && cd "$1" && pwd || exit
count=$2
shift 2
while [ $((count -= 1)) -ge 0 ]; do mkdir -p "$1" && chmod 777 "$1" || exit; shift; done
for place; do [ ! -e "$place" ] || echo "$place"; done
"""
_READY = 'cd "$1" && exec sh -c "$2"'
_READY_PAUSE_SEC = 1


def _archive(file: IO[bytes], source: Path, place: str, *, contents_only: bool) -> None:
    def for_every_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
        runnable = member.isdir() or member.name.endswith(".sh") or member.mode & 0o100
        member.mode = 0o755 if runnable else 0o644
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(fileobj=file, mode="w") as archive:
        for name in sorted(os.listdir(source)) if contents_only else [""]:
            archive.add(source.resolve() / name, f"{place}/{name}".strip("/"), filter=for_every_user)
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
        self._workdir = "/"
        self._in_image: list[str] = []
        self._placed: set[Path] = set()

    async def open(self) -> None:
        machine = self._machine
        self.root.chmod(0o777)  # the image chooses the user, who must be able to write a trace here
        variables = [f"--env={name}={value}" for name, value in machine.env.items()]
        await self._main.start([*self._options(), *variables, "--", self._image, "sh", "-c", IDLE])
        folders = [str(len(machine.open_folders)), *machine.open_folders, *machine.places.values()]
        reply = await self._main.shell(_PREPARE, machine.workdir or ".", *folders, user="0")
        if reply.code:
            raise TrialError(Failure.TASK_ERROR, f"the task's container cannot be prepared: {reply.text}")
        self._workdir, *self._in_image = (line for line in reply.text.splitlines() if line.startswith("/"))
        if machine.files:
            await self._copy_in(machine.files, self._workdir, contents_only=True)
        if machine.ready:
            await self._wait_until(machine.ready, machine.ready_timeout_sec)

    async def _wait_until(self, ready: str, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                while (await self._main.shell(_READY, self._workdir, ready)).code:
                    await asyncio.sleep(_READY_PAUSE_SEC)
        except TimeoutError:
            raise TrialError(Failure.TASK_ERROR, f"the healthcheck did not pass in {seconds:g} s") from None

    async def _copy_in(self, source: Path, place: str, *, contents_only: bool = False) -> None:
        with tempfile.TemporaryFile() as file:
            await asyncio.to_thread(_archive, file, source, place, contents_only=contents_only)
            reply = await self._shared.engine.call("cp", "-", f"{self._main.name}:/", stdin=file)
        if reply.code:
            raise TrialError(
                Failure.INFRA_ERROR, f"{source} cannot be copied into the container: {reply.text}"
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
        env = {name: value for name, value in self._shared.env.items() if name not in machine.env}
        env.pop("GIT_CONFIG_SYSTEM")  # the image's own is part of the task
        env |= {name: self._inside(value) for name, value in command.env.items()}
        if self._task.solution in command.read:
            env |= machine.solution_env
        argv, cwd = list(map(self._inside, command.argv)), Path(self._inside(str(command.cwd)))
        user = machine.agent_user if command.role is Role.AGENT else machine.check_user
        return await self._main.execute(replace(command, argv=argv, env=env, cwd=cwd), output, user)

    async def close(self) -> None:
        if os.geteuid() != 0:  # or the user could not remove what the container's users wrote
            await self._main.shell(
                'chown -Rh "$1" "$2"', self._shared.engine.host_user, str(self.root), user="0"
            )
        await super().close()
