"""Finds and checks the files that a task may share with its suite, such as tools.py and state.json."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.http import MOCKS_FILE, Mock
from agentgauge.model.tools import Toolset
from agentgauge.support.digests import data_digest, file_digest
from agentgauge.support.documents import find_file, invalid, read_json, read_python, read_text
from agentgauge.support.trees import files_under, is_stray
from agentgauge.tasks.mocks import read_mocks

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_TOOL_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")  # what every model API accepts
_HAS_TOOL = re.compile(r"(?m)^(?:async +)?def +[^\W_]\w*\(\s*ctx\b")
# Agent frameworks have tools that take a `ctx` too, and find it by its annotation.
_HAS_PLAIN_TOOL = re.compile(_HAS_TOOL.pattern + r"\s*[,)]")
_TASK_FILES = ("task.yaml", "ground_truth.json")


def shared_folders(suite: Path, project: Path) -> list[Path]:
    """The folders above a suite in which its tasks look for shared files."""
    # A part of a suite may be run by itself. The project's root holds the agent's own files.
    above = suite.parents if suite.is_relative_to(project) else [*suite.parents][:2]
    return [folder for folder in above if not project.is_relative_to(folder)]


class SharedFiles:
    """Looks in a task's folder and then in those above it. Each file is read once for a whole suite."""

    def __init__(self, suite: Path, project: Path) -> None:
        self._suite = suite
        self._beyond = shared_folders(suite, project)
        self._file, self._above, self._text = cache(find_file), cache(self._find_above), cache(read_text)
        self._script, self._state_digest = cache(_read_script), cache(_state_digest)
        self._mocks = cache(read_mocks)

    def _candidates(self, folder: Path, name: str) -> Iterator[Path]:
        found = (find_file(folder, name), *self._above(folder.parent, name))
        return (path for path in found if path and path.is_file())

    def _find_above(self, parent: Path, name: str) -> list[Path | None]:
        within = [above for above in (parent, *parent.parents) if above.is_relative_to(self._suite)]
        return [self._file(place, name) for place in (*within, *self._beyond)]

    def find(self, folder: Path, name: str) -> Path | None:
        return next(self._candidates(folder, name), None)

    def mocks(self, folder: Path) -> tuple[Path | None, tuple[Mock, ...]]:
        """The nearest http.yaml, and its entries."""
        path = self.find(folder, MOCKS_FILE)
        return path, self._mocks(path) if path else ()

    def toolset(self, folder: Path, *, expected: bool) -> Toolset | None:
        """The task's tools. Unless they are `expected`, a tools.py without any is some other module."""
        for script in self._candidates(folder, "tools.py"):
            if self._holds_tools(script, expected=expected and script.parent == folder):
                names, digest = self._script(script)
                # Beyond the suite, a file of so common a name is taken only close by.
                near = (self._suite, script.parent, folder.parent)
                states = self._candidates(folder, "state.json")
                state = next((path for path in states if any(map(path.is_relative_to, near))), None)
                digest = data_digest([digest, state and self._state_digest(state)])
                return Toolset(script, names, state, read=(script.parent,), digest=digest)
        return None

    def _holds_tools(self, script: Path, *, expected: bool) -> bool:
        if not script.is_relative_to(self._suite):
            return bool(_HAS_PLAIN_TOOL.search(script.read_text(encoding="utf-8-sig", errors="replace")))
        has_state = self._file(script.parent, "state.json") is not None
        return expected or has_state or bool(_HAS_TOOL.search(self._text(script)))


def _state_digest(state: Path) -> str:
    return data_digest(read_json(state).data)


def _read_script(script: Path) -> tuple[tuple[str, ...], str]:
    """The names of its tools, and a digest of it and of the files beside it that it uses."""
    functions = [
        node
        for node in read_python(script).body
        if isinstance(node, _Function) and not node.name.startswith("_")
    ]
    if not functions:
        raise invalid(
            script, 1, "defines no tool, which is a public function such as def refund(ctx, id: str)"
        )
    if problems := [Problem(script, node.lineno, cause) for node in functions for cause in _faults(node)]:
        raise InvalidFileError(problems)
    digests = {path.relative_to(script.parent).as_posix(): _digest(path) for path in _used_files(script)}
    return tuple(dict.fromkeys(node.name for node in functions)), data_digest(digests)


def _faults(function: _Function) -> Iterator[str]:
    name, arguments = function.name, function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    if not positional or positional[0].arg != "ctx":
        yield f"the first parameter of the tool {name} must be ctx; a helper's name starts with _"
        return
    if not _TOOL_NAME.fullmatch(name):
        yield f"models cannot call {name}: use at most 64 ASCII letters, digits and underscores"
    if arguments.vararg or len(arguments.posonlyargs) > 1:
        yield f"a tool's arguments come by name, so {name} cannot take any by position alone"
    for parameter in [*positional[1:], *arguments.kwonlyargs]:
        if parameter.annotation is None:
            yield f"the parameter {parameter.arg} of {name} needs a type, such as {parameter.arg}: str"


def _digest(path: Path) -> str:
    return data_digest(read_text(path)) if path.suffix.lower() == ".py" else file_digest(str(path))


def _used_files(script: Path) -> set[Path]:
    """The script, and the files beside it that it names, directly or through modules that it imports."""
    unused = {
        entry
        for entry in script.parent.iterdir()
        if entry.name.lower() != "state.json" and not is_stray(entry.name) and not _holds_tasks(entry)
    }
    used, unread = {script}, [script]
    while unread:
        words = set(re.findall(r"[\w.-]+", text := read_text(unread.pop()))) | set(re.findall(r"\w+", text))
        named = {entry for entry in unused if entry.name in words or entry.name.removesuffix(".py") in words}
        unused -= named
        files = {file for entry in named for file in (*files_under(entry).values(), entry) if file.is_file()}
        unread += [file for file in files - used if file.suffix == ".py"]
        used |= files
    return used


def _holds_tasks(entry: Path) -> bool:
    """Whether it is a task, a group of tasks or a task's own part, which a word in a script does not name."""
    if not entry.is_dir():
        return entry.name.lower() in _TASK_FILES
    is_part = entry.name.lower() in ("solution", "counterexamples", "fixtures", "__pycache__")
    return is_part or any(next(entry.rglob(name), None) for name in _TASK_FILES)
