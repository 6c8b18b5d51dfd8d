"""Makes the containers of one run."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from agentgauge.model.process import Box, Sandbox, SandboxSettings
from agentgauge.model.task import Task
from agentgauge.sandbox import environment
from agentgauge.sandbox.container.boxes import ContainerBox, Shared
from agentgauge.sandbox.container.bundles import Bundles
from agentgauge.sandbox.container.engine import Engine
from agentgauge.sandbox.container.images import Images
from agentgauge.sandbox.container.machine import MachineBox
from agentgauge.sandbox.container.network import bypassing_loopback
from agentgauge.sandbox.container.running import SETTINGS_FOLDER, mount, mountable, mountable_copy
from agentgauge.sandbox.container.workspace import WorkspaceBox
from agentgauge.sandbox.dependencies.in_image import EnvironmentBox, ImageInstaller
from agentgauge.sandbox.dependencies.installed import Environments
from agentgauge.sandbox.dependencies.installers import INSTALL_LIMITS
from agentgauge.sandbox.env_files import stand_ins
from agentgauge.sandbox.file_search import list_folder
from agentgauge.sandbox.grants import INTERPRETER, agent_file_grants, is_under
from agentgauge.sandbox.installs import is_install
from agentgauge.sandbox.workspace.removal import remove_trees

_PROTECTIONS = ("container", "environment", "descendants", "files", "signals", "unix_sockets", "metadata")


def _snapshot(folder: str, copies: Path) -> str:
    """A hard-linked copy of the folder, so that files added to it later stay out of the container."""
    copy = tempfile.mkdtemp(dir=copies)
    os.chmod(copy, 0o755)
    waiting = [(folder, copy)]
    while waiting:
        source, target = waiting.pop()
        for entry in list_folder(source):
            place = f"{target}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                os.mkdir(place)
                waiting.append((entry.path, place))
                continue
            try:
                os.link(entry.path, place, follow_symlinks=False)
            except OSError:  # another file system, or another user's file
                if os.access(entry.path, os.R_OK) and (entry.is_file() or entry.is_symlink()):
                    shutil.copy2(entry.path, place, follow_symlinks=False)
    return copy


def _settings(copies: Path) -> tuple[dict[str, str], list[str]]:
    """The variables of every container, and the mounts of the files that they name."""
    env, mounts = bypassing_loopback(environment.proxies()) | {"LANG": "C.UTF-8"}, []
    named = {name: os.environ.get(name, "") for name in environment.CERTIFICATES}
    for name, path in (named | {"GIT_CONFIG_SYSTEM": str(environment.GIT_CONFIG)}).items():
        if os.path.isfile(path):
            env[name] = f"{SETTINGS_FOLDER}/{name.lower()}"
            mounts.append(mount(mountable_copy(path, copies), env[name]))
    return env, mounts


def _shared(engine: Engine, bundles: Bundles, settings: SandboxSettings, copies: Path) -> Shared:
    access = settings.access
    interpreters = {
        program: found[1]
        for program in access.programs
        if os.path.isabs(program) and (found := INTERPRETER.fullmatch(os.path.basename(program)))
    }
    files = [file for file in access.files if str(file) not in interpreters]
    grants = agent_file_grants(replace(settings, access=replace(access, files=files), own_files=None))
    project = {os.path.realpath(settings.project_root)}
    mounts = {}
    for path in grants.read:
        can_grow = os.path.isdir(path) and is_under(path, project) and not is_install(path)
        shared_on_purpose = any(is_under(folder, {path}) for folder in grants.write)
        source = _snapshot(path, copies) if can_grow and not shared_on_purpose else mountable(path, copies)
        mounts[path] = mount(source, path)
    for index, (path, text) in enumerate(stand_ins(settings, grants).items()):
        (stand_in := copies / f"env-{index}").write_text(text, encoding="utf-8")
        mounts[path] = mount(str(stand_in), path)
    # A file may be named through a link, which the container would not have.
    for file in map(str, files):
        if (real := os.path.realpath(file)) != file and grants.allows(real):
            mounts[file] = mount(real, file)
    mounts |= {path: mount(path, path, writable=True) for path in grants.write}

    env, more = _settings(copies)
    return Shared(
        engine,
        bundles,
        copies,
        settings.confinement,
        [*mounts.values(), *more],
        env,
        interpreters,
        access.package,
        sorted(access.urls, key=len, reverse=True),
    )


class ContainerSandbox(Sandbox):
    def __init__(self, settings: SandboxSettings) -> None:
        engine = Engine()
        offline = [] if settings.confinement.network else ["no_network"]
        capped = ["resources"] if {"memory", "pids"} <= engine.controllers else []
        self.protections = [*_PROTECTIONS, "private_ipc", *capped, *offline]
        self._engine, self._settings = engine, settings
        self._images = Images(engine, settings.image)
        self._bundles = Bundles(engine, settings.access.search_path, self._install_box)
        self._environments = Environments(settings)
        self._copies: Path | None = None
        self._preparing: asyncio.Future[Shared] | None = None

    async def _prepare(self, run_folder: Path) -> Shared:
        if self._preparing is None:
            # In the run's folder, so that a resumed run clears what a kill left.
            self._copies = Path(tempfile.mkdtemp(prefix=".agent-files-", dir=run_folder))
            work = asyncio.to_thread(_shared, self._engine, self._bundles, self._settings, self._copies)
            self._preparing = asyncio.ensure_future(work)
        return await asyncio.shield(self._preparing)

    @contextlib.asynccontextmanager
    async def _install_box(
        self, folder: Path, writable: Sequence[Path] = (), image: str | None = None
    ) -> AsyncIterator[Box]:
        env, mounts = _settings(folder)
        mounts += [mount(str(path), str(path), writable=True) for path in writable]
        shared = Shared(self._engine, self._bundles, folder, INSTALL_LIMITS, mounts, env, {})
        box = WorkspaceBox(shared, folder, image or await self._images.installer())
        try:
            await box.open()
            yield box
        finally:
            await box.close()

    async def installer(self, task: Task) -> ImageInstaller:
        image = await self._images.of(task)
        return ImageInstaller(image, partial(self._install_box, image=image))

    async def open(self, root: Path, task: Task) -> Box:
        shared = await self._prepare(root.parent)
        image = await self._images.of(task)
        box: ContainerBox
        if task.machine:
            box = MachineBox(shared, root, image, task, task.machine)
        elif task.environment:
            installer = await self.installer(task)
            box = EnvironmentBox(
                shared, root, image, await self._environments.get(task.environment, installer)
            )
        else:
            box = WorkspaceBox(shared, root, image)
        try:
            await box.open()
        except BaseException:
            await box.close()
            raise
        return box

    async def close(self) -> None:
        await self._bundles.close()
        await self._images.close()
        if self._preparing and self._copies:
            await asyncio.gather(self._preparing, return_exceptions=True)
            await remove_trees(self._copies)
