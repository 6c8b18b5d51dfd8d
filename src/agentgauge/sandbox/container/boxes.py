"""A trial in a container."""

import asyncio
import os
import signal
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Command, Finished, Process, Role
from agentgauge.model.settings import Confinement
from agentgauge.sandbox import environment
from agentgauge.sandbox.commands import Output, require_passable
from agentgauge.sandbox.container.engine import Engine
from agentgauge.sandbox.container.running import IDLE, Container, ContainerProcess, making_folders, mount
from agentgauge.sandbox.denials import denied_paths
from agentgauge.sandbox.launcher.launcher import MAX_PROCESSES


@dataclass(frozen=True)
class Shared:
    """What the containers of a run have in common."""

    engine: Engine
    confinement: Confinement
    mounts: Sequence[str]
    env: Mapping[str, str]
    interpreters: Mapping[str, str]  # the host's, each with the name of the image's
    pythons: dict[str, str] = field(default_factory=dict)  # by image


class ContainerBox(Box):
    """Runs a trial's commands in its container."""

    python = "python3"

    def __init__(self, shared: Shared, root: Path, image: str, caps: Confinement) -> None:
        self.root, self.workspace = root, root / "workspace"
        self._shared, self._image, self._caps = shared, image, caps
        self._main = Container(shared.engine)
        self._last_cwd = str(self.workspace)
        self._alive: dict[ContainerProcess, Role] = {}
        self._killing: set[asyncio.Future[None]] = set()

    @abstractmethod
    async def open(self) -> None:
        """Start the container, so that the wait is not charged to the agent."""

    @abstractmethod
    async def _execute(self, command: Command, output: Output) -> ContainerProcess: ...

    def _options(self, network_of: Container | None = None) -> list[str]:
        caps, engine = self._caps, self._shared.engine
        network = f"container:{network_of.name}" if network_of else None if caps.network else "none"
        own = [option for option in engine.options if not (network and option.startswith("--net"))]
        return [
            *("--label=agentgauge", "--stop-signal=KILL", "--init=false", "--log-driver=none"),
            *(f"--memory={caps.memory_mb}m", f"--memory-swap={caps.memory_mb}m"),
            f"--cpus={min(caps.cpus, os.cpu_count() or 1):g}",
            f"--pids-limit={MAX_PROCESSES * 4}",  # threads count too
            "--security-opt=label=disable",  # or SELinux would deny the mounts
            *engine.ulimits(),
            *self._shared.mounts,
            mount(str(self.root), str(self.root), writable=True),
            *own,
            *([f"--network={network}"] if network else []),
        ]

    async def _launch(self, command: Command, output: Output) -> ContainerProcess:
        require_passable(command)
        program, *arguments = map(str, command.argv)
        argv = [self._shared.interpreters.get(program, program), *arguments]
        process = await self._execute(replace(command, argv=argv, cwd=command.cwd or self.workspace), output)
        self._alive[process] = command.role
        self._last_cwd = str(command.cwd or self.workspace)
        process.ended.add_done_callback(lambda _: self._alive.pop(process))
        try:
            await process.require_started(command)
        except asyncio.CancelledError:
            self._kill_soon(process)
            raise
        if command.stdin:
            process.stdin.write(command.stdin)
        return process

    def _kill_soon(self, process: ContainerProcess) -> None:
        if not process.ended.done():
            self._killing.add(killing := asyncio.ensure_future(process.kill()))
            killing.add_done_callback(self._killing.discard)

    def _limit_time(self, process: ContainerProcess, seconds: float | None) -> None:
        if seconds is not None:
            timer = asyncio.get_running_loop().call_later(seconds, self._kill_soon, process)
            process.ended.add_done_callback(lambda _: timer.cancel())

    async def run(self, command: Command) -> Finished:
        output = Output(command, self._caps.file_size_mb if self.has_workspace else None)
        process = await self._launch(command, output)
        loop, seconds = asyncio.get_running_loop(), command.timeout_sec
        began = loop.time()
        self._limit_time(process, seconds)
        process.stdin.close()
        try:
            while chunk := await process.stdout.read(1 << 16):
                output.feed(1, chunk)
            code = await process.wait()
        finally:
            self._kill_soon(process)
        starved = code == 128 + signal.SIGKILL and await process.container.ran_out_of_memory()
        return output.finished(
            code,
            timed_out=code < 0 and seconds is not None and loop.time() - began >= seconds,
            exceeded=f"the memory limit of {self._caps.memory_mb:,} MB" if starved else None,
        )

    async def start(self, command: Command) -> Process:
        process = await self._launch(command, Output(command, None))
        self._limit_time(process, command.timeout_sec)
        return process

    async def stop(self, role: Role) -> None:
        await asyncio.gather(*(process.kill() for process, its in self._alive.items() if its is role))

    async def close(self) -> None:
        await self._main.remove()
        await asyncio.gather(*(process.kill() for process in self._alive), *self._killing)

    def explain(self, stderr: str) -> str | None:
        path = next(denied_paths(stderr, self._last_cwd), None)
        if path and self.has_workspace and "read-only file system" in stderr.lower():
            return (
                f"The sandbox lets a trial write only in its own folder and /tmp, not to {path}. Install "
                "programs in the image, or list a folder under `confinement.write` in the config."
            )
        return None


