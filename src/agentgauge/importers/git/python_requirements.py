"""Finds the requirements of a Python project's tests in the files of the usual tools."""

import configparser
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from agentgauge.importers.git.python_sources import REQUIREMENTS_FILES, at, poetry_tables, read_toml
from agentgauge.model.errors import InvalidFileError
from agentgauge.tasks.environments import requirement_lines

_MAIN = re.compile(r"|main|base|common|prod\w*")
_FOR_TESTS = re.compile(r"(?:^|[-_./]|py|unit)test(?:s|ing)?(?:$|[-_./])")
_FOR_DEVELOPMENT = re.compile(r"(?:^|[-_./])(?:dev(?:elop\w*)?|ci|default|local)(?:$|[-_./])")
_NOT_FOR_TESTS = re.compile(r"doc|lint|typ(?:e|ing)|mypy|release|build|style|pre.?commit")
_OTHER_TOOLS = re.compile(
    r"(?i)(?:sphinx|furo|mkdocs|myst|mypy|pyright|types|black|ruff|flake8|pylint|isort|pre.commit|tox|nox|twine"
    r"|ipython|jupyter\w*|notebook)\b"
)
# Where a task may run: on the importing machine, on a colleague's, or in a container.
_PLATFORMS = {"linux": ("x86_64", "aarch64"), "darwin": ("x86_64", "arm64")}
_EGG = re.compile(r"(?:-e |--editable[ =])?(\w+\+[^#\s]+)#egg=([\w.\[\],-]+)(?:&(\S+))?")


def python_version(folder: Path, preferred: str) -> str:
    """The version nearest to the preferred one that the project allows."""
    settings = read_toml(folder / "pyproject.toml")
    wanted = at(settings, "project", "requires-python") or at(
        settings, "tool", "poetry", "dependencies", "python"
    )
    try:
        allowed = SpecifierSet(str(wanted or "").replace("^", ">="))
    except InvalidSpecifier:
        return preferred
    minors = sorted(range(8, 30), key=lambda minor: abs(minor - int(preferred.split(".")[1])))
    return next((f"3.{m}" for m in minors if f"3.{m}.0" in allowed or f"3.{m}.99" in allowed), preferred)


def for_platforms(requirement: Requirement, python: str, extra: str = "") -> str | None:
    """The requirement with a marker about the platform alone, or None if it applies on none of ours."""
    marker, conditions = requirement.marker, []
    known = {"python_version": python, "python_full_version": f"{python}.99", "extra": extra}
    for system, machines in _PLATFORMS.items():
        where = known | {"sys_platform": system, "platform_system": system.title()}
        matching = [m for m in machines if not marker or marker.evaluate(where | {"platform_machine": m})]
        if matching:
            machine = f" and platform_machine == '{matching[0]}'" * (len(matching) == 1)
            conditions.append(f"sys_platform == '{system}'{machine}")
    everywhere = conditions == [f"sys_platform == '{system}'" for system in _PLATFORMS]
    requirement.marker = Marker(" or ".join(conditions)) if conditions and not everywhere else None
    return str(requirement) if conditions else None


def _poetry_specifier(text: str) -> str:
    """Poetry's `^1.2`, `~1.2` and `1.2` as PEP 440. Of alternatives, the last is taken."""

    def convert(found: re.Match[str]) -> str:
        operator, version = found[1], found[2]
        if operator not in ("^", "~"):
            return ("==" if operator in ("", "=") else operator) + version
        numbers = [int(part) for part in re.findall(r"(?:^|\.)(\d+)", version)][:3]
        nonzero = next((index for index, number in enumerate(numbers) if number), len(numbers) - 1)
        last = nonzero if operator == "^" else min(1, len(numbers) - 1)
        return f">={version},<{'.'.join(map(str, [*numbers[:last], numbers[last] + 1]))}"

    return ",".join(map(convert, re.finditer(r"([~^<>=!]*) *(\d[\w.*+!]*)", text.rpartition("|")[2])))


def _poetry_lines(table: Mapping[str, Any], python: str) -> Iterator[str]:
    """`PythonSources` says where a package with `path`, `git` or `url` comes from."""
    for name, wanted in table.items():
        for entry in wanted if isinstance(wanted, list) else [wanted]:
            details = entry if isinstance(entry, dict) else {"version": entry}
            applies = f"{python}.99" in SpecifierSet(_poetry_specifier(details.get("python", "")))
            if name != "python" and applies and not details.get("optional"):
                extras = f"[{','.join(details['extras'])}]" if details.get("extras") else ""
                platform = details.get("platform") and f"sys_platform == '{details['platform']}'"
                marker = details.get("markers") or platform
                line = name + extras + _poetry_specifier(details.get("version", ""))
                yield f"{line}; {marker}" if marker else line


def _group_lines(groups: Mapping[str, Any], name: str, seen: frozenset[str] = frozenset()) -> Iterator[str]:
    for entry in groups.get(name, []):
        if isinstance(entry, str):
            yield entry
        elif (other := entry.get("include-group")) not in seen:
            yield from _group_lines(groups, other, seen | {other})


