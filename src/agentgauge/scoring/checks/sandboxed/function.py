"""Runs a task's own `check(ctx)`."""

from __future__ import annotations

import os
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from agentgauge.sandbox.rpc_server import crash_of
from agentgauge.scoring.checks.sandboxed.always_equal import AlwaysEqual, AlwaysEqualDetector
from agentgauge.scoring.checks.sandboxed.harness import Ownership, Report, reason, run_in_child

_KEYS = {"passed", "credit", "detail", "expected", "actual"}
_fields_read: set[str] = set()


class Context(SimpleNamespace):
    """`ctx`, which records the fields that the check reads."""

    def __getattribute__(self, name: str) -> Any:
        _fields_read.add(name)
        return super().__getattribute__(name)


def main(job: Report) -> Report:
    return run_in_child(lambda: _check(job), job["timeout_sec"])


def _check(job: Report) -> Report:
    owner = Ownership(job["trusted"])
    file = f"<{job['name']}>"
    detector = AlwaysEqualDetector(lambda name: name == file or name in owner.trusted)
    module = sys.modules["__check__"] = ModuleType("__check__")
    # Last, so that no file of the agent's shadows a module that the check imports.
    sys.path += [owner.root, os.path.join(owner.root, "src")]
    try:
        exec(detector.compile(job["source"], file), vars(module))
        result = module.check(Context(workspace=Path(owner.root), **job["context"]))
    except BaseException as error:
        text = owner.describe(error)
        if isinstance(error, AssertionError):
            return {"failed": str(error).partition("\n")[0][:500] or text, "output": text}
        if isinstance(error, AlwaysEqual) or owner.agent_raised(error):
            return {"failed": text}
        if program := _missing_program(error, job["source"]):
            cause = reason("it needs the program {missing}, which is not installed", missing=repr(program))
            return {"broken": cause}
        if (
            isinstance(error, PermissionError)
            and os.path.isabs(path := str(error.filename))
            and path in job["source"]
        ):
            return {"broken": reason("it may not read {path}; name the task's files in `hidden`", path=path)}
        return {"crash": crash_of(error, file, text), "missing_module": _missing_module(error, owner, job)}
    if detector.caught:
        return {"failed": detector.caught}
    return {**_finding(result), "returned_none": result is None, "read": sorted(_fields_read)}


def _functions_in(error: BaseException) -> list[str]:
    return [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]


def _missing_program(error: BaseException, source: str) -> str | None:
    """A program that the check names and looks for on the usual PATH, where the agent cannot put it."""
    if not isinstance(error, FileNotFoundError) or _functions_in(error)[-1] != "_execute_child":
        return None
    name = error.filename
    is_named = isinstance(name, str) and os.sep not in name and name in source
    return name if is_named and "PATH" not in source else None


def _missing_module(error: BaseException, owner: Ownership, job: Report) -> str | None:
    """A module that the check lacks, unless its name came from the agent's output."""
    module = owner.missing_module(error)
    is_computed = "import_module" in _functions_in(error) and str(module) not in job["source"]
    return None if is_computed else module


def _finding(result: Any) -> Report:
    if result is None or type(result) in (bool, re.Match):
        result = {"passed": result is not False}
    elif type(result) in (int, float):
        result = {"passed": result == 1, "credit": result}
    if type(result) is not dict or "passed" not in result or result.keys() - _KEYS:
        return {
            "unusable": reason(
                "check(ctx) must return a bool, a number or a dict with `passed`: {given}",
                given=repr(result)[:200],
            )
        }
    passed, credit = bool(result["passed"]), result.get("credit")
    if credit is not None and not (
        type(credit) in (int, float) and 0 <= credit <= 1 and passed == (credit == 1)
    ):
        return {
            "unusable": reason(
                "the credit should be from 0 to 1, and 1 just when the check passed, not {given}",
                given=repr(credit),
            )
        }
    texts = {
        key: str(result[key])[:100_000]
        for key in ("detail", "expected", "actual")
        if result.get(key) is not None
    }
    return {"finding": {**texts, "passed": passed, "credit": credit}}
