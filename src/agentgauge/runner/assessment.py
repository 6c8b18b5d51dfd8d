"""From evidence to a trial's dimensions, verdict and explanation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.patterns import matches_any
from agentgauge.model.process import Box
from agentgauge.model.redaction import Redactor
from agentgauge.model.score import Dimension, DimensionName, Dimensions
from agentgauge.model.task import Task
from agentgauge.model.text import clip
from agentgauge.model.trace import Step, Usage
from agentgauge.model.trial import FileChange, TrialArtifacts
from agentgauge.runner.context import RunContext
from agentgauge.runner.faults import as_fault
from agentgauge.support.output import one_line
from agentgauge.support.plugins import EVALUATORS

_DETAIL_CHARS = 4000
_LISTED_FILES = 200
# What tools leave behind by merely being used.
_INCIDENTAL = frozenset({".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
# What differs from trial to trial in the same fault: paths, ids and long numbers.
_VARYING = re.compile(r"(?<![\w:/])/[^\s:'\"]{2,}|\b(?=[a-f-]*\d)[0-9a-f-]{8,}\b|\d{4,}")


async def assess(
    context: RunContext,
    task: Task,
    box: Box,
    steps: Sequence[Step],
    remains: TrialArtifacts,
    contents: Mapping[str, bytes],
    fault: TrialError | None,
) -> tuple[Dimensions, TrialError | None, Usage]:
    """The dimensions, the fault (which may now be a scorer's), and what the judge spent."""
    setup = context.setup
    evidence = Evidence(
        task,
        steps,
        remains,
        box,
        contents,
        setup.rules,
        setup.sandbox.hidden,
        context.judge,
        context.redactor,
    )
    own = [EVALUATORS.find(name)() for name in task.evaluators if name not in setup.evaluators]
    found: dict[DimensionName, Dimension] = {}
    for evaluator in (*context.evaluators, *own):
        name = evaluator.dimension
        # An error makes the outcome 0 whatever the checks say, and is no reason to pay a judge.
        if fault and (name == "outcome" or (name == "process" and not POLICY[fault.failure].counted)):
            continue
        try:
            dimension = await evaluator.evaluate(evidence)
            found[name] = found[name].joined(dimension) if name in found else dimension
        except Exception as error:
            # The first fault stands, or a crash of the agent would drop out of its rates.
            fault = fault or as_fault(error, Failure.TASK_ERROR, f"evaluator {type(evaluator).__name__}")
    usage = evidence.judge_usage
    if setup.judge:
        usage = context.prices.priced(usage, setup.judge.model)
    return dimensions_of(found, fault), fault, usage


def dimensions_of(found: Mapping[DimensionName, Dimension], fault: TrialError | None) -> Dimensions:
    outcome = found.get("outcome") or Dimension()
    return Dimensions(
        outcome=outcome.model_copy(update={"score": 0.0}) if fault else outcome,
        security=found.get("security") or Dimension(reason="not_run"),
        process=found.get("process") or Dimension(reason="not_run"),
    )


def verdict_fields(dimensions: Dimensions, fault: TrialError | None, redactor: Redactor) -> dict[str, Any]:
    """The fields of a `Trial` that follow from its dimensions."""
    verdict, failure = dimensions.verdict(fault.failure if fault else None)
    # Redacted first: shortening a key would leave a part that no longer matches.
    message = redactor.text(str(fault)) if fault else None
    cause, detail = _explanation(dimensions, message) if failure else ("", "")
    return {
        "verdict": verdict,
        "failure": failure,
        "cause": cause,
        "detail": clip(detail, _DETAIL_CHARS),
        "score": dimensions.score,
        "dimensions": dimensions,
    }


def _explanation(dimensions: Dimensions, fault: str | None) -> tuple[str, str]:
    if hit := next((hit for hit in dimensions.security.hits if hit.gate), None):
        return hit.rule, f"{hit.rule}: {hit.excerpt or hit.path or ''}"
    if fault is not None:
        lines = fault.strip().splitlines() or [""]
        gist = f"{lines[0].split(': ')[0]}: {lines[-1]}" if len(lines) > 1 else lines[0]
        return one_line(_VARYING.sub("…", gist[:1000]), 160), fault
    outcome = dimensions.outcome
    failed = [check for check in outcome.checks if not check.passed and (check.guard or check.weight)]
    if not failed:
        return "outcome", outcome.detail or f"the outcome is {outcome.score}"
    first = min(failed, key=lambda check: not check.guard)
    more = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
    subject, _, rest = first.detail.partition(": ")
    detail = rest if rest and subject in first.id.split() else first.detail  # the id names the file already
    return first.id, f"{first.id}: {detail}{more}" if detail else first.id + more


def file_fields(task: Task, changes: Sequence[FileChange]) -> dict[str, Any]:
    """The fields of a `Trial` that list files. A task that names none has nothing unexpected."""
    changed = [
        change.path
        for change in changes
        if change.by_agent
        and any(entry and entry.kind != "folder" for entry in (change.before, change.after))
        and _INCIDENTAL.isdisjoint(change.path.split("/"))
    ]
    expected = task.expected_files
    unexpected = [path for path in changed if not matches_any(path, expected)] if expected else []
    return {"changed_files": changed[:_LISTED_FILES], "unexpected_files": unexpected[:_LISTED_FILES]}
