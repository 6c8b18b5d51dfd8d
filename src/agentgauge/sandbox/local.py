"""The `native` and `none` sandboxes: processes on this machine, started by launchers."""

import asyncio
import contextlib
import errno
import itertools
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Command, Finished, Process, Role, Sandbox, SandboxSettings
from agentgauge.model.reason import Reason
from agentgauge.model.task import Task
from agentgauge.sandbox import environment
from agentgauge.sandbox.commands import Output, cannot_start, feed_pipe, open_streams, require_passable
from agentgauge.sandbox.denials import denied_paths, explain_path
from agentgauge.sandbox.dependencies.installed import Environments, InstalledEnvironment, with_own_interpreter
from agentgauge.sandbox.env_files import stand_ins
from agentgauge.sandbox.grants import Grants, host_grants, is_under
from agentgauge.sandbox.installs import managed_environment, tool_homes
from agentgauge.sandbox.launcher import wire
from agentgauge.sandbox.launcher.namespaces import SHARED_MEMORY
from agentgauge.sandbox.pool import Job, LauncherHandle, LauncherPool
from agentgauge.sandbox.protections import KernelSupport
from agentgauge.sandbox.relay import Relay, loopback_ports, relay_arguments
from agentgauge.support.python_shims import PYTHON_NAMES, write_python_shims


def _check_python(settings: SandboxSettings) -> str:
    if not settings.check_python:
        return environment.OWN_PYTHON
    if found := environment.find_program(settings.check_python, settings.project_root):
        return found
    raise UsageError(f"check_python: the program {settings.check_python!r} was not found")