def _tox_lines(folder: Path, own_name: str, groups: Mapping[str, Any]) -> Iterator[str]:
    """The default environment's requirements, except those that need a factor or a substitution."""
    config = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError):
        config.read(folder / "tox.ini", "utf-8-sig")

    def entries(key: str) -> list[str]:
        lines = config.get("testenv", key, fallback="").replace("{toxinidir}/", "").splitlines()
        return [line.strip() for line in lines if line.strip() and not re.search(r"[:{]", line)]

    for line in entries("deps"):
        if line.startswith("-r"):
            yield from _file_lines(folder / line[2:].strip())
        elif line[0].isalnum():
            yield line.partition(" #")[0]
    yield from (f"{own_name}[{extra}]" for extra in entries("extras"))
    for group in entries("dependency_groups"):
        yield from _group_lines(groups, group)


def _file_lines(file: Path) -> list[str]:
    with contextlib.suppress(InvalidFileError):
        return [line.partition(" --hash")[0] for line in requirement_lines(file)]
    return []


class DeclaredRequirements:
    """The requirements of a repository's projects, with references between them expanded."""

    def __init__(self, python: str) -> None:
        self._python = python
        self._own: dict[str, dict[str, list[str]]] = {}  # by project, then by extra
        self._lists: list[tuple[str, list[str]]] = []  # each with its purpose, such as "test"
        self.unreadable: set[str] = set()  # lines that `choices` had to leave out

    def add_project(self, folder: Path, name: str | None, built: Sequence[str]) -> None:
        """`built` is the Requires-Dist of its metadata, if it could be built."""
        settings = read_toml(folder / "pyproject.toml")
        name = canonicalize_name(name or at(settings, "project", "name") or f"project-{len(self._own)}")
        own = self._own[name] = {"": list(built or at(settings, "project", "dependencies"))}
        own |= {} if built else at(settings, "project", "optional-dependencies")
        extras = {*own, *re.findall(r"""extra == ["']([^"']+)""", " ".join(built))}
        groups, tools = at(settings, "dependency-groups"), at(settings, "tool")
        pipfile = read_toml(folder / "Pipfile")
        lists: list[tuple[str, Any]] = [
            *((extra, [f"{name}[{extra}]"]) for extra in sorted(extras)),
            *((group, _group_lines(groups, group)) for group in groups),
            *(
                (key, _poetry_lines(table, self._python))
                for key, table in poetry_tables(settings)
                if key or not built
            ),
            ("", _poetry_lines(at(pipfile, "packages"), self._python)),
            ("dev", _poetry_lines(at(pipfile, "dev-packages"), self._python)),
            ("dev", at(tools, "uv", "dev-dependencies")),
            *at(tools, "pdm", "dev-dependencies").items(),
            *((key, at(env, "dependencies")) for key, env in at(tools, "hatch", "envs").items()),
            ("test", _tox_lines(folder, name, groups)),
        ]
        for file in sorted({file for glob in REQUIREMENTS_FILES for file in folder.glob(glob)}):
            purpose = str(file.relative_to(folder).with_suffix("")).replace("requirements", "").strip("-_./")
            lists.append((purpose.lower(), _file_lines(file)))
        self._lists += [(purpose, list(lines)) for purpose, lines in lists]

    def choices(self) -> list[list[str]]:
        """Sets of requirements to try, the smallest first: development tools are large and rarely needed."""
        purposes = {purpose for purpose, lines in self._lists if lines}
        main = set(filter(_MAIN.fullmatch, purposes))
        tests, development = (set(filter(kind.search, purposes)) for kind in (_FOR_TESTS, _FOR_DEVELOPMENT))
        everything = {purpose for purpose in purposes if not _NOT_FOR_TESTS.search(purpose)}
        found = [
            self._lines(main | chosen) for chosen in (tests or development, tests | development, everything)
        ]
        found[0] = [line for line in found[0] if not _OTHER_TOOLS.match(line)]
        return [lines for index, lines in enumerate(found) if lines not in found[:index]]

    def _lines(self, purposes: set[str]) -> list[str]:
        pending = [(line, "") for purpose, lines in self._lists if purpose in purposes for line in lines]
        found: set[str] = set()
        expanded: set[tuple[str, str]] = set()
        while pending:
            line, extra = pending.pop()
            if egg := _EGG.fullmatch(line):
                line = f"{egg[2]} @ {egg[1]}" + f"#{egg[3]}" * bool(egg[3])
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                is_option = line.startswith("-") and not line.startswith(("-e", "--editable"))
                (found if is_option else self.unreadable).add(line)
                continue
            if (narrowed := for_platforms(requirement, self._python, extra)) is None:
                continue
            if (own := self._own.get(name := canonicalize_name(requirement.name))) is None:
                found.add(narrowed)
                continue
            for new in {"", *requirement.extras}:
                if (name, new) not in expanded:
                    expanded.add((name, new))
                    pending += [(inner, new) for inner in (*own[""], *own.get(new, ()))]
        return sorted(found)
