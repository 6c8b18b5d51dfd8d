"""What the connectors that start a program share: its settings, what it may read, and how it failed."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import Field

from agentgauge.model.base import Text, TextList, Written
from agentgauge.model.connector import Connector, Recorder, Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Access, Box, Command, Finished, Role
from agentgauge.model.redaction import secrets_in
from agentgauge.model.text import fill

_STDERR_TAIL = 2000
_LOADER_FAILED = re.compile(r"[^:\n]+: error while loading shared libraries: .*\n")
_MODULE_PATHS = ("PYTHONPATH", "NODE_PATH", "CLASSPATH")
_SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh|[cm]?[jt]s|rb|jar)")
_PROJECT_PATH = re.compile(r"\{project_root\}/[^\s\"';:|&<>()]+")


class Program(Written):
    command: Text = Field(min_length=1)
    """A program on PATH, or its absolute path."""
    args: TextList = []
    cwd: Text = "{sandbox}"
    env: dict[str, Text] = {}
    """Beside these, only PATH, locale, proxy and CA variables reach the program."""

    def access(self, project_root: Path) -> Access:
        known = {"project_root": str(project_root)}
        named = dict.fromkeys(fill(path, known) for path in self._paths())
        search_path = self.env.get("PATH")
        folders = (self.cwd, *(path for name in _MODULE_PATHS for path in self.env.get(name, "").split(":")))
        files = [path for path in named if os.path.isfile(path)] + [fill(path, known) for path in folders]
        return Access(
            programs=[fill(self.command, known)],
            files=[Path(path) for path in files if path.startswith("/") and os.path.exists(path)],
            search_path=search_path and fill(search_path, known),
        )

    def secrets(self) -> set[str]:
        return secrets_in(self.env)

    def _paths(self) -> Iterator[str]:
        for text in (self.command, *self.args, *self.env.values()):
            yield text
            if text.startswith("-"):
                yield text.partition("=")[2]
            yield from _PROJECT_PATH.findall(text)

    def require_script(self, project_root: Path, failed: Command, stderr: str) -> None:
        """An interpreter that was given no script to run has not shown that the agent fails."""
        script = next((text for text in self.args if not text.startswith("-")), "")
        path = script.removeprefix("{project_root}/")
        if not _SCRIPT.fullmatch(path) or os.path.basename(path) not in stderr:
            return
        in_project = os.path.exists(project_root / path)
        if path != script and not in_project:
            cause = f"the agent's script {project_root / path} does not exist"
        elif path == script and in_project and not os.path.exists(os.path.join(failed.cwd or "", path)):
            cause = f"the agent starts in its sandbox, so write its script as {{project_root}}/{path}"
        else:
            return
        raise TrialError(Failure.INFRA_ERROR, cause, stops_run=True)

    def command_for(self, session: Session, turn: Turn) -> Command:
        argv = [turn.fill(text) for text in (self.command, *self.args)]
        env = {name: turn.fill(value) for name, value in self.env.items()}
        cwd = session.box.root / turn.fill(self.cwd)
        return Command(argv, Role.AGENT, cwd=cwd, env={**session.env, **env})


class ProgramConnector(Connector):
    """For a connector whose `Params` are a `Program`."""

    def access(self) -> Access:
        program: Program = self.agent.params
        return program.access(self.agent.project_root)

    def secrets(self) -> Iterable[str]:
        program: Program = self.agent.params
        return program.secrets()


@contextlib.contextmanager
def off_the_clock(recorder: Recorder, at_most: float) -> Iterator[None]:
    """Stops the round's clock: a server that never comes up, or a long trace to read, is no slow agent."""
    started, advance = time.monotonic(), 2 * at_most
    recorder.excuse(advance)
    try:
        yield
    finally:
        recorder.excuse(time.monotonic() - started - advance)


def with_stderr(message: str, stderr: str, box: Box) -> str:
    """Add the end of a program's error output, and the sandbox's part in it."""
    tail = stderr.strip()
    if len(tail) > _STDERR_TAIL:
        # From a whole word on, since the end of a key would escape redaction.
        tail = tail[-_STDERR_TAIL:].split(maxsplit=1)[-1]
    explanation = box.explain(stderr)
    return message + (f": {tail}" if tail else "") + (f"\n{explanation}" if explanation else "")


def ending(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"


def require_success(finished: Finished, box: Box) -> None:
    if finished.exceeded:
        raise TrialError(Failure.LIMIT, f"the agent exceeded a cap: {finished.exceeded}")
    if finished.exit_code == 127 and _LOADER_FAILED.fullmatch(finished.stderr):
        message = "the program lacks a library; install it, or set LD_LIBRARY_PATH in the agent's `env`"
        raise TrialError(Failure.INFRA_ERROR, with_stderr(message, finished.stderr, box))
    if finished.exit_code:
        message = f"the agent {ending(finished.exit_code)}"
        raise TrialError(Failure.AGENT_ERROR, with_stderr(message, finished.stderr, box))
