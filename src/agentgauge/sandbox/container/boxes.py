"""The base of the boxes that run a trial in a container."""

import asyncio
import signal
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentgauge.model.process import Box, Command, Finished, Package, Process, Role
from agentgauge.model.reason import Reason
from agentgauge.model.settings import Confinement
from agentgauge.sandbox.commands import Output, require_passable
from agentgauge.sandbox.container.bundles import PYTHON, Bundles, ImageProgram
from agentgauge.sandbox.container.engine import Engine
from agentgauge.sandbox.container.network import bypassing_loopback
from agentgauge.sandbox.container.running import IDLE, Container, ContainerProcess, mount
from agentgauge.sandbox.denials import denied_paths
from agentgauge.sandbox.launcher.launcher import MAX_PROCESSES
from agentgauge.sandbox.relay import Relay, loopback_ports, relay_arguments
from agentgauge.sandbox.tunnel import accepts


@dataclass(frozen=True)
class Shared:
    """What the containers of a run have in common."""

    engine: Engine
    bundles: Bundles
    copies: Path  # a folder for copies of files to mount
    confinement: Confinement
    mounts: Sequence[str]
    env: Mapping[str, str]
    interpreters: Mapping[str, str]  # from a host path to the program's name in the image
    package: Package | None = None  # the agent's program, where an image may lack it
    urls: Sequence[str] = ()  # that the agent's config names
    pythons: dict[str, str] = field(default_factory=dict)  # by image


class ContainerBox(Box):
    """Runs a trial's commands in its container."""

    python = "python3"

    def __init__(self, shared: Shared, root: Path, image: str, caps: Confinement) -> None:
        self.root, self.workspace = root, root / "workspace"
        self._shared, self._image, self._caps = shared, image, caps
        self._main = Container(shared.engine)
        self._variables = dict(shared.env)
        self._urls: dict[str, str] = {}
        self._program: ImageProgram | None = None
        self._relay_container = Container(shared.engine)
        self._relay: asyncio.Future[Relay] | None = None
        self._last_cwd = str(self.workspace)
        self._alive: dict[ContainerProcess, Role | None] = {}
        self._killing: set[asyncio.Future[None]] = set()

    async def open(self) -> None:
        """Start the container, so that the wait is not charged to the agent."""
        shared = self._shared
        if shared.package:
            self._program = await shared.bundles.program(shared.package, self._image, shared.mounts)
        await self._start()
        for name, value in shared.env.items():
            if name.lower().endswith("_proxy") and name.lower() != "no_proxy" and self._caps.network:
                self._variables[name] = await self.reach(value)
        # The agent of a task without a network must still reach its model.
        for url in shared.urls if shared.confinement.network else ():
            if any([await accepts(port) for port in loopback_ports(url)]):
                self._urls[url] = await self.reach(url)

    @abstractmethod
    async def _start(self) -> None: ...

    @abstractmethod
    async def _execute(self, command: Command, output: Output) -> ContainerProcess: ...

    def _options(self, network_of: Container | None = None) -> list[str]:
        caps, engine = self._caps, self._shared.engine
        network = f"container:{network_of.name}" if network_of else None if caps.network else "none"
        return [
            *("--label=agentgauge", "--stop-signal=KILL", "--init=false", "--log-driver=none"),
            *engine.limits(caps.cpus, caps.memory_mb, MAX_PROCESSES * 4),  # threads count too
            "--security-opt=label=disable",  # or SELinux would deny the mounts
            *engine.ulimits(),
            *self._shared.mounts,
            *(self._program.mounts if self._program and not network_of else ()),
            mount(str(self.root), str(self.root), writable=True),
            *([*engine.options_without_network(), f"--network={network}"] if network else engine.options),
        ]

    async def reach(self, url: str) -> str:
        return await (await self.own_loopback()).reach(url) if loopback_ports(url) else url

    def set_variables(self, variables: Mapping[str, str]) -> None:
        self._variables |= variables

    async def own_loopback(self) -> Relay:
        self._relay = self._relay or asyncio.ensure_future(self._start_relay())
        return await asyncio.shield(self._relay)

    async def _start_relay(self) -> Relay:
        """Starts the relay in its own container, where the agent's `pkill python` cannot end it."""
        python = await self._shared.bundles.program(PYTHON, self._image)
        options = [*self._options(self._main), *python.mounts, "--read-only", "--cap-drop=ALL"]
        await self._relay_container.start([*options, "--entrypoint=sh", "--", self._image, "-c", IDLE])
        command = Command([python.path, *relay_arguments()], Role.HOOK, cwd=Path("/"))
        process = await self._relay_container.execute(command, Output(command, None))
        await process.require_started(command)
        self._alive[process] = None
        return Relay(process)

    def _reachable(self, text: str) -> str:
        for url, inner in self._urls.items():
            text = text.replace(url, inner)
        return text

    async def _launch(self, command: Command, output: Output) -> ContainerProcess:
        require_passable(command)
        program, *arguments = map(str, command.argv)
        argv = [self._shared.interpreters.get(program, program), *arguments]
        if command.role is Role.AGENT:
            if self._program and self._shared.package and program == self._shared.package.program:
                argv[0] = self._program.path
            argv = list(map(self._reachable, argv))
            env = {name: self._reachable(value) for name, value in command.env.items()}
            if env.get("no_proxy"):  # as the gateway sets it, for its own address alone
                env |= bypassing_loopback({"no_proxy": env["no_proxy"]})
            command = replace(command, env=env)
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
        out_of_memory = code == 128 + signal.SIGKILL and await process.container.ran_out_of_memory()
        return output.finished(
            code,
            timed_out=code < 0 and seconds is not None and loop.time() - began >= seconds,
            exceeded=Reason("the memory limit of {n} MB", n=f"{self._caps.memory_mb:,}")
            if out_of_memory
            else None,
        )

    async def start(self, command: Command) -> Process:
        process = await self._launch(command, Output(command, None))
        self._limit_time(process, command.timeout_sec)
        return process

    async def stop(self, role: Role) -> None:
        await asyncio.gather(*(process.kill() for process, its in self._alive.items() if its is role))

    async def close(self) -> None:
        if self._relay:  # first, since an engine keeps a container whose network another uses
            (relay,) = await asyncio.gather(self._relay, return_exceptions=True)
            if isinstance(relay, Relay):
                await relay.close()
            await self._relay_container.remove()
        await self._main.remove()
        await asyncio.gather(*(process.kill() for process in self._alive), *self._killing)

    def explain(self, stderr: str) -> str | None:
        path = next(denied_paths(stderr, self._last_cwd), None)
        if path and self.has_workspace and "read-only file system" in stderr.lower():
            return Reason(
                "The sandbox lets a trial write only in its own folder and /tmp, not to {path}. Install "
                "programs in the image, or list a folder under `confinement.write` in the config.",
                path=path,
            )
        return None
