"""The outcome dimension: a task's checks, in order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agentgauge.model.errors import JudgeError, RaisedOnOutput, TrialError
from agentgauge.model.evidence import Evaluator, Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason, joined
from agentgauge.model.score import JUDGE_UNAVAILABLE, NO_CHECKS, UNDECIDED, CheckResult, Dimension
from agentgauge.model.task import Check, Finding
from agentgauge.model.text import clip_around
from agentgauge.scoring.crashes import blame_extension
from agentgauge.support.output import one_line

_SHOWN_CHARACTERS, _CITED_STEPS = 4000, 20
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


def _result(
    name: str, check: Check, finding: Finding, evidence: Evidence, *, raised: bool = False
) -> CheckResult:
    def shown(text: str | None, focus: str = "") -> str | None:
        # Redacted first, since a cut through a key would leave a part that no longer matches.
        return text and clip_around(evidence.redactor.text(text), focus, _SHOWN_CHARACTERS)

    details = [finding.detail] if finding.passed else [check.description, finding.detail]
    return CheckResult(
        id=name,
        type=check.type,
        passed=finding.passed,
        credit=float(finding.passed) if finding.credit is None else finding.credit,
        weight=check.weight,
        guard=check.guard,
        judged=check.needs_judge,
        doubt=finding.doubt,
        raised=raised,
        detail=shown(joined(details)) or "",
        expected=shown(finding.expected),
        actual=shown(finding.actual, finding.focus),
        diff=shown(finding.diff),
        steps=[] if finding.passed else list(finding.steps or check.steps_read(evidence))[:_CITED_STEPS],
    )


async def _settled(finding: Finding, evidence: Evidence, faults: list[TrialError]) -> Finding:
    """The judge's finding, where the check is in doubt. If the judge fails, the doubt stands."""
    if not (finding.ask_judge and evidence.judge):
        return finding
    try:
        ruling = await evidence.judge.decide(evidence, finding.ask_judge)
    except TrialError as error:
        # The trial still counts: leaving it out would let vague answers raise the pass rate.
        faults.append(error)
        return finding
    return replace(finding, passed=ruling.passed, detail=ruling.detail, doubt=ruling.doubt)


async def _verify(name: str, check: Check, evidence: Evidence, judge_faults: list[TrialError]) -> CheckResult:
    """The check's result. Raises `TrialError` for a fault that is not the agent's."""
    try:
        found = await check.verify(evidence)
        result = _result(name, check, await _settled(found, evidence, judge_faults), evidence)
        result.judged |= bool(found.ask_judge and evidence.judge)
        return result
    except Exception as error:
        fault = blame_extension(error, check, Reason("it raised"), evidence.task)
    if isinstance(fault, RaisedOnOutput):
        return _result(name, check, Finding(False, str(fault)), evidence, raised=True)
    kind = JudgeError if check.needs_judge and fault.failure is Failure.INFRA_ERROR else TrialError
    raise kind(
        fault.failure,
        Reason("check {name}: {cause}", name=repr(name), cause=fault),
        stops_run=fault.stops_run,
    )


class Outcome(Evaluator):
    dimension = "outcome"

    async def evaluate(self, evidence: Evidence) -> Dimension:
        if not evidence.task.checks:
            return Dimension(reason=NO_CHECKS, detail=Reason("there is no check; give some with --checks"))
        results, undecided = [], []
        faults: list[TrialError] = []
        for name, check in zip(check_ids(evidence.task.checks), evidence.task.checks, strict=True):
            try:
                results.append(await _verify(name, check, evidence, faults))
            except JudgeError as error:
                faults.append(error)
                undecided.append(_result(name, check, Finding(False, UNDECIDED), evidence))
        if not faults:
            return Dimension.from_checks(results)
        # A failure that the other checks prove must not drop out of the rate with the judge's fault.
        if undecided and not any(result.costs_the_pass for result in results):
            raise next(fault for fault in faults if isinstance(fault, JudgeError))
        dimension = Dimension.from_checks(results + undecided)
        dimension.detail, dimension.notes = str(faults[0]), [JUDGE_UNAVAILABLE]
        return dimension
