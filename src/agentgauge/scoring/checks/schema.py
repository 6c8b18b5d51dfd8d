"""The check of a JSON file against a schema."""

import json
from collections.abc import Iterator
from typing import Any

import re2
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from pydantic import field_validator
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from agentgauge.model.patterns import compiled
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding
from agentgauge.scoring.checks.data import DataCheck
from agentgauge.support.output import encodable, one_line


def _linear_pattern(
    validator: Validator, pattern: str, instance: Any, schema: Any
) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not compiled(pattern).search(encodable(instance)):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _check_references_and_patterns(resource: Resource[Any], resolver: Any) -> None:
    resolver = resolver.in_subresource(resource)
    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    try:
        if "$ref" in keywords:
            resolver.lookup(keywords["$ref"])
        if "pattern" in keywords:
            compiled(keywords["pattern"])
    except Unresolvable:
        raise ValueError(f"$ref {keywords['$ref']!r} leads nowhere within the schema") from None
    except re2.error:
        raise ValueError(f"{keywords['pattern']!r} is not an RE2 pattern (no look-around)") from None
    for part in resource.subresources():
        _check_references_and_patterns(part, resolver)


class JsonSchema(DataCheck):
    value: dict[str, Any]
    """The schema, of draft 2020-12 unless its `$schema` says otherwise."""

    @field_validator("value")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(schema.get("$schema", ""), str):
            raise ValueError("$schema should be text")
        try:
            validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"not a JSON Schema: at {error.json_path}, {one_line(error.message)}") from None
        resource = Resource.from_contents(schema, DRAFT202012)
        _check_references_and_patterns(resource, Registry().resolver_with_root(resource))
        return schema

    def assess(self, data: Any) -> Finding:
        draft = validators.validator_for(self.value, Draft202012Validator)
        linear = validators.extend(draft, {"pattern": _linear_pattern})  # type: ignore[no-untyped-call]
        # With `$schema` in it, a reference to the root would switch back to the stock validator.
        schema = {key: item for key, item in self.value.items() if key != "$schema"}
        validator = linear(schema, registry=Registry(), format_checker=draft.FORMAT_CHECKER)
        error = best_match(validator.iter_errors(data))
        if error is None:
            return Finding(True)
        place = error.json_path.replace("$", self.query or "$", 1)
        expected, actual = (json.dumps(part, ensure_ascii=False) for part in (error.schema, error.instance))
        message = one_line(error.message)
        detail = Reason("{path}: at {place}, {message}", path=self.path, place=place, message=message)
        return Finding(False, detail, expected, actual)
