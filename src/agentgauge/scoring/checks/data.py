"""Checks of JSON, YAML and TOML files."""

import datetime
import json
import tomllib
from abc import abstractmethod
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator

from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding
from agentgauge.scoring.checks.compare import CompareOptions
from agentgauge.scoring.checks.files import ContentCheck
from agentgauge.support.output import one_line
from agentgauge.support.yaml_values import MAX_DEPTH, parse_yaml

if TYPE_CHECKING:
    from jsonpath import JSONPath

ABSENT = object()
_VALUES_A_CHARACTER = 10  # room for honest YAML aliases


@lru_cache(maxsize=1024)
def json_path(query: str) -> "JSONPath":
    import jsonpath

    class Lexer(jsonpath.Lexer):
        # The library's own pattern leaves out Chinese after a name's first character, which RFC 9535 allows.
        strict_key_pattern = r"[^\x00-@\[-^`{-\x7f][^\x00-/:-@\[-^`{-\x7f]*"

    class Environment(jsonpath.JSONPathEnvironment):
        lexer_class = Lexer
        max_recursion_depth = MAX_DEPTH + 2

    try:
        path = Environment(strict=True).compile(query)
    except jsonpath.JSONPathError as error:
        raise ValueError(f"not a JSONPath such as $.rows[0].id or $['a key']: {error.args[0]}") from None
    assert isinstance(path, jsonpath.JSONPath)  # only the lenient syntax has unions
    return path


def matches_in(data: Any, query: str) -> list[Any]:
    # The library takes a string for a document that is still to be parsed.
    return list(json_path(query).finditer(json.dumps(data) if isinstance(data, str) else data))


def selected(data: Any, query: str) -> Any:
    """The value at a singular query, or `ABSENT`. For any other query, the list of its values."""
    found = [match.obj for match in matches_in(data, query)]
    return next(iter(found), ABSENT) if json_path(query).singular_query() else found


def _valid_query(query: str) -> str:
    json_path(query)
    return query


Query = Annotated[str, AfterValidator(_valid_query)]


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping


def _as_json(document: Any, most_values: int) -> Any:
    """Keys and dates become text, as they are in the expected value. Aliases cannot blow the size up."""
    remaining = most_values

    def convert(value: Any, depth: int) -> Any:
        nonlocal remaining
        remaining -= 1
        if depth > MAX_DEPTH or remaining < 0:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep, or more than {most_values:,} values")
        if isinstance(value, dict):
            keys = (json.dumps(key) if key is None or isinstance(key, bool) else str(key) for key in value)
            return _unique(
                [(key, convert(item, depth + 1)) for key, item in zip(keys, value.values(), strict=True)]
            )
        if isinstance(value, list | tuple):
            return [convert(item, depth + 1) for item in value]
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat().replace("+00:00", "Z")
        return str(value) if isinstance(value, bytes | set) else value

    return convert(document, 0)


class DataCheck(ContentCheck):
    """A check of a file's data, or of the part that `query` selects."""

    language: ClassVar[str] = "JSON"

    query: Query | None = None
    """A JSONPath."""

    def parse(self, text: str) -> Any:
        return json.loads(text, object_pairs_hook=_unique, parse_constant=_refuse_constant)

    @abstractmethod
    def assess(self, data: Any) -> Finding: ...

    def examine(self, text: str) -> Finding:
        try:
            data = _as_json(self.parse(text.removeprefix("\ufeff")), _VALUES_A_CHARACTER * len(text) + 1)
        except Exception as error:  # a tag such as !!bool makes the YAML parser raise nearly anything
            return Finding(
                False,
                Reason(
                    "{path} is not valid {language}: {error}",
                    path=self.path,
                    language=self.language,
                    error=one_line(str(error)),
                ),
                actual=text,
            )
        if self.query is not None and (data := selected(data, self.query)) is ABSENT:
            detail = Reason("{path} has nothing at {query}", path=self.path, query=self.query)
            return Finding(False, detail, actual=text)
        return self.assess(data)


class JsonEquals(DataCheck, CompareOptions):
    value: Any

    def assess(self, data: Any) -> Finding:
        return self.compared(self.path, self.value, data, self.query or "$")


class YamlEquals(JsonEquals):
    language = "YAML"

    def parse(self, text: str) -> Any:
        return parse_yaml(text)


class TomlEquals(JsonEquals):
    language = "TOML"

    def parse(self, text: str) -> Any:
        return tomllib.loads(text)
