"""Runs in the sandbox: loads a hooks file and calls its functions for `ScriptHook`."""

from __future__ import annotations

import os
import sys
import threading
from functools import cached_property
from pathlib import Path
from types import CoroutineType, ModuleType, SimpleNamespace
from typing import Any


def _has_background_work() -> bool:
    try:
        if sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
    except ChildProcessError:
        pass
    return threading.active_count() > 1


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:  # the agent may have locked it
        return set()


class HookHandler:
    def __init__(self, channel: object, script: str) -> None:
        self._script, self._context = script, SimpleNamespace()

    @cached_property
    def _module(self) -> ModuleType:
        sys.path.insert(0, os.path.dirname(self._script))
        module = sys.modules["hooks"] = ModuleType("hooks")
        module.__file__ = self._script
        exec(compile(Path(self._script).read_bytes(), self._script, "exec", dont_inherit=True), vars(module))
        return module

    def call(self, name: str, values: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
        """The variables that the hook returns, and whether it left state outside the workspace."""
        context = self._context
        vars(context).update(values, **{key: Path(path) for key, path in paths.items()})
        before = _names_in(context.sandbox)
        result: Any = getattr(self._module, name, lambda _: None)(context)
        if isinstance(result, CoroutineType):
            import asyncio  # slow to import, and few hooks need it

            result = asyncio.run(result)
        items = result.items() if isinstance(result, dict) else ()
        return {
            "variables": {
                str(key): str(item) for key, item in items if isinstance(item, (str, int, float, Path))
            },
            "state": _has_background_work() or not _names_in(context.sandbox) <= before,
        }


main = HookHandler
