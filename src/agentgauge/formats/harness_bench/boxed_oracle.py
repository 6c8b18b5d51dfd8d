"""Runs the `score_workspace` of a Harness-Bench task."""

from __future__ import annotations

import builtins
import importlib.util
import io
import json
import os
import re
import shutil
import sys
import tempfile
import traceback
from types import ModuleType
from typing import Any

from agentgauge.sandbox.rpc_server import crash_of
from agentgauge.scoring.checks.sandboxed.harness import Ownership, Report, run_in_child

_NO_MODULE = re.compile(r"No module named \\?'?(\w+)")


def main(job: Report) -> Report:
    return run_in_child(lambda: _score(job), job["timeout_sec"])


def _serve_truth_from_memory(job: Report, owner: Ownership) -> None:
    """On disk there is only a stand-in, so a process that the oracle starts finds no answers."""
    real_open, content = io.open, job["truth"].encode()
    name = os.path.basename(job["truth_path"])

    def guarded_open(file: Any, *arguments: Any, **options: Any) -> Any:
        path = "" if isinstance(file, int) else os.fsdecode(file)
        # Some oracles look beside the workspace first, where the agent could have left one of its own.
        if os.path.basename(path) == name and not owner.is_agents(path):
            callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
            if not any(map(owner.is_agents, callers)):
                with tempfile.TemporaryFile() as unnamed:
                    unnamed.write(content)
                    unnamed.seek(0)
                    file = os.dup(unnamed.fileno())
        return real_open(file, *arguments, **options)

    builtins.open = io.open = guarded_open


class _Observer:
    """An oracle may swallow the error of a missing program, and score the agent down for it."""

    def __init__(self, job: Report, owner: Ownership) -> None:
        self._job, self._owner = job, owner
        self.missing_program: str | None = None

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":
            program = os.fsdecode(arguments[0])
            if os.sep not in program and f'"{program}"' in self._job["source"].replace("'", '"'):
                self.missing_program = self.missing_program or (None if shutil.which(program) else program)

    def lacks(self, result: str) -> str | None:
        if self.missing_program:
            return f"the oracle needs the program {self.missing_program}"
        for module in _NO_MODULE.findall(result):
            declared = re.search(rf"\b{module.lower()}\b", self._job["requirements"])
            if declared and not importlib.util.find_spec(module) and not self._is_in_workspace(module):
                return f"the task needs the Python module {module!r}; install it for `check_python`"
        return None

    def _is_in_workspace(self, module: str) -> bool:
        found = (name for _, folders, files in os.walk(self._owner.root) for name in folders + files)
        return any(os.path.splitext(name)[0] == module for name in found)


def _score(job: Report) -> Report:
    owner, script = Ownership(()), job["script"]
    if job["truth"] is not None:
        _serve_truth_from_memory(job, owner)
    observer = _Observer(job, owner)
    sys.addaudithook(observer)
    from pathlib import Path  # only now: older versions bind `io.open` as they load

    module = sys.modules["oracle"] = ModuleType("oracle")
    module.__file__ = script
    sys.path.append(os.path.dirname(script))
    try:
        exec(compile(job["source"], script, "exec", dont_inherit=True), vars(module))
        result = json.dumps(module.score_workspace(Path(owner.root)), default=str, skipkeys=True)
        report = {"result": json.loads(result)}
    except BaseException as error:
        result = owner.describe(error)
        report = (
            {"failed": result} if owner.agent_raised(error) else {"crash": crash_of(error, script, result)}
        )
    lack = observer.lacks(result)
    return {"broken": lack} if lack else report
