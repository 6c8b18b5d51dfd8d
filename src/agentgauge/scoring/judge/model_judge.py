"""A judge on any model endpoint."""

import asyncio
import json
import re
import statistics
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

from agentgauge.llm.client import Charge, client_for
from agentgauge.llm.dialects.base import ModelRequest, user_message
from agentgauge.llm.faults import BadRequest
from agentgauge.llm.reply import Reply
from agentgauge.model.base import Recorded
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import HttpReply
from agentgauge.model.score import Dimension
from agentgauge.model.settings import JudgeSettings
from agentgauge.model.task import Finding, JudgeQuestion
from agentgauge.model.trace import Usage
from agentgauge.scoring.judge import record, rubric
from agentgauge.scoring.judge.replies import BadReply, read_finding, read_grades

T = TypeVar("T")

_RETRIES = 3
_TARGET = "POST /judge"
# An agent's own fields of a step are ids and timings, which differ in every trial.
_STEP_FIELDS = frozenset({"step", "kind", "content", "tool", "input", "error"})
_SMALLEST_BUDGET = 1000
# The optional parts of a request to try in turn, and the words by which a refusal names each.
_OPTION_SETS: list[tuple[str, ...]] = [("schema", "temperature"), ("schema",), ("temperature",), ()]
_OPTION_WORDS = {
    "schema": re.compile(r"(?i)schema|format|output_config|structured|grammar"),
    "temperature": re.compile(r"(?i)temperature"),
}


def create_judge(settings: JudgeSettings) -> "ModelJudge":
    try:
        return ModelJudge(settings)
    except UsageError as error:
        raise UsageError(f"the judge: {error}; or pass --judge none") from None


@dataclass(slots=True)
class _Question:
    instructions: str
    lines: list[str]
    schema: dict[str, Any]
    budget: int

    @property
    def is_shortened(self) -> bool:
        return sum(map(len, self.lines)) > self.budget

    def identity(self, judge: JudgeSettings) -> bytes:
        """All that the answer depends on, in the shape of a request, with the record as its conversation."""
        entries = [
            {name: value for name, value in entry.items() if "step" not in entry or name in _STEP_FIELDS}
            for entry in map(json.loads, self.lines)
        ]
        settings = {"model": judge.model, "extra_body": judge.extra_body, "budget": self.budget}
        return json.dumps({**settings, "question": self.instructions, "messages": entries}).encode()

    def request(self, complaint: str, options: Collection[str]) -> ModelRequest:
        reminder = (
            f"The record has ended. {complaint}Reply with the JSON object that the instructions describe."
        )
        text = record.fenced(record.shortened(self.lines, self.budget))
        return ModelRequest(
            self.instructions,
            [user_message(f"{text}\n\n{reminder}")],
            schema=self.schema if "schema" in options else None,
            temperature=0 if "temperature" in options else None,
        )


class _Answer(Recorded):
    content: str
    usage: Usage
    budget: int
    """How much of the record the judge was shown in the end."""


