"""Translatable messages about a trial or a run, stored as a template and its values."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from pydantic import ModelWrapValidatorHandler, computed_field, model_validator

from agentgauge.model.base import Recorded

_FIELD = re.compile(r"\{(\w+)\}")


def filled(template: str, values: Mapping[str, str]) -> str:
    """Fill a template. Unlike `str.format`, it is safe for untrusted templates and keeps other braces."""
    return _FIELD.sub(lambda field: values.get(field[1], field[0]), template)


class Reason(str):
    """A sentence in English that remembers how it was made: `Reason("{path} does not exist", path=path)`.

    The template is its code, and its id in the catalogue of translations. A value that is a `Reason` is
    translated too, and any other is quoted as it is. It survives `+`, `joined` and being an exception's
    message, but an f-string makes plain text of it.
    """

    code: str
    values: dict[str, str]

    def __new__(cls, code: str, /, **values: object) -> Self:
        texts = {name: _storable(str(value)) for name, value in values.items()}
        reason = super().__new__(cls, filled(code, texts))
        reason.code, reason.values = code, texts
        return reason

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> str:
        return joined([self, other], "{first}{second}")

    def __radd__(self, other: str) -> str:
        return joined([other, self], "{first}{second}")


def _storable(text: str) -> str:
    """pydantic refuses a subclass of `str` with a lone surrogate, as from a file name that is not UTF-8."""
    if text.isascii() or isinstance(text, Reason):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def joined(parts: Iterable[str | None], code: str = "{first}: {second}") -> str:
    """The parts that are not empty, one after another."""
    first, *rest = [part for part in parts if part] or [""]
    if not rest:
        return first
    reason = Reason(code, first=first, second=joined(rest, code))
    return reason if _has_reason([first, *rest]) else plain_text(reason)


def plain_text(text: str) -> str:
    return str.__str__(text)


def map_quoted(text: str, change: Callable[[str], str]) -> str:
    """Change each value that a reason quotes, or the whole of any other text."""
    if not isinstance(text, Reason):
        return change(text)
    return Reason(text.code, **{name: map_quoted(value, change) for name, value in text.values.items()})


def parts_of(text: str) -> Iterator[Reason]:
    """The text and all within it that are reasons."""
    if isinstance(text, Reason):
        yield text
        for value in text.values.values():
            yield from parts_of(value)


def to_stored(text: Any) -> Any:
    """A reason as JSON data. Other text stays as it is."""
    if isinstance(text, list):
        return list(map(to_stored, text))
    if not isinstance(text, Reason):
        return text
    return {"code": text.code, "values": {name: to_stored(value) for name, value in text.values.items()}}


def from_stored(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(from_stored, data))
    if not isinstance(data, dict):
        return data
    return Reason(data["code"], **{name: from_stored(value) for name, value in data["values"].items()})


def _has_reason(value: object) -> bool:
    return isinstance(value, Reason) or (isinstance(value, list) and any(map(_has_reason, value)))


class Explained(Recorded):
    """A record with `Reason` fields. They are stored as English text, and as templates under `reasons`."""

    explained: ClassVar[tuple[str, ...]]  # the fields that may hold a `Reason`, or a list of them

    @computed_field(exclude_if=lambda reasons: not reasons, repr=False)  # type: ignore[prop-decorator]
    @property
    def reasons(self) -> dict[str, Any]:
        """By field, the `code` and `values` of each sentence that agentgauge wrote."""
        return {name: to_stored(text) for name in self.explained if _has_reason(text := vars(self)[name])}

    @model_validator(mode="wrap")
    @classmethod
    def _keep_reasons(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        record = validate(data)  # which makes plain text of them
        if isinstance(data, dict):
            for name in cls.explained:
                try:
                    text = from_stored(data.get("reasons", {}).get(name)) or data.get(name)
                except (AttributeError, KeyError, TypeError, RecursionError):
                    continue  # run files are untrusted, and the English text is enough
                if _has_reason(text) and text == vars(record)[name]:
                    vars(record)[name] = text
        return record
