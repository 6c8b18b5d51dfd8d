"""Builds a repository's Python projects, to learn what an editable install would provide."""

import importlib.metadata
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentgauge.importers.git.python_sources import PythonSources, at, read_toml
from agentgauge.model.environment import OwnPackage
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.sandbox.dependencies.building import requirement_name
from agentgauge.sandbox.dependencies.installers import Installer
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.support.trees import walk
from agentgauge.tasks.checkouts import own_git

_BUILD_LITTER = re.compile(r"^(?:build|dist)/|(?:^|/)\.[^/]*/|\.egg-info/")


@dataclass(frozen=True)
class BuiltProject:
    """Paths are relative to the checkout."""

    folder: str
    package: OwnPackage | None
    python_path: Sequence[str]
    requires: Sequence[str] = ()
    generated: dict[str, bytes] = field(default_factory=dict)  # such as a version file


def build_projects(
    installer: Installer, checkout: Path, sources: PythonSources, version: str, python: str
) -> list[BuiltProject]:
    """Runs each build backend in a copy. A project that does not build, such as an app, is only read."""
    projects = []
    with TemporaryFolder() as scratch:
        copy = scratch.path / "build/source"
        shutil.copytree(checkout, copy, symlinks=True)
        own_git(copy, "tag", f"v{version}")
        own_git(copy, "status")  # the copy's files look changed until git has read them
        for folder in sources.folders:
            try:
                built = _build(installer, copy, folder, sources, python)
            except TrialError as error:
                if error.failure is Failure.INFRA_ERROR:
                    raise
                built = None
            projects.append(built or _declared(checkout, folder))
    return projects


def _usual_path(checkout: Path, folder: str) -> list[str]:
    source = checkout / folder / "src"
    is_src_layout = source.is_dir() and not (source / "__init__.py").exists()
    return [os.path.normpath(f"{folder}/src") if is_src_layout else folder]


def _declared(checkout: Path, folder: str) -> BuiltProject:
    settings = read_toml(checkout / folder / "pyproject.toml")
    table = at(settings, "project") or at(settings, "tool", "poetry")
    package = OwnPackage(name=table["name"], version=table.get("version", "0")) if "name" in table else None
    return BuiltProject(folder, package, _usual_path(checkout, folder))


def _build(
    installer: Installer, copy: Path, folder: str, sources: PythonSources, python: str
) -> BuiltProject | None:
    project = copy / folder
    settings = read_toml(project / "pyproject.toml")
    is_package = settings.keys() & {"project", "build-system"} or (
        (project / "setup.cfg").exists() and settings
    )
    if not (is_package or (project / "setup.py").exists()):
        return None
    # Sources may name folders that the copy lacks, so they apply only where the backend is the repository's.
    backend = set(map(requirement_name, at(settings, "build-system", "requires")))
    options = ["--no-deps", *([] if backend & sources.own else ["--no-sources"])]
    target, before = copy.with_name("target"), _files(project)
    shutil.rmtree(target, ignore_errors=True)
    installer.uv(copy.parent, python, "pip", "install", *options, "--target", target, "--editable", project)
    # The backend could write anything there, so from here on git is not run and no link is followed.
    if os.path.realpath(project) != str(project) or any(entry.is_symlink() for _, entry in walk(target)):
        return None
    built = next(iter(importlib.metadata.distributions(path=[str(target)])))
    points: dict[str, dict[str, str]] = {}
    for point in built.entry_points:
        points.setdefault(point.group, {})[point.name] = point.value
    return BuiltProject(
        folder,
        OwnPackage(name=built.name, version=built.version, entry_points=points),
        list(dict.fromkeys(_import_folders(target, copy))) or _usual_path(copy, folder),
        built.requires or (),
        {
            os.path.normpath(f"{folder}/{path}"): (project / path).read_bytes()
            for path in sorted(_files(project) - before)
            if not _BUILD_LITTER.search(path)
        },
    )


def _files(folder: Path) -> set[str]:
    return {path for path, entry in walk(folder, {".git"}) if entry.is_file(follow_symlinks=False)}


def _import_folders(target: Path, source: Path) -> Iterator[str]:
    for file in sorted(target.glob("*.pth")):
        lines = file.read_text(errors="replace").splitlines()
        yield from (os.path.relpath(line, source) for line in lines if Path(line).is_relative_to(source))
    for finder in sorted(target.glob("__editable__*.py")):  # setuptools names each package instead
        mapping = re.search(r"(?m)^MAPPING.*", finder.read_text(errors="replace"))
        for path in re.findall(rf"'\w+': '{re.escape(str(source))}/([^']+)'", mapping[0] if mapping else ""):
            yield os.path.dirname(path) or "."
