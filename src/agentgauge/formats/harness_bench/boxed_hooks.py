"""A hooks file that calls those of a Harness-Bench task. It runs in the sandbox, without agentgauge."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
import traceback
from functools import cache
from types import SimpleNamespace
from typing import Any

REJECTED = "round rejected"  # no variable can have this name

_OBJECTIONS = (RuntimeError, AssertionError)
_state: dict[str, Any] = {}


class _LoopbackPopen(subprocess.Popen):  # type: ignore[type-arg]
    """Some hooks serve the workspace with `http.server`, which listens on every interface by default."""

    def __init__(self, args: Any, *others: Any, **options: Any) -> None:
        if isinstance(args, list) and "http.server" in args and not {"--bind", "-b"} & set(map(str, args)):
            args = [*args, "--bind", "127.0.0.1"]
        super().__init__(args, *others, **options)


@cache
def _functions(script: str) -> dict[str, Any]:
    sys.path[0] = os.path.dirname(script)
    spec = importlib.util.spec_from_file_location("task_hooks", script)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _call(ctx: SimpleNamespace, name: str, *arguments: object, **more: object) -> dict[str, str]:
    script = ctx.task_dir / ctx.extra["hooks_module"]
    task = SimpleNamespace(task_id=ctx.task_id, task_dir=ctx.task_dir)
    context = {"task": task, "sandbox": ctx.sandbox, "workspace": ctx.workspace, **more}
    try:
        function = _functions(str(script)).get(name)
        result = function(context, *arguments) if function else None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        # A hook that raises by itself after a round is objecting to what the agent did.
        if name == "after_round" and frames[-1].filename == str(script) and type(error) in _OBJECTIONS:
            return {REJECTED: str(error)}
        lines = [frame.lineno for frame in frames if frame.filename == str(script)] or [1]
        raise RuntimeError(f"{script}:{lines[-1]}: {type(error).__name__}: {error}") from None
    values = result if isinstance(result, dict) else {}
    _state.update(values)
    return {key: value for key, value in values.items() if isinstance(value, str)}


def setup(ctx: SimpleNamespace) -> dict[str, str]:
    # Without this, some hooks open a tunnel from the public internet to their mock server.
    os.environ["HARNESSBENCH_PUBLIC_URL_TEMPLATE"] = "{local_url}"
    subprocess.Popen = _LoopbackPopen  # type: ignore[misc]
    os.chdir(ctx.sandbox)  # a hook may remove the workspace and make it anew
    return _call(ctx, "prepare_runtime")


def after_round(ctx: SimpleNamespace) -> dict[str, str]:
    result = SimpleNamespace(ok=True, stdout=ctx.answer, stderr="", command=[], metadata={})
    return _call(ctx, "after_round", _state, result, round_index=ctx.round - 1)


def cleanup(ctx: SimpleNamespace) -> None:
    _call(ctx, "cleanup_runtime", _state)
