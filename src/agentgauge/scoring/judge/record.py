"""A trial as the judge sees it: redacted, within a budget, and unable to pass for instructions."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentgauge.model.evidence import Evidence
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding, JudgeQuestion
from agentgauge.model.text import clip
from agentgauge.model.trace import Step, StepKind
from agentgauge.model.trial import Trial
from agentgauge.scoring.context import given_steps

_SHORTEST_LINE = 240
_MARK_ROOM = 40  # for the note that `clip` leaves
_FILES_LISTED = 50
_EARLIER = {"user": "task", "assistant": "answer_given_by_the_task"}
_MESSAGES = (StepKind.PROMPT, StepKind.OUTPUT, StepKind.TOOL_RESULT)
_GIVEN = "given_to_the_model"
_NOT_SHOWN = {"time", "usage", "round"}


def _lines(evidence: Evidence, entries: Iterable[dict[str, Any]]) -> list[str]:
    # Redacted while whole, since a cut through a key would leave half of it.
    return [json.dumps(evidence.redactor.data(entry), ensure_ascii=False, default=str) for entry in entries]


def _numbered(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    for number, step in enumerate(steps, 1):
        fields = {name: value for name, value in step if value not in (None, "") and name not in _NOT_SHOWN}
        yield {"step": number} | fields | {"step": number}  # first, and not the agent's to choose


def trace_lines(evidence: Evidence) -> list[str]:
    """The whole trial, for grading its process."""
    entries, last_round = list(_numbered(evidence.steps)), len(evidence.remains.answers)
    if not any(step.kind is StepKind.OUTPUT and step.round == last_round for step in evidence.steps):
        entries.append({"final_answer": evidence.answer()})
    changed = [change.path for change in evidence.agent_changes]
    summary = {"files_changed": len(changed), "paths": changed[:_FILES_LISTED]}
    entries.append(summary | ({"ended_early": evidence.remains.fault} if evidence.remains.fault else {}))
    return _lines(evidence, entries)


def failure_lines(trial: Trial, steps: Sequence[Step], answers: Sequence[str], budget: int) -> list[str]:
    """A stored trial, which is redacted already, and why it did not pass."""
    failed = [check for check in trial.dimensions.outcome.checks if check.costs_the_pass]
    entries = [
        *_numbered(steps),
        {"final_answer": answers[-1] if answers else "", "failure": trial.detail},
        *({"failed_check": check.id, "detail": check.detail, "expected": check.expected} for check in failed),
    ]
    return shortened([json.dumps(entry, ensure_ascii=False, default=str) for entry in entries], budget)


def question_lines(evidence: Evidence, question: JudgeQuestion, budget: int) -> list[str]:
    """What the question's scope covers, up to its round."""
    last = question.round or len(evidence.remains.answers)
    steps = [step for step in evidence.steps if step.round <= last]
    answer = {"answer": evidence.answer(question.round)}
    entries: list[dict[str, Any]] = []
    if question.scope == "context":
        asked = [
            step.content.strip() for step in steps if step.kind is StepKind.PROMPT and not step.model_extra
        ]
        entries += [{"task": text} for text in asked]
        entries += [{_GIVEN: step.content} for step in given_steps(evidence) if step.content not in asked]
        entries += [{"answer": evidence.answer(number)} for number in range(1, last)]
    elif question.scope == "trace":
        entries += _numbered(steps)
        room = budget - sum(map(len, _lines(evidence, [*entries, answer])))
        entries += _prompts_beyond_the_trace(evidence, room)
    elif question.scope == "messages":
        entries += _numbered([step for step in steps if step.kind in _MESSAGES])
    else:
        task = evidence.task
        entries += [{"agents_instructions": task.system_prompt}] if task.system_prompt else []
        entries += [{_EARLIER[turn.role]: turn.content} for turn in task.history if not turn.tool]
        opening = len(task.history) + bool(task.system_prompt)
        sent = [(step.round, step.content) for step in steps[opening:] if step.kind is StepKind.PROMPT]
        prompts = sent or list(enumerate((prompt.text for prompt in evidence.task.prompts[:last]), 1))
        for number, in_round in itertools.groupby(prompts, key=lambda prompt: prompt[0]):
            entries += [{"task": text} for _, text in in_round]
            if question.scope == "conversation" and number < last:
                entries.append({"earlier_answer": evidence.answer(number)})
    return _lines(evidence, [*entries, answer])


def _prompts_beyond_the_trace(evidence: Evidence, room: int) -> Iterator[dict[str, Any]]:
    """Such as retrieved text. A coding agent's instructions can be longer than the judge's whole budget."""
    shown = {step.content.strip() for step in evidence.steps}
    steps = [
        step for step in given_steps(evidence) if step.kind is StepKind.PROMPT and step.content not in shown
    ]
    left_out, room = 0, room - _MARK_ROOM * 2
    for step in sorted(steps, key=lambda step: hasattr(step, "source")):  # instructions last
        size = len(_lines(evidence, [{_GIVEN: step.content}])[0])
        if size <= room:
            room -= size
            yield {_GIVEN: step.content}
        else:
            left_out += 1
    if left_out and room > -_MARK_ROOM // 2:
        yield {f"texts_{_GIVEN}_but_too_long_to_show": left_out}


def too_long(lines: Sequence[str], budget: int) -> Finding:
    """The finding for a record that the judge cannot be shown whole, and so must not rule on."""
    return Finding(
        False,
        Reason(
            "not judged: the text has {n} characters, and the judge can be shown {budget}; raise its "
            "max_trace_chars, or use a judge with a longer context",
            n=f"{sum(map(len, lines)):,}",
            budget=f"{budget:,}",
        ),
    )


def _longest_line(lengths: Sequence[int], budget: int) -> int:
    """The length to cut long lines to, so that all fit and the short ones stay whole."""
    for done, length in enumerate(sorted(lengths)):
        share = budget // (len(lengths) - done)
        if length > share:
            return share
        budget -= length
    return max(lengths, default=0)


def _fitting(lines: Sequence[str], budget: int) -> int:
    for count, line in enumerate(lines):
        budget -= min(len(line), _SHORTEST_LINE)
        if budget < 0:
            return count
    return len(lines)


def shortened(lines: list[str], budget: int) -> list[str]:
    """Long lines lose their middle. Where that is not enough, so does the trace."""
    if _fitting(lines, budget) < len(lines):
        # The task and the final claim matter most, so room is kept for the ends to stay long.
        head, tail = (max(1, _fitting(side, budget // 3)) for side in (lines, lines[::-1]))
        lines = [*lines[:head], json.dumps({"steps_left_out": len(lines) - head - tail}), *lines[-tail:]]
    longest = _longest_line([len(line) for line in lines], budget)
    return [
        line if len(line) <= longest else clip(line, longest - _MARK_ROOM).replace("\n", " ")
        for line in lines
    ]


def fenced(lines: Sequence[str]) -> str:
    """The key depends on all of the text, so the text cannot hold its own closing line."""
    body = "\n".join(lines).encode(errors="replace")
    key = hashlib.sha256(body).hexdigest()[:12]
    return f"<record {key}>\n{body.decode()}\n</record {key}>"
