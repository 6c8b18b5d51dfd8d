"""A judge on any OpenAI-compatible endpoint."""

import asyncio
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from agentgauge.llm.chat import ChatClient
from agentgauge.llm.reply import Message, Reply
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.evidence import Evidence, Judge
from agentgauge.model.failure import Failure
from agentgauge.model.score import Dimension
from agentgauge.model.settings import JudgeSettings
from agentgauge.model.task import Finding
from agentgauge.scoring.judge import record, rubric
from agentgauge.scoring.judge.replies import BadReply, read_finding, read_grades

T = TypeVar("T")

_RETRIES = 3
_SMALLEST_BUDGET = 1000
_UNFINISHED = ("length", "max_tokens", "content_filter")


def create_judge(settings: JudgeSettings) -> Judge:
    key = os.environ.get(settings.api_key_env) if settings.api_key_env else None
    if settings.api_key_env and not key:
        raise UsageError(
            f"the judge's key variable {settings.api_key_env} is not set; set it, or pass --judge none"
        )
    return ModelJudge(settings, key)


@dataclass(slots=True)
class _Question:
    instructions: str
    lines: list[str]
    schema: dict[str, Any]
    budget: int

    @property
    def is_shortened(self) -> bool:
        return sum(map(len, self.lines)) > self.budget

    def messages(self, complaint: str) -> list[Message]:
        reminder = (
            f"The record has ended. {complaint}Reply with the JSON object that the instructions describe."
        )
        text = record.fenced(record.shortened(self.lines, self.budget))
        return [
            {"role": "system", "content": self.instructions},
            {"role": "user", "content": f"{text}\n\n{reminder}"},
        ]


class ModelJudge:
    def __init__(self, settings: JudgeSettings, key: str | None) -> None:
        self._settings = settings
        self._client = ChatClient(
            settings.base_url,
            settings.model,
            api_key=key,
            headers=settings.headers,
            extra_body=settings.extra_body,
            timeout_sec=settings.timeout_sec,
            retries=_RETRIES,
        )
        self._options_dropped = 0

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
            dimension = Dimension(reason="judge_failed", detail=str(error))
        dimension.judge_model, dimension.rubric_digest = self._settings.model, rubric.rubric_digest(criteria)
        dimension.notes = ["trace_shortened"] if question.is_shortened else []
        return dimension

    async def grade_answer(self, evidence: Evidence, answer: str, criterion: str) -> Finding:
        question = _Question(
            rubric.answer_instructions(evidence.redactor.text(criterion)),
            record.answer_lines(evidence, answer),
            rubric.ANSWER_SCHEMA,
            self._settings.max_trace_chars,
        )
        try:
            finding = await self._ask(evidence, question, read_finding)
        except TrialError as error:
            # Whatever went wrong, it went wrong for the judge and not for the agent.
            message = f"the judge failed: {error}"
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=error.stops_run) from None
        note = " (the judge saw a shortened text)" if question.is_shortened else ""
        return replace(finding, detail=finding.detail + note)

    async def close(self) -> None:
        await self._client.close()

    async def _ask(self, evidence: Evidence, question: _Question, read: Callable[[str], T]) -> T:
        complaint = ""
        for _ in range(2):
            reply = await self._reply(question, complaint)
            if reply.usage:
                evidence.judge_usage += reply.usage
            try:
                if reply.finish_reason in _UNFINISHED:
                    raise BadReply("it was cut off")
                return read(reply.content)
            except BadReply as fault:
                cause = str(fault)
                complaint = f"Your last reply could not be used: {cause}. "
        raise TrialError(Failure.INFRA_ERROR, f"the reply could not be used, after one retry: {cause}")

    async def _reply(self, question: _Question, complaint: str) -> Reply:
        """Asks with less text where the context overflows, and with fewer options where one is refused."""
        dropped = self._options_dropped
        form = {"type": "json_schema", "json_schema": {"name": "grade", "schema": question.schema}}
        while True:
            options: dict[str, Any] = dict([("response_format", form), ("temperature", 0)][dropped:])
            try:
                reply = await self._client.complete(question.messages(complaint), **options)
            except TrialError as error:
                half = min(question.budget, sum(map(len, question.lines))) // 2
                if error.failure is Failure.LIMIT and half >= _SMALLEST_BUDGET:
                    question.budget = half
                elif options and any(status in str(error) for status in ("HTTP 400", "HTTP 422")):
                    dropped += 1
                else:
                    raise
            else:
                self._options_dropped = dropped
                return reply
