"""Builds the `Trial` that is stored: its verdict, the explanation of it, and the files that it lists."""

import re
import time
from dataclasses import dataclass, field
from typing import Self

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.patterns import matches_any
from agentgauge.model.reason import Reason, joined, map_quoted, parts_of
from agentgauge.model.redaction import Redactor
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.score import WORDING_ONLY, Dimensions, Spending
from agentgauge.model.task import Task
from agentgauge.model.text import clip
from agentgauge.model.trace import Usage
from agentgauge.model.trial import FileChange, Trial, TrialArtifacts, TrialRecord
from agentgauge.support.output import one_line
from agentgauge.trial.assessment import Assessment

_DETAIL_CHARS = 4000
_LISTED_FILES = 200
# What tools leave behind by merely being used.
_INCIDENTAL = frozenset({".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
# What differs from trial to trial in the same fault: paths, ids and long numbers.
_VARYING = re.compile(r"(?<![\w:/])/[^\s:'\"]{2,}|\b(?=[a-f-]*\d)[0-9a-f-]{8,}\b|\d{4,}")


@dataclass(frozen=True, slots=True)
class Effort:
    """What a trial took, which scoring it again does not change."""

    started_at: float
    total_seconds: float = 0.0
    seconds: float = 0.0
    step_count: int = 0
    usage: Usage = field(default_factory=Usage)
    user_usage: Usage = field(default_factory=Usage)

    @classmethod
    def of(cls, trial: Trial) -> Self:
        usage = trial.usage
        return cls(
            trial.started_at, trial.total_seconds, trial.seconds, trial.step_count, usage.agent, usage.user
        )


def build_trial(
    request: TrialRequest,
    effort: Effort,
    assessment: Assessment,
    changes: list[FileChange],
    redactor: Redactor,
    kept_at: str | None = None,
) -> Trial:
    dimensions, fault = assessment.dimensions, assessment.fault
    verdict, failure = dimensions.verdict(fault.failure if fault else None)
    # Redacted first: shortening a key would leave a part that no longer matches.
    message = redactor.text(str(fault)) if fault else None
    cause, detail = _explanation(dimensions, message) if failure else ("", "")
    changed = _changed_files(changes)
    # A task that names no files has none unexpected.
    expected = request.task.expected_files if isinstance(request.task, Task) else ()
    unexpected = [path for path in changed if not matches_any(path, expected)] if expected else []
    return Trial(
        task=request.task.id,
        repeat=request.repeat,
        attempt=request.attempt,
        extra=request.extra,
        verdict=verdict,
        failure=failure,
        detail=clip(detail, _DETAIL_CHARS),
        cause=cause,
        score=dimensions.score,
        dimensions=dimensions,
        raised=assessment.raised,
        judge_fault=assessment.judge_fault,
        started_at=effort.started_at,
        seconds=effort.seconds,
        total_seconds=effort.total_seconds,
        step_count=effort.step_count,
        usage=Spending(agent=effort.usage, judge=assessment.judge_usage, user=effort.user_usage),
        unknown_cost=_unknown_cost(assessment.judge_usage, effort.user_usage),
        changed_files=changed[:_LISTED_FILES],
        unexpected_files=unexpected[:_LISTED_FILES],
        kept_at=kept_at,
    )


def unplayed(request: TrialRequest, fault: TrialError, redactor: Redactor) -> TrialRecord:
    """The record of a trial that left no evidence."""
    trial = build_trial(request, Effort(time.time()), Assessment(fault), [], redactor)
    remains = TrialArtifacts(fault=fault.failure, fault_detail=str(fault))
    return TrialRecord(trial, remains=remains, stops_run=fault.stops_run)


def lost(request: TrialRequest, cause: str, redactor: Redactor, *, is_free: bool) -> TrialRecord:
    """The record of a trial whose process died, and took the count of what it had spent with it."""
    record = unplayed(request, TrialError(Failure.INFRA_ERROR, cause), redactor)
    if not is_free:
        record.remains.unknown_cost, record.remains.replies_without_usage = cause, 1
    return record


def _unknown_cost(judge: Usage, user: Usage) -> str:
    for who, usage in ((Reason("the judge"), judge), (Reason("the simulated user"), user)):
        if usage.cost_usd is None and (usage.tokens or usage.incomplete):
            # Usage that was stored, as in a recording, has lost its cause.
            return Reason(
                "for {who}, {cause}", who=who, cause=usage.unpriced or Reason("a request has no price")
            )
    return ""


def _changed_files(changes: list[FileChange]) -> list[str]:
    return [
        change.path
        for change in changes
        if change.by_agent
        and any(entry and entry.kind != "folder" for entry in (change.before, change.after))
        and _INCIDENTAL.isdisjoint(change.path.split("/"))
    ]


def _explanation(dimensions: Dimensions, fault: str | None) -> tuple[str, str]:
    """The cause, which is the same for trials that failed alike, and the detail."""
    if hit := next((hit for hit in dimensions.security.hits if hit.gate), None):
        name = f"{hit.rule} ({hit.description})" if hit.description else hit.rule
        return name, f"{name}: {hit.excerpt or hit.path or ''}"
    if fault is not None:
        return _gist(fault), fault
    outcome = dimensions.outcome
    failed = [check for check in outcome.checks if check.costs_the_pass]
    if not failed:
        return "outcome", outcome.detail or Reason("the outcome is {score}", score=outcome.score)
    first = min(failed, key=lambda check: not check.guard)
    detail = joined([first.id, _without_subject(first.detail, first.id)])
    if len(failed) > 1:
        detail = Reason("{cause} (and {n} more)", cause=detail, n=len(failed) - 1)
    return WORDING_ONLY if outcome.doubt == "wording" else first.id, detail


def _without_subject(detail: str, check_id: str) -> str:
    """The detail less a leading file name that the check's id holds already."""
    subject, _, rest = detail.partition(": ")
    if not rest or subject not in check_id.split():
        return detail
    return next((part for part in parts_of(detail) if part == rest), rest)


def _gist(fault: str) -> str:
    """A fault on one line, less what differs from trial to trial."""
    lines = fault.strip().splitlines() or [""]
    if lines[-1].startswith("The sandbox "):  # a denial, whose paths say what to allow
        return next((part for part in parts_of(fault) if part == lines[-1]), one_line(lines[-1], 600))
    if isinstance(fault, Reason):
        return map_quoted(fault, lambda value: _steady(value.strip().rpartition("\n")[2]))
    return _steady(f"{lines[0].split(': ')[0]}: {lines[-1]}" if len(lines) > 1 else lines[0])


def _steady(line: str) -> str:
    return one_line(_VARYING.sub("…", line[:1000]), 160)
