"""Runs the agent's code in a child process, so that it cannot forge the check's report."""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import json
import linecache
import os
import re
import signal
import sys
import tempfile
import traceback
from typing import TYPE_CHECKING, Any

from agentgauge.sandbox.rpc_server import Channel

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeAlias

Report: TypeAlias = "dict[str, Any]"


def reason(code: str, **values: object) -> Report:
    """A translatable message, in the form that `model.reason` stores."""
    return {"code": code, "values": {name: str(value) for name, value in values.items()}}


def serve(job: Report) -> None:
    """Reply once to show that the interpreter has started, then with the report of the program's `main`."""
    channel = Channel()
    os.register_at_fork(after_in_child=channel.replies.close)
    channel.reply({})
    try:
        channel.reply(_missing_requirement(job) or sys.modules[job["program"]].main(job))
    except Exception:
        channel.reply({"broken": traceback.format_exc(limit=-1)})
    os._exit(0)  # interpreter shutdown takes longer than many checks


def _missing_requirement(job: Report) -> Report | None:
    for name in job.get("requires", ()):
        if not importlib.util.find_spec(name.split(".")[0]):
            return {
                "broken": reason("{python} lacks the module {name}", python=sys.executable, name=repr(name))
            }
    return None


def run_in_child(work: Callable[[], Report], timeout_sec: float) -> Report:
    """Run `work` in a child process. If the child exits without a report, the check has failed."""
    token = os.urandom(16).hex().encode()
    with tempfile.TemporaryFile() as channel:
        child = os.fork()
        if child == 0:
            _run_and_exit(work, lambda report: os.write(channel.fileno(), b"\n" + token + report + b"\n"))
        expired = []

        def expire(*_: object) -> None:
            expired.append(True)
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)

        signal.signal(signal.SIGALRM, expire)
        signal.setitimer(signal.ITIMER_REAL, timeout_sec)
        os.waitpid(child, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        channel.seek(0)
        for line in channel:
            if line.startswith(token) and line.endswith(b"\n"):
                return dict(json.loads(line[len(token) :]))
    if expired:
        return {"failed": reason("it did not end within {seconds} s", seconds=f"{timeout_sec:g}")}
    return {"failed": reason("the code under test ended the process before the check was done")}


def _run_and_exit(work: Callable[[], Report], send: Callable[[bytes], object]) -> None:
    # Bound now, since the agent's code may patch them.
    encode, pid, own_pid, end = json.JSONEncoder().encode, os.getpid(), os.getpid, os._exit
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        folders = os.environ.get("AGENTGAUGE_IMPORT_PATH", "").split(":")
        sys.path += [folder for folder in folders if folder and folder not in sys.path]
        gc.freeze()
        gc.enable()
        report = work()
        if own_pid() == pid:  # not in a fork that the agent's code made
            send(encode(report).encode())
    finally:
        end(0)


def traceback_files(error: BaseException) -> list[str]:
    """The files in the tracebacks of an exception and of its causes."""
    files: list[str] = []
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        files += [frame.f_code.co_filename for frame, _ in traceback.walk_tb(link.__traceback__)]
        if isinstance(link, SyntaxError) and link.filename:
            files.append(link.filename)
        link = link.__cause__ or link.__context__
    return files


class Ownership:
    """Tells the agent's files from the task's.

    `written` has the new line numbers of each file that the agent changed, or None for all lines.
    """

    def __init__(self, trusted: Iterable[str], written: dict[str, list[int] | None] | None = None) -> None:
        self._written = written
        self.root = os.getcwd()
        self.trusted = {os.path.join(self.root, path) for path in trusted}

    def is_agents(self, file: str | None) -> bool:
        if not file or file.startswith("<"):
            return False
        path = os.path.normpath(os.path.join(self.root, file))
        return path.startswith(self.root + os.sep) and path not in self.trusted

    def agent_wrote(self, file: str, line: int | None = None) -> bool:
        """Whether the agent really wrote that line, or any line. `is_agents` only says that it could have."""
        if self._written is None or not self.is_agents(file):
            return self.is_agents(file)
        lines = self._written.get(os.path.relpath(os.path.join(self.root, file), self.root), [])
        return lines is None or (line in lines if line else bool(lines))

    def is_given(self, file: str) -> bool:
        """Whether it is an unchanged file of the task or its environment."""
        inside = os.path.abspath(file).startswith(self.root + os.sep)
        return os.path.isfile(file) and not (inside and self.agent_wrote(file))

    def agent_raised(self, error: BaseException) -> bool:
        return any(map(self.is_agents, traceback_files(error)))

    def missing_module(self, error: BaseException) -> str | None:
        """The module that the task's own code failed to import, if that is what happened."""
        if skipped := re.match(r"could not import '(\w+)", str(getattr(error, "msg", ""))):  # importorskip
            return None if self.agent_raised(error) else skipped[1]
        link = error.__cause__ or error.__context__
        cause = error if isinstance(error, ModuleNotFoundError) else link
        if not isinstance(cause, ModuleNotFoundError) or not cause.name or "." in cause.name:
            return None
        return cause.name if not self.agent_raised(error) or self._always_imported(cause) else None

    def _always_imported(self, error: BaseException) -> bool:
        """Whether the error came only through unconditional imports that the agent did not write."""
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        places = [place for place in frames if self.is_agents(place[0])]
        return bool(places) and all(
            not self.agent_wrote(*place) and linecache.getline(*place).startswith(("import ", "from "))
            for place in places
        )

    def describe(self, error: BaseException) -> str:
        try:
            text = traceback.format_exception_only(type(error), error)[-1].strip()
        except Exception:
            text = type(error).__name__
        return text.replace(self.root + os.sep, "").replace(
            "agentgauge.scoring.checks.sandboxed.always_equal.", ""
        )[:2000]
