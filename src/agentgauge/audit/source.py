"""Feeds the examinations of many tasks to the ordinary runner."""

import itertools
import shutil
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentgauge.audit.attempts import with_solution, write_attempt
from agentgauge.audit.examination import Examination, Play, Steps
from agentgauge.audit.results import AuditReport, AuditSummary, Probe, ProbeResult, Status
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial, TrialRecord
from agentgauge.runner.setup import Executor


@dataclass
class _Open:
    """An examination that waits for trials."""

    examination: Examination
    steps: Steps
    folder: Path
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))
    records: dict[int, TrialRecord | None] = field(default_factory=dict)  # by `Trial.repeat`


class AuditSource:
    """A `TrialSource`, and an `Executor` around the real one: later probes build on whole records."""

    def __init__(
        self,
        tasks: Sequence[Task | BrokenTask],
        repeat: int,
        executor: Executor,
        folder: Path,
        on_task: Callable[[Sequence[ProbeResult]], None],
    ) -> None:
        self._examinations = [Examination(task, repeat) for task in tasks]
        self._waiting = enumerate(self._examinations)
        self._executor, self._folder, self._on_task = executor, folder, on_task
        self._open: dict[str, _Open] = {}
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
            index, examination = waiting
            begun = self._open[examination.task.id] = _Open(
                examination, examination.steps(), self._folder / str(index)
            )
            self._advance(begun, next(begun.steps, None))
        return self._requests.popleft() if self._requests else None

    def report(self, trial: Trial) -> None:
        self._trials += 1
        waiting = self._open[trial.task]
        waiting.records[trial.repeat] = self._last_records.pop((trial.task, trial.repeat))
        if all(waiting.records.values()):
            self._advance(waiting, self._resume(waiting))

    @staticmethod
    def _resume(waiting: _Open) -> list[Play] | None:
        records = list(filter(None, waiting.records.values()))
        waiting.records.clear()
        try:
            return waiting.steps.send(records)
        except StopIteration:
            return None

    def _advance(self, waiting: _Open, plays: list[Play] | None) -> None:
        while plays == []:
            plays = self._resume(waiting)
        if plays is None:
            del self._open[waiting.examination.task.id]
            shutil.rmtree(waiting.folder, ignore_errors=True)
            self._on_task(waiting.examination.results)
            return
        for task, attempt in plays:
            number = next(waiting.numbers)
            waiting.records[number] = None
            solution = write_attempt(attempt, task, waiting.folder / str(number))
            played = with_solution(task, solution) if attempt.base and attempt.base == task.solution else task
            self._requests.append(TrialRequest(played, number, solution=solution))

    def summarise(self, suite: str, stop_reason: str | None) -> AuditReport:
        results = [result for examination in self._examinations for result in examination.results]
        findings = [result for result in results if result.status is Status.FINDING]
        counts = Counter((result.probe, result.status) for result in results)
        summary = AuditSummary(
            tasks=len(self._examinations),
            trials=self._trials,
            findings=len(findings),
            tasks_with_findings=len({finding.task for finding in findings}),
            errors=sum(result.status is Status.ERROR for result in results),
            by_probe={probe: {status: counts[probe, status] for status in Status} for probe in Probe},
        )
        notes = [note for examination in self._examinations for note in examination.notes]
        return AuditReport(
            suite=suite,
            summary=summary,
            findings=findings,
            results=results,
            notes=notes,
            stop_reason=stop_reason,
        )
