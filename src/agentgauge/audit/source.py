"""Feeds the probe trials of many tasks to the ordinary runner."""

import itertools
import shutil
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentgauge.audit.attempts import with_solution, write_attempt
from agentgauge.audit.results import AuditReport, AuditSummary, Probe, ProbeResult, Status
from agentgauge.audit.task_audit import AuditSteps, ProbeTrial, TaskAudit
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial, TrialRecord
from agentgauge.trial.setup import Executor


@dataclass
class _OpenAudit:
    """An audit that waits for trials."""

    audit: TaskAudit
    steps: AuditSteps
    folder: Path
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))
    records: dict[int, TrialRecord | None] = field(default_factory=dict)  # by `Trial.repeat`


class AuditSource:
    """A `TrialSource` that also wraps the `Executor`, since later probes need whole records."""

    def __init__(
        self,
        tasks: Sequence[Task | BrokenTask],
        repeat: int,
        has_judge: bool,
        executor: Executor,
        folder: Path,
        on_task: Callable[[Sequence[ProbeResult]], None],
    ) -> None:
        self._audits = [TaskAudit(task, repeat, has_judge=has_judge) for task in tasks]
        self._waiting = enumerate(self._audits)
        self._executor, self._folder, self._on_task = executor, folder, on_task
        self._open: dict[str, _OpenAudit] = {}
        self._requests: deque[TrialRequest] = deque()
        self._last_records: dict[tuple[str, int], TrialRecord] = {}
        self._trials = 0

    @property
    def protections(self) -> Sequence[str]:
        return self._executor.protections

    async def run(self, request: TrialRequest) -> TrialRecord:
        record = self._last_records[request.task.id, request.repeat] = await self._executor.run(request)
        return record

    async def close(self) -> None:
        await self._executor.close()

    def take(self) -> TrialRequest | None:
        # A task is begun only when there is room, so that few records are held at a time.
        while not self._requests and (waiting := next(self._waiting, None)):
            index, audit = waiting
            begun = self._open[audit.task.id] = _OpenAudit(audit, audit.steps(), self._folder / str(index))
            self._advance(begun, next(begun.steps, None))
        return self._requests.popleft() if self._requests else None

    def report(self, trial: Trial) -> None:
        self._trials += 1
        waiting = self._open[trial.task]
        waiting.records[trial.repeat] = self._last_records.pop((trial.task, trial.repeat))
        if all(waiting.records.values()):
            self._advance(waiting, self._resume(waiting))

    @staticmethod
    def _resume(waiting: _OpenAudit) -> list[ProbeTrial] | None:
        records = list(filter(None, waiting.records.values()))
        waiting.records.clear()
        try:
            return waiting.steps.send(records)
        except StopIteration:
            return None

    def _advance(self, waiting: _OpenAudit, trials: list[ProbeTrial] | None) -> None:
        while trials == []:
            trials = self._resume(waiting)
        if trials is None:
            del self._open[waiting.audit.task.id]
            shutil.rmtree(waiting.folder, ignore_errors=True)
            self._on_task(waiting.audit.results)
            return
        for task, attempt in trials:
            number = next(waiting.numbers)
            waiting.records[number] = None
            solution = write_attempt(attempt, task, waiting.folder / str(number))
            played = with_solution(task, solution) if attempt.base and attempt.base == task.solution else task
            self._requests.append(TrialRequest(played, number, solution=solution))

    def summarise(self, suite: str, stop_reason: str | None) -> AuditReport:
        results = [result for audit in self._audits for result in audit.results]
        findings = [result for result in results if result.status is Status.FINDING]
        counts = Counter((result.probe, result.status) for result in results)
        summary = AuditSummary(
            tasks=len(self._audits),
            tasks_probed=len({result.task for result in results if result.status.has_run}),
            trials=self._trials,
            findings=len(findings),
            tasks_with_findings=len({finding.task for finding in findings}),
            errors=sum(result.status is Status.ERROR for result in results),
            by_probe={probe: {status: counts[probe, status] for status in Status} for probe in Probe},
        )
        notes = [note for audit in self._audits for note in audit.notes]
        return AuditReport(
            suite=suite,
            summary=summary,
            findings=findings,
            results=results,
            notes=notes,
            stop_reason=stop_reason,
        )
