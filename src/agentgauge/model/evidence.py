"""The evidence that scorers read, and the base class of evaluators."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from agentgauge.model.process import Box
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Tape
from agentgauge.model.redaction import Redactor
from agentgauge.model.score import Dimension, DimensionName
from agentgauge.model.task import Finding, JudgeQuestion, Rule, Task
from agentgauge.model.tools import StateSource
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.model.trial import FileChange, TrialArtifacts


class Judge(Protocol):
    """A model that grades. Both methods add what they spend to `evidence.judge_usage`."""

    async def grade_process(self, evidence: "Evidence") -> Dimension:
        """Unscored where the reply cannot be used. An endpoint's fault is a `TrialError`."""

    async def decide(self, evidence: "Evidence", question: JudgeQuestion) -> Finding:
        """Raises an infrastructure `TrialError` where the judge fails."""

    async def close(self) -> None: ...


@dataclass(slots=True)
class Evidence:
    """A trial after its agent has ended, or as `rescore` rebuilt it. Nothing here is redacted yet."""

    task: Task
    steps: Sequence[Step]
    remains: TrialArtifacts
    box: Box  # holds the final workspace
    contents: Mapping[str, bytes] = field(default_factory=dict)  # by `Entry.digest`; huge files are missing
    project_rules: Sequence[Rule] = ()
    hidden: Sequence[Path] = ()  # paths of tasks and results, which an agent must not access
    judge: Judge | None = None
    redactor: Redactor = field(default_factory=Redactor)
    judge_usage: Usage = field(default_factory=Usage)
    tape: Tape | None = None  # keeps the judge's answers
    states: StateSource | None = None  # of a task with tools

    @property
    def workspace(self) -> Path:
        return self.box.workspace

    @property
    def agent_changes(self) -> list[FileChange]:
        """Taken before any check ran."""
        return [change for change in self.remains.changes if change.by_agent]

    def answer(self, round: int | None = None) -> str:
        answers = self.remains.answers
        index = len(answers) - 1 if round is None else round - 1
        return answers[index] if 0 <= index < len(answers) else ""

    def answer_is_cut(self, round: int | None = None) -> bool:
        """Whether `answer(round)` was truncated, so it cannot prove that something was not said."""
        return (round or len(self.remains.answers)) in self.remains.cut_answers

    def trace_gap(self, *, arguments: bool = False) -> str | None:
        """Why `steps` may lack a tool call (or, with `arguments`, part of one). None if complete."""
        remains = self.remains
        if remains.missing_trace:
            return Reason("the agent did not write its trace {path}", path=remains.missing_trace)
        if remains.unseen_calls:
            return remains.unseen_calls
        if not remains.has_trace:
            return Reason("the agent gave no trace")
        cut = set(remains.cut_steps if arguments else ())
        for number, step in enumerate(self.steps, 1):
            if step.kind is StepKind.TOOL_CALL:
                if "unreadable" in (step.model_extra or ()):
                    return Reason("step {n} of the trace is unreadable", n=number)
                if number in cut:
                    return Reason("step {n} of the trace was too long to keep whole", n=number)
        return None


class Evaluator(ABC):
    """Extension point: scores one dimension. The scores of a dimension's evaluators multiply."""

    dimension: ClassVar[DimensionName]

    @abstractmethod
    async def evaluate(self, evidence: Evidence) -> Dimension:
        """An exception fails the trial, or is a `task_error` where no agent could have avoided it."""
