"""The box of an ordinary task: a container with the trial's folder mounted."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Command, Role
from agentgauge.model.reason import Reason
from agentgauge.sandbox import environment
from agentgauge.sandbox.commands import Output
from agentgauge.sandbox.container.boxes import ContainerBox, Shared
from agentgauge.sandbox.container.running import (
    IDLE,
    Container,
    ContainerProcess,
    making_folders,
    mount,
    mountable,
)


class WorkspaceBox(ContainerBox):
    """A container that has the trial's folder mounted.

    The image is read-only, or the agent could rewrite the programs that its checks run.
    A running container cannot be given another mount. So hooks, and commands that may read hidden files, get
    a sidecar, which shares the trial's folder and network.
    """

    def __init__(self, shared: Shared, root: Path, image: str) -> None:
        super().__init__(shared, root, image, shared.confinement)
        self._env: dict[Role, dict[str, str]] = {}
        self._sidecars: dict[tuple[Role, tuple[Path, ...]], tuple[Container, asyncio.Future[None]]] = {}
        self._used: set[Role] = set()

    def _arguments(self, *more: str, network_of: Container | None = None) -> list[str]:
        size = self._caps.file_size_mb << 20
        return [
            *self._options(network_of),
            *more,
            *("--read-only", "--tmpfs=/tmp:rw,exec,mode=1777", f"--ulimit=fsize={size}:{size}"),
            *(
                "--cap-drop=ALL",
                "--security-opt=no-new-privileges",
                f"--user={self._shared.engine.host_user}",
            ),
            # `stop` signals every process in sight, so the container must have process ids of its own.
            *("--entrypoint=sh", "--", self._image, "-c", f"[ $$ = 1 ] || exit; {IDLE}"),
        ]

    async def _start(self) -> None:
        environment.shield_pytest(str(self.root))
        await self._main.start(self._arguments())
        # By its full path, since checks put scripts called `python3` before it on PATH.
        if self._image not in (known := self._shared.pythons):
            reply = await self._main.shell("command -v python3 || command -v python || echo /usr/bin/python3")
            if reply.code:
                raise TrialError(
                    Failure.INFRA_ERROR, Reason("the container does not work: {text}", text=reply.text)
                )
            known[self._image] = reply.text.splitlines()[-1]
        self.python = known[self._image]

    async def _container_for(self, command: Command) -> Container:
        read = tuple(path for path in command.read if not path.is_relative_to(self.root) and path.exists())
        if not read and command.role is not Role.HOOK:
            self._used.add(command.role)
            return self._main
        if (key := (command.role, read)) not in self._sidecars:
            copies = self._shared.copies
            mounts = [mount(mountable(os.path.realpath(p), copies), str(p)) for p in dict.fromkeys(read)]
            container = Container(self._shared.engine)
            starting = container.start(self._arguments(*mounts, network_of=self._main))
            self._sidecars[key] = container, asyncio.ensure_future(starting)
        container, started = self._sidecars[key]
        await asyncio.shield(started)
        return container

    async def _execute(self, command: Command, output: Output) -> ContainerProcess:
        root = str(self.root)
        if (own := self._env.get(command.role)) is None:
            own = self._env[command.role] = environment.own_folders(root, command.role)
        link = f"/tmp/{os.path.basename(own['TMPDIR'])}.link"  # leaves room for a Unix socket's name
        env = {**self._variables, **environment.git_ceiling(root), **own, "TMPDIR": link, **command.env}
        preparation = making_folders(own["HOME"], own["TMPDIR"], link)
        container = await self._container_for(command)
        return await container.execute(replace(command, env=env), output, preparation=preparation)

    async def _remove_sidecars(self, roles: Sequence[Role]) -> None:
        for key in [key for key in self._sidecars if key[0] in roles]:
            container, started = self._sidecars[key]
            await asyncio.gather(started, return_exceptions=True)
            await container.remove()
            self._sidecars.pop(key, None)

    async def stop(self, role: Role) -> None:
        await self._remove_sidecars([role])
        if role in self._used:
            reply = await self._main.shell("kill -9 -1; true")
            if reply.code:  # the agent has used up what a new process needs
                reply = await self._shared.engine.call("restart", self._main.name)
            if reply.code:
                raise TrialError(
                    Failure.INFRA_ERROR,
                    Reason("the container's processes do not end: {text}", text=reply.text),
                )
            self._used.clear()
        await super().stop(role)

    async def close(self) -> None:
        await self._remove_sidecars(list(Role))
        await super().close()
