"""The podman or docker command, and the images that it builds or pulls."""

import asyncio
import contextlib
import hashlib
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO, NamedTuple

from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.task import Task
from agentgauge.model.text import ClippedStream
from agentgauge.support.digests import file_digest
from agentgauge.support.trees import walk

ENGINE_VARIABLE = "AGENTGAUGE_CONTAINER_ENGINE"
OPTIONS_VARIABLE = "AGENTGAUGE_CONTAINER_OPTIONS"
BUILD_TIMEOUT_SEC = 1800
_DEFAULT_DOCKERFILE = """\
FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir pytest pyyaml
"""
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
        self._is_podman = "buildahVersion" in info.stdout  # it may be installed under the name docker
        # Where the engine itself is unprivileged, root in the container is the user outside.
        rootless = self._is_podman or "rootless" in info.stdout
        self.host_user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"

    def ulimits(self) -> list[str]:
        """Options that keep our own limits: podman asks for more, and fails where it may not raise them."""
        if not self._is_podman or sys.platform != "linux":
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


def _digest(dockerfile: Path) -> str:
    digest = hashlib.sha256()
    for path, entry in walk(dockerfile.parent):
        content = file_digest(entry.path) if entry.is_file() else ""
        digest.update(os.fsencode(f"{path}\0{entry.stat(follow_symlinks=False).st_mode}\0{content}\0"))
    return digest.hexdigest()[:24]


class Images:
    """Builds or pulls each image once a run. A built one is named by its sources, for later runs to find."""

    def __init__(self, engine: Engine, project_image: str | None) -> None:
        self._engine = engine
        self._project_image = project_image
        self._work: dict[object, asyncio.Future[str]] = {}

    async def of(self, task: Task) -> str:
        if task.dockerfile and not task.image:
            dockerfile = task.dockerfile
            seconds = task.machine.build_timeout_sec if task.machine else BUILD_TIMEOUT_SEC
            return await self._once(dockerfile, lambda: self._build(dockerfile, seconds))
        if image := task.image or self._project_image:
            return await self._once(image, lambda: self._pull(image, stops_run=not task.image))
        return await self._once(None, self._build_default)

    async def _once(self, key: object, make: Callable[[], Awaitable[str]]) -> str:
        if key not in self._work:
            self._work[key] = asyncio.ensure_future(make())
        return await asyncio.shield(self._work[key])

    async def close(self) -> None:
        for work in self._work.values():
            work.cancel()
        await asyncio.gather(*self._work.values(), return_exceptions=True)

    async def _has(self, image: str) -> bool:
        return (await self._engine.call("image", "inspect", "--format={{.Id}}", "--", image)).code == 0

    async def _pull(self, image: str, *, stops_run: bool) -> str:
        if (
            not await self._has(image)
            and (reply := await self._engine.call("pull", "--quiet", "--", image)).code
        ):
            message = f"the image {image} cannot be pulled: {reply.text[-2000:]}"
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=stops_run)
        return image

    async def _build(self, dockerfile: Path, seconds: float) -> str:
        image = f"localhost/agentgauge:{await asyncio.to_thread(_digest, dockerfile)}"
        return await self._once(("built", image), lambda: self._build_as(image, dockerfile, seconds))

    async def _build_as(self, image: str, dockerfile: Path, seconds: float) -> str:
        if await self._has(image):
            return image
        options = [*self._engine.ulimits(), f"--tag={image}", f"--file={dockerfile}", "--force-rm"]
        try:
            async with asyncio.timeout(seconds):
                reply = await self._engine.call("build", *options, str(dockerfile.parent))
        except TimeoutError:
            raise TrialError(Failure.TASK_ERROR, f"{dockerfile} took over {seconds:g} s to build") from None
        if reply.code:
            raise TrialError(Failure.TASK_ERROR, f"{dockerfile} does not build: {reply.text[-2000:]}")
        return image

    async def _build_default(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            dockerfile = Path(folder, "Dockerfile")
            dockerfile.write_text(_DEFAULT_DOCKERFILE)
            try:
                return await self._build(dockerfile, BUILD_TIMEOUT_SEC)
            except TrialError as error:
                cause = str(error).replace(str(dockerfile), "the default image")
                message = f"{cause}\nName another as `image` in config/app.yaml."
                raise TrialError(Failure.INFRA_ERROR, message, stops_run=True) from None
