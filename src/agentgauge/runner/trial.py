"""One trial, from a request to a record."""

import time
from collections.abc import Sequence
from typing import Any

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Role
from agentgauge.model.redaction import Redactor
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.score import Spending
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial, TrialArtifacts, TrialRecord
from agentgauge.runner.assessment import assess, dimensions_of, file_fields, verdict_fields
from agentgauge.runner.context import RunContext
from agentgauge.runner.conversation import Conversation
from agentgauge.runner.faults import as_fault, full_disk
from agentgauge.runner.redaction import redact
from agentgauge.runner.setup import RunSetup
from agentgauge.sandbox.workspace.tracking import Workspace
from agentgauge.support.plugins import CONNECTORS


def _identity(request: TrialRequest, started_at: float) -> dict[str, Any]:
    return {
        "task": request.task.id,
        "repeat": request.repeat,
        "attempt": request.attempt,
        "extra": request.extra,
        "started_at": started_at,
        "total_seconds": time.time() - started_at,
    }


def unplayed(request: TrialRequest, fault: TrialError, redactor: Redactor) -> TrialRecord:
    """The record of a trial that left no evidence."""
    verdict = verdict_fields(dimensions_of({}, fault), fault, redactor)
    trial = Trial(**_identity(request, time.time()), **verdict, seconds=0)
    return TrialRecord(
        trial, remains=TrialArtifacts(fault=fault.failure, fault_detail=str(fault)), stops_run=fault.stops_run
    )


class LocalExecutor:
    """Runs trials in this process. Raises `UsageError` where the agent, judge or sandbox cannot be used."""

    def __init__(self, setup: RunSetup, run_id: str) -> None:
        self.connector = CONNECTORS.find(setup.agent.connector)(setup.agent)
        self.context = RunContext(setup, run_id)

    @property
    def protections(self) -> Sequence[str]:
        return self.context.sandbox.protections

    async def close(self) -> None:
        await self.connector.close()
        await self.context.close()

    async def run(self, request: TrialRequest) -> TrialRecord:
        task, started_at = request.task, time.time()
        try:
            if isinstance(task, BrokenTask):
                raise TrialError(Failure.TASK_ERROR, "\n".join(map(str, task.problems)))
            async with self.context.stage(request, task) as (workspace, box):
                record = await self._play(request, task, workspace, box, started_at)
        except Exception as error:
            record = unplayed(
                request, as_fault(error, Failure.INFRA_ERROR, "the sandbox"), self.context.redactor
            )
        return await redact(record, self.context.redactor)

    async def _play(
        self, request: TrialRequest, task: Task, workspace: Workspace, box: Box, started_at: float
    ) -> TrialRecord:
        conversation = Conversation(self.context, self.connector, request, task, workspace, box)
        remains = conversation.remains
        try:
            fault = await _until_the_agent_has_ended(conversation, workspace, box)
            if fault:
                remains.fault, remains.fault_detail = fault.failure, str(fault)
            dimensions, fault, judge_usage = await assess(
                self.context, task, box, conversation.steps, remains, workspace.contents, fault
            )
            late_fault = (
                None
                if dimensions.outcome.score == 1
                else full_disk(self.context.folder, remains.stderr + str(fault))
            )
        finally:
            hook_fault = await _clean_up(conversation)
        if late_fault := late_fault or (None if fault else hook_fault):
            fault, dimensions.outcome.score = late_fault, 0.0
            remains.fault, remains.fault_detail = fault.failure, str(fault)
        trial = Trial(
            **_identity(request, started_at),
            **verdict_fields(dimensions, fault, self.context.redactor),
            **file_fields(task, remains.changes),
            seconds=conversation.seconds,
            step_count=len(conversation.steps),
            usage=Spending(agent=conversation.usage, judge=judge_usage),
            kept_at=str(box.root) if self.context.setup.keep else None,
        )
        return TrialRecord(
            trial, conversation.steps, remains, workspace.contents, stops_run=bool(fault and fault.stops_run)
        )


async def _until_the_agent_has_ended(
    conversation: Conversation, workspace: Workspace, box: Box
) -> TrialError | None:
    fault = None
    try:
        await conversation.run()
    except TrialError as error:
        fault = error
    await box.stop(Role.AGENT)
    try:
        conversation.remains.changes = await workspace.changes()
    except Exception as error:
        # Whatever makes a workspace unreadable was put there by the agent.
        fault = fault or as_fault(error, Failure.AGENT_ERROR, "the workspace cannot be read")
        workspace.contents.clear()
    return fault


async def _clean_up(conversation: Conversation) -> TrialError | None:
    try:
        await conversation.clean_up()
    except TrialError as fault:
        return fault
    return None
