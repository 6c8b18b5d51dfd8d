"""Checks of what the model was given: whether retrieval found a text, and whether the answer rests on it."""

from collections.abc import Iterator
from dataclasses import replace

from agentgauge.answers.typography import fold
from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding, JudgeQuestion
from agentgauge.model.trace import StepKind
from agentgauge.scoring.checks.text import TextSearch, all_found
from agentgauge.scoring.context import context_gap, given_steps
from agentgauge.support.loose_json import leaves, parsed_or
from agentgauge.support.output import listed
from agentgauge.support.pacing import offload

_GROUNDED = (
    "Each factual claim of the answer is supported by the task or by the texts marked given_to_the_model. "
    "What you know yourself is no support. An answer that only says that it does not know makes no claim. "
    "In your reason, name each claim that is not supported."
)


def _unseen(gap: str) -> Finding:
    return Finding(False, Reason("{gap}, so what the model was given cannot be seen", gap=gap))


def _plain(text: str) -> str:
    """A passage keeps its words on the way to the model, but not its line breaks."""
    return " ".join(fold(text.replace("\\n", " ")).split())


def _readings(text: str) -> Iterator[str]:
    """A tool's result is often JSON, in which quotes and other scripts are escaped."""
    yield text
    if "\\" in text and text[0] in '[{"':
        yield "\n".join(each for each in leaves(parsed_or(text, None)) if isinstance(each, str))


class ContextContains(TextSearch):
    reads_workspace = False

    partial: bool = False
    """Earn the share of the texts that were found, which is the recall of retrieval."""

    async def verify(self, evidence: Evidence) -> Finding:
        size = sum(len(step.content) for step in evidence.steps)
        return await offload(lambda: self._examine(evidence), size, len(evidence.steps))

    def _examine(self, evidence: Evidence) -> Finding:
        task, plain = evidence.task, str if self.exact else _plain
        asked = [task.system_prompt, *(turn.content for turn in task.history)]
        asked += [
            step.content
            for step in evidence.steps
            if step.kind is StepKind.PROMPT and getattr(step, "source", "history") == "history"
        ]
        own = {plain(text.strip()) for text in asked if text.strip()}
        texts = [reading for step in given_steps(evidence) for reading in _readings(step.content)]
        context = "\n\n".join(map(plain, texts))
        found = []
        for item in self.value:
            wanted, searched = [plain(item)], context
            # Only prompts that hold the text are taken out, since a passage may quote the question.
            for prompt in (text for text in own if self._search(text, wanted, False)):
                searched = searched.replace(prompt, "\n")
            found += [item] if self._search(searched, wanted, False) else []
        finding = all_found(Reason("what the model was given"), self.value, found, "\n\n".join(texts))
        if not finding.passed and (gap := context_gap(evidence)):
            finding = _unseen(gap)
        elif echoed := [
            item for item in self.value if item not in found and self._search(context, [plain(item)], False)
        ]:
            detail = Reason(
                "{detail}; {texts} stands only in the user's prompt, which does not count",
                detail=finding.detail,
                texts=listed(echoed),
            )
            finding = replace(finding, detail=detail)
        return replace(finding, credit=len(found) / len(self.value)) if self.partial else finding


class AnswerGrounded(Check):
    needs_judge = True
    reads_workspace = False

    async def verify(self, evidence: Evidence) -> Finding:
        if evidence.judge is None:
            raise TrialError(Failure.TASK_ERROR, Reason("it needs a judge; choose one with --judge"))
        if evidence.remains.cut_answers:
            return Finding(False, Reason("the answer was too long to keep whole"))
        if not any(map(str.strip, evidence.remains.answers)):
            return Finding(False, Reason("there is no answer"))
        if gap := context_gap(evidence):
            return _unseen(gap)
        return await evidence.judge.decide(evidence, JudgeQuestion(_GROUNDED, "context"))
