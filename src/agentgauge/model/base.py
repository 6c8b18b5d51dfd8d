"""Base classes for what users write and for what agentgauge records."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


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


class Written(BaseModel):
    """Part of a file that users write: unknown keys are errors, and the case of a key does not matter."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy = {}
        for key, value in data.items():
            name = str(key).lower()
            field = cls.model_fields.get(name)
            if field is None or (name != key and name in data):
                tidy[key] = value
            # A key left blank means its default, except where null is itself a value.
            elif value is not None or field.is_required() or field.annotation is Any:
                tidy[name] = value
        return tidy


class Recorded(BaseModel):
    """Something that agentgauge stores or reports."""

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)
