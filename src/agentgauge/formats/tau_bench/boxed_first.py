"""Runs inside the sandbox: the tools of a τ-bench domain, without the packages that its runner needs."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


class TauTools:
    def __init__(self, script: str, names: list[str]) -> None:
        folder = Path(script).parent.parent
        self._package = f"tau_bench.envs.{folder.name}"
        # Empty stand-ins, since the packages' own __init__.py would import LiteLLM.
        for name in ("tau_bench", "tau_bench.envs", "tau_bench.envs.tool", self._package):
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(folder)] if name == self._package else []
        vars(sys.modules["tau_bench.envs.tool"])["Tool"] = object  # a base class that adds nothing
        tools = importlib.import_module(f"{self._package}.tools").ALL_TOOLS
        self._tools = {tool.get_info()["function"]["name"]: tool for tool in tools}

    def definitions(self) -> list[dict[str, Any]]:
        return [tool.get_info()["function"] for tool in self._tools.values()]

    def load(self, text: str | None) -> None:
        self._data = importlib.import_module(f"{self._package}.data").load_data()

    def state(self) -> Any:
        return self._data

    def begin(self, task_id: str) -> None:
        return

    def call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        try:
            text = str(self._tools[name].invoke(data=self._data, **arguments))
        except Exception as error:
            text = f"Error: {error}"
        return text, text.startswith("Error")


TOOLS = TauTools
