"""Works out the environment of a Python project at one commit."""

import contextlib
import importlib.metadata
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from agentgauge.importers.git.python_requirements import DeclaredRequirements, locked_versions
from agentgauge.model.environment import OwnPackage
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.sandbox.dependencies.building import write_requirements
from agentgauge.sandbox.dependencies.installers import python_request, uv
from agentgauge.support.git import split_names
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.tasks.checkouts import own_git

_BUILD_LITTER = re.compile(r"^(?:build|dist|\.[^/]*)/|(?:\.egg-info|__pycache__)/")
_INDEX_OPTION = re.compile(r"-[if] |--(?:index-url|extra-index-url|find-links)")


@dataclass(frozen=True)
class BuiltProject:
    """What an editable install would give."""

    package: OwnPackage | None = None
    requires: Sequence[str] = ()
    python_path: Sequence[str] = ()
    generated: dict[str, bytes] = field(default_factory=dict)  # such as a version file
    problem: str = ""  # why it could not be built; an application need not be


def build_project(checkout: Path, version: str, python: str) -> BuiltProject:
    """Runs the project's build backend in a copy."""
    if not any((checkout / name).exists() for name in ("pyproject.toml", "setup.py")):
        return BuiltProject()
    with TemporaryFolder() as scratch:
        source, target = (scratch.path / name for name in ("source", "target"))
        shutil.copytree(checkout, source, symlinks=True)
        own_git(source, "tag", f"v{version}")
        own_git(source, "status")  # the copy's files look changed until git has read them
        options = ("--no-deps", "--no-sources", "--python", python_request(python), "--target", str(target))
        try:
            uv(scratch.path, "pip", "install", *options, "--editable", source)
        except TrialError as error:
            if error.failure is Failure.INFRA_ERROR:
                raise
            return BuiltProject(problem=str(error))
        built = next(iter(importlib.metadata.distributions(path=[str(target)])))
        points: dict[str, dict[str, str]] = {}
        for point in built.entry_points:
            points.setdefault(point.group, {})[point.name] = point.value
        new = split_names(own_git(source, "ls-files", "--others", "-z"))
        return BuiltProject(
            OwnPackage(name=built.name, version=built.version, entry_points=points),
            built.requires or (),
            list(dict.fromkeys(_import_folders(target, source))),
            {
                path: (source / path).read_bytes()
                for path in new
                if not _BUILD_LITTER.search(path) and (source / path).is_file()
            },
        )


def _import_folders(target: Path, source: Path) -> Iterator[str]:
    for file in sorted(target.glob("*.pth")):
        lines = file.read_text(errors="replace").splitlines()
        yield from (os.path.relpath(line, source) for line in lines if Path(line).is_relative_to(source))
    for finder in sorted(target.glob("__editable__*.py")):  # setuptools names each package instead
        mapping = re.search(r"(?m)^MAPPING.*", finder.read_text(errors="replace"))
        for path in re.findall(rf"'\w+': '{re.escape(str(source))}/([^']+)'", mapping[0] if mapping else ""):
            yield os.path.dirname(path) or "."


def python_environments(
    checkout: Path, built: BuiltProject, python: str, day: date, more: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """The `environment` keys to try, each with more installed than the last."""
    package = built.package
    own = package.name if package else None
    declared = DeclaredRequirements(checkout, own, built.requires, python)
    has_src = (checkout / "src").is_dir() and not (checkout / "src/__init__.py").exists()
    python_path = list(dict.fromkeys([*(built.python_path or ["src"] * has_src), "."]))
    locked = tuple(locked_versions(checkout))
    # The packages of the commit's half-year, but none so old that they do not know this Python.
    year = max(day.year, 2012 + int(python.split(".")[1]))
    until = f"{year}-07-01" if day < date(year, 7, 1) else f"{year + 1}-01-01"
    choices, problem = declared.choices(), None
    for lines in choices:
        try:
            pins = _pinned((*lines, *more, "pytest"), locked, own, python, until)
        except TrialError as error:
            if error.failure is Failure.INFRA_ERROR:
                raise
            problem = problem or error
            continue
        keys = {"python": python, "dependencies": list(pins), "python_path": python_path}
        yield keys | ({"package": package.model_dump(exclude_defaults=True)} if package else {})
    if problem:
        raise problem


@cache
def _pinned(
    lines: tuple[str, ...], locked: tuple[str, ...], own: str | None, python: str, until: str
) -> tuple[str, ...]:
    """Exact versions, so that the task stays the same."""

    def resolve(constraints: tuple[str, ...], *options: str) -> tuple[str, ...]:
        with TemporaryFolder() as scratch:
            first, *lists = write_requirements(lines + constraints, own, scratch.path)
            pins = scratch.path / "pins.txt"
            plain = ("--no-header", "--no-annotate", "--python", python_request(python), "-o", str(pins))
            uv(scratch.path, "pip", "compile", first.partition("=")[2], *lists, *plain, *options)
            return (*filter(_INDEX_OPTION.match, lines), *pins.read_text(encoding="utf-8").splitlines())

    # Not every index knows when a package was uploaded, and a lock file may be stale.
    with contextlib.suppress(TrialError):
        return resolve(locked, f"--exclude-newer={until}")
    with contextlib.suppress(TrialError):
        return resolve(locked)
    return resolve(())
