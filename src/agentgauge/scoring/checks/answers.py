"""Checks of the text of the agent's answer."""

import re
from abc import abstractmethod
from typing import Annotated, ClassVar

from pydantic import Field

from agentgauge.answers import NoClearAnswer
from agentgauge.answers.typography import fold, without_reasoning
from agentgauge.model.base import AnyCase, Text
from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.patterns import Pattern, compiled
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding, JudgeQuestion, JudgeScope, Task
from agentgauge.model.text import CUT_MARK
from agentgauge.model.trace import StepKind
from agentgauge.scoring.checks.text import TextSearch, equal_text, matching_text
from agentgauge.support.pacing import in_thread, offload

SUBJECT = Reason("the answer")
_CUT = Finding(False, Reason("the answer was too long to keep whole, and its middle is unknown"))
_FULL_STOP = re.compile(r"(?<=\w)[.。]$")


class RoundCheck(Check):
    """A check that can look at an earlier round."""

    reads_workspace = False

    round: int | None = Field(default=None, ge=1)

    def problems_in(self, task: Task) -> list[str]:
        if self.round and self.round > task.max_rounds:
            return [f"round: {self.round} is past the task's last round, {task.max_rounds}"]
        return []


class AnswerCheck(RoundCheck):
    """A check that reads the answer without a judge."""

    blocks: ClassVar[bool] = False  # `examine` may wait for a process, so it runs in a thread

    @abstractmethod
    def examine(self, answer: str, question: str) -> Finding:
        """May raise `NoClearAnswer`, which fails the check."""

    def examine_ends(self, answer: str) -> Finding:
        """For an answer that lost its middle. Few checks can be proven from the rest."""
        return _CUT

    async def verify(self, evidence: Evidence) -> Finding:
        return await self._verify(evidence, evidence.answer(self.round), evidence.answer_is_cut(self.round))

    def steps_read(self, evidence: Evidence) -> list[int]:
        numbered = enumerate(evidence.steps, 1)
        said = {step.round: number for number, step in numbered if step.kind is StepKind.OUTPUT}
        return list(filter(None, [said.get(self.round or len(evidence.remains.answers))]))

    def _reads_every_answer(self, evidence: Evidence) -> bool:
        """A simulated user decides how many rounds there are, and the last is mostly a goodbye."""
        return self.round is None and evidence.task.user is not None

    async def _verify(self, evidence: Evidence, answer: str, is_cut: bool) -> Finding:
        def examine() -> Finding:
            if is_cut:
                return self.examine_ends(answer)
            try:
                return self.examine(answer, "\n".join(prompt.text for prompt in evidence.task.prompts))
            except NoClearAnswer as reason:
                return Finding(
                    False, Reason("the answer {does}", does=reason), str(getattr(self, "value", "")), answer
                )

        return await (in_thread(examine) if self.blocks else offload(examine, len(answer)))


class AnswerEquals(AnswerCheck):
    value: Text
    ignore_case: bool = False
    exact: bool = False

    def _plain(self, text: str) -> str:
        if not self.exact:
            text = _FULL_STOP.sub("", fold(without_reasoning(text)).strip())
        return text.casefold() if self.ignore_case else text

    def examine(self, answer: str, question: str) -> Finding:
        return equal_text(SUBJECT, self._plain(self.value), self._plain(answer), exact=self.exact)


class _AnswerSearch(AnswerCheck, TextSearch):
    """Finds text as it is written, or in any other typography."""

    async def verify(self, evidence: Evidence) -> Finding:
        if not self._reads_every_answer(evidence):
            return await super().verify(evidence)
        remains = evidence.remains
        return await self._verify(evidence, "\n\n".join(remains.answers), bool(remains.cut_answers))

    def _found(self, text: str, *, unwanted: bool = False) -> list[str]:
        as_written = super()._found(text, unwanted=unwanted)
        if self.exact:
            return as_written
        # A search for a dash or a quote alone is about the typography.
        folded = {item: fold(item) for item in self.value if any(map(str.isalnum, item))}
        found = self._search(fold(text), list(folded.values()), unwanted)
        return [
            item
            for item in self.value
            if folded.get(item) in found or (item in as_written and (unwanted or item not in folded))
        ]


class AnswerContains(_AnswerSearch):
    def examine(self, answer: str, question: str) -> Finding:
        return self.present(SUBJECT, answer if self.exact else without_reasoning(answer))

    def examine_ends(self, answer: str) -> Finding:
        return Finding(True) if self.examine(CUT_MARK.sub("\n", answer), "").passed else _CUT


class AnswerNotContains(_AnswerSearch):
    def steps_read(self, evidence: Evidence) -> list[int]:
        if not self._reads_every_answer(evidence):
            return super().steps_read(evidence)
        said = ((n, step) for n, step in enumerate(evidence.steps, 1) if step.kind is StepKind.OUTPUT)
        return [number for number, step in said if self._found(step.content, unwanted=True)]

    def examine(self, answer: str, question: str) -> Finding:
        return self.absent(SUBJECT, answer)


class AnswerMatches(AnswerCheck):
    value: Pattern

    async def verify(self, evidence: Evidence) -> Finding:
        for number in range(1, len(evidence.remains.answers)) if self._reads_every_answer(evidence) else ():
            finding = await self._verify(evidence, evidence.answer(number), evidence.answer_is_cut(number))
            if finding.passed:
                return finding
        return await super().verify(evidence)

    def examine(self, answer: str, question: str) -> Finding:
        return matching_text(SUBJECT, self.value, answer.strip())

    def examine_ends(self, answer: str) -> Finding:
        text = answer.strip()
        found = compiled(self.value).search(text)
        marks = CUT_MARK.finditer(text)
        is_proven = found and all(found.end() < mark.start() or found.start() > mark.end() for mark in marks)
        return Finding(True) if is_proven else _CUT


class AnswerJudged(RoundCheck):
    needs_judge = True

    value: Text = Field(min_length=1)
    """The criterion that the answer must meet."""
    scope: Annotated[JudgeScope, AnyCase] = "answer"
    """What the judge sees beside the prompts: this answer, the earlier ones too, or every step."""

    async def verify(self, evidence: Evidence) -> Finding:
        if evidence.judge is None:
            raise TrialError(Failure.TASK_ERROR, Reason("it needs a judge; choose one with --judge"))
        last = self.round or len(evidence.remains.answers)
        is_talk = evidence.task.user and not self.model_fields_set & {"scope", "round"}
        scope = "conversation" if is_talk else self.scope
        shown = [last] if scope == "answer" else range(1, last + 1)
        if any(map(evidence.answer_is_cut, shown)):
            return _CUT
        if self.scope == "trace":
            if gap := evidence.trace_gap(arguments=True):
                return Finding(False, Reason("not judged: {gap}", gap=gap), self.value)
        elif not any(evidence.answer(number).strip() for number in shown):
            return Finding(False, Reason("there is no answer"), self.value, "")
        return await evidence.judge.decide(evidence, JudgeQuestion(self.value, scope, self.round))
