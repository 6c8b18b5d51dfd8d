"""Turns the gate's trials into its answer."""

from collections.abc import Collection, Mapping, Sequence, Set
from statistics import fmean
from typing import get_args

from agentgauge.model.errors import ExitCode
from agentgauge.model.gate import (
    BaselineInfo,
    Doubt,
    Finding,
    GateReplay,
    GateVerdict,
    GeneralDrop,
    TaskEvidence,
)
from agentgauge.model.run import Summary
from agentgauge.model.tally import TaskTally
from agentgauge.regression.gate.procedure import Procedure
from agentgauge.regression.gate.source import GateSource


class GateResult(GateVerdict):
    """The gate's answer, with the totals of its run."""

    summary: Summary | None = None


def conclude(
    source: GateSource,
    agent: str,
    baseline: BaselineInfo,
    doubts: Set[Doubt],
    newly_hidden: Sequence[str] = (),
) -> GateResult:
    """`doubts` are those that the run as a whole gives, beside those of its trials."""
    procedure, lineup = source.procedure, source.lineup
    regressed = procedure.regressed or bool(source.gate_hits)
    doubts = set() if regressed else doubts | source.doubts()
    named = {*procedure.named, *source.gate_hits}
    if regressed and newly_hidden and not source.gate_hits:  # the sandbox may be the cause, not the agent
        regressed, named, doubts = False, set(), {Doubt.FILES_HIDDEN}
    if source.strict_procedure:  # whose evidence is of the trials as they were scored
        procedure = source.strict_procedure
    means, failures = procedure.mean_credits(), source.uncompared_failures()
    evidence = _evidence(source, procedure, means)
    listed = [
        *(it.task for it in evidence),
        *lineup.changed,
        *lineup.new,
        *lineup.unmeasured,
        *source.skipped,
    ]
    return GateResult(
        decision="regressed" if regressed else "inconclusive" if doubts else "pass",
        exit_code=ExitCode.FINDING if regressed else ExitCode.INCONCLUSIVE if doubts else ExitCode.DONE,
        regressions=[task for task in procedure.records if task in named],
        doubts=[doubt for doubt in Doubt if doubt in doubts],
        detectable_drop=procedure.drop_model().smallest_ruled_out(),
        min_drop=source.settings.min_drop,
        measures=procedure.measures(),
        replay=_replay(procedure) if source.settings.replay else None,
        general_drop=_general_drop(procedure, means.values()),
        evidence=evidence,
        titles=source.titles([*listed, *lineup.scored_differently]),
        proving_ratio=procedure.threshold,
        compared=len(procedure.records),
        unwatched=procedure.unwatched,
        skipped=source.skipped,
        changed=lineup.changed,
        new=lineup.new,
        dropped=lineup.dropped,
        unmeasured=lineup.unmeasured,
        scored_differently=lineup.scored_differently,
        scoring_changes=lineup.scoring_changes,
        uncompared_failures=failures,
        edited_and_failing=[task for task in failures if task in lineup.once_steady],
        uncompared_gate_hits=sorted(source.uncompared_gate_hits),
        judge_failures=source.judge_failures,
        max_trials=source.max_trials,
        newly_hidden=list(newly_hidden),
        agent=agent,
        baseline=baseline,
    )


def _general_drop(procedure: Procedure, means: Collection[tuple[float, float]]) -> GeneralDrop | None:
    if procedure.last_look is None:
        return None
    baseline, now = map(fmean, zip(*means, strict=True)) if means else (None, None)
    return GeneralDrop(
        proven=procedure.general_drop, p_value=procedure.last_look.p_value, baseline=baseline, now=now
    )


def _replay(procedure: Procedure) -> GateReplay:
    records = procedure.stale or procedure.records.values()
    free = [record for record in records if record.now and record.was_free and not record.errors]
    other = [record.task for record in free if not all(map(record.is_identical, range(len(record.now))))]
    changes = [round(fmean(it.now) - it.recorded, 9) for record in records for it in record.replays()]
    return GateReplay(
        identical=len(free) - len(other),
        other_result=other,
        recordings=len(changes),
        worse=sum(change < 0 for change in changes),
        better=sum(change > 0 for change in changes),
        checked_live=bool(procedure.stale) and not procedure.settings.replay,
    )


def _evidence(
    source: GateSource, procedure: Procedure, means: Mapping[str, tuple[float, float]]
) -> list[TaskEvidence]:
    found = []
    for task, record in procedure.records.items():
        standing = procedure.standings.get(task)
        finding: Finding
        if task in source.gate_hits:
            finding = "security_gate"
        elif standing and (standing.proven or standing.lost):
            finding = "broken" if standing.proven else "not_recovered"
            if source.strict_procedure and task not in source.procedure.named:
                finding = "unclear"
        elif procedure.general_drop:
            if task not in means or means[task][1] >= means[task][0]:
                continue
            finding = "fell"
        elif standing and record.fell_short:
            finding = "chance"
        else:
            continue
        now = TaskTally.from_credits(task, record.now, errors=record.errors, gated=source.gate_hits[task])
        found.append(
            TaskEvidence(
                task=task,
                finding=finding,
                baseline=source.lineup.compared[task],
                now=now,
                likelihood_ratio=standing.ratio if standing and standing.ratio else None,
            )
        )
    return sorted(found, key=lambda evidence: get_args(Finding).index(evidence.finding))
