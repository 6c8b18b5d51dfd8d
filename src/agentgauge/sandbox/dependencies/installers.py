"""Runs uv, build backends and a task's `setup` in the sandbox, since all can execute a stranger's code."""

import asyncio
import os
import platform
import re
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Access, Command, Finished, Role, SandboxSettings
from agentgauge.model.reason import Reason
from agentgauge.model.settings import Confinement
from agentgauge.model.task import Task
from agentgauge.sandbox.dependencies.index_settings import index_settings
from agentgauge.support.cache import cache_folder
from agentgauge.support.output import one_line
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.support.untrusted_files import write_inside

OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
TIMEOUT_SEC = 3600
_POLL_SEC = 0.2
INSTALL_LIMITS = Confinement(memory_mb=16 << 10, file_size_mb=16 << 10)
_NO_NETWORK = re.compile(
    r"(?i)failed to fetch|error sending request|dns error|could not resolve host|no such host|timed out"
    r"|connection (?:refused|reset)|\bENOTFOUND|EAI_AGAIN|ECONNRE|ETIMEDOUT"
    r"|no space left|name resolution|unreachable|connectivity is disabled"
)


def installer_fault(output: str, code: int) -> TrialError:
    """An `infra_error` if the network failed, else a `task_error`."""
    failure = Failure.INFRA_ERROR if code < 0 or _NO_NETWORK.search(output) else Failure.TASK_ERROR
    message = one_line(re.sub(r"://[^/\s]*@", "://", output).strip()[-600:], 600)
    return TrialError(failure, message or Reason("it exited with code {code}", code=code))


def uv_program() -> str:
    from uv import find_uv_bin  # most runs never need it

    return find_uv_bin()


class Installer(ABC):
    """Its methods block, so call them in a thread. They raise `TrialError`."""

    downloads: Path  # a cache of our own, because a build could poison the user's

    @abstractmethod
    def identity(self, python: str | None) -> list[str]:
        """What a built environment depends on, apart from its declaration."""

    @abstractmethod
    def python(self, version: str) -> str:
        """The value of uv's `--python` for a task's `python`."""

    def _uv_program(self) -> str:
        return uv_program()

    @abstractmethod
    def _execute(
        self, command: Command, root: Path, writable: Sequence[Path], python: str | None
    ) -> Finished: ...

    def uv(self, folder: Path, python: str, *arguments: str | Path, interpreter: Path | None = None) -> None:
        """`interpreter` is that of a virtual environment which was made from this Python version."""
        options = [*map(str, arguments), f"--python={interpreter or self.python(python)}"]
        self.run([self._uv_program(), "--quiet", *options], folder, python=python)

    def run(
        self,
        argv: Sequence[str],
        folder: Path,
        env: Mapping[str, str] | None = None,
        python: str | None = None,
    ) -> None:
        """Runs a command that may write only to `folder` and the download cache, and use that Python."""
        settings = index_settings()
        self.downloads.mkdir(parents=True, exist_ok=True)
        own = {
            "NO_COLOR": "1",
            "UV_CACHE_DIR": f"{self.downloads}/uv",
            "UV_LINK_MODE": "copy",  # or a later build could change this environment through the cache
            "UV_PYTHON_DOWNLOADS": "never",
            "npm_config_cache": f"{self.downloads}/npm",
            "npm_config_store_dir": f"{self.downloads}/pnpm",
            "npm_config_package_import_method": "copy",
            "YARN_GLOBAL_FOLDER": f"{self.downloads}/yarn",
        }
        variables = settings.env | own | dict(env or {})
        command = Command(argv, Role.AGENT, folder, variables, timeout_sec=TIMEOUT_SEC, read=settings.paths)
        with TemporaryFolder() as scratch:
            (root := scratch.path / "root").mkdir()
            for name, content in settings.files.items():
                write_inside(root, f"home/{name}", content)
            finished = self._execute(command, root, [folder, self.downloads], python)
        if finished.timed_out:
            raise TrialError(Failure.INFRA_ERROR, Reason("it took over {seconds} s", seconds=TIMEOUT_SEC))
        if finished.exit_code:
            raise installer_fault(finished.stdout + finished.stderr, finished.exit_code)


class HostInstaller(Installer):
    """Installs on this machine, under the `native` or `none` sandbox."""

    def __init__(self, settings: SandboxSettings) -> None:
        self._settings = settings
        self.downloads = cache_folder("downloads", "host")
        self._closed = threading.Event()

    def close(self) -> None:
        """Ends the commands that still run, so that an interrupted run need not wait for them."""
        self._closed.set()

    def identity(self, python: str | None) -> list[str]:
        return [sys.platform, platform.machine(), "" if python is None else self.python(python)]

    def python(self, version: str) -> str:
        return os.path.realpath(sys.executable) if version in ("", OWN_VERSION) else _find_python(version)

    def _execute(
        self, command: Command, root: Path, writable: Sequence[Path], python: str | None
    ) -> Finished:
        from agentgauge.sandbox.create import create_sandbox  # it imports this module
        from agentgauge.sandbox.local import LocalSandbox

        user = self._settings
        programs = [uv_program(), *([] if python is None else [self.python(python)])]
        granted = INSTALL_LIMITS.model_copy(
            update=user.confinement.model_dump(include={"read", "write", "deny"})
        )
        settings = replace(
            user, work_dir=root.parent, confinement=granted, access=Access(programs), own_files=None
        )
        if user.kind == "none":  # so that SSH keys and credential helpers work
            login = {name: os.environ[name] for name in ("HOME", "SSH_AUTH_SOCK") if name in os.environ}
            command = replace(command, env={**login, **command.env})

        async def execute() -> Finished:
            sandbox = create_sandbox(settings)
            assert isinstance(sandbox, LocalSandbox)
            try:
                await sandbox.prepare()
                if limits := sandbox.limits:  # granted late, to spare them the search for answers and keys
                    sandbox.limits = limits._replace(write=[*limits.write, *map(os.path.realpath, writable)])
                box = await sandbox.open(root, Task("install", root, (), ()))
                try:
                    running = asyncio.ensure_future(box.run(command))
                    while not (running.done() or self._closed.is_set()):
                        await asyncio.wait([running], timeout=_POLL_SEC)
                    running.cancel()
                    return await running
                finally:
                    await box.close()
            finally:
                await sandbox.close()

        return asyncio.run(execute())


@cache
def _find_python(version: str) -> str:
    """The interpreter's path. uv downloads a missing one, which runs nothing of a task's."""
    # An inactive shim of pyenv only fails, so uv must see the versions themselves.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/3*/bin")
    path = ":".join([os.environ.get("PATH", os.defpath), *map(str, sorted(pyenv))])
    with TemporaryFolder() as scratch:
        done = subprocess.run(
            [uv_program(), "--quiet", "venv", "--no-project", "--python", version, "venv"],
            cwd=scratch.path,
            env=os.environ | {"PATH": path, "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            raise installer_fault(done.stderr, done.returncode)
        return os.path.realpath(scratch.path / "venv/bin/python")
