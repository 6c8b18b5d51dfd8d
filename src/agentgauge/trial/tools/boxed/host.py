"""Loads a set of tools and their state once, and forks for each trial, which so starts from the same state.

Each line of standard input is a request, and each line of standard output its reply. During a trial it is the
fork that reads and writes them.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import shutil
import signal
import sys
import tempfile
import traceback
from typing import TYPE_CHECKING, Any

from agentgauge.trial.tools.boxed.changes import changes, plain, snapshot

if TYPE_CHECKING:
    from agentgauge.trial.tools.boxed.functions import FunctionTools

_ENDED_WELL = 93  # not 0, with which a tool might end the process


class _Host:
    def __init__(self, script: str) -> None:
        # Whatever a tool or its children print or read must not cross the requests.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._script = script
        self._snapshot: Any = None

    def reply(self, **fields: Any) -> None:
        print(json.dumps(fields), file=self._replies, flush=True)

    def fail(self, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == self._script]
        place = f"{self._script}:{lines[-1]}" if lines else self._script
        self.reply(error=f"{place}: {type(error).__name__}: {error}"[:4000])

    def serve(self, tools: FunctionTools) -> None:
        self.reply(definitions=tools.definitions())
        for request in map(json.loads, self._requests):
            if "load" in request:
                self._load(tools, request["load"])
            elif "begin" in request:
                self._fork(tools, request["begin"])
            else:
                self.reply(state=plain(tools.state()))

    def _load(self, tools: FunctionTools, text: str | None) -> None:
        gc.disable()
        tools.load(text)
        self._snapshot = snapshot(tools.state())
        gc.freeze()  # or a collection in a fork would copy every page of the state
        gc.enable()
        self.reply()

    def _fork(self, tools: FunctionTools, task_id: str) -> None:
        folder = tempfile.mkdtemp(dir=os.getcwd())
        sys.stdout.flush()
        if not (child := os.fork()):
            try:
                os.setpgid(0, 0)
                os.chdir(folder)
                os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = folder
                self._play(tools, task_id)
                os._exit(_ENDED_WELL)
            except BaseException as error:
                self.fail(error)
            finally:
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        if (code := os.waitstatus_to_exitcode(status)) != _ENDED_WELL:
            os._exit(128 - code if code < 0 else code)
        shutil.rmtree(folder, ignore_errors=True)

    def _play(self, tools: FunctionTools, task_id: str) -> None:
        tools.begin(task_id)
        self.reply()
        was_called = False
        for request in map(json.loads, self._requests):
            if "call" not in request:
                self.reply(changes=list(changes(self._snapshot, tools.state(), [])) if was_called else [])
                return
            was_called = True
            text, is_error = tools.call(request["call"], request["arguments"])
            self.reply(text=text, is_error=is_error)


def main(adapter: Any, script: str, names: list[str]) -> None:
    server = _Host(script)
    try:
        server.serve(adapter.TOOLS(script, names))
    except BaseException as error:
        server.fail(error)
