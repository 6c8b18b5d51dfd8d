"""A task's environment under the container sandbox: built in a container of its image, and mounted."""

import asyncio
import contextlib
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from agentgauge.model.environment import Environment
from agentgauge.model.process import Box, Command, Role
from agentgauge.sandbox.commands import Output
from agentgauge.sandbox.container.boxes import Shared
from agentgauge.sandbox.container.running import ContainerProcess, mount
from agentgauge.sandbox.container.workspace import WorkspaceBox
from agentgauge.sandbox.dependencies.building import Installer, write_requirements
from agentgauge.sandbox.dependencies.installed import InstalledEnvironment
from agentgauge.sandbox.dependencies.installers import TIMEOUT_SEC, index_settings, installer_fault

OpenBox = Callable[[Path], contextlib.AbstractAsyncContextManager[Box]]


class ImageInstaller(Installer):
    """Uses the image's Python and pip. It is called from another thread than the one that made it."""

    def __init__(self, image: str, open_box: OpenBox) -> None:
        self._image, self._open_box = image, open_box
        self._loop = asyncio.get_running_loop()

    def identity(self, environment: Environment) -> list[str]:
        return [self._image, environment.python]

    def make_python(self, environment: Environment, folder: Path) -> None:
        version = ".".join(environment.python.split(".")[:2]) or "3"
        self.run(f"{shlex.quote(f'python{version}')} -m venv .", folder, {})

    def install(self, environment: Environment, folder: Path) -> None:
        own = [environment.package.name] if environment.package else []
        write_requirements(environment.requirements, None, folder)
        install = "bin/python -m pip install -q -r .requirements.txt -c .constraints.txt"
        self.run(f"{install} && bin/python -m pip uninstall -q -y pip {shlex.join(own)}", folder, {})

    def run(self, line: str, folder: Path, env: Mapping[str, str]) -> None:
        async def run() -> None:
            variables = {"HOME": "/tmp/install", **index_settings(), **env}
            command = Command(["sh", "-c", line], Role.AGENT, folder, variables, timeout_sec=TIMEOUT_SEC)
            async with self._open_box(folder) as box:
                finished = await box.run(command)
            if finished.exit_code:
                raise installer_fault(finished.stderr or finished.stdout, finished.exit_code)

        asyncio.run_coroutine_threadsafe(run(), self._loop).result()


class EnvironmentBox(WorkspaceBox):
    """The container of a trial whose task has an environment."""

    def __init__(self, shared: Shared, root: Path, image: str, installed: InstalledEnvironment) -> None:
        mounts = [*shared.mounts, mount(str(installed.folder), str(installed.folder))]
        super().__init__(replace(shared, mounts=mounts), root, image)
        self.environment, self._installed = installed.folder, installed
        self._image_path = ""
        installed.furnish(root)

    async def _start(self) -> None:
        await super()._start()
        self._image_path = (await self._main.shell('echo "$PATH"')).text.rpartition("\n")[2]
        # An agent that is itself Python has its packages in the image.
        own = {path: self.python for path, name in self._shared.interpreters.items() if name == "python"}
        self._shared = replace(self._shared, interpreters={**self._shared.interpreters, **own})
        self.python = self._installed.python or self.python

    async def _execute(self, command: Command, output: Output) -> ContainerProcess:
        code = command.cwd if command.role is Role.CHECK and command.cwd else self.workspace
        env = self._installed.added_to({"PATH": self._image_path, **command.env}, code)
        return await super()._execute(replace(command, env=env), output)