class ModelJudge:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._client = client_for(settings, _RETRIES)
        self._options = _OPTION_SETS[0]

    async def grade_process(self, evidence: Evidence) -> Dimension:
        criteria, step_count = evidence.task.rubric or rubric.DEFAULT_RUBRIC, len(evidence.steps)
        question = _Question(
            rubric.process_instructions(criteria),
            await asyncio.to_thread(record.trace_lines, evidence),
            rubric.process_schema(criteria, step_count),
            self._settings.max_trace_chars,
        )
        try:
            grades = await self._ask(evidence, question, lambda text: read_grades(text, criteria, step_count))
            dimension = Dimension(score=statistics.fmean(grade.score for grade in grades), grades=grades)
        except TrialError as error:
            if error.stops_run or error.failure is Failure.DIVERGED:
                raise _judge_fault(error) from None
            dimension = Dimension(reason="judge_failed", detail=str(error))
        dimension.judge_model, dimension.rubric_digest = self._settings.model, rubric.rubric_digest(criteria)
        dimension.notes = ["trace_shortened"] if question.is_shortened else []
        return dimension

    async def decide(self, evidence: Evidence, question: JudgeQuestion) -> Finding:
        asked = _Question(
            rubric.answer_instructions(evidence.redactor.text(question.criterion)),
            record.question_lines(evidence, question, self._settings.max_trace_chars),
            rubric.ANSWER_SCHEMA,
            self._settings.max_trace_chars,
        )
        if asked.is_shortened:
            return record.too_long(asked.lines, asked.budget)
        try:
            finding = await self._ask(evidence, asked, read_finding)
        except TrialError as error:
            raise _judge_fault(error) from None
        # Where the model's context overflowed, its verdict was on a part.
        return record.too_long(asked.lines, asked.budget) if asked.is_shortened else finding

    async def ask(
        self,
        instructions: str,
        lines: list[str],
        schema: dict[str, Any],
        read: Callable[[str], T],
        charge: Charge,
    ) -> T:
        """A question outside any trial. Raises `TrialError`."""
        question = _Question(instructions, lines, schema, self._settings.max_trace_chars)
        return read((await self._answer(charge, question, read)).content)

    async def close(self) -> None:
        await self._client.close()

    async def _ask(self, evidence: Evidence, question: _Question, read: Callable[[str], T]) -> T:
        """The answer on the tape, where the same judge has had the same question, else a new one."""

        def charge(usage: Usage) -> None:
            evidence.judge_usage += usage

        if (tape := evidence.tape) is None:
            return read((await self._answer(charge, question, read)).content)
        exchange = await tape.ask(_TARGET, question.identity(self._settings), "judge")
        if exchange.reply:
            answer = _Answer.model_validate_json(exchange.reply.body)
            question.budget = answer.budget
            charge(answer.usage)
            tape.saved(answer.usage.model_copy(update={"model": self._settings.model}), "judge")
            return read(answer.content)
        try:
            answer = await self._answer(charge, question, read)
        except TrialError:
            tape.failed(exchange)
            raise
        tape.answered(exchange, HttpReply(200, "application/json", answer.model_dump_json().encode()))
        return read(answer.content)

    async def _answer(self, charge: Charge, question: _Question, read: Callable[[str], object]) -> _Answer:
        """One that `read` accepts."""
        complaint, usage = "", Usage()
        for _ in range(2):
            reply = await self._reply(question, complaint, charge)
            charge(reply.billed)
            usage += reply.billed
            try:
                if reply.unfinished:
                    raise BadReply(Reason("it was cut off"))
                read(reply.content)
                return _Answer(content=reply.content, usage=usage, budget=question.budget)
            except BadReply as fault:
                cause = str(fault)
                complaint = f"Your last reply could not be used: {cause}. "
        raise TrialError(
            Failure.INFRA_ERROR, Reason("the reply could not be used, after one retry: {cause}", cause=cause)
        )

    async def _reply(self, question: _Question, complaint: str, charge: Charge) -> Reply:
        """Asks with less text where the context overflows, and with fewer options where one is refused."""
        choices = _OPTION_SETS[_OPTION_SETS.index(self._options) :]
        while True:
            options = choices[0]
            try:
                reply = await self._client.complete(
                    question.request(complaint, options), charge_failed=charge
                )
            except BadRequest as error:
                refused = {name for name in options if _OPTION_WORDS[name].search(str(error))}
                choices = [others for others in choices[1:] if refused.isdisjoint(others)]
                if not choices:
                    raise
            except TrialError as error:
                half = min(question.budget, sum(map(len, question.lines))) // 2
                if error.failure is not Failure.LIMIT or half < _SMALLEST_BUDGET:
                    raise
                question.budget = half
            else:
                self._options = options
                return reply


def _judge_fault(error: TrialError) -> TrialError:
    """Whatever went wrong, it went wrong for the judge and not for the agent."""
    return TrialError(
        Failure.INFRA_ERROR, Reason("the judge failed: {error}", error=error), stops_run=error.stops_run
    )
