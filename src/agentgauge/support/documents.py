"""Reads the YAML, JSON and Python files that users write, and reports each problem with its line."""

import ast
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from yaml import MappingNode, SequenceNode, YAMLError

from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.validation import explain
from agentgauge.support.yaml_values import MAX_DEPTH, compose_yaml, parse_yaml

MAX_DOCUMENT_BYTES = 16 << 20
MAX_VALUES = 2_000_000

M = TypeVar("M", bound=BaseModel)
Location = Sequence[str | int]

_HINTS = {
    "^```": "remove the ``` lines",
    r"^[\w \"-]*:?[\xa0\u3000]": "replace the no-break or full-width space with a plain one",
    r'^[\w "-]*：': "replace the full-width colon with a plain one",
}
_YAML_HINTS = _HINTS | {
    "^ *\t": "indent with spaces, not tabs",
    r"[:\-\[,] *\$?\{\w+(?::-|\})": "put quotes around a value with a {placeholder} or ${VARIABLE}",
}
_JSON_HINTS = _HINTS | {
    r"^[ \t]*(?://|/\*|#)": "JSON has no comments",
    r",\s*[\]}]": "remove the comma before the closing bracket",
    r"\A\s*\Z": "the file is empty or ends too early",
}


def invalid(path: Path, line: int | None, cause: str) -> InvalidFileError:
    return InvalidFileError([Problem(path, line, cause)])


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    """A user's UTF-8 file, without its BOM and with plain line ends."""
    try:
        with io.FileIO(path) as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise invalid(path, None, f"the file is larger than the limit of {limit >> 20} MB")
            return file.read().decode().removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise invalid(path, line, "the file is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise invalid(path, None, f"cannot be read: {error.strerror}") from None


def find_file(folder: Path, name: str) -> Path | None:
    """The entry of that name, in any letter case, and with `.yml` for `.yaml`."""
    if os.path.exists(os.path.join(folder, name)):
        return folder / name
    spellings = {name.lower(), name.lower().replace(".yaml", ".yml")}
    try:
        entries = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return None
    return next((folder / entry for entry in entries if entry.lower() in spellings), None)


@dataclass
class Document:
    path: Path
    text: str
    data: Any

    @cached_property
    def _tree(self) -> Any:
        # Positions are slow to keep, so they are worked out only once there is a problem. JSON is YAML too.
        try:
            return compose_yaml(self.text.replace("\t", " "))
        except YAMLError:
            return None

    def line(self, location: Location) -> int:
        """The line of the value at the location, or of the nearest one that holds it."""
        node, line = self._tree, 0
        for part in location:
            if isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
            elif isinstance(node, MappingNode):
                for key, value in node.value:
                    if str(key.value).lower() == str(part).lower():
                        node, line = value, key.start_mark.line
                        break
        return line + 1

    def problem(self, location: Location, cause: str) -> Problem:
        return Problem(self.path, self.line(location), cause)

    def validate(self, model: type[M], data: Any, at: Location = ()) -> M:
        """Validate `data`, which stands at `at` in this document."""
        try:
            return model.model_validate({} if data is None else data)
        except ValidationError as error:
            found = (self.problem([*at, *where], cause) for where, cause in explain(error, model))
            raise InvalidFileError(
                sorted(dict.fromkeys(found), key=lambda problem: problem.line or 0)
            ) from None


def _hint(hints: dict[str, str], text: str, line: int | None) -> str:
    """Advice on a common mistake near the line. A parser often stops one line after the mistake."""
    near = "\n".join(text.split("\n")[max(0, line - 2) : line]) if line else ""
    return next(
        (f"; {advice}" for pattern, advice in hints.items() if re.search(pattern, near, re.MULTILINE)), ""
    )


def read_yaml(path: Path) -> Document:
    text = read_text(path)
    try:
        return _within_limits(Document(path, text, parse_yaml(text)))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        line = mark.line + 1 if mark else None
        raise invalid(path, line, f"not valid YAML: {cause}{_hint(_YAML_HINTS, text, line)}") from None
    except (ValueError, TypeError) as error:
        raise invalid(path, None, f"not valid YAML: {error}") from None


def read_json(path: Path) -> Document:
    text = read_text(path)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            raise invalid(path, *_repeated_key(text))
        return mapping

    try:
        return _within_limits(Document(path, text, json.loads(text, object_pairs_hook=unique)))
    except ValueError as error:
        cause, line = getattr(error, "msg", error), getattr(error, "lineno", None)
        raise invalid(path, line, f"not valid JSON: {cause}{_hint(_JSON_HINTS, text, line)}") from None
    except RecursionError:
        raise invalid(path, None, f"nested more than {MAX_DEPTH} levels deep") from None


def read_python(path: Path) -> ast.Module:
    """Parsed, never run: a task's code runs confined, with its trial."""
    try:
        return ast.parse(read_text(path))
    except (SyntaxError, ValueError) as error:
        raise invalid(path, getattr(error, "lineno", None), f"not valid Python: {error.args[0]}") from None


def _repeated_key(json_text: str) -> tuple[int | None, str]:
    # The JSON parser reports no positions, so ask the YAML parser.
    try:
        parse_yaml(json_text.replace("\t", " "))
    except YAMLError as error:
        if mark := getattr(error, "problem_mark", None):
            return mark.line + 1, str(getattr(error, "problem", ""))
    return None, "an object holds the same key twice"


def _children(level: list[Any]) -> Iterator[Any]:
    for value in level:
        if isinstance(value, dict | list):
            yield from value.values() if isinstance(value, dict) else value


def _within_limits(document: Document) -> Document:
    """YAML aliases can make a small file stand for a huge or endless value."""
    level, seen = [document.data], 0
    for _ in range(MAX_DEPTH):
        seen += sum(len(value) for value in level if isinstance(value, dict | list))
        if seen > MAX_VALUES:
            raise invalid(document.path, None, f"holds more than {MAX_VALUES:,} values")
        if not (level := list(_children(level))):
            return document
    raise invalid(document.path, None, f"nested more than {MAX_DEPTH} levels deep")
