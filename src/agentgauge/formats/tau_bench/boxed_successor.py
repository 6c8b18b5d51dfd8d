"""Runs inside the sandbox: the tools of a τ²-bench domain. Of its packages they need only pydantic."""

from __future__ import annotations

import importlib
import inspect
import json
import logging
import sys
import typing
from pathlib import Path
from types import ModuleType
from typing import Any

import pydantic

from agentgauge.trial.tools.sandboxed.signatures import read_docstring


class _Strict(pydantic.BaseModel, extra="forbid"):
    pass


class _StandIn(ModuleType):
    """A module whose names are imported along with the tools, and not used by them."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)


def _stand_in(name: str, **values: Any) -> None:
    sys.modules[name] = _StandIn(name)
    vars(sys.modules[name]).update(values)


class Tau2Tools:
    def __init__(self, script: str, names: list[str]) -> None:
        folder = Path(script).parent
        _stand_in("tau2", __path__=[str(folder.parent.parent)])
        _stand_in("tau2.utils", __path__=[])
        _stand_in("tau2.utils.utils", DATA_DIR=Path("data"))
        _stand_in("tau2.utils.pydantic_utils", BaseModelNoExtra=_Strict)
        _stand_in("tau2.environment.tool", Tool=object)
        _stand_in("loguru", logger=logging.getLogger("tau2"))
        logging.disable()
        module = importlib.import_module(f"tau2.domains.{folder.name}.tools")
        classes = (value for value in vars(module).values() if inspect.isclass(value))
        self._class: Any = next(each for each in classes if each.__module__ == module.__name__)
        self._names = names

    def definitions(self) -> list[dict[str, Any]]:
        return [_definition(name, getattr(self._class, name)) for name in self._names]

    def load(self, text: str | None) -> None:
        database = typing.get_type_hints(self._class.__init__)["db"]
        self._kit = self._class(database.model_validate(json.loads(text or "{}")))

    def state(self) -> Any:
        return self._kit.db.model_dump(warnings=False)

    def begin(self, task_id: str) -> None:
        return

    def call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        try:
            result = getattr(self._kit, name)(**arguments)
        except Exception as error:
            return f"Error: {error}", True
        return result if isinstance(result, str) else json.dumps(result, default=_as_json), False


def _as_json(value: Any) -> Any:
    return value.model_dump(warnings=False) if isinstance(value, pydantic.BaseModel) else str(value)


def _definition(name: str, method: Any) -> dict[str, Any]:
    description, notes = read_docstring(method)
    _, *parameters = inspect.signature(method).parameters.values()
    fields: dict[str, Any] = {
        each.name: (
            each.annotation,
            pydantic.Field(
                ... if each.default is each.empty else each.default, description=notes.get(each.name)
            ),
        )
        for each in parameters
    }
    schema = pydantic.create_model("parameters", **fields).model_json_schema()
    return {"name": name, "description": description or name, "parameters": schema}


TOOLS = Tau2Tools
