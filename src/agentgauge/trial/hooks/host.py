"""Runs inside the sandbox, where agentgauge may not be installed: loads a hooks file and serves calls to it.

Each line of standard input is a call, and each line of standard output its result.
"""

import importlib.util
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from types import CoroutineType, ModuleType, SimpleNamespace
from typing import Any


def _load(script: str) -> ModuleType:
    sys.path.insert(0, os.path.dirname(script))
    spec = importlib.util.spec_from_file_location("hooks", script)
    assert spec and spec.loader
    module = sys.modules["hooks"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _call(module: ModuleType, name: str, context: SimpleNamespace) -> "dict[str, str]":
    result: Any = getattr(module, name)(context) if hasattr(module, name) else None
    if isinstance(result, CoroutineType):
        import asyncio  # slow to import, and few hooks need it

        result = asyncio.run(result)
    values = result if isinstance(result, dict) else {}
    return {
        str(key): str(value) for key, value in values.items() if isinstance(value, (str, int, float, Path))
    }


def _describe(error: BaseException, script: str) -> "dict[str, Any]":
    """The error in words, and as the fields of `scoring.crashes.Crash`."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == script]
    text = f"{type(error).__name__}: {error}"[:4000]
    last = (own or frames)[-1]
    crash = [text, [frame.lineno for frame in own], frames[-1].filename == script]
    return {"error": f"{last.filename}:{last.lineno}: {text}", "crash": crash}


def _has_left_something_running() -> bool:
    try:
        if sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
    except ChildProcessError:
        pass
    return threading.active_count() > 1


def _names_in(folder: Path) -> "set[str]":
    try:
        return set(os.listdir(folder))
    except OSError:  # the agent may have locked it
        return set()


def main() -> None:
    # Whatever a hook or its children print or read must not cross the calls.
    calls, results = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    script, module, context = sys.argv[1], None, SimpleNamespace()
    for line in calls:
        call = json.loads(line)
        vars(context).update(call["values"], **{key: Path(path) for key, path in call["paths"].items()})
        reply: dict[str, Any]
        try:
            beside = _names_in(context.sandbox)
            module = module or _load(script)
            reply = {"variables": _call(module, call["name"], context)}
            reply["state"] = _has_left_something_running() or not _names_in(context.sandbox) <= beside
        except BaseException as error:
            reply = _describe(error, script)
        print(json.dumps(reply), file=results, flush=True)


if __name__ == "__main__":
    main()
