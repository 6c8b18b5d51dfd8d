"""A task's environment under the container sandbox: built in a container of its image, and mounted."""

import asyncio
import contextlib
import importlib.metadata
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge.model.process import Box, Command, Finished, Role
from agentgauge.sandbox.commands import Output
from agentgauge.sandbox.container.boxes import Shared
from agentgauge.sandbox.container.running import ContainerProcess, mount
from agentgauge.sandbox.container.workspace import WorkspaceBox
from agentgauge.sandbox.dependencies.installed import InstalledEnvironment
from agentgauge.sandbox.dependencies.installers import Installer, uv_program
from agentgauge.support.cache import built_once, cache_folder
from agentgauge.support.digests import data_digest

# Takes the box's root, and more folders to mount as writable.
OpenBox = Callable[[Path, Sequence[Path]], contextlib.AbstractAsyncContextManager[Box]]
_GET_UV = 'bin/uv --version || { rm -r bin; python3 -m pip install --quiet --target . "uv==$1"; }'


class ImageInstaller(Installer):
    """Installs in a container, with the image's Python. Make it on the event loop."""

    def __init__(self, image: str, open_box: OpenBox) -> None:
        self._image, self._open_box = image, open_box
        self._loop = asyncio.get_running_loop()
        self.downloads = cache_folder("downloads", data_digest(image)[:16])

    def identity(self, python: str | None) -> list[str]:
        return [self._image, python or ""]

    def python(self, version: str) -> str:
        return ".".join(version.split(".")[:2]) or "python3"

    def _uv_program(self) -> str:
        """A copy of this machine's uv if that runs in the image, else the same release for Linux."""
        version = importlib.metadata.version("uv")

        def fetch(folder: Path) -> None:
            (folder / "bin").mkdir()
            shutil.copy(uv_program(), folder / "bin/uv")
            self.run(["sh", "-c", _GET_UV, "sh", version], folder)

        return f"{built_once(self.downloads / f'uv-{version}', fetch)}/bin/uv"

    def _execute(
        self, command: Command, root: Path, writable: Sequence[Path], python: str | None
    ) -> Finished:
        async def execute() -> Finished:
            async with self._open_box(root, writable) as box:
                return await box.run(command)

        return asyncio.run_coroutine_threadsafe(execute(), self._loop).result()


class EnvironmentBox(WorkspaceBox):
    """The container of a trial whose task has an environment."""

    def __init__(self, shared: Shared, root: Path, image: str, installed: InstalledEnvironment) -> None:
        mounts = [*shared.mounts, mount(str(installed.folder), str(installed.folder))]
        super().__init__(replace(shared, mounts=mounts), root, image)
        self.environment, self._installed = installed.folder, installed
        self._image_path = ""
        installed.link_into(root)

    async def _start(self) -> None:
        await super()._start()
        self._image_path = (await self._main.shell('echo "$PATH"')).text.rpartition("\n")[2]
        # A Python agent keeps the image's interpreter, which has its packages.
        own = {path: self.python for path, name in self._shared.interpreters.items() if name == "python"}
        self._shared = replace(self._shared, interpreters={**self._shared.interpreters, **own})
        self.python = self._installed.python or self.python

    async def _execute(self, command: Command, output: Output) -> ContainerProcess:
        code = command.cwd if command.role is Role.CHECK and command.cwd else self.workspace
        env = self._installed.added_to({"PATH": self._image_path, **command.env}, code)
        return await super()._execute(replace(command, env=env), output)