class LocalSandbox(Sandbox):
    """Holds the grants, environment and launchers that the trials of a run share."""

    def __init__(self, settings: SandboxSettings, kernel: KernelSupport) -> None:
        confined, confinement = kernel.landlock_abi > 0, settings.confinement
        self.confined = confined
        self.protections = kernel.enforced + (["no_network"] if confined and not confinement.network else [])
        self.python = _check_python(settings)
        self.pool = LauncherPool()
        self._is_prepared = False
        self.grants: Grants | None = None
        self.limits: wire.Limits | None = None
        self.work_dir = str(settings.work_dir)
        self._settings, self._kernel = settings, kernel
        self.programs = settings.access.programs
        self._environments = Environments(settings)
        self._preparing = asyncio.Lock()
        self._link_numbers = itertools.count()
        self._run_links: dict[str, str] = {}

        python_folder = os.path.dirname(self.python)
        self.needs_python_shims = not all(
            os.path.realpath(f"{python_folder}/{name}") == os.path.realpath(self.python)
            for name in PYTHON_NAMES
        )
        shared = environment.inherited() | {"GIT_CONFIG_SYSTEM": str(environment.GIT_CONFIG)}
        shared |= tool_homes()
        if confined:
            shared |= environment.pyenv_variables()
        if confined and os.geteuid() == 0:  # tar would try to give files away, which needs a capability
            shared["TAR_OPTIONS"] = "--no-same-owner"
        programs = map(os.path.basename, settings.access.programs)
        self.has_java = "JAVA_HOME" in shared or "java" in programs or bool(shutil.which("java"))
        folders = environment.search_path()
        for_agent = ":".join(dict.fromkeys([*folders, os.path.dirname(environment.OWN_PYTHON)]))
        for_others = ":".join(dict.fromkeys([python_folder, *folders]))
        self.env = {role: shared | {"PATH": for_agent if role is Role.AGENT else for_others} for role in Role}

    async def prepare(self) -> None:
        """Work out the grants. Done lazily, since many agents never start a process."""
        async with self._preparing:
            if self._is_prepared:
                return
            self.pool.start()  # it takes as long as the grants do
            try:
                await asyncio.to_thread(self._prepare)
            except UsageError as error:
                raise TrialError(Failure.INFRA_ERROR, str(error), stops_run=True) from None
            self._is_prepared = True

    def _prepare(self) -> None:
        settings, kernel, caps = self._settings, self._kernel, self._settings.confinement
        scratch = self.pool.scratch
        if managed := managed_environment(settings.access, settings.project_root):
            self.env[Role.AGENT]["VIRTUAL_ENV"] = managed
            programs = [*settings.access.programs, f"{managed}/bin/python"]
            settings = replace(settings, access=replace(settings.access, programs=programs))
        if not self.confined:
            return
        self.grants = grants = host_grants(settings, self.python)
        copies = {}
        for number, (path, text) in enumerate(stand_ins(settings, grants).items()):
            copies[path] = f"{scratch}/{number}.env"
            Path(copies[path]).write_text(text, "utf-8")
        paths = [*grants.hidden, *grants.read, *grants.write]
        self.limits = wire.Limits(
            abi=kernel.landlock_abi,
            seccomp=kernel.seccomp,
            namespaces=kernel.namespaces,
            supervisor=kernel.supervisor,
            connections=kernel.connections,
            network=caps.network,
            shared_memory=not any(is_under(path, {SHARED_MEMORY}) for path in paths),
            memory_mb=caps.memory_mb,
            file_size_mb=caps.file_size_mb,
            work_dir=os.path.realpath(self.work_dir),
            read=grants.read,
            listed=grants.listed,
            write=grants.write,
            masks=grants.masks,
            read_if_masked=grants.read_if_masked,
            stand_ins=copies,
        )

    def short_path_to(self, root: str, folder: str) -> str:
        """A short path to the folder through a link, since a Unix socket's path is limited in length."""
        run_folder = os.path.dirname(root)
        if run_folder not in self._run_links:
            self._run_links[run_folder] = self._link_to(run_folder)
        path = self._run_links[run_folder] + folder.removeprefix(run_folder)
        return path if len(os.fsencode(path)) <= environment.LONGEST_TMPDIR else self._link_to(folder)

    def _link_to(self, folder: str) -> str:
        os.symlink(folder, link := f"{self.pool.scratch}/{next(self._link_numbers)}")
        return link

    async def open(self, root: Path, task: Task) -> Box:
        if task.machine:
            raise TrialError(
                Failure.TASK_ERROR, Reason("this task needs its container; use --sandbox container")
            )
        access = self._settings.access
        if access.programs or access.files:  # before the agent's clock starts
            await self.prepare()
        installed = await self._environments.get(task.environment) if task.environment else None
        return LocalBox(self, root, installed)

    async def close(self) -> None:
        self._environments.close()
        await self.pool.close()


