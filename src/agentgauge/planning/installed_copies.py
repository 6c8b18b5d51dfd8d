"""Installed copies of the repository that tasks were imported from. A later release holds their fixes."""

import contextlib
import glob
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from agentgauge.model.task import Task
from agentgauge.support.trees import files_under

_PYTHON_FOLDERS = ("lib*/python*/*-packages", "local/lib*/python*/*-packages", "python*/*-packages")
_NODE_FOLDERS = ("node_modules", "lib/node_modules", "lib/node_modules/*/node_modules")
# Where an install keeps others: a project's .venv, and the versions of pyenv, nvm and conda.
_NESTED = ("", "*/", "versions/*/", "versions/*/*/", "envs/*/")
_SYSTEM = ("/usr", "/usr/local", "/opt", os.path.expanduser("~/.local"))


def installed_copies(tasks: Sequence[Task], roots: Iterable[Path]) -> list[Path]:
    """The Python and npm packages under `roots` or the system's folders that the solutions change."""
    modules: set[PurePath] = set()
    npm_names: set[str] = set()
    for task in tasks:
        for path in map(PurePath, files_under(task.solution and task.solution / "files")):
            modules.update(_import_paths(task, path))
            npm_names.update(_npm_name(task, path))
    places = {*map(str, roots), *_SYSTEM}
    found = [
        *(_package_around(site, path) for site in _folders(places, _PYTHON_FOLDERS) for path in modules),
        *(
            folder / name
            for folder in _folders(places if npm_names else (), _NODE_FOLDERS)
            for name in npm_names
        ),
    ]
    # A link leads to a checkout, of which less is hidden.
    copies = {path.resolve() for path in found if path and path.exists()}
    copies = {
        path for path in copies if any(part.endswith(("-packages", "node_modules")) for part in path.parts)
    }
    bytecode = (
        file for path in copies for file in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*")
    )
    return sorted({*copies, *bytecode})


def _folders(places: Iterable[str], patterns: Sequence[str]) -> set[Path]:
    everywhere = (f"{glob.escape(p)}/{nested}{end}" for p in places for nested in _NESTED for end in patterns)
    return {Path(path) for pattern in everywhere for path in glob.glob(pattern, include_hidden=True)}


def _import_paths(task: Task, path: PurePath) -> Iterator[PurePath]:
    """Where the file would lie in site-packages."""
    for folder in {".", "src", "lib", *(task.environment.python_path if task.environment else ())}:
        if path.is_relative_to(folder):
            yield path.relative_to(folder)


def _package_around(site: Path, path: PurePath) -> Path | None:
    """The module, or the outermost regular package that holds it. A namespace package is shared."""
    if not (site / path.parts[0]).exists():
        return None
    folders = (site / parent for parent in reversed(path.parents[:-1]))
    return next((folder for folder in folders if (folder / "__init__.py").exists()), site / path)


def _npm_name(task: Task, path: PurePath) -> Iterator[str]:
    for parent in path.parents if task.fixtures else ():
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            name = json.loads(Path(str(task.fixtures), parent, "package.json").read_bytes())["name"]
            if name and not name.startswith((".", "/")):
                yield name
                return
