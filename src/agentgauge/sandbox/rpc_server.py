"""The sandbox's end of `rpc.py`. Each line of stdin is a JSON request, and each line of stdout a reply.

It runs in the sandbox's interpreter, which may be older than ours, so it uses only the standard library.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import traceback
from typing import Any


class Channel:
    """Takes over stdin and stdout, so that task code which reads or prints cannot corrupt a message."""

    def __init__(self) -> None:
        self.requests, self.replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def reply(self, fields: dict[str, Any]) -> None:
        print(json.dumps(fields), file=self.replies, flush=True)


def crash_of(error: BaseException, file: str, text: str) -> list[Any]:
    """The fields of `scoring.crashes.Crash`, for an exception raised by the code in `file`."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return [text, [line for name, line in frames if name == file], frames[-1][0] == file]


def serve(job: dict[str, Any]) -> None:
    """Answer each request with the method of that name. A method that returns None sends no reply.

    The methods are those of the object that the program's `main(channel, script)` returns.
    """
    gc.enable()
    channel, script = Channel(), job["script"]
    handler = sys.modules[job["program"]].main(channel, script)
    channel.reply({})
    for method, params in map(json.loads, channel.requests):
        try:
            if (reply := getattr(handler, method)(**params)) is not None:
                channel.reply(reply)
        except BaseException as error:
            text, lines, _ = crash = crash_of(error, script, f"{type(error).__name__}: {error}"[:4000])
            place = f"{script}:{lines[-1]}" if lines else script
            channel.reply({"error": f"{place}: {text}", "crash": crash})
