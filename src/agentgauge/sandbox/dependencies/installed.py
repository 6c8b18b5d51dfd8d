"""A built environment, as the processes of a trial get it."""

import asyncio
import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agentgauge.model.environment import IMPORT_PATH, Environment
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import SandboxSettings
from agentgauge.model.reason import Reason
from agentgauge.sandbox.dependencies.building import build_environment, variables_of
from agentgauge.sandbox.dependencies.installers import OWN_VERSION, HostInstaller, Installer
from agentgauge.sandbox.installs import Installs
from agentgauge.sandbox.once import Once
from agentgauge.support.project_layout import link_node_modules
from agentgauge.support.untrusted_files import write_inside


@dataclass(frozen=True)
class InstalledEnvironment:
    declared: Environment
    folder: Path
    read: list[str]  # the folder, and the install of the Python behind it

    @property
    def python(self) -> str | None:
        return f"{self.folder}/bin/python" if self.declared.requirements else None

    @property
    def search_path(self) -> str:
        return f"{self.folder}/bin:{self.folder}/node_modules/.bin"

    def link_into(self, root: Path) -> None:
        """Adds the files through which a trial's tools find the environment."""
        link_node_modules(self.folder, root / "workspace", above=True)
        # Some agents run each command in a login shell, which sets PATH anew.
        write_inside(root, "home/.profile", f'PATH={shlex.quote(self.search_path)}:"$PATH"\n'.encode())

    def added_to(self, env: Mapping[str, str], code: Path) -> dict[str, str]:
        """A process's variables. `code` is the workspace, or a check's copy of it."""
        own = variables_of(self.declared, self.folder)
        if self.python:
            own["VIRTUAL_ENV"] = str(self.folder)
            own[IMPORT_PATH] = ":".join(str(code / path) for path in self.declared.python_path)
        return {**own, **env, "PATH": f"{self.search_path}:{env['PATH']}"}


def with_own_interpreter(argv: list[str], search_path: str) -> list[str]:
    """Resolves the agent's command, so that it starts its own interpreter and not the task's."""
    program = shutil.which(argv[0], path=search_path)
    if program is None or not os.path.isabs(program) or not os.access(program, os.R_OK):
        return argv
    with open(program, "rb") as file:
        words = os.fsdecode(file.readline(256)).split()
    if len(words) == 2 and words[0] == "#!/usr/bin/env":
        return [shutil.which(words[1], path=search_path) or words[1], program, *argv[1:]]
    return [program, *argv[1:]]


def _install(environment: Environment, project_root: Path, installer: Installer) -> InstalledEnvironment:
    try:
        folder = build_environment(environment, installer)
    except (TrialError, OSError) as error:
        failure = error.failure if isinstance(error, TrialError) else Failure.INFRA_ERROR
        reason = Reason("the task's environment cannot be built: {cause}", cause=error)
        raise TrialError(failure, reason) from None
    installs = Installs("", project_root)
    # The install behind agentgauge's own Python is granted already, as the system's folders are.
    if isinstance(installer, HostInstaller) and environment.python not in ("", OWN_VERSION):
        installs.add_program(installer.python(environment.python))
    paths = {os.path.realpath(path) for path in installs.packaged if path.exists()}
    paths = {str(folder), *(path for path in paths if not path.startswith("/usr/"))}
    return InstalledEnvironment(environment, folder, sorted(paths))


class Environments:
    """The environments of one run. Each is built once; only an infrastructure failure is retried."""

    def __init__(self, settings: SandboxSettings) -> None:
        self._project_root, self._on_host = settings.project_root, HostInstaller(settings)
        self._once = Once[InstalledEnvironment]()

    def close(self) -> None:
        self._on_host.close()

    async def get(self, environment: Environment, in_image: Installer | None = None) -> InstalledEnvironment:
        key = str([environment.digest, in_image and in_image.identity(environment.python)])
        installer = in_image or self._on_host
        return await self._once(
            key, lambda: asyncio.to_thread(_install, environment, self._project_root, installer)
        )