class WorkspaceBox(ContainerBox):
    """A container that has the trial's folder mounted.

    The image is read-only, or the agent could rewrite the programs that its checks run.
    A running container cannot be given another mount. So hooks, and commands that may read hidden files, get
    a second one, which shares the trial's folder and network.
    """

    def __init__(self, shared: Shared, root: Path, image: str) -> None:
        super().__init__(shared, root, image, shared.confinement)
        self._env: dict[Role, dict[str, str]] = {}
        self._beside: dict[tuple[Role, tuple[Path, ...]], tuple[Container, asyncio.Future[None]]] = {}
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

    async def open(self) -> None:
        environment.shield_pytest(str(self.root))
        await self._main.start(self._arguments())
        # By its full path, since checks put scripts called `python3` before it on PATH.
        if self._image not in (known := self._shared.pythons):
            reply = await self._main.shell("command -v python3 || command -v python || echo /usr/bin/python3")
            if reply.code:
                raise TrialError(Failure.INFRA_ERROR, f"the container does not work: {reply.text}")
            known[self._image] = reply.text.splitlines()[-1]
        self.python = known[self._image]

    async def _container_for(self, command: Command) -> Container:
        read = tuple(path for path in command.read if not path.is_relative_to(self.root) and path.exists())
        if not read and command.role is not Role.HOOK:
            self._used.add(command.role)
            return self._main
        if (key := (command.role, read)) not in self._beside:
            mounts = [mount(os.path.realpath(path), str(path)) for path in dict.fromkeys(read)]
            container = Container(self._shared.engine)
            starting = container.start(self._arguments(*mounts, network_of=self._main))
            self._beside[key] = container, asyncio.ensure_future(starting)
        container, started = self._beside[key]
        await asyncio.shield(started)
        return container

    async def _execute(self, command: Command, output: Output) -> ContainerProcess:
        root = str(self.root)
        if (own := self._env.get(command.role)) is None:
            own = self._env[command.role] = environment.own_folders(root, command.role)
        link = f"/tmp/{os.path.basename(own['TMPDIR'])}.link"  # leaves room for a Unix socket's name
        env = {**self._shared.env, **environment.git_ceiling(root), **own, "TMPDIR": link, **command.env}
        preparation = making_folders(own["HOME"], own["TMPDIR"], link)
        container = await self._container_for(command)
        return await container.execute(replace(command, env=env), output, preparation=preparation)

    async def _remove_beside(self, roles: Sequence[Role]) -> None:
        for key in [key for key in self._beside if key[0] in roles]:
            container, started = self._beside[key]
            await asyncio.gather(started, return_exceptions=True)
            await container.remove()
            self._beside.pop(key, None)

    async def stop(self, role: Role) -> None:
        await self._remove_beside([role])
        if role in self._used:
            reply = await self._main.shell("kill -9 -1; true")
            if reply.code:  # the agent has used up what a new process needs
                reply = await self._shared.engine.call("restart", self._main.name)
            if reply.code:
                raise TrialError(Failure.INFRA_ERROR, f"the container's processes do not end: {reply.text}")
            self._used.clear()
        await super().stop(role)

    async def close(self) -> None:
        await self._remove_beside(list(Role))
        await super().close()