class LocalBox(Box):
    """Runs one trial's commands, through a launcher for each role."""

    def __init__(self, sandbox: LocalSandbox, root: Path, installed: InstalledEnvironment | None) -> None:
        self.root = root
        self.workspace = root / "workspace"
        self.python = (installed and installed.python) or sandbox.python
        self._installed = installed
        if installed:
            self.environment = installed.folder
            installed.link_into(root)
        self.confined = sandbox.confined
        self._sandbox = sandbox
        self._root = str(root)
        self._agent_has_run = False
        self._last_cwd = str(self.workspace)
        self._env: dict[Role, dict[str, str]] = {}
        self._folders: dict[Role, list[str]] = {}
        self._leases: dict[tuple[Role, bool], LauncherHandle] = {}
        self._relay: Relay | None = None
        self._ports: list[int] = []

    async def reach(self, url: str) -> str:
        limits = self._sandbox.limits if self._sandbox.programs else None  # else the agent is no process
        if limits is None or limits.network:
            return url
        if limits.ports_only:
            self._ports += loopback_ports(url)
            return url
        if not limits.namespaces:
            message = Reason(
                "on this system, `network: false` leaves no way to the gateway or the task's tools; "
                "use --sandbox container"
            )
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=True)
        return await (await self._started_relay()).reach(url)

    async def own_loopback(self) -> Relay | None:
        if (limits := self._sandbox.limits) is None or limits.network:
            return None
        if not limits.namespaces:
            message = Reason(
                "on this system, no server can listen under `network: false`; use --sandbox container"
            )
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=True)
        return await self._started_relay()

    async def way_in(self, port: int) -> int | None:
        if self._sandbox.limits and self._sandbox.limits.ports_only:
            return port if port in self._ports else None
        return await super().way_in(port)

    async def _started_relay(self) -> Relay:
        if self._relay is None:
            command = Command([environment.OWN_PYTHON, *relay_arguments()], Role.HOOK)
            self._relay = Relay(await self.start(command))
        return self._relay

    async def run(self, command: Command) -> Finished:
        output = await self._prepare(command)
        if command.stdin is None:
            return await self._run(command, output, {})
        async with feed_pipe(command.stdin) as readable:
            return await self._run(command, output, {0: readable})

    async def _run(self, command: Command, output: Output, ends: Mapping[int, int]) -> Finished:
        job = Job(output.feed)
        launcher = self._spawn(command, job, ends)
        timed_out = False

        def time_out() -> None:
            nonlocal timed_out
            timed_out = True
            launcher.kill(job)

        seconds = command.timeout_sec
        timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, time_out)
        try:
            message = await job.ended
        finally:
            launcher.kill(job)
            if timer:
                timer.cancel()
        if message[0] != wire.EXITED:
            raise self._error(command, message)
        self._agent_has_run |= command.role is Role.AGENT
        return output.finished(message[2], timed_out=timed_out and message[2] < 0, exceeded=message[3])

    async def start(self, command: Command) -> Process:
        output = await self._prepare(command)
        stdin, stdout, ends = await open_streams()
        job = Job(output.feed)
        launcher = self._spawn(command, job, ends)
        try:
            if (message := await job.started)[0] != wire.STARTED:
                raise self._error(command, message)
        except BaseException:
            launcher.kill(job)
            stdin.close()
            raise
        job.ended.add_done_callback(lambda _: stdin.close())
        if command.timeout_sec is not None:
            timer = asyncio.get_running_loop().call_later(command.timeout_sec, launcher.kill, job)
            job.ended.add_done_callback(lambda _: timer.cancel())
        if command.stdin:
            stdin.write(command.stdin)
        return _LocalProcess(launcher, job, output, stdin, stdout)

    async def _prepare(self, command: Command) -> Output:
        require_passable(command)
        await self._sandbox.prepare()
        limits = self._sandbox.limits
        return Output(command, limits.file_size_mb if limits else None)

    def _environment(self, role: Role) -> dict[str, str]:
        if role not in self._env:
            if not self._env:
                environment.shield_pytest(self._root)
            own = environment.own_folders(self._root, role)
            self._folders[role] = list(own.values())
            short_tmpdir = self._sandbox.short_path_to(self._root, own["TMPDIR"])
            env = self._sandbox.env[role] | own | {"TMPDIR": short_tmpdir}
            if self._sandbox.has_java:
                env["JAVA_TOOL_OPTIONS"] = environment.java_options(env)
            if role is not Role.AGENT and self._sandbox.needs_python_shims:
                folder = f"{os.path.basename(env['HOME'])}/bin"
                write_python_shims(self.root, folder, self.python)
                env["PATH"] = f"{self._root}/{folder}:{env['PATH']}"
            self._env[role] = env | environment.git_ceiling(self._root)
        return self._env[role]

    def _spawn(self, command: Command, job: Job, ends: Mapping[int, int]) -> LauncherHandle:
        sandbox, root = self._sandbox, self._root
        env = self._environment(command.role)
        # A path in the box needs no grant, and the agent could have made it a link to anywhere.
        read = [os.path.realpath(path) for path in command.read if not path.is_relative_to(root)]
        read += self._installed.read if self._installed else []
        flexible = sandbox.limits is not None and (bool(read) or not root.startswith(f"{sandbox.work_dir}/"))
        key = command.role, flexible
        if (launcher := self._leases.get(key)) is None:
            launcher = self._leases[key] = sandbox.pool.lease(sandbox.limits, flexible=flexible)
            launcher.on_release = lambda: self._leases.pop(key)
        argv, cwd = list(map(str, command.argv)), str(command.cwd or self.workspace)
        self._last_cwd = cwd
        env = environment.combined(env, command.env)
        if self._installed:
            if command.role is Role.AGENT and argv[0] in sandbox.programs:
                argv = with_own_interpreter(argv, env["PATH"])
            env = self._installed.added_to(env, Path(cwd) if command.role is Role.CHECK else self.workspace)
        request = argv, env, cwd, root, self._folders[command.role], read, self._ports, tuple(ends)
        launcher.spawn(job, request, list(ends.values()))
        return launcher

    def _error(self, command: Command, message: wire.Message) -> TrialError:
        if message[0] == wire.BROKEN:
            if message[1] is None:
                return TrialError(Failure.INFRA_ERROR, Reason("the trial's launcher process was killed"))
            return TrialError(
                Failure.INFRA_ERROR,
                Reason("the sandbox failed: {message}", message=message[1]),
                stops_run=True,
            )
        step, number = message[2:4]
        if step == "setup":
            if number == errno.ESTALE:
                self._sandbox.pool.discard_idle()
            return TrialError(
                Failure.INFRA_ERROR,
                Reason("cannot prepare the sandbox: {error}", error=os.strerror(number)),
            )
        if step == "cwd":
            folder = command.cwd or self.workspace
            # The trial's own folders were there at first, so it is the agent that spoiled them.
            spoiled = folder in (self.root, self.workspace) and os.access(self.root.parent, os.X_OK)
            failure = Failure.AGENT_ERROR if spoiled else Failure.TASK_ERROR
            return TrialError(
                failure,
                Reason("cannot work in {folder}: {error}", folder=folder, error=os.strerror(number)),
            )
        hint, program, grants = None, command.argv[0], self._sandbox.grants
        if number == errno.EACCES and grants and os.path.isabs(program):
            runnable = os.access(program, os.X_OK)
            hint = explain_path(program, grants, self._root) if runnable else "It is not executable."
        error = cannot_start(command, number, hint or "")
        in_the_box = "/" in program and Path(self._last_cwd, program).is_relative_to(self.root)
        if error.stops_run and in_the_box and self._agent_has_run:  # it was the agent's to keep
            return TrialError(Failure.AGENT_ERROR, str(error))
        return error

    async def stop(self, role: Role) -> None:
        for stopped in [launcher.stop() for key, launcher in self._leases.items() if key[0] is role]:
            await stopped

    async def close(self) -> None:
        if self._relay:
            await self._relay.close()
        for stopped in [launcher.stop() for launcher in self._leases.values()]:
            await stopped
        for env in self._env.values():
            if os.path.dirname(env["TMPDIR"]) == self._sandbox.pool.scratch:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(env["TMPDIR"])

    def temporary_link(self, *, create: bool) -> str | None:
        return self._environment(Role.AGENT)["TMPDIR"] if create or Role.AGENT in self._env else None

    def explain(self, stderr: str) -> str | None:
        if not (grants := self._sandbox.grants):
            return None
        root = os.path.realpath(self._root)
        explanations = (explain_path(path, grants, root) for path in denied_paths(stderr, self._last_cwd))
        return next(explanations, None)


class _LocalProcess(Process):
    def __init__(
        self,
        launcher: LauncherHandle,
        job: Job,
        output: Output,
        stdin: asyncio.StreamWriter,
        stdout: asyncio.StreamReader,
    ) -> None:
        self._launcher, self._job, self._output = launcher, job, output
        self.stdin, self.stdout = stdin, stdout

    def stderr(self) -> str:
        ended = self._job.ended
        exceeded = ended.done() and ended.result()[0] == wire.EXITED and ended.result()[3]
        return self._output.stderr.text() + (f"\n[ended for exceeding {exceeded}]" if exceeded else "")

    async def wait(self) -> int:
        message = await asyncio.shield(self._job.ended)
        return int(message[2]) if message[0] == wire.EXITED else -9

    async def kill(self) -> None:
        self._launcher.kill(self._job)
        await self.wait()
