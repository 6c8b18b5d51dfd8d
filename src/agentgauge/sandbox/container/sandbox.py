"""Makes the containers of one run."""

import os
from dataclasses import replace
from pathlib import Path

from agentgauge.model.process import Box, Sandbox, SandboxSettings
from agentgauge.model.task import Task
from agentgauge.sandbox import environment
from agentgauge.sandbox.container.boxes import ContainerBox, Shared, WorkspaceBox
from agentgauge.sandbox.container.engine import Engine, Images
from agentgauge.sandbox.container.machine import MachineBox
from agentgauge.sandbox.container.running import mount
from agentgauge.sandbox.grants import INTERPRETER, agent_file_grants

_OWN_FILES = "/run/agentgauge"
_PROTECTIONS = ("container", "environment", "descendants", "files", "signals", "unix_sockets", "metadata")


def _shared(engine: Engine, settings: SandboxSettings) -> Shared:
    access = settings.access
    interpreters = {
        program: found[1]
        for program in access.programs
        if os.path.isabs(program) and (found := INTERPRETER.fullmatch(os.path.basename(program)))
    }
    files = [file for file in access.files if str(file) not in interpreters]
    grants = agent_file_grants(replace(settings, access=replace(access, files=files)))
    mounts = {path: mount(path, path) for path in grants.read}
    # A file may be named through a link, which the container would not have.
    for file in map(str, files):
        if (real := os.path.realpath(file)) != file and grants.allows(real):
            mounts[file] = mount(real, file)
    mounts |= {path: mount(path, path, writable=True) for path in grants.write}

    env = environment.proxies() | {"LANG": "C.UTF-8"}
    named = {name: os.environ.get(name, "") for name in environment.CERTIFICATES}
    places: dict[str, str] = {}
    for name, path in (named | {"GIT_CONFIG_SYSTEM": str(environment.GIT_CONFIG)}).items():
        if os.path.isfile(path):
            env[name] = places.setdefault(os.path.realpath(path), f"{_OWN_FILES}/{name.lower()}")
    own_files = [mount(path, place) for path, place in places.items()]
    return Shared(engine, settings.confinement, [*mounts.values(), *own_files], env, interpreters)


class ContainerSandbox(Sandbox):
    def __init__(self, settings: SandboxSettings) -> None:
        engine = Engine()
        offline = [] if settings.confinement.network else ["no_network"]
        self.protections = [*_PROTECTIONS, "private_ipc", "resources", *offline]
        self._shared = _shared(engine, settings)
        self._images = Images(engine, settings.image)

    async def open(self, root: Path, task: Task) -> Box:
        image = await self._images.of(task)
        box: ContainerBox
        if task.machine:
            box = MachineBox(self._shared, root, image, task, task.machine)
        else:
            box = WorkspaceBox(self._shared, root, image)
        try:
            await box.open()
        except BaseException:
            await box.close()
            raise
        return box

    async def close(self) -> None:
        await self._images.close()
