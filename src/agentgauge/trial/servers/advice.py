"""Says why a server did not start or cannot work, and what to change."""

import re
from pathlib import Path

from agentgauge.connectors.programs import ending, with_stderr
from agentgauge.connectors.set_up_faults import FirstRun, set_up_fault
from agentgauge.model.process import Finished
from agentgauge.model.reason import Reason, joined
from agentgauge.trial.servers.copy import ServerCopy

_PORT_TAKEN = re.compile(r"(?i)address already in use|EADDRINUSE|port \d+ is (?:already )?in use")
_NAMED_PORT = re.compile(r"(?i)(?:\bport:? |(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):)(\d{4,5})\b")
_DATABASE = re.compile(
    r"(?i)readonly database|unable to open database|database is locked|SQLITE_(?:READONLY|CANTOPEN|BUSY)"
)
_NO_MODULE = re.compile(r"Could not import module|No module named|Cannot find module")
_READ_ONLY = re.compile(r"(?i)read-only file system|permission denied")


def database_advice(output: str) -> str | None:
    if not _DATABASE.search(output):
        return None
    return Reason(
        "the server cannot write its database, since the project is read-only and copies must not share a "
        'file; pass it a path such as {sandbox}/app.db, or for a relative path set cwd: "{sandbox}" and name '
        'its code by {project_root}, as in env: {PYTHONPATH: "{project_root}"}'
    )


def not_ready(copy: ServerCopy, project_root: Path, timeout_sec: float) -> str:
    """What happened, the next step, and the server's last output."""
    output, ended = "".join(copy.output()), copy.ended
    if ended:
        what = Reason("the server {ended} before it was ready", ended=ending(ended.exit_code))
    else:
        what = Reason(
            "the server was not ready within {seconds} s: {cause}",
            seconds=f"{timeout_sec:g}",
            cause=copy.waiting_for,
        )
    message = Reason("{what}; {advice}.", what=what, advice=_next_step(copy, project_root, output))
    if not output.strip():
        return message
    return joined([message, with_stderr(Reason("Its last output"), output, copy.box)], "{first}\n{second}")


def _next_step(copy: ServerCopy, project_root: Path, output: str) -> str:
    ended, named = copy.ended, set(map(int, _NAMED_PORT.findall(output)))
    if _PORT_TAKEN.search(output) or (not ended and named and copy.port not in named):
        return Reason(
            "it seems to use a fixed port: have it listen on $PORT or {port}, or write its port in the "
            "agent's address, and trials will take turns"
        )
    if advice := database_advice(output):
        return advice
    if not ended:
        return Reason("check `ready` and that it listens on $PORT or {port}, or raise `start_timeout_sec`")
    if ended.exit_code == 0 and not ended.stderr:
        return Reason("it must stay in the foreground")
    if fix := set_up_fault(FirstRun(project_root, copy.command, "", Finished(ended.exit_code, "", output))):
        return fix
    if _NO_MODULE.search(output) and copy.command.cwd != project_root:
        return Reason('it starts in its sandbox, so add cwd: "{project_root}" under `server`')
    if _READ_ONLY.search(output):
        return Reason("the project is read-only, so have it keep its files under {sandbox}")
    return Reason("run its command by hand; it gets only the variables in its `env`")
