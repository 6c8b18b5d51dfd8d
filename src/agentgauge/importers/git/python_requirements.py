"""Finds what a Python project's tests need, wherever its tools have it written."""

import configparser
import contextlib
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from agentgauge.model.errors import InvalidFileError
from agentgauge.support.documents import read_text
from agentgauge.tasks.environments import requirement_lines

_MAIN = re.compile(r"|main|base|common|prod\w*")
_FOR_TESTS = re.compile(r"(?:^|[-_./]|py|unit)test(?:s|ing)?(?:$|[-_./])")
_FOR_DEVELOPMENT = re.compile(r"(?:^|[-_./])(?:dev(?:elop\w*)?|ci|default|local)(?:$|[-_./])")
_NOT_FOR_TESTS = re.compile(r"doc|lint|typ(?:e|ing)|mypy|release|build|style|pre.?commit")
_OTHER_TOOLS = re.compile(
    r"(?i)(?:sphinx|furo|mkdocs|myst|mypy|pyright|types|black|ruff|flake8|pylint|isort|pre.commit|tox|nox|twine"
    r"|ipython|jupyter\w*|notebook)\b"
)
_REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt", "test*/*requirements*.txt")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")


def _toml(file: Path) -> dict[str, Any]:
    with contextlib.suppress(InvalidFileError, tomllib.TOMLDecodeError):
        return tomllib.loads(read_text(file))
    return {}


def _at(settings: Any, *keys: str) -> Any:
    for key in keys:
        settings = settings.get(key, {}) if isinstance(settings, dict) else {}
    return settings


def python_version(folder: Path, preferred: str) -> str:
    """The version nearest to the preferred one that the project allows."""
    settings = _toml(folder / "pyproject.toml")
    wanted = _at(settings, "project", "requires-python") or _at(
        settings, "tool", "poetry", "dependencies", "python"
    )
    try:
        allowed = SpecifierSet(str(wanted or "").replace("^", ">="))
    except InvalidSpecifier:
        return preferred
    minors = sorted(range(8, 30), key=lambda minor: abs(minor - int(preferred.split(".")[1])))
    return next((f"3.{m}" for m in minors if f"3.{m}.0" in allowed or f"3.{m}.99" in allowed), preferred)


def locked_versions(folder: Path) -> list[str]:
    """Constraints, as `requirement_lines` writes them."""
    packages = [package for name in _LOCKS for package in _toml(folder / name).get("package", [])]
    counts = Counter(package.get("name") for package in packages)
    return [
        f"-c {package['name']}=={package['version']}"
        for package in packages
        if "version" in package and counts[package["name"]] == 1
    ]


def _poetry_lines(table: Mapping[str, Any]) -> Iterator[str]:
    """Names alone, since poetry.lock or the commit's date says which versions."""
    for name, wanted in table.items():
        details = wanted if isinstance(wanted, dict) else {}
        if name != "python" and not details.keys() & {"path", "git", "optional", "platform"}:
            extras = f"[{','.join(details['extras'])}]" if details.get("extras") else ""
            yield name + extras + (f"; {details['markers']}" if "markers" in details else "")


def _group_lines(groups: Mapping[str, Any], name: str, seen: frozenset[str] = frozenset()) -> Iterator[str]:
    for entry in groups.get(name, []):
        if isinstance(entry, str):
            yield entry
        elif (other := entry.get("include-group")) not in seen:
            yield from _group_lines(groups, other, seen | {other})


def _tox_lines(folder: Path, own_name: str, groups: Mapping[str, Any]) -> Iterator[str]:
    """Of the default environment, less what depends on a factor or a substitution."""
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
    """`built` is the Requires-Dist of the project's own metadata, where it can be built."""

    def __init__(self, folder: Path, name: str | None, built: Sequence[str], python: str) -> None:
        settings = _toml(folder / "pyproject.toml")
        self._name = canonicalize_name(name or _at(settings, "project", "name") or "the-project")
        self._python = {"python_version": python, "python_full_version": f"{python}.99"}
        self._own = {"": list(built or _at(settings, "project", "dependencies"))}
        self._own |= {} if built else _at(settings, "project", "optional-dependencies")
        extras = {*self._own, *re.findall(r"""extra == ["']([^"']+)""", " ".join(built))}
        groups, tools = _at(settings, "dependency-groups"), _at(settings, "tool")
        poetry = _at(tools, "poetry")
        self._lists: list[tuple[str, Any]] = [
            *((extra, [f"{self._name}[{extra}]"]) for extra in sorted(extras)),
            *((group, _group_lines(groups, group)) for group in groups),
            ("", _poetry_lines({} if built else _at(poetry, "dependencies"))),
            ("dev", _poetry_lines(_at(poetry, "dev-dependencies"))),
            *(
                (key, _poetry_lines(_at(group, "dependencies")))
                for key, group in _at(poetry, "group").items()
            ),
            ("dev", _at(tools, "uv", "dev-dependencies")),
            *_at(tools, "pdm", "dev-dependencies").items(),
            *((key, _at(env, "dependencies")) for key, env in _at(tools, "hatch", "envs").items()),
            ("test", _tox_lines(folder, self._name, groups)),
        ]
        for file in sorted({file for glob in _REQUIREMENTS_FILES for file in folder.glob(glob)}):
            purpose = str(file.relative_to(folder).with_suffix("")).replace("requirements", "").strip("-_./")
            self._lists.append((purpose.lower(), _file_lines(file)))
        self._lists = [(purpose, list(lines)) for purpose, lines in self._lists]

    def choices(self) -> list[list[str]]:
        """What to install, the least first: tools for development are large, and rarely needed."""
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
        extras: set[str] = set()
        while pending:
            line, extra = pending.pop()
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                found |= {line} if line.startswith("-") and not line.startswith("-e") else set()
                continue
            if requirement.marker and not requirement.marker.evaluate(self._python | {"extra": extra}):
                continue
            requirement.marker = None
            if canonicalize_name(requirement.name) != self._name:
                found.add(str(requirement))
                continue
            for new in {"", *requirement.extras} - extras:
                extras.add(new)
                pending += [(inner, new) for inner in (*self._own[""], *self._own.get(new, ()))]
        return sorted(found)
