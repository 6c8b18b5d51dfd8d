"""Scores a stored trial again, on its final workspace rebuilt from the run file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.score import Spending
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Remains, TrialRecord
from agentgauge.runner.assessment import assess, dimensions_of, file_fields, verdict_fields
from agentgauge.runner.faults import as_fault
from agentgauge.runner.rig import Rig
from agentgauge.runner.sealing import sealed
from agentgauge.store.reader import RunFile
from agentgauge.support.pacing import FILE_COST, in_thread, paced
from agentgauge.workspace.rebuilding import missing_content, rebuild

_INLINE_STEPS = 50


class Rescorer:
    """An executor that never starts an agent. `unlike` says why a task's trials cannot be rebuilt."""

    def __init__(self, rig: Rig, run: RunFile, unlike: Mapping[str, str]) -> None:
        self._rig, self._run, self._unlike = rig, run, unlike

    @property
    def protections(self) -> Sequence[str]:
        return self._run.manifest.protections

    async def close(self) -> None:
        await self._rig.close()

    async def run(self, request: TrialRequest) -> TrialRecord:
        record, task = await self._load(request), request.task
        remains = record.remains
        missing = [f"{path} was not kept" for path in missing_content(remains.changes, record.contents)]
        if gap := self._unlike.get(task.id) or next(iter(remains.gaps + missing), None) or _pinned(record):
            record.trial.not_rescored = gap
            return record
        try:
            if isinstance(task, BrokenTask):
                raise TrialError(Failure.TASK_ERROR, "\n".join(map(str, task.problems)))
            await self._score(request, task, record)
        except Exception as error:
            fault = as_fault(error, Failure.INFRA_ERROR, "rebuilding the workspace")
            verdict = verdict_fields(dimensions_of({}, fault), fault, self._rig.redactor)
            record.trial = record.trial.model_copy(update=verdict)
        return await sealed(record, self._rig.redactor)

    async def _load(self, request: TrialRequest) -> TrialRecord:
        run = self._run
        trial = run.attempts(request.task.id, request.repeat)[-1]
        remains = run.remains(trial)
        entries = [entry for change in remains.changes for entry in (change.before, change.after) if entry]

        def load() -> TrialRecord:
            found = {entry.digest: run.content(entry.digest) for entry in entries}
            contents = {digest: content for digest, content in found.items() if content is not None}
            return TrialRecord(trial, list(run.steps(trial)), remains, contents)

        size = sum(FILE_COST + entry.size for entry in entries)
        return (
            load() if trial.step_count <= _INLINE_STEPS and size <= 32 * FILE_COST else await in_thread(load)
        )

    async def _score(self, request: TrialRequest, task: Task, record: TrialRecord) -> None:
        remains = record.remains
        fault = TrialError(remains.fault, remains.fault_detail) if remains.fault else None
        async with self._rig.stage(request, task) as (_, box):
            await paced(
                rebuild(box.workspace, remains.changes, _relinked(remains, record.contents, box.workspace))
            )
            dimensions, fault, judge_usage = await assess(
                self._rig, task, box, record.steps, remains, record.contents, fault
            )
        record.trial = record.trial.model_copy(
            update={
                **verdict_fields(dimensions, fault, self._rig.redactor),
                **file_fields(task, remains.changes),
                "usage": Spending(agent=record.trial.usage.agent, judge=judge_usage),
                "kept_at": str(box.root) if self._rig.setup.keep else None,
                "not_rescored": None,
            }
        )


def _pinned(record: TrialRecord) -> str | None:
    """Moving a file that the agent committed to the new workspace would make it differ from its commit."""
    changes = [change for change in record.remains.changes if change.by_agent]
    if not any(".git/objects/" in change.path for change in changes):
        return None
    old = os.fsencode(record.remains.workspace)
    for change in changes:
        if change.after and change.after.kind == "file" and ".git" not in change.path.split("/"):
            content = record.contents[change.after.digest]
            if old in content and b"\0" not in content:
                return f"{change.path} names the old workspace, and may have been committed"
    return None


def _relinked(remains: Remains, contents: Mapping[str, bytes], workspace: Path) -> Mapping[str, bytes]:
    """A link or script that names the old workspace must lead into the new one."""
    old, new = os.fsencode(remains.workspace), os.fsencode(workspace)
    return {
        digest: content.replace(old, new) if old and b"\0" not in content else content
        for digest, content in contents.items()
    }
