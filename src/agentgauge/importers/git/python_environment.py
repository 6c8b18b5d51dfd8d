"""Works out the `environment` of a Python repository at one commit, with every version pinned."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from agentgauge.importers.git.python_project import BuiltProject
from agentgauge.importers.git.python_requirements import DeclaredRequirements, for_platforms
from agentgauge.importers.git.python_sources import PythonSources
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.sandbox.dependencies.building import requirement_name, write_requirements
from agentgauge.sandbox.dependencies.installers import Installer
from agentgauge.support.temporary import TemporaryFolder
from agentgauge.support.untrusted_files import read_inside

_KEPT_OPTION = re.compile(r"-[if] |--(?:index-url|extra-index-url|find-links|override)")
_PLATFORMS = (
    "(sys_platform == 'linux' or sys_platform == 'darwin') and python_version == '{python}' "
    "and platform_python_implementation == 'CPython' and implementation_name == 'cpython'"
)
_MAX_PINS_BYTES = 16 << 20


class ProposedEnvironment(NamedTuple):
    keys: dict[str, Any]
    notes: Sequence[str] = ()  # how it differs from what the repository asks for


def merged(before: Sequence[BuiltProject], after: Sequence[BuiltProject]) -> list[BuiltProject]:
    """The projects around a commit, with what either side requires: the agent cannot install anything."""
    projects = {project.folder: project for project in before}
    for new in after:
        old = projects.get(new.folder, new)
        names = set(map(requirement_name, new.requires))
        dropped = [line for line in old.requires if requirement_name(line) not in names]
        paths = list(dict.fromkeys([*old.python_path, *new.python_path]))
        projects[new.folder] = replace(old, requires=[*new.requires, *dropped], python_path=paths)
    return list(projects.values())


def python_environments(
    installer: Installer,
    checkout: Path,
    sources: PythonSources,
    projects: Sequence[BuiltProject],
    python: str,
    day: date,
    more: Sequence[str],
) -> Iterator[ProposedEnvironment]:
    """The environments to try, each with more installed than the last."""
    minor = ".".join(python.split(".")[:2])
    declared = DeclaredRequirements(minor)
    for project in projects:
        declared.add_project(
            checkout / project.folder, project.package.name if project.package else None, project.requires
        )
    packages = {requirement_name(p.package.name): p.package for p in projects if p.package}
    # What `--with` names is the user's own choice.
    missing = sorted(sources.own - packages.keys() - set(map(requirement_name, more)))
    own = [package.model_dump(exclude_defaults=True) for package in packages.values()]
    own += [{"name": name} for name in missing]
    keys = {
        "python_path": list(dict.fromkeys([*(path for p in projects for path in p.python_path), "."])),
        "package": own.pop(0) if projects[0].package else None,
        "members": own,
    }
    # The packages of the commit's half-year, but none so old that they do not know this Python.
    year = max(day.year, 2012 + int(python.split(".")[1]))
    until = f"{year}-07-01" if day < date(year, 7, 1) else f"{year + 1}-01-01"
    locked = tuple(
        f"{name}=={version}" for name, versions in sources.locked.items() for version in sorted(versions)
    )
    choices, problem = declared.choices(), None
    for choice in choices:
        lines = (
            *sources.lines,
            *(line for line in choice if requirement_name(line) not in missing),
            *more,
            "pytest",
        )
        resolver = _Resolver(
            installer, python, lines, (*packages, *missing), tuple(sources.indexes.items()), locked
        )
        try:
            pins, notes = _pinned(resolver, until)
        except TrialError as error:
            if error.failure is Failure.INFRA_ERROR:
                raise
            problem = problem or error
            continue
        notes += tuple(_moved_pins(pins, sources))
        lacking = sorted(set(missing) & set(map(requirement_name, choice)))
        notes += tuple(
            f"{name} is not installed: its source is not a project in this folder" for name in lacking
        )
        notes += tuple(f"the requirement {line!r} is not installed" for line in sorted(declared.unreadable))
        names = set(map(requirement_name, pins))
        indexes = {name: url for name, url in sources.indexes.items() if name in names}
        found = {"python": python, "dependencies": list(pins), **keys, "indexes": indexes}
        yield ProposedEnvironment({key: value for key, value in found.items() if value}, notes)
    if problem:
        raise problem


def _moved_pins(pins: Sequence[str], sources: PythonSources) -> Iterator[str]:
    for requirement in (Requirement(line) for line in pins if line[0].isalnum()):
        versions = sorted(sources.locked.get(requirement_name(requirement.name), ()))
        if versions and not any(requirement.specifier.contains(each, prereleases=True) for each in versions):
            yield f"{requirement.name}{requirement.specifier} replaces the locked {' or '.join(versions)}"


@dataclass(frozen=True)
class _Resolver:
    installer: Installer
    python: str
    lines: tuple[str, ...]
    own: tuple[str, ...]
    indexes: tuple[tuple[str, str], ...]
    locked: tuple[str, ...]

    def resolve(self, *options: str) -> tuple[str, ...]:
        minor = ".".join(self.python.split(".")[:2])
        with TemporaryFolder() as scratch:
            (folder := scratch.path / "resolve").mkdir()
            files = write_requirements(self.lines, self.own, dict(self.indexes), folder)
            environments = f'[tool.uv]\nenvironments = ["{_PLATFORMS.format(python=minor)}"]\n'
            (folder / "pyproject.toml").write_text(environments, encoding="utf-8")
            # uv keeps the versions in its output file where it can, so a stale lock moves few pins.
            (folder / "pins.txt").write_text("\n".join(self.locked), encoding="utf-8")
            arguments = [option.removeprefix("--requirements=") for option in files]
            output = ("--no-header", "--no-annotate", "--output-file=pins.txt")
            self.installer.uv(folder, self.python, "pip", "compile", *arguments, *output, *options)
            pins = read_inside(folder, "pins.txt", _MAX_PINS_BYTES).decode().splitlines()
        narrowed = (for_platforms(Requirement(line), minor) if line[:1].isalnum() else line for line in pins)
        return (*filter(_KEPT_OPTION.match, self.lines), *filter(None, narrowed))


@cache
def _pinned(resolver: _Resolver, until: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Exact versions for Linux and macOS, and a note on each condition that had to be given up."""
    try:
        return resolver.resolve("--universal", f"--exclude-newer={until}"), ()
    except TrialError:  # not every index knows when a package was uploaded
        notes: tuple[str, ...] = ()
    try:
        pins = resolver.resolve("--universal")
    except TrialError:
        pins = resolver.resolve()
        notes += ("the versions are resolved for this platform only",)
    exact = {pin.partition(";")[0] for pin in pins if "==" in pin and not pin.startswith("-")}
    if exact.difference(resolver.locked):
        notes += ("packages that no lock file pins have today's versions, not those of the commit's date",)
    return pins, notes
