"""One trial's evidence, cut to what a page can hold."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from agentgauge.explain.stored import stored_findings
from agentgauge.model.explanation import StepFinding
from agentgauge.model.failure import Failure
from agentgauge.model.score import CheckResult, Grade, RuleHit
from agentgauge.model.text import clip, task_name
from agentgauge.model.trace import Step, StepKind
from agentgauge.model.trial import FileChange, Trial, TrialArtifacts
from agentgauge.replay.requests import model_requests
from agentgauge.reports.diff import FileDiff, file_diff
from agentgauge.store.reader import RunFile, TrialQuery
from agentgauge.support.states import diff_lines

_MAX_FIELDS = 30
_SPEAKERS: dict[StepKind, Literal["user", "agent"]] = {StepKind.PROMPT: "user", StepKind.OUTPUT: "agent"}
# What tools fill by the thousand, and a reader rarely wants.
_TOOL_FOLDERS = frozenset(
    {".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__"}
    | {".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".npm"}
)
# What report.html keeps of a long trace, in steps.
_WHOLE_TRACE, _HEAD_STEPS, _TAIL_STEPS, _CONTEXT_STEPS, _CITED_STEPS = 160, 100, 50, 2, 30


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
    checks: list[CheckResult]  # that it failed
    hits: list[RuleHit]
    grades: list[Grade]
    speaker: Literal["system", "user", "agent"] | None  # of a turn in a conversation
    is_history: bool  # the task says that it happened before the trial

    @property
    def fields(self) -> list[tuple[str, str]]:
        """The tool's input, then whatever else the trace held."""
        step = self.step
        fields = named_texts(step.input, "input") if step.input is not None else []
        shown_already = ("source", "role") if _source(step) in ("system", "history") else ()
        extra = {name: value for name, value in step.other_fields.items() if name not in shown_already}
        return fields + named_texts(extra)


