"""Turns pydantic's errors into messages for the author of the file."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from agentgauge.model.text import clip

_BRANCH = re.compile(r"str|int|float|bool|[\w-]+\[.*\]")  # how pydantic names one type of a union
_PLAINER = {
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "list_type": "should be a list",
    "string_type": "should be text",
}


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    for part in location:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def explain(error: ValidationError, model: type[BaseModel]) -> Iterator[tuple[Sequence[str | int], str]]:
    """Each error's location and cause."""
    errors = error.errors(include_url=False)
    missing = [found["loc"] for found in errors if found["type"] == "missing"]
    for found in errors:
        location = found["loc"]
        key = next(
            (part for part in reversed(location) if isinstance(part, str) and not _BRANCH.fullmatch(part)),
            None,
        )
        if found["type"] in ("extra_forbidden", "invalid_key"):
            # An unknown key beside a missing one is most likely meant for it.
            word, valid = str(location[-1]).lower(), _keys_at(model, location[:-1])
            wanted = [str(place[-1]) for place in missing if place[:-1] == location[:-1]]
            close = difflib.get_close_matches(word, valid, n=1, cutoff=0.7) or difflib.get_close_matches(
                word, wanted or valid, n=1, cutoff=0
            )
            hint = f"the nearest valid key is {close[0]!r}" if close else "no keys are expected here"
            yield location, f"unknown key {location[-1]!r}; {hint}"
        elif found["type"] == "missing":
            yield location, f"the key {key!r} is missing"
        else:
            cause = _PLAINER.get(found["type"]) or found["msg"].removeprefix("Value error, ").removeprefix(
                "Input "
            )
            if found["type"] != "value_error" and not isinstance(found["input"], dict | list):
                cause += ", not " + ("empty" if found["input"] is None else clip(repr(found["input"]), 80))
            elif found["type"] == "string_type" and isinstance(found["input"], dict):
                cause += "; put quotes around a value that starts with { or holds a colon and a space"
            yield location, f"{key}: {cause}" if key else cause
