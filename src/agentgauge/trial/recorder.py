"""Collects the trace, answers and usage of a trial as they arrive."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from agentgauge.llm.reasoning import split_reasoning
from agentgauge.model.connector import Pause
from agentgauge.model.process import Finished
from agentgauge.model.reason import Reason
from agentgauge.model.redaction import Redactor
from agentgauge.model.task import EarlierTurn
from agentgauge.model.text import OUTPUT_LIMIT, clip
from agentgauge.model.trace import MAX_STEPS, MAX_TRACE_CHARS, Step, StepKind, Usage, trace_too_long
from agentgauge.model.trial import TrialArtifacts
from agentgauge.security.cut_text import CutTextScanner
from agentgauge.support.output import encodable
from agentgauge.trial.clock import RoundClock
from agentgauge.trial.merging import merged

MAX_STEP_CHARS = 200_000
_LOG_CHARS = 64_000
_ACTIONS = (StepKind.TOOL_CALL, StepKind.TOOL_RESULT)


class TraceRecorder:
    """The `Recorder` of a trial, and the one place where steps from all sources become one trace."""

    def __init__(
        self,
        remains: TrialArtifacts,
        clock: RoundClock,
        scanner: CutTextScanner,
        redactor: Redactor,
        price: Callable[[Usage], Usage],
    ) -> None:
        self.steps: list[Step] = []
        self.usage = Usage()
        self.usage_by_model: dict[str | None, Usage] = defaultdict(Usage)
        self._clock = clock
        self._remains = remains
        self._scanner = scanner
        self._redactor = redactor
        self._price = price
        self._chars = 0
        self._round_start = 0
        self._prompt_texts: set[str] = set()  # of this round
        self._has_output = False

    def open_with(self, system_prompt: str, history: Sequence[EarlierTurn]) -> None:
        """Add what precedes the first prompt, in kinds of step that are never taken for the agent's doing."""
        if system_prompt:
            self._add(Step.model_validate({"kind": "PROMPT", "content": system_prompt, "source": "system"}))
        for turn in history:
            fields = {"kind": "TOOL_RESULT", "tool": turn.tool, "input": turn.input} if turn.tool else {}
            said = {"kind": "PROMPT", "content": turn.content, "source": "history", "role": turn.role}
            self._add(Step.model_validate(said | fields))

    def begin_round(self, prompt: str, sent: str) -> None:
        """`sent` is the prompt as the agent got it, which may be longer."""
        self._remains.answers.append("")
        self._has_output = False
        self._prompt_texts = {prompt.strip(), sent.strip()}
        self._round_start = len(self.steps)
        self._add(Step(kind=StepKind.PROMPT, content=prompt))

    def emit(self, step: Step) -> None:
        step.task_call = step.proxy_action = None  # not the agent's to claim
        if step.kind is StepKind.OUTPUT:
            thought, step.content = split_reasoning(step.content)
            if thought:
                self.emit(Step(kind=StepKind.REASONING, content=thought, time=step.time))
        if step.usage:
            step.usage = self.charge(step.usage)
        is_plain_prompt = step.kind is StepKind.PROMPT and not step.model_extra
        if is_plain_prompt and step.content.strip() in self._prompt_texts:
            return  # the trace has it already
        self._remains.has_trace = True
        if step.kind is StepKind.OUTPUT and self._remains.answers:
            self._has_output = True
            self._answer(clip(encodable(step.content), OUTPUT_LIMIT), cut=len(step.content) > OUTPUT_LIMIT)
        self._add(step)

    def keep_answer(self) -> None:
        """Make a step of an answer that was only printed, so that the trace reads as a conversation."""
        remains, told = self._remains, self.steps[self._round_start :]
        is_whole = remains.answers[-1].strip() and len(remains.answers) not in remains.cut_answers
        fits = len(remains.answers[-1]) < MAX_STEP_CHARS // 8  # or the trace would count as cut
        if is_whole and fits and not any(step.kind is StepKind.OUTPUT for step in told):
            self._add(Step(kind=StepKind.OUTPUT, content=remains.answers[-1].strip()))

    def merge_round(self, seen: list[Step]) -> None:
        """Join what the gateway saw in the round, which has ended, with what the agent told of."""
        remains = self._remains
        if not remains.answers:
            return
        remains.has_trace, answer = True, remains.answers[-1]
        for step in seen:
            # What a model tells its agent, as a sub-agent or a guard does, is not the agent's answer.
            if (
                step.kind is StepKind.OUTPUT
                and answer.strip()
                and (step.content.strip() or "\0") not in answer
            ):
                step.kind = StepKind.REASONING
        telling = [step for step in seen if step.content or step.usage or step.kind in _ACTIONS]
        self.rewrite_round(lambda told: merged(told, telling))

    def rewrite_round(self, rewrite: Callable[[list[Step]], list[Step]]) -> None:
        """Replace the steps of the round, which has ended, by a list that holds them and more."""
        remains, start = self._remains, self._round_start
        told = self.steps[start:]
        numbers = {id(step): number for number, step in enumerate(told, start + 1)}
        steps = rewrite(told)
        moved = {numbers[id(step)]: new for new, step in enumerate(steps, start + 1) if id(step) in numbers}
        remains.cut_steps = [moved.get(number, number) for number in remains.cut_steps]
        self._scanner.renumber(moved)
        del self.steps[start:]
        self._chars -= sum(len(step.model_dump_json(exclude_defaults=True)) for step in told)
        for step in steps:
            self._add(step)

    def _add(self, step: Step) -> None:
        if len(self.steps) >= MAX_STEPS or self._chars > MAX_TRACE_CHARS:
            raise trace_too_long()
        step.round = max(1, len(self._remains.answers))
        step.time = step.time or time.time()
        try:
            size = len(step.model_dump_json(exclude_defaults=True))
        except ValueError:
            step = _rewritten(step, encodable)
            size = len(step.model_dump_json(exclude_defaults=True))
        if size > MAX_STEP_CHARS:
            self._scanner.step(step, len(self.steps) + 1)
            self._remains.cut_steps.append(len(self.steps) + 1)
            # Redacted first: a cut through a key would leave a part that no longer matches.
            step = _rewritten(step, lambda text: clip(self._redactor.text(text), MAX_STEP_CHARS // 2))
            size = len(step.model_dump_json(exclude_defaults=True))
        self._chars += size
        self.steps.append(step)

    def _answer(self, text: str, *, cut: bool) -> None:
        remains, round = self._remains, len(self._remains.answers)
        remains.answers[-1] = text
        remains.cut_answers = [number for number in remains.cut_answers if number != round]
        if cut:
            remains.cut_answers.append(round)
            remains.add_gap(Reason("the answer of round {round} was cut", round=round))

    def answered_by(self, model: str) -> None:
        self._remains.models = sorted({*self._remains.models, model})

    def charge(self, usage: Usage) -> Usage:
        usage, remains = self._price(usage), self._remains
        remains.replies_without_usage += usage.incomplete
        remains.unknown_cost = remains.unknown_cost or usage.unpriced or ""
        self.usage += usage
        self.usage_by_model[usage.model] += usage
        return usage

    def paused(self) -> AbstractContextManager[Pause]:
        return self._clock.paused()

    def scan(self, chunk: bytes) -> None:
        self._scanner.output(chunk)

    def trace_missing(self, name: str) -> None:
        self._remains.missing_trace = self._remains.missing_trace or name

    def calls_unseen(self, cause: str) -> None:
        self._remains.unseen_calls = cause

    def process_ended(self, finished: Finished) -> None:
        remains = self._remains
        if remains.answers and not self._has_output:
            self._answer(split_reasoning(finished.stdout)[1], cut=finished.stdout_cut)
        self.keep_output(finished.stdout, finished.stderr)

    def keep_output(self, stdout: str, stderr: str) -> None:
        remains = self._remains
        remains.stdout = clip(self._redactor.text(remains.stdout + stdout), _LOG_CHARS)
        remains.stderr = clip(self._redactor.text(remains.stderr + stderr), _LOG_CHARS)

    def finish(self) -> None:
        self._remains.cut_hits = self._scanner.hits


def _rewritten(step: Step, rewrite: Callable[[str], str]) -> Step:
    def visit(value: Any, depth: int) -> Any:
        if isinstance(value, dict) and depth:
            return {rewrite(str(key)): visit(item, depth - 1) for key, item in value.items()}
        if isinstance(value, list | tuple) and depth:
            return [visit(item, depth - 1) for item in value]
        if value is None or isinstance(value, int | float):
            return value
        return rewrite(value if isinstance(value, str) else json.dumps(value, default=str))

    fields = {key: value for key, value in step if key not in ("kind", "usage")}
    return Step(kind=step.kind, usage=step.usage, **visit(fields, depth=100))
