"""Brings a program into images that lack it: this machine's copy if it runs there, else its Linux release.

Either is packed once into the user's cache, and mounted read-only.
"""

import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Command, Package, Role
from agentgauge.model.reason import Reason
from agentgauge.sandbox.container import packing
from agentgauge.sandbox.container.engine import Engine, EngineOutput
from agentgauge.sandbox.container.running import SETTINGS_FOLDER, mount
from agentgauge.sandbox.once import Once
from agentgauge.support.cache import cache_folder
from agentgauge.support.digests import data_digest, file_digest
from agentgauge.support.temporary import DRAFTS, TemporaryFolder

PYTHON = Package("python3", "pip", "")
_TRIALS = {PYTHON: ("-I", "-c", "import asyncio, sys, urllib.request; sys.exit(sys.version_info < (3, 9))")}
_TRY = 'export HOME=/tmp; command -v "$1" >/dev/null || exit 127; exec "$@" >/dev/null'
_LACKS_GLIBC = '[ ! -e "$1" ] || ls /lib/ld-musl-*'
_INSTALL = {
    "npm": 'npm install --global --prefix "$HOME" --no-audit --no-fund --allow-scripts="$2" "$2${3:+@$3}"',
    "pip": 'python3 -m venv "$HOME" && "$HOME/bin/pip" install --quiet "$2${3:+==$3}"',
}
_PACK = 'exec python3 - "$(PATH=$HOME/bin:$PATH command -v "$1")" bundle "$4"'
_MANAGED = {"node_modules", "shims", "pnpm", ".claude", "Cellar"}  # where installers put their scripts
_CANNOT_START = (125, 126, 127)
_MIRRORS = ("npm_config_registry", "pip_index_url")
_INSTALL_SEC = 1800
_TRIAL_SEC = 300
_KEPT_SEC = 14 * 86400  # since its last use


@dataclass(frozen=True, slots=True)
class ImageProgram:
    """How an image runs a program."""

    path: str
    mounts: Sequence[str] = ()


def _place(package: Package) -> str:
    return f"{SETTINGS_FOLDER}/{'python' if package is PYTHON else 'agent'}"


def _host_version(program: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        run = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False
        )
        if found := re.search(r"\d+\.\d+\.\d+(?:-[\w.]*\w)?", run.stdout.decode(errors="replace")):
            return found[0]
    return ""


def _stamp(program: str) -> list[object]:
    """Changes when the program is reinstalled. Modification times would not: npm fixes them."""
    real = Path(program).resolve()
    folder, file = real.parent.stat(), real.stat()
    return [str(real), file.st_ino, file.st_size, file.st_mtime_ns, folder.st_mtime_ns]


def _is_release(package: Package, program: str) -> bool:
    """Whether the program is the package as published, so that another install of it is the same agent."""
    real = Path(program).resolve()
    with real.open("rb") as file:
        is_script = file.read(2) == b"#!"
    pattern = f"lib/python*/site-packages/{package.name.replace('-', '_')}-*.dist-info"
    for record in real.parent.parent.glob(pattern):
        return not (record / "direct_url.json").exists()
    return not is_script or not _MANAGED.isdisjoint(real.parts)


async def _cached(name: str, key: object, fill: Callable[[Path], Awaitable[None]]) -> Path:
    """Returns the cached bundle. If it is missing, `fill` must create `bundle` in the folder it gets."""
    parent = cache_folder("programs")
    folder = parent / f"{name}-{data_digest([key, file_digest(packing.__file__)])[:16]}"
    if not folder.is_dir():
        parent.mkdir(parents=True, exist_ok=True)
        for old in parent.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - _KEPT_SEC:
                    await asyncio.to_thread(shutil.rmtree, old, ignore_errors=True)
        with TemporaryFolder(DRAFTS, parent) as scratch:
            await fill(scratch.path)
            with contextlib.suppress(OSError):  # another run was quicker
                os.rename(scratch.path / "bundle", folder)
    os.utime(folder)
    return folder


