"""The images of a run, each built or pulled once."""

import asyncio
import hashlib
import os
import re
import sys
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Task
from agentgauge.sandbox import environment
from agentgauge.sandbox.container.engine import Engine, EngineOutput
from agentgauge.sandbox.container.network import is_cut_off
from agentgauge.sandbox.once import Once
from agentgauge.sandbox.relay import loopback_ports
from agentgauge.support.digests import file_digest
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.support.trees import walk

INSTALLER_VARIABLE = "AGENTGAUGE_INSTALLER_IMAGE"
BUILD_TIMEOUT_SEC = 1800
_BASE = """\
FROM docker.io/library/python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends git procps && rm -rf /var/lib/apt/lists/*
"""
_DEFAULT = f"{_BASE}RUN pip install --no-cache-dir pytest pyyaml\n"
_INSTALLER = f"{_BASE}COPY --from=docker.io/library/node:22-slim /usr/local/ /usr/local/\n"
_SOURCE = re.compile(r"(?im)(?:^\s*FROM\s+(?:--\S+\s+)*|^\s*COPY\s.*?--from=)([a-z][\w./:@-]*)(?=\s|$)")
_STAGE = re.compile(r"(?im)^\s*FROM\s.*\sAS\s+(\S+)")


def _digest(dockerfile: Path) -> str:
    digest = hashlib.sha256()
    for path, entry in walk(dockerfile.parent):
        content = file_digest(entry.path) if entry.is_file() else ""
        digest.update(os.fsencode(f"{path}\0{entry.stat(follow_symlinks=False).st_mode}\0{content}\0"))
    return digest.hexdigest()[:24]


def full_name(image: str) -> str:
    """The fully qualified name, as Docker resolves it. podman refuses one that names no registry."""
    first, slash, _ = image.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first):
        return image
    return f"docker.io/{image}" if slash else f"docker.io/library/{image}"


def _sources(dockerfile: Path) -> dict[str, bool]:
    """The images that a Dockerfile starts or copies from, and whether it names a platform for each."""
    text = dockerfile.read_text(encoding="utf-8-sig", errors="replace")
    stages = {"scratch", *map(str.lower, _STAGE.findall(text))}
    return {
        found[1]: "--platform" in found[0]
        for found in _SOURCE.finditer(text)
        if found[1].lower() not in stages
    }


class Images:
    """A built image is tagged with the digest of its sources, so later runs reuse it."""

    def __init__(self, engine: Engine, project_image: str | None) -> None:
        self._engine = engine
        self._project_image = project_image
        self._once = Once[str]()

    async def of(self, task: Task) -> str:
        if task.dockerfile and not task.image:
            dockerfile = task.dockerfile
            seconds = task.machine.build_timeout_sec if task.machine else BUILD_TIMEOUT_SEC
            return await self._once(dockerfile, lambda: self._build(dockerfile, seconds))
        if image := task.image or self._project_image:
            return await self._pulled(image, stops_run=not task.image)
        advice = Reason("Name another as `image` in config/app.yaml.")
        python = task.environment and task.environment.python
        text = _DEFAULT.replace("python:3.13", f"python:{python}") if python else _DEFAULT
        return await self._once(text, lambda: self._build_own(text, advice))

    async def installer(self) -> str:
        """The image in which CLIs are installed. It has npm and Python."""
        if image := os.environ.get(INSTALLER_VARIABLE):
            return await self._pulled(image, stops_run=True)
        advice = Reason("Name one that has npm and Python in {variable}.", variable=INSTALLER_VARIABLE)
        return await self._once(_INSTALLER, lambda: self._build_own(_INSTALLER, advice))

    async def close(self) -> None:
        await self._once.cancel()

    async def _has(self, image: str) -> bool:
        return (await self._engine.call("image", "inspect", "--format={{.Id}}", "--", image)).code == 0

    async def _pulled(self, image: str, *, stops_run: bool = False) -> str:
        return await self._once(image, lambda: self._pull(image, stops_run=stops_run))

    async def _pull(self, image: str, *, stops_run: bool) -> str:
        if await self._has(image):
            return image
        refusals: list[EngineOutput] = []
        # The short name too, for which the user may have set up a registry of their own.
        for name in dict.fromkeys([full_name(image) if self._engine.is_podman else image, image]):
            refusals.append(await self._engine.call("pull", "--quiet", "--", name))
            if not refusals[-1].code:
                return name
        cause = refusals[0].text[-2000:]
        message = Reason("the image {image} cannot be pulled: {cause}", image=image, cause=cause)
        raise TrialError(Failure.INFRA_ERROR, message, stops_run=stops_run)

    async def _build(self, dockerfile: Path, seconds: float) -> str:
        image = f"localhost/agentgauge:{await asyncio.to_thread(_digest, dockerfile)}"
        return await self._once(("built", image), lambda: self._build_as(image, dockerfile, seconds))

    def _network_options(self) -> list[str]:
        proxies = environment.proxies()
        local = sys.platform == "linux" and any(map(loopback_ports, proxies.values()))
        return [*(f"--build-arg={name}" for name in proxies), *(["--network=host"] if local else [])]

    async def _build_as(self, image: str, dockerfile: Path, seconds: float) -> str:
        if await self._has(image):
            return image
        # Pulled first, so that a registry's failure is not taken for a broken Dockerfile.
        for source, names_platform in _sources(dockerfile).items():
            if not names_platform or (self._engine.is_podman and source != full_name(source)):
                await self._pulled(source)
        options = [*self._engine.ulimits(), *self._network_options(), "--force-rm", f"--file={dockerfile}"]
        try:
            async with asyncio.timeout(seconds):
                reply = await self._engine.call("build", *options, f"--tag={image}", str(dockerfile.parent))
        except TimeoutError:
            message = Reason("{file} took over {seconds} s to build", file=dockerfile, seconds=f"{seconds:g}")
            raise TrialError(Failure.TASK_ERROR, message) from None
        if reply.code:
            message = Reason("{file} does not build: {cause}", file=dockerfile, cause=reply.text[-2000:])
            raise TrialError(Failure.INFRA_ERROR if is_cut_off(reply.text) else Failure.TASK_ERROR, message)
        return image

    async def _build_own(self, text: str, advice: str) -> str:
        with TemporaryFolder() as scratch:
            dockerfile = scratch.path / "context/Dockerfile"
            dockerfile.parent.mkdir()
            dockerfile.write_text(text)
            try:
                return await self._build(dockerfile, BUILD_TIMEOUT_SEC)
            except TrialError as error:
                cause = str(error).replace(str(dockerfile), "the default image")
                message = Reason("{cause}\n{advice}", cause=cause, advice=advice)
                raise TrialError(Failure.INFRA_ERROR, message, stops_run=True) from None
