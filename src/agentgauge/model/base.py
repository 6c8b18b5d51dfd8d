"""Base classes for what users write and for what agentgauge records."""

import ast
import inspect
import itertools
import textwrap
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler, model_validator


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


# YAML reads an unquoted 8080 or true as a number or flag, where the user meant its spelling.
Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
TextList = Annotated[list[Text], BeforeValidator(_as_list, json_schema_input_type=list[Text] | str)]
AnyCase = BeforeValidator(_lowered)
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
Share = Annotated[float, Field(ge=0, le=1)]


def _field_docstrings(model: type) -> dict[str, str]:
    try:
        body = getattr(ast.parse(textwrap.dedent(inspect.getsource(model))).body[0], "body", [])
    except (OSError, TypeError):
        return {}
    return {
        ast.unparse(field.target): inspect.cleandoc(str(note.value.value))
        for field, note in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(note, ast.Expr)
        and isinstance(note.value, ast.Constant)
    }


class _Described(BaseModel):
    """A field's docstring is its description in JSON Schema.

    pydantic's own setting for that reads the source at import, which was a quarter of the start-up time.
    """

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for model in reversed(cls.__mro__[: cls.__mro__.index(_Described)]):
            for name, text in _field_docstrings(model).items():
                properties.get(name, {})["description"] = text
        return schema


class Written(_Described):
    """Base of models that users write: unknown keys are errors, and keys are case-insensitive."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy, fields = {}, cls.__pydantic_fields__
        for key, value in data.items():
            name = str(key).lower()
            field = fields.get(name)
            if field is None or (name != key and name in data):
                tidy[key] = value
            # A key left blank means its default, except where null is itself a value.
            elif value is not None or field.is_required() or field.annotation is Any:
                tidy[name] = value
        return tidy


class Recorded(_Described):
    """Base of models that agentgauge stores or reports."""

    model_config = ConfigDict(defer_build=True)
