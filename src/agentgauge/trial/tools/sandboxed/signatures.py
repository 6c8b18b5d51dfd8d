"""Derives a JSON Schema and an argument validator from a function's annotations and docstring."""

from __future__ import annotations

import collections.abc
import enum
import inspect
import json
import re
import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_SECTION = re.compile(
    r"(?m)^(Args|Arguments|Parameters|Returns|Raises|Examples?|参数|返回)[:：] *$|^(?=:param )"
)
_ARGUMENT = re.compile(r"(?::param (?:\S+ )??)?(\w+)(?: \(.*?\))? ?[:：]\s*(.*)")


class BadArgument(Exception):
    """The agent's arguments do not fit a tool. The message is for the agent."""


class ParameterType(NamedTuple):
    schema: dict[str, Any]
    convert: Callable[[Any, str], Any]  # of a value and its name; raises BadArgument


def read_docstring(function: object) -> tuple[str, dict[str, str]]:
    """The description, and what an `Args:` section or `:param` lines say of each parameter."""
    description, *sections = _SECTION.split(inspect.getdoc(function) or "")
    notes: dict[str, str] = {}
    for title, body in zip(sections[::2], sections[1::2]):  # noqa: B905
        if title in (None, "Args", "Arguments", "Parameters", "参数"):
            lines = [line for line in body.split("\n") if line.strip()]
            margin, name = min((len(line) - len(line.lstrip()) for line in lines), default=0), ""
            for line in lines:
                if found := _ARGUMENT.fullmatch(line[margin:].rstrip()):
                    name, notes[found[1]] = found[1], found[2]
                elif name and line[margin].isspace():
                    notes[name] += f" {line.strip()}"
    return description.strip(), notes


def parameters_of(function: Callable[..., Any]) -> ParameterType:
    """The parameters after `ctx`, as one object."""
    _, *parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
    # Only these are resolved, since the annotations of `ctx` and the result may be for type checkers alone.
    holder = types.SimpleNamespace(__annotations__={each.name: each.annotation for each in named})
    hints = typing.get_type_hints(holder, inspect.unwrap(function).__globals__, include_extras=True)
    required = [each.name for each in named if each.default is each.empty]
    for each in named:
        if each.default is None:
            hints[each.name] = typing.Optional[hints[each.name]]  # noqa: UP045
    shape = _object(hints, required, is_open=len(named) < len(parameters))
    properties, notes = shape.schema["properties"], read_docstring(function)[1]
    for each in named:
        if each.name in notes:
            properties[each.name] = {"description": notes[each.name], **properties[each.name]}
        if type(each.default) in (str, int, float, bool):
            properties[each.name] = {**properties[each.name], "default": each.default}
    return shape


def type_of(annotation: Any) -> ParameterType:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if annotation in (Any, object):
        return ParameterType({}, lambda value, name: value)
    if origin is typing.Annotated and all(isinstance(note, str) for note in arguments[1:]):
        inner = type_of(arguments[0])
        return ParameterType({**inner.schema, "description": " ".join(arguments[1:])}, inner.convert)
    if origin in _SCALARS:
        return _scalar(origin)
    if origin is typing.Literal:
        return _choice([(choice, choice) for choice in arguments])
    if isinstance(origin, enum.EnumMeta):
        return _choice([(member.value, member) for member in typing.cast(Any, origin)])
    if origin in _UNIONS:
        return _union(arguments)
    if origin in (list, collections.abc.Sequence):
        return _list(type_of(arguments[0] if arguments else Any))
    if origin in (dict, collections.abc.Mapping) and arguments[:1] in ((), (str,)):
        return _mapping(type_of(arguments[1] if arguments else Any))
    if hasattr(origin, "__required_keys__"):
        hints = typing.get_type_hints(origin)
        return _object(hints, [name for name in hints if name in origin.__required_keys__])
    return _by_pydantic(annotation)


def _wrong(name: str, wanted: str, value: Any) -> BadArgument:
    return BadArgument(f"{name} must be {wanted}, not {json.dumps(value, ensure_ascii=False)[:200]}")


