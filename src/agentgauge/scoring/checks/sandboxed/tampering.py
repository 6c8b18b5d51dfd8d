"""Detects when the code under test patches the test runner."""

from __future__ import annotations

import builtins
import os
import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

# The modules that call a test and report its result.
_RUNNER_MODULES = (
    *("_pytest.runner", "_pytest.python", "_pytest.python_api", "_pytest.raises", "_pytest.reports"),
    *("_pytest.unittest", "_pytest.outcomes", "_pytest.main", "_pytest.skipping", "pytest", "unittest.case"),
    *("pluggy._callers", "pluggy._hooks", "pluggy._manager", "pluggy._result"),
)


def _code_of(value: Any) -> Any:
    value = getattr(value, "__func__", None) if type(value) in (classmethod, staticmethod) else value
    return value.__code__ if type(value) is FunctionType else None


class RunnerSnapshot:
    """The runner's functions before any of the agent's code has run.

    Plug-ins and tests patch them too, so a replacement counts only if `is_given` is false for its file.
    """

    def __init__(self, own_modules: Iterable[Any], is_given: Callable[[str], bool]) -> None:
        self._is_given = is_given
        modules = [*filter(None, map(sys.modules.get, _RUNNER_MODULES)), *own_modules]
        classes = [
            value
            for module in modules
            for value in vars(module).values()
            if isinstance(value, type) and value.__module__ == module.__name__
        ]
        self._places = [
            (place, {name: _code_of(value) for name, value in vars(place).items()})
            for place in (*modules, *classes)
        ]
        self._builtins = {name: value for name, value in vars(builtins).items() if "__gauge" in name}
        self._builtins["AssertionError"] = AssertionError

    def replaced(self) -> str | None:
        """The name of a function that the agent's code has replaced, if any."""
        for place, before in self._places:
            for name, value in list(vars(place).items()):
                code = _code_of(value)
                if code and code is not before.get(name) and not self._is_given(os.fspath(code.co_filename)):
                    return f"{place.__name__}.{name}"
        return next(
            (name for name, was in self._builtins.items() if vars(builtins).get(name) is not was), None
        )
