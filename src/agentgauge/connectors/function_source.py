"""The fingerprint of a function agent: its source files, the files they name, and its bound arguments."""

import ast
import contextlib
import importlib.util
import inspect
import json
import os
import re
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

from agentgauge.model.connector import Fingerprint
from agentgauge.model.process import SandboxSettings
from agentgauge.model.redaction import Redactor
from agentgauge.support.digests import content_digest, data_digest

_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parent.parent), "<frozen")
# Logs and databases are left out, since the agent may write them.
_FILE_NAME = re.compile(r"[^\n\0]{1,300}\.(?!log$|env$|jsonl$|db$|sqlite)\w{1,8}")
# Other files in a named folder may be the agent's output.
_PROMPT_SUFFIXES = (".md", ".txt", ".prompt", ".j2", ".jinja", ".jinja2", ".tmpl", ".yaml", ".yml")
_FOLDER_NAME = re.compile(r"(?:\./)?\w[\w /-]{0,200}")
_MAX_FILE_BYTES = 16 << 20


def _is_user_code(file: str | None) -> bool:
    return bool(file and not file.startswith(_LIBRARIES) and "-packages/" not in file)


def _imported_files(node: ast.Import | ast.ImportFrom, file: Path) -> Iterator[Path]:
    """The user's files that an import statement may load. Nothing is imported to find them."""
    module, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
    for alias in node.names:
        names = list(filter(None, [*module.split("."), *alias.name.split(".")]))
        folders = list(file.parents[level - 1 : level])
        with contextlib.suppress(ValueError):  # a module without a spec, such as `__main__`
            if not level and (spec := importlib.util.find_spec(names.pop(0))):
                folders = list(map(Path, spec.submodule_search_locations or ()))
                yield Path(spec.origin if spec.origin and spec.has_location else "/")
        for folder in folders:
            for depth, name in enumerate(names):
                yield from (folder.joinpath(*names[:depth], name + end) for end in (".py", "/__init__.py"))


def _named_modules(text: str, file: Path) -> Iterator[Path]:
    """What `import_module` may load by this name. A prefix such as `tools.` means a whole package."""
    if len(text) < 200 and all(map(str.isidentifier, text.removesuffix(".").split("."))):
        for path in _imported_files(ast.Import([ast.alias(text)]), file):
            yield from path.parent.glob("*.py") if text[-1] == "." and path.stem == "__init__" else [path]


class FunctionSource:
    """Collects digests that depend neither on where the project lies nor on any key."""

    def __init__(self, sandbox: SandboxSettings) -> None:
        self._root, self._hidden = sandbox.project_root, sandbox.hidden
        self._redactor = Redactor(sandbox.keys)
        self._digests: dict[Path, str] = {}
        self._reassigned: set[str] = set()  # names in `global` statements, which hold state
        self._functions: set[FunctionType] = set()
        self._complete = True

    def fingerprint(self, function: object) -> Fingerprint:
        try:
            bound = self._redactor.text(json.dumps(function, default=self._describe))
        except (ValueError, TypeError, RecursionError):  # a cycle, or a key that is not text
            bound, self._complete = "", False
        parts = {"its bound arguments": data_digest(bound.replace(str(self._root), "{project_root}"))}
        for file, digest in self._digests.items():
            name = str(file.relative_to(self._root)) if file.is_relative_to(self._root) else file.name
            parts[name] = "".join(sorted([parts.get(name, ""), digest]))
        parts |= self._named_files(set(re.findall(r'"([^"\\]+)"', bound)), self._root)
        return Fingerprint(parts, self._complete)

    def _describe(self, value: Any) -> object:
        """A stand-in for a value that JSON has no form for."""
        if isinstance(value, PurePath | bytes | type(...)):
            return str(value)
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(item, default=self._describe) for item in value)
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, CodeType):  # tells apart the lambdas of one file
            return value.co_qualname, value.co_code, value.co_names, value.co_consts
        if isinstance(value, FunctionType):
            return self._describe_function(inspect.unwrap(value))
        with contextlib.suppress(TypeError, OSError):  # a built-in class, or an object without `__dict__`
            if _is_user_code(file := inspect.getfile(type(value))):
                self._add_source(Path(file))
                return type(value).__qualname__, vars(value)
        self._complete = False  # such as a library's client, whose settings cannot be told from its state
        return type(value).__qualname__

    def _describe_function(self, function: FunctionType) -> object:
        code = function.__code__
        if function in self._functions:
            return function.__qualname__
        self._functions.add(function)
        self._complete &= _is_user_code(code.co_filename)
        self._add_source(Path(code.co_filename))
        variables = inspect.getclosurevars(function)
        settings = {
            name: value
            for name, value in sorted(variables.globals.items())
            if isinstance(value, str | int | float) and name not in self._reassigned
        }
        return code, function.__defaults__, function.__kwdefaults__, variables.nonlocals, settings

    def _add_source(self, file: Path) -> None:
        """Add a module of the user's, and those that it imports. Comments and layout do not count."""
        if (file := file.absolute()) in self._digests or not _is_user_code(str(file)):
            return
        try:
            tree = ast.parse(self._redactor.content(file.read_bytes()))
        except (OSError, SyntaxError, ValueError):  # a notebook's cell, or a compiled module
            self._complete = False
            return
        self._digests[file] = ""  # imports may be circular
        texts: set[str] = set()
        imported: list[Path] = []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported += _imported_files(node, file)
            elif isinstance(node, ast.Global):
                self._reassigned.update(node.names)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                texts.add(node.value)
        if re.search(r"\b(?:import_module|__import__)\(", source := ast.unparse(tree)):
            imported += (path for text in sorted(texts) for path in _named_modules(text, file))
        for path in filter(Path.is_file, imported):
            self._add_source(path)
        named = [self._named_files(texts, folder) for folder in (self._root, file.parent)]
        self._digests[file] = data_digest([source, named])

    def _named_files(self, texts: set[str], base: Path) -> dict[str, str]:
        """The digests of the files that texts name, alone or joined, and of the prompts in such folders."""
        parts = set(filter(_FOLDER_NAME.fullmatch, {*texts, *map(os.path.dirname, texts)}))
        folders = [""]
        named: dict[str, str] = {}
        for folder in folders:
            inner = (os.path.join(folder, part) for part in parts)
            folders += [path for path in inner if os.path.isdir(base / path)]
            listed = [path.name for path in (base / folder).glob("*")] if folder else []
            for name in {*texts, *(name for name in listed if name.endswith(_PROMPT_SUFFIXES))}:
                named |= self._named_file(os.path.join(folder, name), base)
        return dict(sorted(named.items()))

    def _named_file(self, text: str, folder: Path) -> dict[str, str]:
        """The digest of the file that a text names, such as a prompt."""
        file = folder / text
        if not (_FILE_NAME.fullmatch(text) and os.path.isfile(file)) or file.stat().st_size > _MAX_FILE_BYTES:
            return {}
        if any(map(file.is_relative_to, self._hidden)) or not os.access(file, os.R_OK):
            return {}
        return {os.path.relpath(file, folder): content_digest(self._redactor.content(file.read_bytes()))}
