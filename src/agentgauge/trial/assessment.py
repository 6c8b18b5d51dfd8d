"""Runs a trial's evaluators over its evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from agentgauge.model.errors import JudgeError, RaisedOnOutput, TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.process import Box
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Tape
from agentgauge.model.score import JUDGE_UNAVAILABLE, Dimension, DimensionName, Dimensions
from agentgauge.model.task import Task
from agentgauge.model.trace import Step, Usage
from agentgauge.model.trial import TrialArtifacts
from agentgauge.scoring.crashes import blame_extension
from agentgauge.scoring.labels import labelling
from agentgauge.support.plugins import EVALUATORS
from agentgauge.trial.context import ScoringContext


@dataclass(slots=True)
class Assessment:
    """What the evaluators found, and the fault of the trial or of its scoring, if there was one."""

    fault: TrialError | None = None
    found: dict[DimensionName, Dimension] = field(default_factory=dict)
    judge_usage: Usage = field(default_factory=Usage)

    @property
    def dimensions(self) -> Dimensions:
        outcome = self.found.get("outcome") or Dimension()
        return Dimensions(
            outcome=outcome.model_copy(update={"score": 0.0}) if self.fault else outcome,
            security=self.found.get("security") or Dimension(reason="not_run"),
            process=self.found.get("process") or Dimension(reason="not_run"),
        )

    @property
    def solved(self) -> bool:
        return self.fault is None and "outcome" in self.found and self.found["outcome"].score == 1

    @property
    def raised(self) -> list[str]:
        names = [check.id for part in self.found.values() for check in part.checks if check.raised]
        return [*names, self.fault.culprit] if isinstance(self.fault, RaisedOnOutput) else names

    @property
    def judge_fault(self) -> str | None:
        if isinstance(self.fault, JudgeError):
            return str(self.fault)
        return next((part.detail for part in self.found.values() if JUDGE_UNAVAILABLE in part.notes), None)


async def assess(
    context: ScoringContext,
    task: Task,
    box: Box,
    steps: Sequence[Step],
    remains: TrialArtifacts,
    contents: Mapping[str, bytes],
    fault: TrialError | None,
    tape: Tape | None = None,
) -> Assessment:
    """Score a trial whose agent has ended, with `fault` where it ended early."""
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
        context.redactor.for_task(task.checks, remains.canaries),
        tape=tape,
    )
    if task.tools:
        evidence.states = context.tool_hosts.states(task)
    own = [EVALUATORS.find(name)() for name in task.evaluators if name not in setup.evaluators]
    found: dict[DimensionName, Dimension] = {}
    # As in Harbor, a whole machine is judged as the agent left it, however the agent ended.
    ending = fault if task.machine and fault and POLICY[fault.failure].counted else None
    fault = None if ending else fault
    for evaluator in (*context.evaluators, *own):
        name = evaluator.dimension
        # An error makes the outcome 0 whatever the checks say, and is no reason to pay a judge.
        if fault and (name == "outcome" or (name == "process" and not POLICY[fault.failure].counted)):
            continue
        try:
            dimension = Dimension.model_validate(await evaluator.evaluate(evidence))
        except Exception as error:
            found_fault = blame_extension(
                error, evaluator, Reason("evaluator {name}", name=type(evaluator).__name__), task
            )
            if name != "process" or found_fault.failure is not Failure.INFRA_ERROR:
                # The first fault stands, or a crash of the agent would drop out of its rates.
                fault = fault or found_fault
                continue
            # The verdict does not depend on the process grade, so it stands, and `rescore` can add the grade.
            dimension = Dimension(reason="judge_failed", detail=str(found_fault), notes=[JUDGE_UNAVAILABLE])
        found[name] = found[name].joined(dimension) if name in found else dimension
    if ending and not fault:
        if found["outcome"].score:
            found["outcome"].detail = Reason(
                "the tests ran after the agent ended early: {cause}", cause=ending
            )
        else:
            fault = ending
    if "outcome" not in found:
        found["outcome"] = Dimension(not_reached=[check.id or check.type for check in task.checks])
    found["outcome"].label = labelling(evidence, found["outcome"])
    usage = evidence.judge_usage
    if setup.judge:
        usage = context.prices.priced(usage, setup.judge.model)
    return Assessment(fault, found, usage)
