"""One trial's evidence, cut to what a page can hold."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from agentgauge.model.score import Grade, RuleHit
from agentgauge.model.text import clip
from agentgauge.model.trace import Step
from agentgauge.model.trial import FileChange, Trial, TrialArtifacts
from agentgauge.reports.diff import FileDiff, file_diff
from agentgauge.store.reader import RunFile

_MAX_FIELDS = 30


class DisplayLimits(NamedTuple):
    text: int  # characters in one block of text
    files: int
    diff_lines: int  # over all files


@dataclass(frozen=True, slots=True)
class StepView:
    number: int
    step: Step
    opens_round: bool
    tool: str | None  # a result takes its call's
    offset: float | None  # seconds into the trial
    fields: list[tuple[str, str]]  # the tool's input, then whatever else the trace held
    hits: list[RuleHit]
    grades: list[Grade]


class TrialView:
    def __init__(self, run: RunFile, trial: Trial, limits: DisplayLimits) -> None:
        self.run = run
        self.trial = trial
        self.limits = limits

    @cached_property
    def remains(self) -> TrialArtifacts:
        return self.run.remains(self.trial)

    @cached_property
    def changes(self) -> list[FileChange]:
        """The agent's own, with the unexpected ones first."""
        unexpected = set(self.trial.unexpected_files)
        changes = (change for change in self.remains.changes if change.by_agent)
        return sorted(changes, key=lambda change: change.path not in unexpected)

    def diffs(self) -> Iterator[tuple[FileDiff, int]]:
        """Each with the number of its lines to show."""
        room = self.limits.diff_lines
        changes = self.changes[: self.limits.files]
        for index, change in enumerate(changes):
            diff = file_diff(self.run, change)
            # One huge file must leave room for those after it.
            shown = min(len(diff.lines), room // min(len(changes) - index, 3))
            room -= shown
            yield diff, shown

    def steps(self, start: int, count: int) -> Iterator[StepView]:
        """After skipping `start` of them."""
        trial = self.trial
        last_round = next(self.run.steps(trial, start - 1, 1), None) if start else None
        round_so_far = last_round.round if last_round else 0
        tools: dict[str | None, str | None] = {}
        for number, step in enumerate(self.run.steps(trial, start, count), start + 1):
            if step.tool:
                tools[step.call_id] = step.tool
            offset = None if step.time is None else step.time - trial.started_at
            yield StepView(
                number=number,
                step=step,
                opens_round=step.round != round_so_far,
                tool=tools.get(step.call_id) if step.kind.startswith("TOOL") else step.tool,
                # An agent may stamp its steps by another clock.
                offset=offset if offset is not None and 0 <= offset <= trial.total_seconds + 1 else None,
                fields=_fields(step),
                hits=[hit for hit in trial.dimensions.security.hits if hit.step == number],
                grades=[grade for grade in trial.dimensions.process.grades if number in grade.steps],
            )
            round_so_far = step.round


def _fields(step: Step) -> list[tuple[str, str]]:
    fields = named_texts(step.input, "input") if step.input is not None else []
    return fields + named_texts(step.model_extra or {})


def named_texts(value: Any, whole: str = "…") -> list[tuple[str, str]]:
    """Text is shown as text rather than as JSON, so that code in a tool's input keeps its lines."""
    items = value.items() if isinstance(value, dict) and len(value) <= _MAX_FIELDS else [(whole, value)]
    return [(clip(str(name), 100), _as_text(item)) for name, item in items]


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    short = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=2) if 100 < len(short) < 20_000 else short
