"""The tools of a tools.py."""

from __future__ import annotations

import inspect
import json
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from agentgauge.trial.tools.sandboxed.changes import plain
from agentgauge.trial.tools.sandboxed.signatures import BadArgument, parameters_of, read_docstring


def _definition(name: str, function: Any) -> dict[str, Any]:
    """A function's `parameters`, if it is given that attribute, is its JSON Schema."""
    schema = getattr(function, "parameters", None) or parameters_of(function).schema
    return {"name": name, "description": read_docstring(function)[0], "parameters": schema}


class FunctionTools:
    """The interface that the host uses. A format's adapter sets `TOOLS` to a class with these methods."""

    def __init__(self, script: str, names: list[str]) -> None:
        sys.path.insert(0, os.path.dirname(script))
        self._script, self._names = script, names
        self._code = compile(Path(script).read_bytes(), script, "exec")
        self._context = SimpleNamespace(state={})
        self._loop: Any = None
        self._import()

    def _import(self) -> None:
        self._module = sys.modules["tools"] = ModuleType("tools")
        self._module.__file__ = self._script
        exec(self._code, vars(self._module))

    def definitions(self) -> list[dict[str, Any]]:
        return [_definition(name, getattr(self._module, name)) for name in self._names]

    def load(self, text: str | None) -> None:
        """Set the initial state. Trials run in forks of this process, so they never change it."""
        self._context.state = {} if text is None else json.loads(text)

    def state(self) -> Any:
        return self._context.state

    def begin(self, task_id: str) -> None:
        # Run again, so that a file or connection that the script opens is this trial's own.
        self._import()
        self._context.task_id = task_id

    def call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result as text, and whether it is an error."""
        function = getattr(self._module, name)
        try:
            result = function(self._context, **parameters_of(function).convert(arguments, ""))
            if inspect.isawaitable(result):
                import asyncio  # slow to import, and few tools need it

                self._loop = self._loop or asyncio.new_event_loop()
                result = self._loop.run_until_complete(result)
            return result if isinstance(result, str) else json.dumps(plain(result), ensure_ascii=False), False
        except BadArgument as fault:
            return f"Error: {fault}", True
        except BaseException as error:
            return f"{type(error).__name__}: {error}", True


TOOLS = FunctionTools  # what the host asks an adapter for
