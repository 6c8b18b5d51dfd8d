"""Parses YAML 1.2 with libyaml: `no` and dates stay strings, and a number keeps its source text."""

import re
from typing import Any

import yaml

MAX_DEPTH = 100

_TAG = "tag:yaml.org,2002:"
_CORE_SCHEMA = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Spelled:
    """A number that keeps its source text, so that `007` and `3.10` survive where a string was meant."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _SpelledInt(_Spelled, int):
    pass


class _SpelledFloat(_Spelled, float):
    pass


def _error(problem: str, mark: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {
        None: [(_TAG + name, re.compile(f"(?:{pattern})$")) for name, pattern in _CORE_SCHEMA.items()]
    }

    def number(self, node: yaml.ScalarNode) -> Any:
        spelled: _SpelledInt | _SpelledFloat
        if node.tag == _TAG + "int":
            value: float = int(node.value, 0 if node.value[:2] in ("0o", "0x") else 10)
            spelled = _SpelledInt(value)
        else:
            spelled = _SpelledFloat(value := self.construct_yaml_float(node))
        spelled.spelling = node.value
        return value if str(value) == node.value else spelled

    def construct_document(self, node: yaml.Node) -> Any:
        _refuse_repeated_keys(node, set())
        return super().construct_document(node)


_Loader.add_constructor(_TAG + "int", _Loader.number)
_Loader.add_constructor(_TAG + "float", _Loader.number)


def _refuse_repeated_keys(node: yaml.Node, visited: set[int]) -> None:
    if isinstance(node, yaml.ScalarNode) or id(node) in visited:
        return
    visited.add(id(node))
    keys = set()
    for item in node.value:
        key, value = item if isinstance(node, yaml.MappingNode) else (None, item)
        if isinstance(key, yaml.ScalarNode):
            if (key.tag, key.value) in keys:
                raise _error(f"the key {key.value!r} appears twice", key.start_mark)
            keys.add((key.tag, key.value))
        _refuse_repeated_keys(value, visited)


def _refuse_deep_nesting(text: str) -> None:
    """libyaml's composer recurses in C, where running out of stack kills the interpreter."""
    if sum(map(text.count, "[{-:?")) <= MAX_DEPTH:
        return
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _error(f"nested more than {MAX_DEPTH} levels deep", event.start_mark)


def parse_yaml(text: str) -> Any:
    """Raises `yaml.YAMLError` or `ValueError`."""
    _refuse_deep_nesting(text)
    return yaml.load(text, _Loader)


def compose_yaml(text: str) -> Any:
    """The tree of nodes, which know their lines, of text that has already been parsed."""
    return yaml.compose(text, _Loader)
