"""The outcome dimension: a task's checks, in order."""

from collections import Counter
from collections.abc import Sequence

from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evaluator, Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.score import CheckResult, Dimension
from agentgauge.model.task import Check, Finding
from agentgauge.model.text import clip
from agentgauge.support.output import one_line

_SHOWN_CHARACTERS = 4000
# Never `value`: an id groups failures and is shown widely, so it should not hold what is expected.
_SUBJECT_KEYS = ("path", "run", "script", "hidden")


def _default_id(check: Check) -> str:
    subjects = (getattr(check, key, None) for key in _SUBJECT_KEYS)
    subject = next((subject for subject in subjects if subject and subject != "."), None)
    words = subject if isinstance(subject, list) else [subject]
    parts = (check.type, *words, getattr(check, "query", None))
    return one_line(" ".join(part for part in parts if isinstance(part, str)), 80)


def check_ids(checks: Sequence[Check]) -> list[str]:
    """A different name for each check."""
    seen: Counter[str] = Counter()
    ids = []
    for check in checks:
        name = check.id or _default_id(check)
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return ids


def _result(name: str, check: Check, finding: Finding, evidence: Evidence) -> CheckResult:
    def shown(text: str | None) -> str | None:
        # Redacted first, since a cut through a key would leave a part that no longer matches.
        return text and clip(evidence.redactor.text(text), _SHOWN_CHARACTERS)

    details = [finding.detail] if finding.passed else [check.description, finding.detail]
    return CheckResult(
        id=name,
        type=check.type,
        passed=finding.passed,
        credit=float(finding.passed) if finding.credit is None else finding.credit,
        weight=check.weight,
        guard=check.guard,
        judged=check.needs_judge,
        detail=shown(": ".join(filter(None, details))) or "",
        expected=shown(finding.expected),
        actual=shown(finding.actual),
        diff=shown(finding.diff),
    )


class Outcome(Evaluator):
    dimension = "outcome"

    async def evaluate(self, evidence: Evidence) -> Dimension:
        results = []
        for name, check in zip(check_ids(evidence.task.checks), evidence.task.checks, strict=True):
            try:
                results.append(_result(name, check, await check.verify(evidence), evidence))
            except TrialError as error:
                message = f"check {name!r}: {error}"
                raise TrialError(error.failure, message, stops_run=error.stops_run) from error
            except Exception as error:
                message = f"check {name!r} is broken: {type(error).__name__}: {error}"
                raise TrialError(Failure.TASK_ERROR, message) from error
        return Dimension.from_checks(results)
