"""Runs in the sandbox: loads a set of tools and their state once, then forks for each trial.

From `begin` to `end`, the forked child answers the requests. So every trial starts from the same state.
"""

from __future__ import annotations

import contextlib
import gc
import os
import shutil
import signal
import sys
import tempfile
from typing import TYPE_CHECKING, Any

from agentgauge.trial.tools.sandboxed.changes import changes, plain, snapshot

if TYPE_CHECKING:
    from agentgauge.sandbox.rpc_server import Channel
    from agentgauge.trial.tools.sandboxed.functions import FunctionTools

_CLEAN_EXIT = 93  # not 0, which a tool might exit with


class ToolHandler:
    _tools: FunctionTools

    def __init__(self, channel: Channel, script: str) -> None:
        self._channel, self._script = channel, script
        self._snapshot: Any = None
        self._was_called = False

    def definitions(self, adapter: str, names: list[str]) -> dict[str, Any]:
        self._tools = sys.modules[adapter].TOOLS(self._script, names)
        return {"definitions": self._tools.definitions()}

    def load(self, text: str | None) -> dict[str, Any]:
        gc.disable()
        self._tools.load(text)
        self._snapshot = snapshot(self._tools.state())
        gc.freeze()  # or a collection in a fork would copy every page of the state
        gc.enable()
        return {}

    def state(self) -> dict[str, Any]:
        return {"state": plain(self._tools.state())}

    def begin(self, task_id: str) -> dict[str, Any] | None:
        """Returns at once in the child. In the parent it returns, without a reply, once the trial is over."""
        folder = tempfile.mkdtemp(dir=os.getcwd())
        sys.stdout.flush()
        if not (child := os.fork()):
            os.setpgid(0, 0)
            os.chdir(folder)
            os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = folder
            self._tools.begin(task_id)
            return {}
        status = os.waitpid(child, 0)[1]
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        if (code := os.waitstatus_to_exitcode(status)) != _CLEAN_EXIT:
            os._exit(128 - code if code < 0 else code)
        shutil.rmtree(folder, ignore_errors=True)
        return None

    def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._was_called = True
        text, is_error = self._tools.call(name, arguments)
        return {"text": text, "is_error": is_error}

    def end(self) -> None:
        found = list(changes(self._snapshot, self._tools.state(), [])) if self._was_called else []
        self._channel.reply({"changes": found})
        os._exit(_CLEAN_EXIT)


main = ToolHandler
