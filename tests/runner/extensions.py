"""Extensions that go wrong, named in configs as `tests.runner.extensions:Name`."""

import asyncio
import contextlib
import json

from agentgauge.model.connector import Connector
from agentgauge.model.evidence import Evaluator
from agentgauge.model.hook import Hook
from agentgauge.model.score import Dimension
from agentgauge.model.task import Check, Finding
from agentgauge.model.trace import Step, StepKind


class ReadsTotal(Check):
    async def verify(self, evidence):
        return Finding(json.loads(evidence.answer())["total"] == 42)


class Misspelt(Check):
    async def verify(self, evidence):
        return Finding(evidence.anwser() == "42")


class ParsesAnswer(Hook):
    async def after_round(self, number, answer):
        return {"TOTAL": str(json.loads(answer)["total"])}


class Unfinished(Hook):
    async def after_round(self, number, answer):
        raise NotImplementedError


class ScansTotal(Evaluator):
    dimension = "security"

    async def evaluate(self, evidence):
        return Dimension(score=float(json.loads(evidence.answer())["total"] > 0))


class Clumsy(Connector):
    """Raises what the prompt names, else answers with the prompt."""

    @contextlib.asynccontextmanager
    async def connect(self, session):
        async def play(turn):
            errors = {"key": KeyError, "exit": SystemExit, "cancel": asyncio.CancelledError}
            if turn.prompt in errors:
                raise errors[turn.prompt]
            session.recorder.emit(Step(kind=StepKind.PROMPT, content=turn.prompt))
            session.recorder.emit(Step(kind=StepKind.OUTPUT, content=turn.prompt))

        yield play
