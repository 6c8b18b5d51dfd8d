"""JSON Schemas of the files that users write, for their editors."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from agentgauge.config.schemas import AgentFile, AppFile, ServerFile
from agentgauge.support.plugins import CHECKS, CONNECTORS
from agentgauge.tasks.schemas import GroundTruthFile, TaskFile

Schema = dict[str, Any]
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def editor_schemas() -> dict[str, Schema]:
    """By file name. Installed checks and connectors are part of them."""
    schemas = {
        "app": _with_variables(AppFile.model_json_schema()),
        "server": _with_variables(ServerFile.model_json_schema()),
        "agent": _with_variables(_agent_schema()),
        "task": TaskFile.model_json_schema(),
        "ground_truth": _ground_truth_schema(),
    }
    return {f"{name}.schema.json": _DIALECT | schema for name, schema in schemas.items()}


def _together(root: type[BaseModel], parts: Iterable[type[BaseModel]]) -> tuple[Schema, dict[Any, Schema]]:
    """The root's schema with the parts among its definitions, and a reference to each."""
    found, schema = models_json_schema([(model, "validation") for model in dict.fromkeys((root, *parts))])
    references = {model: reference for (model, _), reference in found.items()}
    return schema["$defs"].pop(root.__name__) | schema, references


def _case(key: str, name: str, then: Schema) -> Schema:
    return {"if": {"properties": {key: {"const": name}}, "required": [key]}, "then": then}


def _name_among(names: Iterable[str]) -> Schema:
    return {"anyOf": [{"enum": list(names)}, {"type": "string", "pattern": ":"}]}


def _agent_schema() -> Schema:
    params = {name: CONNECTORS.find(name).Params for name in CONNECTORS.names()}
    schema, references = _together(AgentFile, params.values())
    entry = schema["$defs"]["AgentEntry"]
    entry["properties"]["connector"] = _name_among(params)
    entry["allOf"] = [
        _case("connector", name, {"properties": {"params": references[model]}})
        for name, model in params.items()
    ]
    return schema


def _ground_truth_schema() -> Schema:
    checks = {name: CHECKS.find(name) for name in CHECKS.names()}
    schema, references = _together(GroundTruthFile, checks.values())
    schema["properties"]["checks"]["items"] = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": _name_among(checks)},
        "allOf": [_case("type", name, references[model]) for name, model in checks.items()],
    }
    return schema


def _with_variables(schema: Any) -> Any:
    """In config, a number, flag or choice may be written as `${VAR}`."""
    if isinstance(schema, list):
        return list(map(_with_variables, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") in ("integer", "number", "boolean") or isinstance(schema.get("enum"), list):
        notes = {key: schema[key] for key in ("title", "description", "default") if key in schema}
        return {"anyOf": [{key: schema[key] for key in schema if key not in notes}, _VARIABLE], **notes}
    return {key: value if key == "default" else _with_variables(value) for key, value in schema.items()}
