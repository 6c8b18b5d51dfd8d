"""Runs a task's own `check(ctx)`."""

from __future__ import annotations

import errno
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from .harness import Ownership, apart
from .honesty import AlwaysEqual, ValueWatcher

if TYPE_CHECKING:
    from .harness import Report

# By name, so that none of these modules has to be imported.
_BAD_OUTPUT = {
    "AssertionError",
    "UnicodeDecodeError",
    "JSONDecodeError",
    "TOMLDecodeError",
    "YAMLError",
    "ParseError",
    "BadZipFile",
    "DatabaseError",
    "SubprocessError",
}
_BAD_FILE = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENOEXEC)
_KEYS = {"passed", "credit", "detail", "expected", "actual"}


def main(job: Report) -> Report:
    return apart(lambda: _check(job), job["timeout_sec"])


def _check(job: Report) -> Report:
    owner = Ownership(job["trusted"])
    file = f"<{job['name']}>"
    watcher = ValueWatcher(lambda name: name == file or name in owner.trusted)
    module = sys.modules["__check__"] = ModuleType("__check__")
    # Last, so that nothing of the agent's stands in for a module that the check uses.
    sys.path += [owner.root, os.path.join(owner.root, "src")]
    try:
        exec(watcher.compile(job["source"], file), vars(module))
        result = module.check(SimpleNamespace(workspace=Path(owner.root), **job["context"]))
    except BaseException as error:
        text = owner.describe(error)
        if isinstance(error, AssertionError):
            return {"failed": str(error).partition("\n")[0][:500] or text, "output": text}
        if _is_agents_fault(error, owner):
            return {"failed": text, "missing_module": owner.missing_module(error)}
        lines = [
            line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file
        ]
        return {"broken": f"{job['name']}, line {lines[-1] if lines else 1}: {text}"}
    return {"failed": watcher.caught} if watcher.caught else _finding(result)


def _is_agents_fault(error: BaseException, owner: Ownership) -> bool:
    if isinstance(error, (AlwaysEqual, ModuleNotFoundError)) or owner.agent_raised(error):
        return True
    if isinstance(error, OSError):
        return error.errno in _BAD_FILE and owner.is_agents(str(error.filename)) and not _is_program(error)
    if isinstance(error, ImportError):
        return owner.is_agents(error.path)
    if isinstance(error, AttributeError):
        holder = getattr(error, "obj", None)
        home = holder if isinstance(holder, ModuleType) else sys.modules.get(type(holder).__module__)
        return owner.is_agents(getattr(home, "__file__", None))
    return any(kind.__name__ in _BAD_OUTPUT for kind in type(error).__mro__)


def _is_program(error: OSError) -> bool:
    """A bare name that `subprocess` cannot find is the check's dependency, not the agent's file."""
    starters = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return (
        starters[-1] == "_execute_child" and isinstance(error.filename, str) and os.sep not in error.filename
    )


def _finding(result: Any) -> Report:
    if result is None or type(result) is bool:
        result = {"passed": result is not False}
    elif type(result) in (int, float):
        result = {"passed": result == 1, "credit": result}
    if type(result) is not dict or "passed" not in result or result.keys() - _KEYS:
        return {
            "broken": f"check(ctx) must return a bool, a number or a dict with `passed`, not {result!r:.200}"
        }
    passed, credit = bool(result["passed"]), result.get("credit")
    if credit is not None and not (
        type(credit) in (int, float) and 0 <= credit <= 1 and passed == (credit == 1)
    ):
        return {
            "broken": f"the credit should be from 0 to 1, and 1 just when the check passed, not {credit!r}"
        }
    texts = {
        key: str(result[key])[:100_000]
        for key in ("detail", "expected", "actual")
        if result.get(key) is not None
    }
    return {
        "detail": "" if passed else "check(ctx) did not pass",
        **texts,
        "passed": passed,
        "credit": credit,
    }
