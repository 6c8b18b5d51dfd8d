"""Reads a task's `environment`, or the one that a folder above it declares for all its tasks."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from agentgauge.model.base import Text, TextList, Written
from agentgauge.model.environment import Environment, OwnPackage
from agentgauge.model.errors import InvalidFileError
from agentgauge.model.patterns import workspace_path
from agentgauge.support.documents import Document, read_text, read_yaml

SUITE_ENVIRONMENT = "task-environment.yaml"
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(\S+)")
_LOCAL_PROJECT = re.compile(r"(?:-e|--editable)[ =]*+(?!\w+\+)|\.|/|file:")

WorkspacePaths = Annotated[TextList, AfterValidator(lambda paths: [workspace_path(path) for path in paths])]


class EnvironmentKeys(Written):
    """What is installed once, for the agent and the checks."""

    python: Text = Field(default="", pattern=r"^(?:[a-z]*\d+(?:\.\d+){0,2})?$")
    """A version, such as 3.12. By default the one that runs agentgauge."""
    dependencies: TextList = []
    """As for pip. pytest is always added."""
    requirements: TextList = []
    """Requirements files, named from the folder of this file."""
    python_path: WorkspacePaths = [".", "src"]
    """The folders of the workspace from which Python imports."""
    package: OwnPackage | None = None
    """By default the project of the fixtures' pyproject.toml."""
    members: list[OwnPackage] = []
    """The workspace's other packages. Like `package`, they are never taken from an index."""
    indexes: dict[Text, Text] = {}
    """For a package in `dependencies`, the URL of the only index that it may come from."""
    setup: str = ""
    """A command that installs other things, such as `npm ci`. It runs in the environment's folder."""
    files: WorkspacePaths = []
    """The fixtures that `setup` needs."""
    env: dict[str, Text] = {}
    """Variables for `setup`, the agent and the checks. `{environment}` is the environment's folder."""


def requirement_lines(file: Path, seen: frozenset[Path] = frozenset()) -> Iterator[str]:
    """A requirements file with its includes spelled out. A constraint starts with `-c `.

    Projects on this machine are left out, since their code must come from the workspace.
    """
    for line in re.sub(r"(?m)(?:^|\s)#.*", "", read_text(file)).replace("\\\n", " ").splitlines():
        line = " ".join(line.split())
        if (include := _INCLUDE.fullmatch(line)) and "://" not in line:
            if (other := Path(os.path.normpath(file.parent / include[2]))) not in seen:
                is_constraint = "-c" in include[1]
                for inner in requirement_lines(other, seen | {other}):
                    yield f"-c {inner}" if is_constraint and not inner.startswith("-") else inner
        elif line.endswith(".whl") and ":" not in line:
            yield str(file.parent / line)
        elif line and not _LOCAL_PROJECT.match(line):
            yield re.sub(r"^(?:-e|--editable)[ =]*", "", line)  # a URL, which uv cannot install as editable


def load_environment(
    document: Document, own: EnvironmentKeys | None, suite_file: Path | None, fixtures: Path | None
) -> Environment | None:
    """`document` is the task's task.yaml, and `own` its `environment`, which wins over the suite's."""
    if own is not None:
        return _resolved(own, document, ("environment",), fixtures)
    shared = suite_file and read_yaml(suite_file)
    return _resolved(shared.validate(EnvironmentKeys, shared.data), shared, (), fixtures) if shared else None


def _resolved(
    keys: EnvironmentKeys, document: Document, at: tuple[str, ...], fixtures: Path | None
) -> Environment | None:
    def existing(folder: Path | None, name: str, key: str) -> Path:
        if folder is None or not (folder / name).is_file():
            place = " in the fixtures" if key == "files" else ""
            raise InvalidFileError([document.problem((*at, key), f"there is no file {name!r}{place}")])
        return folder / name

    here = document.path.parent
    files = {name: existing(fixtures, name, "files").read_bytes() for name in keys.files}
    lines = list(keys.dependencies)
    for name in keys.requirements:
        lines += requirement_lines(existing(here, name, "requirements"))
    for index, line in enumerate(lines):
        if line.endswith(".whl") and ":" not in line:
            lines[index] = f"./wheels/{os.path.basename(line)}"
            files[lines[index]] = existing(here, line, "dependencies").read_bytes()
        elif _LOCAL_PROJECT.match(line):
            cause = f"{line!r} is a folder, but the workspace's code is never installed; see `python_path`"
            raise InvalidFileError([document.problem((*at, "dependencies"), cause)])
    if lines or keys.python or keys.requirements or keys.package or keys.members:
        package = keys.package or _declared_package(fixtures)
        requirements, python_path = tuple(dict.fromkeys([*lines, "pytest"])), tuple(keys.python_path)
        indexes = {re.sub(r"[-_.]+", "-", name).lower(): url for name, url in keys.indexes.items()}
        return Environment(
            keys.python,
            requirements,
            python_path,
            package,
            keys.setup,
            files,
            keys.env,
            tuple(keys.members),
            indexes,
        )
    return Environment(setup=keys.setup, files=files, env=keys.env) if keys.setup or keys.env else None


def _declared_package(fixtures: Path | None) -> OwnPackage | None:
    if fixtures is None or not (file := fixtures / "pyproject.toml").is_file():
        return None
    try:
        settings = tomllib.loads(read_text(file))
        project = settings.get("project") or settings.get("tool", {}).get("poetry", {})
        points = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
        return OwnPackage(name=project["name"], version=project.get("version", "0"), entry_points=points)
    except (ValueError, KeyError, AttributeError, InvalidFileError):  # mending it may be the task
        return None
