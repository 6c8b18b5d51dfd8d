"""Where a repository says its Python packages come from: its own folders, git, or a particular index."""

import contextlib
import json
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from agentgauge.model.errors import InvalidFileError
from agentgauge.sandbox.dependencies.building import requirement_name
from agentgauge.support.documents import read_text

REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt", "test*/*requirements*.txt")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")
_LOCAL_LINE = re.compile(r"(?m)^(?:(?:-e|--editable)[ =]*|(?=\.))(?:file:)?([\w./-]+)(?:\[.*\])?(?:\s|$)")
# As PDM and Hatch write a path dependency.
_LOCAL_URL = re.compile(
    r"""([\w.-]+)(?:\[[^\]]*\])? *@ *(?:file:///\$\{PROJECT_ROOT\}/|\{root:uri\}/|file:(?!/))([^\s"';]+)"""
)


def _text(file: Path) -> str:
    with contextlib.suppress(InvalidFileError):
        return read_text(file)
    return ""


def read_toml(file: Path) -> dict[str, Any]:
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(_text(file))
    return {}


def at(settings: Any, *keys: str) -> Any:
    for key in keys:
        settings = settings.get(key, {}) if isinstance(settings, dict) else {}
    return settings


def poetry_tables(settings: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each table of dependencies, with the name of its group."""
    poetry = at(settings, "tool", "poetry")
    yield "", at(poetry, "dependencies")
    yield "dev", at(poetry, "dev-dependencies")
    yield from ((name, at(group, "dependencies")) for name, group in at(poetry, "group").items())


def _git_url(url: str, revision: str | None, subdirectory: str | None) -> str:
    url = re.sub(r"^([\w-]+@[\w.-]+):", r"ssh://\1/", url.removeprefix("git+"))
    return f"git+{url}" + (f"@{revision}" if revision else "") + _fragment(subdirectory)


def _fragment(subdirectory: str | None) -> str:
    return f"#subdirectory={subdirectory}" if subdirectory else ""


class PythonSources:
    """Read from pyproject.toml, lock files and requirements files. Package names are normalised."""

    def __init__(self, checkout: Path, above: Iterable[Path] = ()) -> None:
        """`above` holds the manifests of the parent folders, if the checkout is a part of a repository."""
        self._checkout = checkout
        self.folders = ["."]  # of the repository's projects
        self.own: set[str] = set()  # the names that must never come from an index
        self.indexes: dict[str, str] = {}
        self.locked: dict[str, set[str]] = defaultdict(set)
        self._urls: dict[str, str] = {}
        self._lines: list[str] = []
        self._index_urls: dict[str, str] = {}
        for root in above:
            if "workspace" in at(read_toml(root / "pyproject.toml"), "tool", "uv"):
                self._inherit(PythonSources(root))
        for folder in self.folders:  # grows as members are found
            self._read_project(checkout / folder)
        for name in _LOCKS:
            for package in read_toml(checkout / name).get("package", []):
                self._read_locked(package)
        with contextlib.suppress(ValueError):
            lock = json.loads(_text(checkout / "Pipfile.lock"))
            for name, package in (at(lock, "develop") | at(lock, "default")).items():
                self._read_locked(package | {"name": name})

    @property
    def lines(self) -> list[str]:
        """Index options, constraints and overrides, as lines of a task's `dependencies`."""
        urls = (f"-c {name} @ {url}" for name, url in sorted(self._urls.items()))
        return list(dict.fromkeys([*self._lines, *urls]))

    def _inherit(self, workspace: "PythonSources") -> None:
        self.own |= workspace.own
        self.indexes |= workspace.indexes
        self.locked |= workspace.locked
        self._urls |= workspace._urls
        self._lines += workspace._lines
        self._index_urls |= workspace._index_urls

    def _add_local(self, name: str | None, path: Path) -> None:
        self.own |= {requirement_name(name)} if name else set()
        path = Path(os.path.realpath(path))
        is_project = (path / "pyproject.toml").is_file() or (path / "setup.py").is_file()
        if is_project and path.is_relative_to(self._checkout):
            folder = str(path.relative_to(self._checkout))
            self.folders += [folder] * (folder not in self.folders)

    def _read_project(self, folder: Path) -> None:
        settings = read_toml(folder / "pyproject.toml")
        uv, tools = at(settings, "tool", "uv"), at(settings, "tool")
        self._add_local(at(settings, "project", "name") or at(tools, "poetry", "name"), folder)
        members, excluded = (
            {path for pattern in at(uv, "workspace", key) for path in _glob(folder, pattern)}
            for key in ("members", "exclude")
        )
        for member in sorted(members - excluded):
            self._add_local(None, member)
        for index in (*at(uv, "index"), *at(tools, "poetry", "source"), *at(tools, "pdm", "source")):
            self._read_index(index)
        if folder == self._checkout:
            self._lines += [f"--index-url {url}" for url in [uv.get("index-url")] if url]
            self._lines += [f"--extra-index-url {url}" for url in at(uv, "extra-index-url")]
            self._lines += [f"-c {line}" for line in at(uv, "constraint-dependencies")]
            self._lines += [f"--override {line}" for line in at(uv, "override-dependencies")]
        for table in (at(uv, "sources"), *(table for _, table in poetry_tables(settings))):
            for name, sources in table.items():
                for source in sources if isinstance(sources, list) else [sources]:
                    self._read_source(requirement_name(name), source, folder)
        for name, path in _LOCAL_URL.findall(_text(folder / "pyproject.toml")):
            self._add_local(name, folder / path)
        for file in (file for pattern in REQUIREMENTS_FILES for file in sorted(folder.glob(pattern))):
            for path in _LOCAL_LINE.findall(_text(file)):
                self._add_local(None, folder / path)

    def _read_index(self, index: Mapping[str, Any]) -> None:
        if not (url := index.get("url")):
            return
        self._index_urls[index.get("name", "")] = url
        if index.get("default") or index.get("priority") == "default":
            self._lines.append(f"--index-url {url}")
        elif not (index.get("explicit") or index.get("priority") == "explicit"):
            self._lines.append(f"--extra-index-url {url}")

    def _read_source(self, name: str, source: Any, folder: Path) -> None:
        """An entry of uv's sources or of Poetry's dependencies."""
        if not isinstance(source, dict):
            return
        if source.get("workspace"):
            self.own.add(name)
        elif "path" in source:
            self._add_local(name, folder / source["path"])
        elif "git" in source:
            revision = source.get("rev") or source.get("tag") or source.get("branch")
            self._urls[name] = _git_url(source["git"], revision, source.get("subdirectory"))
        elif "url" in source:
            self._urls[name] = source["url"] + _fragment(source.get("subdirectory"))
        elif (index := source.get("index") or source.get("source")) and index.lower() != "pypi":
            if index in self._index_urls:
                self.indexes.setdefault(name, self._index_urls[index])
            else:  # declared outside this folder, so no index is known to be right
                self.own.add(name)

    def _read_locked(self, package: Mapping[str, Any]) -> None:
        """uv and Poetry have a `source` table. PDM and Pipenv put its keys beside the name."""
        name, source = requirement_name(package.get("name", "")), package.get("source") or package
        if source.get("type") in ("directory", "file"):
            source = {"path": source["url"]}
        paths = (source.get(key) for key in ("editable", "directory", "virtual", "path"))
        if path := next((path for path in paths if isinstance(path, str)), None):
            self._add_local(name, self._checkout / path)
        elif source.get("type") == "git":
            revision = source.get("resolved_reference")
            self._urls[name] = _git_url(source["url"], revision, source.get("subdirectory"))
        elif url := source.get("git"):
            parts = urlsplit(url)
            revision = parts.fragment or source.get("revision") or source.get("ref")
            subdirectory = parse_qs(parts.query).get("subdirectory", [source.get("subdirectory")])[0]
            self._urls[name] = _git_url(re.split("[?#]", url)[0], revision, subdirectory)
        elif "url" in source and source.get("type") in (None, "url"):
            self._urls[name] = source["url"] + _fragment(source.get("subdirectory"))
        elif "version" in package:
            self.locked[name].add(package["version"].lstrip("="))


def _glob(folder: Path, pattern: str) -> Iterator[Path]:
    if (pattern := os.path.normpath(pattern)) != "." and not os.path.isabs(pattern):
        yield from folder.glob(pattern)
