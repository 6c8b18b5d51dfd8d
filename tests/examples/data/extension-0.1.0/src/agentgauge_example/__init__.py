"""One of each: a check, an evaluator, a hook and a connector. pyproject.toml gives them their names."""

import contextlib
import json
import secrets
from collections.abc import AsyncIterator, Mapping

from pydantic import Field

from agentgauge.model.base import Written
from agentgauge.model.connector import Connector, Play, Session, Turn
from agentgauge.model.evidence import Evaluator, Evidence
from agentgauge.model.hook import Hook
from agentgauge.model.score import Dimension
from agentgauge.model.task import Check, Finding, WorkspacePath
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.untrusted_files import read_inside, write_inside


class WordCount(Check):
    """Passes when the file has `value` words."""

    path: WorkspacePath
    value: int = Field(ge=0)

    async def verify(self, evidence: Evidence) -> Finding:
        try:
            count = len(read_inside(evidence.workspace, self.path, limit=1 << 20).split())
        except OSError as error:  # the agent's doing, so a failed check and not a broken one
            return Finding(False, f"{self.path}: {error.strerror}")
        return Finding(count == self.value, f"{count} words", expected=str(self.value), actual=str(count))


class NoRepeats(Evaluator):
    """Scores the process as the share of tool calls that were not made before."""

    dimension = "process"

    async def evaluate(self, evidence: Evidence) -> Dimension:
        calls = [
            json.dumps([step.tool, step.input], sort_keys=True)
            for step in evidence.steps
            if step.kind is StepKind.TOOL_CALL
        ]
        if not calls:
            return Dimension(reason="no_trace")
        distinct = len(set(calls))
        return Dimension(score=distinct / len(calls), detail=f"{distinct} of {len(calls)} calls were new")


class Ticket(Hook):
    """Gives each trial a fresh `$TICKET`, for its prompts and the agent's environment."""

    async def setup(self) -> Mapping[str, str]:
        return {"TICKET": f"T-{secrets.token_hex(3)}"}


class ParrotParams(Written):
    path: WorkspacePath = "out.txt"
    times: int = Field(default=1, ge=1)


class Parrot(Connector):
    """An agent that writes the prompt's last line to a file, and answers with it."""

    Params = ParrotParams
    scripted = True

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        params: ParrotParams = self.agent.params

        async def play(turn: Turn) -> None:
            line = turn.prompt.strip().splitlines()[-1]
            for _ in range(params.times):
                call = {"path": params.path, "content": line}
                session.recorder.emit(Step(kind=StepKind.TOOL_CALL, tool="write_file", input=call))
                write_inside(session.box.workspace, params.path, line.encode())
            session.recorder.emit(Step(kind=StepKind.OUTPUT, content=line))

        yield play
