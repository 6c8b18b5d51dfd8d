"""Runs modules of agentgauge in a sandbox, for checks, hooks and tools.

The sandbox's interpreter may be a container's, without agentgauge, so the source is sent on stdin.
"""

import importlib.util
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

from agentgauge.model.process import Box, Command, Process, Role
from agentgauge.model.reason import Reason, joined

_SERVER = "agentgauge.sandbox.rpc_server"
_OWN_IMPORT = re.compile(r"(?m)^from (agentgauge[\w.]+) import")
_BOOTSTRAP = """
import gc, json, sys
gc.disable()
job = json.loads(sys.stdin.buffer.readline())
for name, source in job["modules"].items():
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, "<agentgauge>", "exec"), vars(module))
sys.modules[job["server"]].serve(job)
"""


@cache
def _sources(*modules: str) -> dict[str, str]:
    """The source of the modules and of the agentgauge modules that they import, dependencies first."""
    sources: dict[str, str] = {}
    for module in modules:
        spec = importlib.util.find_spec(module)
        assert spec and spec.origin
        source = Path(spec.origin).read_text(encoding="utf-8")
        sources |= _sources(*_OWN_IMPORT.findall(source)) | {module: source}
    return sources


def bootstrap_argv(box: Box, *options: str) -> list[str]:
    # -I keeps modules that the agent plants in the workspace from being imported.
    return [box.python, "-I", "-B", "-X", "utf8", *options, "-c", _BOOTSTRAP]


def job_line(server: str, program: str, more_modules: Sequence[str] = (), /, **job: Any) -> bytes:
    """The bootstrap's input. It loads the modules, then calls `serve(job)` of the module `server`."""
    modules = _sources(server, program, *more_modules)
    return json.dumps({**job, "server": server, "program": program, "modules": modules}).encode() + b"\n"


class RpcError(Exception):
    """A call failed. `crash` has the fields of a `Crash` if it raised, and is None if the process is lost."""

    def __init__(self, message: str, crash: list[Any] | None = None) -> None:
        super().__init__(message)
        self.message, self.crash = message, crash


class RpcClient:
    """A long-lived process that serves calls to a task's script, one at a time."""

    def __init__(self, box: Box, process: Process, script: Path) -> None:
        self._box, self._process, self._script = box, process, script

    @classmethod
    async def start(
        cls, box: Box, program: str, script: Path, read: Sequence[Path], more_modules: Sequence[str] = ()
    ) -> Self:
        process = await box.start(Command(bootstrap_argv(box), Role.HOOK, read=[*read, script]))
        client = cls(box, process, script)
        await client._exchange(job_line(_SERVER, program, more_modules, script=str(script)))
        return client

    async def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        return await self._exchange(json.dumps([method, params], default=str).encode() + b"\n")

    async def _exchange(self, request: bytes) -> dict[str, Any]:
        process = self._process
        process.stdin.write(request)
        try:
            line = await process.stdout.readline()
        except ValueError:
            raise RpcError(Reason("a result or the changes to the state are too large")) from None
        if not line.endswith(b"\n"):
            ended = Reason("{script} ended with code {code}", script=self._script, code=await process.wait())
            raise RpcError(joined([ended, process.stderr()[-2000:].strip()]))
        reply: dict[str, Any] = json.loads(line)
        if error := reply.get("error"):
            raise RpcError(joined([error, self._box.explain(error)], "{first}\n{second}"), reply["crash"])
        return reply
