"""The gate's answer, with its evidence."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from agentgauge.model.base import Recorded
from agentgauge.model.errors import ExitCode
from agentgauge.model.gate import Decision
from agentgauge.model.run import Summary
from agentgauge.regression.gate.procedure import Doubt
from agentgauge.regression.gate.record import PASS, reaching
from agentgauge.regression.gate.source import GateSource
from agentgauge.regression.gate.task_test import is_watched

Finding = Literal["security_gate", "broken", "not_recovered", "chance"]


class Showing(Recorded):
    """The counted trials of one task."""

    passed: int
    trials: int
    credit: float | None
    """The mean outcome."""


class TaskEvidence(Recorded):
    task: str
    finding: Finding
    """`broken` is proven. `not_recovered` is not, though no trial reached the baseline's credit."""
    baseline: Showing
    now: Showing
    """Extra trials included."""
    likelihood_ratio: float | None
    """Broken against unchanged; `proving_ratio` is the proof."""


class GeneralDrop(Recorded):
    proven: bool
    p_value: float
    """Of the last look at the whole suite."""


class BaselineInfo(Recorded):
    source: str
    agent: str | None
    model: str | None
    runs: list[str]
    trials: int
    """Of the compared tasks."""


class GateResult(Recorded):
    decision: Decision
    trials: int = 0
    """All that the agent ran, the extra ones included."""
    regressions: list[str] = []
    doubts: list[Doubt] = []
    """Why the decision is `inconclusive`."""
    next_commands: list[str] = []
    """What would settle it."""
    detectable_drop: float | None = None
    """The smallest general drop that these results rule out, as a share of each task's pass probability."""
    general_drop: GeneralDrop | None = None
    evidence: list[TaskEvidence] = []
    """For each task that was named or followed up."""
    proving_ratio: float | None = None
    compared: int = 0
    unwatched: list[str] = []
    """Compared tasks whose baseline is too poor for a break of that task alone to be seen."""
    skipped: list[str] = []
    changed: list[str] = []
    new: list[str] = []
    dropped: list[str] = []
    unmeasured: list[str] = []
    uncompared_gate_hits: list[str] = []
    max_trials: int | None = None
    agent: str
    baseline: BaselineInfo
    run: str | None = None
    """The id of the gate's run; None where none was worth starting."""
    summary: Summary | None = None
    under_required_rate: bool = False
    """The pass rate is below `fail_under`."""
    exit_code: ExitCode = ExitCode.INCONCLUSIVE
    """What `agentgauge gate` exits with."""


def conclude(source: GateSource, agent: str, baseline: BaselineInfo, doubts: set[Doubt]) -> GateResult:
    """`doubts` are those that the run as a whole gives, beside the procedure's own."""
    procedure, lineup = source.procedure, source.lineup
    doubts = doubts | procedure.doubts
    if source.spoiled:
        doubts.add(Doubt.ERRORS)
    if lineup.unmeasured:
        doubts.add(Doubt.THIN_BASELINE)
    regressed = procedure.regressed or bool(source.gate_hits)
    named = {*procedure.named, *source.gate_hits}
    test = procedure.suite_test
    return GateResult(
        decision="regressed" if regressed else "inconclusive" if doubts else "pass",
        regressions=[task for task in procedure.records if task in named],
        doubts=[] if regressed else [doubt for doubt in Doubt if doubt in doubts],
        detectable_drop=procedure.drop_model().smallest_ruled_out(),
        general_drop=GeneralDrop(proven=procedure.general_drop, p_value=test.p_value) if test else None,
        evidence=_evidence(source),
        proving_ratio=procedure.threshold,
        compared=len(procedure.records),
        unwatched=[task for task, it in procedure.records.items() if not is_watched(it, procedure.threshold)],
        skipped=source.skipped,
        changed=lineup.changed,
        new=lineup.new,
        dropped=lineup.dropped,
        unmeasured=lineup.unmeasured,
        uncompared_gate_hits=sorted(source.uncompared_gate_hits),
        max_trials=source.max_trials,
        agent=agent,
        baseline=baseline,
    )


def _evidence(source: GateSource) -> list[TaskEvidence]:
    found = []
    for task, record in source.procedure.records.items():
        standing = source.procedure.standings.get(task)
        finding: Finding
        if task in source.gate_hits:
            finding = "security_gate"
        elif standing and (standing.proven or standing.lost):
            finding = "broken" if standing.proven else "not_recovered"
        elif standing and record.fell_short:
            finding = "chance"
        else:
            continue
        found.append(
            TaskEvidence(
                task=task,
                finding=finding,
                baseline=_showing(record.baseline),
                now=_showing(record.now),
                likelihood_ratio=standing.ratio if standing and standing.ratio else None,
            )
        )
    order = ["security_gate", "broken", "not_recovered", "chance"]
    return sorted(found, key=lambda evidence: order.index(evidence.finding))


def _showing(credits: Sequence[float]) -> Showing:
    return Showing(
        passed=reaching(PASS, credits), trials=len(credits), credit=fmean(credits) if credits else None
    )