class TrialView:
    """What the templates show of one trial, read from its run as they ask for it."""

    def __init__(self, run: RunFile, trial: Trial, limits: DisplayLimits) -> None:
        self.run = run
        self.trial = trial
        self.limits = limits

    @cached_property
    def name(self) -> str:
        """Of the task: its id, and its question where the id says nothing."""
        info = self.run.task(self.trial.task)
        return task_name(self.trial.task, info.title if info else "")

    @cached_property
    def remains(self) -> TrialArtifacts:
        return self.run.remains(self.trial)

    @cached_property
    def scored_as_zero(self) -> bool:
        rows = self.run.rows(TrialQuery(task=self.trial.task, only="scored_as_zero"))
        return any((row.repeat, row.attempt) == (self.trial.repeat, self.trial.attempt) for row in rows)

    @property
    def score(self) -> float | None:
        """None where it is no measure of the agent, or not what the trial counts as."""
        never_started = self.trial.failure is Failure.AGENT_ERROR and self.run.summary.never_started
        return self.trial.score if self.trial.counted and not (never_started or self.scored_as_zero) else None

    @cached_property
    def refusals(self) -> list[tuple[int, int, str]]:
        """The number, status and body of each model request that the provider refused, in a failed trial."""
        recording = self.run.recording(self.trial) if self.trial.failure else None
        return [
            (number, reply.status, reply.body.decode(errors="replace"))
            for number, exchange in enumerate(model_requests(recording) if recording else (), 1)
            if (reply := exchange.reply) and reply.status >= HTTPStatus.BAD_REQUEST
        ]

    @cached_property
    def step_finding(self) -> StepFinding | None:
        """Where `explain --find-step` has searched this trial."""
        stored = stored_findings(self.run.path, self.run.manifest) if self.trial.failure else {}
        return stored.get((self.trial.task, self.trial.repeat))

    @cached_property
    def changes(self) -> list[FileChange]:
        return telling_changes(self.trial, self.remains)

    @property
    def is_conversation(self) -> bool:
        """Whether a simulated user spoke, whose turns are no numbered rounds."""
        return self.remains.ended_by is not None or self.trial.usage.user.tokens > 0

    def _speaker(self, step: Step) -> Literal["system", "user", "agent"] | None:
        if _source(step) == "system":
            return "system"
        if _source(step) == "history" and getattr(step, "role", None) == "assistant":
            return "agent"
        if self.is_conversation or len(self.remains.answers) > 1 or _source(step) == "history":
            return _SPEAKERS.get(step.kind)
        return None

    @cached_property
    def state_lines(self) -> list[str]:
        """How the state of the task's tools changed."""
        return list(diff_lines(self.remains.state_changes or ()))

    @property
    def shows_files(self) -> bool:
        """That no file changed goes without saying where the work was on a state."""
        return bool(self.changes) or self.remains.state_changes is None

    def diffs(self) -> Iterator[tuple[FileDiff, int]]:
        """The diffs to show, each with the number of its lines that there is room for."""
        room = self.limits.diff_lines
        changes = self.changes[: self.limits.files]
        for index, change in enumerate(changes):
            diff = file_diff(self.run, change)
            # One huge file must leave room for those after it.
            shown = min(len(diff.lines), room // min(len(changes) - index, 3))
            room -= shown
            yield diff, shown

    @cached_property
    def excerpts(self) -> list[range]:
        """The parts of the trace that a report keeps: its ends, and the steps that findings cite."""
        total, dimensions = self.trial.step_count, self.trial.dimensions
        if total <= _WHOLE_TRACE:
            return [range(total)]
        hits = [*first_of_each_rule(self.trial), *dimensions.security.hits]
        failed = [check.steps for check in dimensions.outcome.checks if check.steps]
        cited = [steps[0] for steps in failed] + [hit.step for hit in hits if hit.step]
        cited += [number for steps in failed for number in steps]
        cited += [number for grade in dimensions.process.grades for number in grade.steps]
        kept = {*range(_HEAD_STEPS), *range(total - _TAIL_STEPS, total)}
        for number in list(dict.fromkeys(cited))[:_CITED_STEPS]:
            kept.update(range(max(0, number - 1 - _CONTEXT_STEPS), min(total, number + _CONTEXT_STEPS)))
        starts = sorted(index for index in kept if index - 1 not in kept)
        ends = sorted(index + 1 for index in kept if index + 1 not in kept)
        return list(map(range, starts, ends))

    def steps(self, start: int, count: int) -> Iterator[StepView]:
        """`count` steps of the trace, after skipping `start`."""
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
                checks=[check for check in trial.dimensions.outcome.checks if number in check.steps],
                hits=[hit for hit in trial.dimensions.security.hits if hit.step == number],
                grades=[grade for grade in trial.dimensions.process.grades if number in grade.steps],
                speaker=self._speaker(step),
                is_history=_source(step) == "history",
            )
            round_so_far = step.round


def first_of_each_rule(trial: Trial) -> list[RuleHit]:
    first: dict[str, RuleHit] = {}
    for hit in trial.dimensions.security.hits:
        first.setdefault(hit.rule, hit)
    return list(first.values())


def telling_changes(trial: Trial, remains: TrialArtifacts) -> list[FileChange]:
    """The agent's changes, those that say most first: named by a finding, then edited, then added."""
    findings = [check.id for check in trial.dimensions.outcome.checks]
    findings += [hit.path for hit in trial.dimensions.security.hits if hit.path]
    named, unexpected = f" {' '.join(findings)} ", set(trial.unexpected_files)

    def rank(change: FileChange) -> tuple[bool, ...]:
        entry = change.after or change.before
        return (
            f" {change.path} " not in named,
            not _TOOL_FOLDERS.isdisjoint(change.path.split("/")),
            entry is not None and entry.kind == "folder",
            change.before is None,
            change.path not in unexpected,
        )

    return sorted((change for change in remains.changes if change.by_agent), key=rank)


def _source(step: Step) -> object:
    return (step.model_extra or {}).get("source")


def named_texts(value: Any, whole: str = "…") -> list[tuple[str, str]]:
    """A value's fields as names and texts. Text is not shown as JSON, so that code keeps its lines."""
    items = value.items() if isinstance(value, dict) and len(value) <= _MAX_FIELDS else [(whole, value)]
    return [(clip(str(name), 100), _as_text(item)) for name, item in items]


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    short = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=2) if 100 < len(short) < 20_000 else short
