"""Builds an environment into the cache, under the digest of what it is made from."""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from agentgauge.model.environment import IMPORT_PATH, Environment, OwnPackage
from agentgauge.sandbox.dependencies.installers import Installer
from agentgauge.support.cache import built_once, cache_folder
from agentgauge.support.digests import content_digest, data_digest
from agentgauge.support.untrusted_files import write_inside

# Replaces an editable install: the workspace comes after the standard library and before site-packages.
# The process that reports a check's result has `-X agentgauge`, and imports nothing of the agent's.
_IMPORT_THE_WORKSPACE = (
    "import os, sys; sys.path[-1:-1] = [] if 'agentgauge' in sys._xoptions else "
    f"[path for path in os.environ.get('{IMPORT_PATH}', '').split(':') if path and path not in sys.path]\n"
)


def variables_of(environment: Environment, folder: Path) -> dict[str, str]:
    return {name: value.replace("{environment}", str(folder)) for name, value in environment.env.items()}


def build_environment(environment: Environment, installer: Installer) -> Path:
    """Returns its folder. Raises `TrialError` if it cannot be built."""
    recipe = [
        installer.identity(environment.python if environment.requirements else None),
        [environment.requirements, dict(environment.indexes), _IMPORT_THE_WORKSPACE],
        [package.model_dump() for package in environment.own_packages],
        environment.setup and [environment.setup, dict(environment.env)],
        {path: content_digest(content) for path, content in environment.files.items()},
    ]
    folder = cache_folder("environments", data_digest(recipe))
    return built_once(folder, lambda empty: _build(environment, empty, installer))


def _build(environment: Environment, folder: Path, installer: Installer) -> None:
    python = environment.python if environment.requirements else None
    # uv would otherwise look for settings in the folders above, which it may not read.
    write_inside(folder, "uv.toml", b"")
    if python is not None:
        installer.uv(folder, python, "venv", "--no-project", "--allow-existing", ".")
    for path, content in environment.files.items():
        write_inside(folder, path, content, executable=content.startswith(b"#!"))
    if python is not None:
        packages = str(next(folder.glob("lib/*/site-packages")).relative_to(folder))
        own = [package.name for package in environment.own_packages]
        options = write_requirements(environment.requirements, own, environment.indexes, folder)
        # Trials cannot write bytecode there, so each start would compile all that it imports.
        install = ["pip", "install", "--compile-bytecode", *options]
        installer.uv(folder, python, *install, interpreter=folder / "bin/python")
        write_inside(folder, f"{packages}/00-workspace.pth", _IMPORT_THE_WORKSPACE.encode())
        for package in environment.own_packages:
            _install_metadata(package, packages, folder)
    if environment.setup:
        line = f'PATH={shlex.quote(f"{folder}/bin")}:"$PATH"; {environment.setup}'
        installer.run(["sh", "-c", line], folder, variables_of(environment, folder), python)


def write_requirements(
    lines: Sequence[str], own: Collection[str], indexes: Mapping[str, str], folder: Path
) -> list[str]:
    """Writes the files that uv reads, and returns the options that name them."""
    lists: dict[str, list[str]] = {"requirements": [], "constraints": [], "overrides": []}
    bound = []
    for line in lines:
        flag, _, rest = line.partition(" ")
        if kind := {"-c": "constraints", "--override": "overrides"}.get(flag):
            lists[kind].append(rest)
        elif requirement_name(line) in indexes:
            bound.append(line)
        else:
            lists["requirements"].append(line)
    # A dependency may need the project itself. An index has a later release of that name, or a stranger's.
    lists["excludes"] = list(own)
    for name, entries in lists.items():
        write_inside(folder, f".{name}.txt", "\n".join(entries).encode())
    options = [f"--{name}=.{name}.txt" for name in lists]
    if bound:
        write_inside(folder, ".indexes/pyproject.toml", _project_with_indexes(bound, indexes).encode())
        options.append("--requirements=.indexes/pyproject.toml")
    # Or a higher version on the public index would win over the project's own index.
    has_own_index = any(line.startswith("--extra-index-url") for line in lines)
    return options + ["--index-strategy=first-index"] * has_own_index


def requirement_name(line: str) -> str:
    """The normalised name of the package that a requirement starts with."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", line)[0]).lower()


def _project_with_indexes(lines: Sequence[str], indexes: Mapping[str, str]) -> str:
    """A requirements file cannot bind a package to one index, but a pyproject.toml can."""
    names = {url: f"index-{number}" for number, url in enumerate(dict.fromkeys(indexes.values()))}
    parts = [
        f'[project]\nname = "task-environment"\nversion = "0"\ndependencies = {json.dumps(lines)}',
        "[tool.uv.workspace]\n[tool.uv.sources]",
        *(f'{json.dumps(name)} = {{index = "{names[url]}"}}' for name, url in indexes.items()),
        *(
            f'[[tool.uv.index]]\nname = "{name}"\nurl = {json.dumps(url)}\nexplicit = true'
            for url, name in names.items()
        ),
    ]
    return "\n".join(parts)


def _install_metadata(package: OwnPackage, packages: str, folder: Path) -> None:
    """Installs a package's metadata and console scripts, without its code."""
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
        write_inside(folder, f"{packages}/{name}-{version}.dist-info/{file}", text.encode())
    for command, target in package.entry_points.get("console_scripts", {}).items():
        module, _, function = (part.strip() for part in target.partition("[")[0].partition(":"))
        code = f"import sys; from {module} import {function.partition('.')[0]}; sys.exit({function}())"
        start = shlex.join(["exec", f"{folder}/bin/python"])
        # Both a shell script and Python, since a `#!` line cannot hold a path with spaces.
        script = f"#!/bin/sh\n''':'\n{start} \"$0\" \"$@\"\n'''\n{code}\n"
        write_inside(folder, f"bin/{command}", script.encode(), executable=True)
