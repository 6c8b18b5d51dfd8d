"""Builds an environment into the cache, under the digest of what it is made from."""

import platform
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from agentgauge.model.environment import IMPORT_PATH, Environment, OwnPackage
from agentgauge.sandbox.dependencies.installers import python_request, run_installer, uv
from agentgauge.support.cache import built_once, cache_folder
from agentgauge.support.digests import content_digest, data_digest
from agentgauge.support.untrusted_files import write_inside

# In place of an editable install: before what is installed, and after the standard library.
# The process that reports a check's result has `-X agentgauge`, and imports nothing of the agent's.
_IMPORT_THE_WORKSPACE = (
    "import os, sys; sys.path[-1:-1] = [] if 'agentgauge' in sys._xoptions else "
    f"[path for path in os.environ.get('{IMPORT_PATH}', '').split(':') if path and path not in sys.path]\n"
)


def variables_of(environment: Environment, folder: Path) -> dict[str, str]:
    return {name: value.replace("{environment}", str(folder)) for name, value in environment.env.items()}


class Installer:
    """Installs on this machine, with uv. Each step raises `TrialError`."""

    def identity(self, environment: Environment) -> list[str]:
        """What else the result depends on."""
        return [
            sys.platform,
            platform.machine(),
            python_request(environment.python) if environment.requirements else "",
        ]

    def make_python(self, environment: Environment, folder: Path) -> None:
        uv(folder, "venv", "--no-project", "--python", python_request(environment.python), ".")

    def install(self, environment: Environment, folder: Path) -> None:
        package = environment.package
        options = write_requirements(environment.requirements, package.name if package else None, folder)
        # Trials cannot write bytecode there, so each start would compile all that it imports.
        uv(folder, "pip", "install", "--python", folder / "bin/python", "--compile-bytecode", *options)

    def run(self, line: str, folder: Path, env: Mapping[str, str]) -> None:
        run_installer(["sh", "-c", line], folder, env)


def build_environment(environment: Environment, in_image: Installer | None = None) -> Path:
    """Its folder. Raises `TrialError` where it cannot be built."""
    installer = in_image or Installer()
    recipe = [
        [installer.identity(environment), environment.requirements, _IMPORT_THE_WORKSPACE],
        environment.package and environment.package.model_dump(),
        environment.setup and [environment.setup, dict(environment.env)],
        {path: content_digest(content) for path, content in environment.files.items()},
    ]
    folder = cache_folder("environments", data_digest(recipe))
    python = folder / "bin/python"
    if not in_image and python.is_symlink() and not python.exists():  # the interpreter behind it is gone
        folder.with_suffix(".ready").unlink(missing_ok=True)
    return built_once(folder, lambda empty: _build(environment, empty, installer))


def _build(environment: Environment, folder: Path, installer: Installer) -> None:
    if environment.requirements:
        installer.make_python(environment, folder)
    for path, content in environment.files.items():
        write_inside(folder, path, content, executable=content.startswith(b"#!"))
    if environment.requirements:
        installer.install(environment, folder)
        packages = next(folder.glob("lib/*/site-packages"))
        (packages / "00-workspace.pth").write_text(_IMPORT_THE_WORKSPACE, encoding="utf-8")
        if environment.package:
            _install_metadata(environment.package, packages, folder)
    if environment.setup:
        line = f'PATH={shlex.quote(f"{folder}/bin")}:"$PATH"; {environment.setup}'
        installer.run(line, folder, variables_of(environment, folder))


def write_requirements(lines: tuple[str, ...], own: str | None, folder: Path) -> list[str]:
    """Write the files that uv reads, and give the options that name them."""
    lists = {
        "requirements": [line for line in lines if not line.startswith("-c ")],
        "constraints": [line.removeprefix("-c ") for line in lines if line.startswith("-c ")],
        # A dependency may need the project itself, whose later releases hold the answer.
        "excludes": [own] if own else [],
    }
    for name, entries in lists.items():
        (folder / f".{name}.txt").write_text("\n".join(entries), encoding="utf-8")
    return [f"--{name}=.{name}.txt" for name in lists]


def _install_metadata(package: OwnPackage, packages: Path, folder: Path) -> None:
    """What `importlib.metadata` and the shell would find, had the package been installed."""
    name, version = re.sub(r"\W+", "_", package.name).lower(), re.sub(r"[^\w.+!]+", "_", package.version)
    groups = (
        f"[{group}]\n" + "".join(f"{key} = {target}\n" for key, target in points.items())
        for group, points in package.entry_points.items()
    )
    texts = {
        "METADATA": f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n",
        "entry_points.txt": "\n".join(groups),
        "RECORD": "",
    }
    for file, text in texts.items():
        write_inside(packages, f"{name}-{version}.dist-info/{file}", text.encode())
    for command, target in package.entry_points.get("console_scripts", {}).items():
        module, _, function = (part.strip() for part in target.partition("[")[0].partition(":"))
        code = f"import sys; from {module} import {function.partition('.')[0]}; sys.exit({function}())"
        start = shlex.join(["exec", f"{folder}/bin/python"])
        # Both a shell script and Python, since a `#!` line cannot hold a path with spaces.
        script = f"#!/bin/sh\n''':'\n{start} \"$0\" \"$@\"\n'''\n{code}\n"
        write_inside(folder, f"bin/{command}", script.encode(), executable=True)
