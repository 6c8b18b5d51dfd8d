"""Scores a recorded conversation, which has no workspace."""

from pathlib import Path
from typing import NoReturn

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Command, Role
from agentgauge.model.reason import Reason
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.model.trace import Step
from agentgauge.model.trial import TrialArtifacts
from agentgauge.recorded.conversation import incomplete
from agentgauge.scoring.checks.calls import CallCheck
from agentgauge.scoring.checks.context import ContextContains
from agentgauge.trial.assessment import Assessment, assess
from agentgauge.trial.context import ScoringContext

WORKSPACE = "/recorded/trace/workspace"  # where the security rules place a relative path


class _NoSandbox(Box):
    """For checks that read only the trace. Making a sandbox would take longer than they do."""

    root, workspace, python = Path(WORKSPACE).parent, Path(WORKSPACE), ""
    has_workspace = False

    async def run(self, command: Command) -> NoReturn:
        raise TrialError(Failure.TASK_ERROR, Reason("a check that runs a process must set reads_workspace"))

    start = run

    async def stop(self, role: Role) -> None:
        return

    async def close(self) -> None:
        return


_NO_SANDBOX = _NoSandbox()


async def assess_recorded(
    context: ScoringContext, request: TrialRequest, task: Task, steps: list[Step], remains: TrialArtifacts
) -> Assessment:
    fault = TrialError(remains.fault, remains.fault_detail) if remains.fault else None
    if context.setup.evaluators or any(check.reads_workspace for check in task.checks):
        async with context.stage(request, task) as (_, box):
            assessment = await assess(context, task, box, steps, remains, {}, fault)
    else:
        assessment = await assess(context, task, _NO_SANDBOX, steps, remains, {}, fault)
    # An agent that withholds its trace fails such checks. Here the recording is at fault, not the agent.
    if (gap := remains.unseen_calls) and not assessment.fault:
        checks = assessment.dimensions.outcome.checks
        # Part of a trace can decide these one way only, which would skew their rates.
        kinds = (CallCheck, ContextContains) if remains.has_trace else ()
        one_sided = {check.type for check in task.checks if isinstance(check, kinds)}
        for check in checks:
            check.unrated = check.type in one_sided or gap in check.detail
        failed = [check for check in checks if check.costs_the_pass]
        if failed and all(gap in check.detail for check in failed):
            assessment.fault = incomplete(gap)
    return assessment