def _scalar(kind: type) -> ParameterType:
    def convert(value: Any, name: str) -> Any:
        if type(value) is kind or (kind is float and type(value) is int):
            return value
        if kind is int and isinstance(value, float) and value.is_integer():
            return int(value)
        raise _wrong(name, f"a JSON {_SCALARS[kind]}", value)

    return ParameterType({"type": _SCALARS[kind]}, convert)


def _choice(choices: list[tuple[Any, Any]]) -> ParameterType:
    values = [value for value, _ in choices]

    def convert(value: Any, name: str) -> Any:
        if value not in values:
            raise _wrong(name, f"one of {json.dumps(values, ensure_ascii=False)}", value)
        return choices[values.index(value)][1]

    kinds = {_SCALARS[type(value)] for value in values}
    return ParameterType({**({"type": kinds.pop()} if len(kinds) == 1 else {}), "enum": values}, convert)


def _union(members: tuple[Any, ...]) -> ParameterType:
    # Null is accepted but not shown, since some providers refuse a schema that names it.
    shapes = [type_of(member) for member in members if member is not type(None)]

    def convert(value: Any, name: str) -> Any:
        if value is None and len(shapes) < len(members):
            return None
        faults = []
        for shape in shapes:
            try:
                return shape.convert(value, name)
            except BadArgument as fault:
                faults.append(str(fault))
        raise BadArgument("; or ".join(faults))

    return ParameterType(
        shapes[0].schema if len(shapes) == 1 else {"anyOf": [s.schema for s in shapes]}, convert
    )


def _list(item: ParameterType) -> ParameterType:
    def convert(value: Any, name: str) -> Any:
        if not isinstance(value, list):
            raise _wrong(name, "a JSON array", value)
        return [item.convert(each, f"{name}[{index}]") for index, each in enumerate(value)]

    return ParameterType({"type": "array", "items": item.schema}, convert)


def _mapping(item: ParameterType) -> ParameterType:
    def convert(value: Any, name: str) -> Any:
        if not isinstance(value, dict):
            raise _wrong(name, "a JSON object", value)
        return {key: item.convert(each, f"{name}.{key}") for key, each in value.items()}

    return ParameterType(
        {"type": "object", **({"additionalProperties": item.schema} if item.schema else {})}, convert
    )


def _object(hints: dict[str, Any], required: list[str], *, is_open: bool = False) -> ParameterType:
    shapes = {key: type_of(annotation) for key, annotation in hints.items()}

    def convert(value: Any, name: str) -> Any:
        if not isinstance(value, dict):
            raise _wrong(name, "a JSON object", value)
        prefix = name and f"{name}."
        if missing := [key for key in required if key not in value]:
            raise BadArgument(f"{prefix}{missing[0]} must be given")
        if not is_open and (unknown := [key for key in value if key not in shapes]):
            raise BadArgument(f"{prefix}{unknown[0]} is unknown; there are: {', '.join(shapes) or 'none'}")
        return {key: shapes[key].convert(v, prefix + key) if key in shapes else v for key, v in value.items()}

    properties = {key: shape.schema for key, shape in shapes.items()}
    return ParameterType({"type": "object", "properties": properties, "required": required}, convert)


def _by_pydantic(annotation: Any) -> ParameterType:
    try:
        import pydantic
    except ImportError:
        raise TypeError(f"the type {annotation} needs pydantic, which this Python lacks") from None
    adapter = pydantic.TypeAdapter(annotation)

    def convert(value: Any, name: str) -> Any:
        try:
            return adapter.validate_json(json.dumps(value), strict=True)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise BadArgument(f"{'.'.join([name, *map(str, first['loc'])])}: {first['msg']}") from None

    schema = adapter.json_schema()
    return ParameterType(_inlined(schema, schema.pop("$defs", {})), convert)


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """The schema without references, which would lead nowhere once it is part of another."""
    if isinstance(schema, list):
        return [_inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get("$ref"), str):
        name = schema["$ref"].rpartition("/")[2]
        others = {key: item for key, item in schema.items() if key != "$ref"}
        # A recursive type is expanded once.
        return _inlined({**definitions[name], **others}, {**definitions, name: {"type": "object"}})
    return {key: _inlined(item, definitions) for key, item in schema.items()}
