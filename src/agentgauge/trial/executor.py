"""One trial, from a request to a record."""

import asyncio
import errno
import os
import time
from collections.abc import Sequence
from pathlib import Path

from agentgauge.model.errors import TrialError, as_fault
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.process import Box, Role
from agentgauge.model.reason import Reason
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import TrialCancelled, TrialRecord
from agentgauge.sandbox.workspace.tracking import Workspace
from agentgauge.support.plugins import CONNECTORS
from agentgauge.trial.assessment import assess
from agentgauge.trial.context import RunContext
from agentgauge.trial.conversation import Conversation
from agentgauge.trial.records import Effort, build_trial, unplayed
from agentgauge.trial.redaction import redact
from agentgauge.trial.setup import RunSetup

_FULL_BYTES = 1 << 20
_NEARLY_FULL_BYTES = 256 << 20


class LocalExecutor:
    """Runs trials in this process. Raises `UsageError` where the agent, judge or sandbox cannot be used."""

    def __init__(self, setup: RunSetup, run_id: str) -> None:
        self.connector = CONNECTORS.find(setup.agent.connector)(setup.agent)
        self.context = RunContext(setup, run_id, self.connector.address)

    @property
    def protections(self) -> Sequence[str]:
        return self.context.sandbox.protections

    async def close(self) -> None:
        await self.connector.close()
        await self.context.close()

    async def run(self, request: TrialRequest) -> TrialRecord:
        task, started_at, redactor = request.task, time.time(), self.context.redactor
        if isinstance(task, BrokenTask):
            fault = TrialError(Failure.TASK_ERROR, "\n".join(map(str, task.problems)))
            return await redact(unplayed(request, fault, redactor), redactor)
        record = None
        try:
            async with self.context.stage(request, task) as (workspace, box):
                record = await self._play(request, task, workspace, box, started_at)
        except Exception as error:
            # A verdict stands even where its sandbox cannot be cleared away.
            record = record or unplayed(
                request, as_fault(error, Failure.INFRA_ERROR, Reason("the sandbox")), redactor
            )
        return await redact(record, redactor.for_task(task.checks, record.remains.canaries))

    async def _play(
        self, request: TrialRequest, task: Task, workspace: Workspace, box: Box, started_at: float
    ) -> TrialRecord:
        context = self.context
        conversation = Conversation(context, self.connector, request, task, workspace, box)
        remains, recorder = conversation.remains, conversation.recorder
        try:
            fault = await _until_the_agent_has_ended(conversation, workspace, box)
            assessment = await assess(
                context,
                task,
                box,
                recorder.steps,
                remains,
                workspace.contents,
                fault,
                conversation.taping.tape,
            )
            output = remains.stderr + str(assessment.fault)
            disk_fault = None if assessment.solved else _full_disk(context.folder, output)
        except asyncio.CancelledError:
            if spent := await conversation.spent_until_cancelled():
                raise TrialCancelled(spent) from None
            raise
        finally:
            stop_fault = await conversation.stop_services()
        if disk_fault:
            fault = assessment.fault = disk_fault
        elif (
            stop_fault
            and not assessment.fault
            and (assessment.solved or not POLICY[stop_fault.failure].counted)
        ):
            fault = assessment.fault = stop_fault
        if fault:
            remains.fault, remains.fault_detail = fault.failure, str(fault)
        effort = Effort(
            started_at,
            time.time() - started_at,
            conversation.seconds,
            len(recorder.steps),
            recorder.usage,
            conversation.user_usage,
        )
        kept_at = str(box.root) if context.setup.keep else None
        trial = build_trial(request, effort, assessment, remains.changes, context.redactor, kept_at)
        trial.notes = conversation.notes(failed=trial.failure is not None)
        stops_run = bool(assessment.fault and assessment.fault.stops_run)
        record = TrialRecord(trial, recorder.steps, remains, workspace.contents, stops_run)
        record.has_side_effects = bool(conversation.proxy and conversation.proxy.has_side_effects)
        conversation.taping.keep_in(record, self.connector.provider)
        if conversation.server:
            conversation.server.keep_in(record)
        return record


async def _until_the_agent_has_ended(
    conversation: Conversation, workspace: Workspace, box: Box
) -> TrialError | None:
    fault = None
    try:
        await conversation.run()
    except TrialError as error:
        fault = error
        # A thread or a service that was cut off may still be writing there.
        workspace.layout.is_reusable &= error.failure is not Failure.TIMEOUT
    await box.stop(Role.AGENT)
    try:
        conversation.remains.changes = await workspace.changes()
    except Exception as error:
        # Whatever makes a workspace unreadable was put there by the agent.
        fault = fault or as_fault(error, Failure.AGENT_ERROR, Reason("the workspace cannot be read"))
        workspace.contents.clear()
    return fault


def _full_disk(folder: Path, output: str) -> TrialError | None:
    """The fault of a full disk, for which an agent that could not write is not to blame."""
    status = os.statvfs(folder)
    free = status.f_frsize * (status.f_bavail if os.geteuid() else status.f_bfree)
    needed = _NEARLY_FULL_BYTES if os.strerror(errno.ENOSPC) in output else _FULL_BYTES
    if (status.f_blocks and free < needed) or (status.f_files and not status.f_favail):
        return TrialError(
            Failure.INFRA_ERROR, Reason("the disk that holds {folder} is full", folder=folder), stops_run=True
        )
    return None
