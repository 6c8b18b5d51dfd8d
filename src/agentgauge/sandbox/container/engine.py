"""The podman or docker command."""

import asyncio
import contextlib
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from agentgauge.model.errors import UsageError
from agentgauge.model.text import ClippedStream

ENGINE_VARIABLE = "AGENTGAUGE_CONTAINER_ENGINE"
OPTIONS_VARIABLE = "AGENTGAUGE_CONTAINER_OPTIONS"
# For each cgroup controller, the warning with which docker says that it lacks it.
_CONTROLLERS = {"cpu": "No cpu cfs quota", "memory": "No memory limit", "pids": "No pids limit"}
_NETWORK_OPTION = re.compile(r"--(?:net[\w-]*|dns[\w-]*|add-host|hostname|ip6?|mac-address|publish)|-[ph]")
_KEPT_OUTPUT = 8000


class EngineOutput(NamedTuple):
    code: int
    text: str  # both output streams


def find_engine() -> str:
    chosen = os.environ.get(ENGINE_VARIABLE)
    program = next(filter(None, map(shutil.which, [chosen] if chosen else ["podman", "docker"])), None)
    if program is None:
        raise UsageError(f"the container sandbox needs {chosen or 'podman or docker'} on PATH")
    return program


def _controllers(info: str) -> set[str]:
    """The cgroup controllers that the engine has. It refuses a limit that needs another."""
    if listed := re.search(r"cgroupControllers:((?:\s+- \w+)*)", info):
        return _CONTROLLERS.keys() & listed[1].split()
    return {name for name, warning in _CONTROLLERS.items() if warning not in info}


class Engine:
    """The podman or docker command. Raises `UsageError` where there is none that works."""

    def __init__(self) -> None:
        self.program = program = find_engine()
        try:
            self.options = shlex.split(os.environ.get(OPTIONS_VARIABLE, ""))
            info = subprocess.run([program, "info"], capture_output=True, text=True, timeout=60, check=False)
        except (ValueError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"{program} cannot be used: {error}") from None
        if info.returncode:
            raise UsageError(f"{program} cannot be used: {info.stderr.strip()[-1000:]}")
        self.is_podman = "buildahVersion" in info.stdout  # it may be installed under the name docker
        self.controllers = _controllers(info.stdout + info.stderr)
        cpus = re.search(r"(?im)^ *cpus: ([1-9]\d*)$", info.stdout)  # on macOS, those of a virtual machine
        self._cpus = int(cpus[1]) if cpus else os.cpu_count() or 1
        # Where the engine itself is unprivileged, root in the container is the user outside.
        rootless = self.is_podman or "rootless" in info.stdout
        self.host_user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"

    def options_without_network(self) -> list[str]:
        """The user's options without those about the network, for a container whose network we choose."""
        pairs = zip(["", *self.options], self.options, strict=False)
        return [
            option
            for before, option in pairs
            if not (_NETWORK_OPTION.fullmatch(option.partition("=")[0]) or _NETWORK_OPTION.fullmatch(before))
        ]

    def limits(self, cpus: float, memory_mb: int, processes: int) -> list[str]:
        options = {
            "cpu": [f"--cpus={min(cpus, self._cpus):g}"],
            "memory": [f"--memory={memory_mb}m", f"--memory-swap={memory_mb}m"],
            "pids": [f"--pids-limit={processes}"],
        }
        return [option for name in sorted(self.controllers) for option in options[name]]

    def ulimits(self) -> list[str]:
        """Options that keep our own limits: podman asks for more, and fails where it may not raise them."""
        if not self.is_podman or sys.platform != "linux":
            return []
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        # It lowers its own limit of processes to the number of ids.
        ids = int(Path("/proc/sys/kernel/pid_max").read_text())
        processes = min(n for n in (resource.getrlimit(resource.RLIMIT_NPROC)[1], ids) if n > 0)
        return [f"--ulimit=nofile={files}:{files}", f"--ulimit=nproc={processes}:{processes}"]

    async def spawn(
        self, *arguments: str, stdin: int | IO[bytes], stderr: int = subprocess.PIPE, limit: int = 1 << 16
    ) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            self.program,
            *arguments,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            limit=limit,
            cwd=tempfile.gettempdir(),  # podman leaves a file named oom where it was started
            start_new_session=True,
        )

    async def call(self, *arguments: str, stdin: int | IO[bytes] = subprocess.DEVNULL) -> EngineOutput:
        process = await self.spawn(*arguments, stdin=stdin, stderr=subprocess.STDOUT)
        output = ClippedStream(_KEPT_OUTPUT)
        try:
            while process.stdout and (chunk := await process.stdout.read(1 << 16)):
                output.feed(chunk)
            return EngineOutput(await process.wait(), output.text().strip())
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.terminate()
