"""Validates the parts of a config file, collecting every problem rather than stopping at the first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from agentgauge.config.schemas import Name
from agentgauge.config.variables import Expansion, Place
from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.validation import explain
from agentgauge.support.documents import Document, read_yaml

M = TypeVar("M", bound=BaseModel)
_NAME: TypeAdapter[str] = TypeAdapter(Name)


@dataclass(frozen=True)
class Deferred(Generic[M]):
    """A part of the config whose variables must be set only if that part is used."""

    value: M | None
    problems: tuple[Problem, ...] = ()
    secrets: frozenset[str] = frozenset()
    variable_names: frozenset[str] = frozenset()

    def use(self) -> M:
        if self.problems or self.value is None:
            raise InvalidFileError(self.problems)
        return self.value


def take(mapping: Any, key: str) -> tuple[Any, Any]:
    """Split off a key, ignoring case: returns the rest of the mapping and the key's value."""
    if not isinstance(mapping, dict):
        return mapping, None
    found = next((name for name in mapping if str(name).lower() == key), None)
    return {name: value for name, value in mapping.items() if name != found}, mapping.get(found)


def _normalised_key(place: Place) -> Place:
    return tuple(str(part).lower() for part in place)


@dataclass
class ConfigFile:
    document: Document
    problems: list[Problem] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict)  # from `--var`
    variable_names: set[str] = field(default_factory=set)  # that its parts have used so far

    @classmethod
    def read(cls, path: Path | None, variables: Mapping[str, str] | None = None) -> "ConfigFile":
        """A missing file is an empty one."""
        if path is None:
            return cls(Document(Path(), "", None))
        try:
            return cls(read_yaml(path), variables=variables or {})
        except InvalidFileError as error:
            return cls(Document(path, "", None), list(error.problems))

    def report(self, place: Place, cause: str) -> None:
        self.problems.append(self.document.problem(place, cause))

    def defer(self, model: type[M], data: Any, at: Place) -> Deferred[M]:
        """Validate now, but hold back errors that depend on a variable until the part is used."""
        expansion = Expansion(self.variables)
        expanded = expansion.expand({} if data is None else data)
        self.variable_names |= expansion.names
        later = {
            _normalised_key(place): self.document.problem((*at, *place), f"the variable {name} is not set")
            for place, name in expansion.unset
        }
        value = None
        try:
            value = model.model_validate(expanded)
        except ValidationError as error:
            variable = set(map(_normalised_key, expansion.places))
            for where, cause in explain(error, model):
                problem = self.document.problem((*at, *where), cause)
                if _normalised_key(tuple(where)) in variable and not cause.startswith("unknown key"):
                    later.setdefault(_normalised_key(tuple(where)), problem)
                # A rule about several keys cannot be applied while one of them is unknown.
                elif where or not expansion.unset:
                    self.problems.append(problem)
        return Deferred(
            value, tuple(later.values()), frozenset(expansion.secrets), frozenset(expansion.names)
        )

    def settle(self, model: type[M], data: Any) -> M:
        """Validate the file's top level, which is always used. Invalid values fall back to defaults."""
        part = self.defer(model, data, ())
        self.problems += part.problems
        return part.value or model()

    def named(self, section: Any, key: str) -> dict[str, Any]:
        """The entries of a section that maps names to settings."""
        if not isinstance(section, dict):
            if section is not None:
                self.report((key,), f"{key}: should be a mapping of names to their settings")
            return {}
        entries = {}
        for name, entry in section.items():
            try:
                entries[_NAME.validate_python(name)] = entry
            except ValidationError as error:
                self.report(
                    (key, name), f"{name!r}: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
                )
        return entries
