"""`${VAR}` and `${VAR:-default}` in config values."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agentgauge.model.redaction import secrets_in

Place = tuple[str | int, ...]

# A default may hold braces of its own, three deep: other variables, placeholders or JSON.
_DEFAULT = r"(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*"
_VARIABLE = re.compile(r"\$(\$)?\{([A-Za-z_][A-Za-z0-9_]*)(?::-(" + _DEFAULT + r"))?\}")


@dataclass
class Expansion:
    """Expands variables in values, and records where they were used."""

    overrides: Mapping[str, str] = field(default_factory=dict)  # of the environment
    names: set[str] = field(default_factory=set)
    places: set[Place] = field(default_factory=set)
    unset: list[tuple[Place, str]] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)

    def expand(self, value: Any, place: Place = ()) -> Any:
        if isinstance(value, dict):
            expanded = {key: self.expand(item, (*place, key)) for key, item in value.items()}
            if place and str(place[-1]).lower() in ("env", "headers"):
                self.secrets |= secrets_in({str(key): str(item) for key, item in expanded.items()})
            return expanded
        if isinstance(value, list):
            return [self.expand(item, (*place, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            text = _VARIABLE.sub(lambda match: self._value(match, place), value)
            self.secrets |= secrets_in({"": text})
            return text
        return value

    def _value(self, match: re.Match[str], place: Place) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        self.places.add(place)
        self.names.add(name)
        value = self.overrides.get(name, os.environ.get(name))
        if not value and default is not None:
            return str(self.expand(default, place))
        if value is None:
            self.unset.append((place, name))
            return match[0]
        self.secrets |= secrets_in({name: value})
        return value