class Bundles:
    """`installer` opens a box on a folder, in an image that has npm and Python."""

    def __init__(
        self,
        engine: Engine,
        search_path: str | None,
        installer: Callable[[Path], contextlib.AbstractAsyncContextManager[Box]],
    ) -> None:
        self._engine, self._search_path, self._installer = engine, search_path, installer
        self._programs, self._folders = Once[ImageProgram](), Once[Path]()

    async def program(self, package: Package, image: str, mounts: Sequence[str] = ()) -> ImageProgram:
        """`mounts` are those of the agent's own files, among which the program may be."""
        return await self._programs((package, image), lambda: self._find(package, image, mounts))

    async def close(self) -> None:
        await self._programs.cancel()
        await self._folders.cancel()

    async def _find(self, package: Package, image: str, mounts: Sequence[str]) -> ImageProgram:
        trial, failures = _TRIALS.get(package, ("--help",)), []
        async with contextlib.aclosing(self._candidates(package, image)) as candidates:
            async for found in candidates:
                reply = await self._in_image(image, [*mounts, *found.mounts], _TRY, found.path, *trial)
                if not reply.code:
                    return found
                failures.append((found, reply))
        for found, reply in failures if package is not PYTHON else ():
            if reply.code not in _CANNOT_START:  # a user's own wrapper may not know the option
                return found
        message = Reason(
            "{program} does not run in the image {image}, so install it there: {cause}",
            program=package.program,
            image=image,
            cause=failures[-1][1].text[-1000:] or Reason("it was not found"),
        )
        raise TrialError(Failure.INFRA_ERROR, message)

    async def _in_image(self, image: str, mounts: Sequence[str], script: str, *words: str) -> EngineOutput:
        engine = self._engine
        options = ["--rm", "--network=none", "--security-opt=label=disable", "--entrypoint=sh", *mounts]
        options += [*engine.ulimits(), *engine.options_without_network()]
        try:
            async with asyncio.timeout(_TRIAL_SEC):
                return await engine.call("run", *options, "--", image, "-c", script, "sh", *words)
        except TimeoutError:
            return EngineOutput(1, "")

    async def _candidates(self, package: Package, image: str) -> AsyncGenerator[ImageProgram, None]:
        yield ImageProgram(package.program)
        here = sys.executable if package is PYTHON else shutil.which(package.program, path=self._search_path)
        if here and sys.platform == "linux":
            with contextlib.suppress(subprocess.CalledProcessError, FileNotFoundError):  # of its interpreter
                yield await self._mounted(await self._pack(package, here), _place(package), image)
        if _is_release(package, here) or package is PYTHON if here else "/" not in package.program:
            yield await self._mounted(await self._install(package, here), _place(package), image)

    async def _mounted(self, folder: Path, place: str, image: str) -> ImageProgram:
        mounts, listing = [mount(str(folder), place)], folder / packing.SYSTEM_LIBRARIES
        paths = json.loads(listing.read_text()) if listing.exists() else {}
        if paths and not (await self._in_image(image, (), _LACKS_GLIBC, paths["loader"])).code:
            mounts += [mount(f"{folder}/lib/{name}", path) for name, path in paths.items()]
        return ImageProgram(f"{place}/run", mounts)

    async def _pack(self, package: Package, program: str) -> Path:
        def fill(scratch: Path) -> Awaitable[None]:
            return asyncio.to_thread(packing.pack, Path(program), scratch / "bundle", _place(package))

        name = os.path.basename(package.program)
        return await self._folders(("packed", package), lambda: _cached(name, _stamp(program), fill))

    async def _install(self, package: Package, program: str | None) -> Path:
        """The version installed on this machine, else the latest."""

        async def make() -> Path:
            version = await asyncio.to_thread(_host_version, program) if program and package.name else ""
            fill = partial(self._run_installer, package, version)
            return await _cached(os.path.basename(package.program), [package.name, version], fill)

        return await self._folders(("installed", package), make)

    async def _run_installer(self, package: Package, version: str, scratch: Path) -> None:
        steps = f"{_INSTALL[package.installer]} </dev/null && {_PACK}" if package.name else _PACK
        arguments = [os.path.basename(package.program), package.name, version, _place(package)]
        command = Command(
            ["sh", "-c", steps, "sh", *arguments],
            Role.AGENT,
            cwd=scratch,
            env={"HOME": "/tmp/install"} | {k: v for k, v in os.environ.items() if k.lower() in _MIRRORS},
            stdin=Path(packing.__file__).read_bytes(),
            timeout_sec=_INSTALL_SEC,
        )
        async with self._installer(scratch) as box:
            finished = await box.run(command)
        if finished.exit_code:
            cause = finished.stderr.strip()[-2000:]
            name = package.name or package.program
            message = Reason("{name} cannot be installed for containers: {cause}", name=name, cause=cause)
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=True)
