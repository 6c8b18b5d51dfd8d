"""Describes a function agent by its source and the values bound to it, for the agent's version."""

import contextlib
import dis
import inspect
import os
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from agentgauge.model.redaction import Redactor, secrets_in
from agentgauge.support.digests import content_digest, data_digest, file_digest

_MAX_DEPTH = 60
_MAX_VALUES = 200_000
_MAX_FILE_BYTES = 16 << 20
# A library's object keeps its settings near the top; below lie connections and caches.
_LIBRARY_DEPTH = 3
_VALUES = (bool, int, float, complex, Decimal, Enum, range, re.Pattern, date, time, timedelta)
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parent.parent))
_FILE_NAME = re.compile(r"[^\n\0]{1,300}\.\w{1,8}")


class TooLargeError(Exception):
    """The function's state is too large or deep to describe."""


def _is_users(file: str | None) -> bool:
    """Whether the code is the user's own, from a file or a notebook, and not that of a library."""
    installed = file and (file.startswith((*_LIBRARIES, "<frozen")) or "-packages/" in file)
    return bool(file) and not installed


def _is_users_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return module is None or cls.__module__ == "__main__" or _is_users(getattr(module, "__file__", None))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _attributes(value: object) -> dict[str, Any]:
    slots = (name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ()))
    own = {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
    return own | dict(getattr(value, "__dict__", {}))


class FunctionSource:
    """Follows a callable to the user's code, values and files that it refers to.

    `parts` holds a digest for each function, module and file, and one for the bound values. None of them
    depends on where the project lies, or on a key.
    """

    def __init__(self, function: object, project_root: Path, redactor: Redactor) -> None:
        self._root, self._redactor = project_root, redactor
        self._folders = {project_root}
        self._seen: dict[int, object] = {}
        self._count = 0
        self.parts: dict[str, str] = {}
        self.parts["its bound arguments and variables"] = data_digest(self._describe(function, 0))

    def _describe(self, value: Any, depth: int, library_depth: int = 0) -> object:
        self._count += 1
        if depth > _MAX_DEPTH or self._count > _MAX_VALUES:
            raise TooLargeError
        if value is None or isinstance(value, _VALUES):
            return repr(value)
        if isinstance(value, str | PurePath):
            return self._text(str(value))
        if isinstance(value, bytes | bytearray):
            return content_digest(bytes(value))
        if value is os.environ or library_depth > _LIBRARY_DEPTH:
            return None
        describe = partial(self._describe, depth=depth + 1, library_depth=library_depth)
        if isinstance(value, tuple):
            return list(map(describe, value))
        if id(value) in self._seen:
            return getattr(value, "__qualname__", None) if isinstance(value, type | FunctionType) else "again"
        self._seen[id(value)] = value  # kept alive, or another object could get its id
        if isinstance(value, list | deque):
            return list(map(describe, list(value)))
        if isinstance(value, set | frozenset):
            return sorted(map(data_digest, map(describe, list(value))))
        if isinstance(value, dict):
            return self._mapping(value, describe)
        return self._object(value, partial(self._describe, depth=depth + 1), library_depth)

    def _object(self, value: Any, describe: "partial[object]", library_depth: int) -> object:
        if isinstance(value, partial):
            return describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return describe((value.__func__, value.__self__))
        if isinstance(value, FunctionType):
            return [value.__qualname__, describe(self._function(value))]
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return [value.__qualname__, describe(self._class(value))]
        if _is_users_class(type(value)):
            return describe((type(value), _attributes(value)))
        settings = {name: item for name, item in _attributes(value).items() if name[:1] != "_"}
        wrapped = inspect.getattr_static(value, "__wrapped__", None)
        name = getattr(value, "__qualname__", None) if inspect.isbuiltin(value) else type(value).__qualname__
        return [name, describe(wrapped), describe(settings, library_depth=library_depth + 1)]

    def _mapping(self, mapping: Mapping[Any, Any], describe: "partial[object]") -> object:
        items = list(mapping.items())
        keys = secrets_in(
            {name: item for name, item in items if isinstance(name, str) and isinstance(item, str)}
        )
        keys = {key for key in keys if len(key) >= 16 and " " not in key}
        return [
            [describe(name), None if isinstance(item, str) and item in keys else describe(item)]
            for name, item in items
        ]

    def _text(self, text: str) -> str:
        """A prompt that the function reads on each call is found by its name."""
        if _FILE_NAME.fullmatch(text) and not text.endswith((".log", ".env")):
            for folder in self._folders:
                with contextlib.suppress(OSError):
                    file = folder / text
                    if file.is_file() and file.stat().st_size <= _MAX_FILE_BYTES:
                        digest = content_digest(self._redactor.content(file.read_bytes()))
                        self.parts[os.path.relpath(file, folder)] = digest[:16]
        return self._redactor.text(text).replace(str(self._root), "{project_root}")

    def _add_code(self, name: str, digest: str) -> None:
        self.parts[name] = data_digest([self.parts.get(name), digest])

    def _function(self, function: FunctionType) -> tuple[object, ...]:
        """Note its code, and give the values that it refers to."""
        code = function.__code__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                cells[name] = cell.cell_contents
        if not _is_users(code.co_filename):  # perhaps a decorator's wrapper, around the user's function
            return tuple(value for value in cells.values() if callable(value))
        self._folders.add(Path(code.co_filename).absolute().parent)
        # What runs, which the file may no longer hold; a comment or a moved line is no change.
        parts, names, imported = [], [], []
        for part in _nested(code):
            constants = tuple(constant for constant in part.co_consts if not isinstance(constant, CodeType))
            parts.append([part.co_code.hex(), part.co_names, part.co_varnames, self._describe(constants, 0)])
            for instruction in dis.get_instructions(part):
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    names.append(instruction.argval)
                elif instruction.opname == "IMPORT_NAME":
                    imported.append(instruction.argval)
        self._add_code(f"{function.__qualname__}()", data_digest(parts))
        for name in imported:
            self._import(name)
        variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
        return cells, variables, function.__defaults__, function.__kwdefaults__

    def _class(self, cls: type) -> tuple[object, ...]:
        if not _is_users_class(cls):
            return ()
        members = {}
        for name, member in vars(cls).items():
            member = member.fget if isinstance(member, property) else member
            member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_")):
                members[name] = member
        return members, cls.__bases__

    def _import(self, name: str) -> None:
        """A module that is imported within a function may not be loaded yet, so it is found by its file."""
        for folder in list(self._folders):
            if top := name.partition(".")[0]:
                self._add_files(folder / top)
                self._add_files(folder / f"{top}.py")

    def _add_files(self, path: Path) -> None:
        for file in sorted(path.rglob("*.py")) if path.is_dir() else filter(Path.is_file, [path]):
            self.parts[str(file.relative_to(path.parent))] = file_digest(str(file))[:16]

    def _module(self, module: ModuleType) -> str:
        """The whole of a module or package of the user's counts, and the modules that it uses."""
        file = getattr(module, "__file__", None)
        if file and _is_users(file) and module.__name__ != "__main__":
            self._add_files(Path(file).parent if hasattr(module, "__path__") else Path(file))
            for member in list(vars(module).values()):
                used = member if isinstance(member, ModuleType) else None
                if isinstance(member, type | FunctionType):
                    used = sys.modules.get(member.__module__)
                if used and id(used) not in self._seen:
                    self._seen[id(used)] = used
                    self._module(used)
        return module.__name__
