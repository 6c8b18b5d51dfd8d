"""Runs many trials at once, retries what the policy retries, and stores each as it ends."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from agentgauge.model.budget import Budget
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.reason import Reason
from agentgauge.model.schedule import TrialRequest, TrialSource
from agentgauge.model.trial import Trial, TrialCancelled, TrialRecord
from agentgauge.store.writer import RunWriter
from agentgauge.support.pacing import offload
from agentgauge.trial.setup import Executor


class FixedRequests:
    """A fixed sequence of requests, less those that a resumed run has already stored."""

    def __init__(self, requests: Iterable[TrialRequest]) -> None:
        self._stored: set[tuple[str, int]] = set()
        self._started = False
        self._requests = (each for each in requests if (each.task.id, each.repeat) not in self._stored)

    def take(self) -> TrialRequest | None:
        self._started = True
        return next(self._requests, None)

    def report(self, trial: Trial) -> None:
        if not self._started:
            self._stored.add((trial.task, trial.repeat))


RETRY_WAITS_SEC = (0.25, 1.0)
MAX_FAULTS_IN_A_ROW = 10


@dataclass
class Scheduler:
    executor: Executor
    source: TrialSource
    writer: RunWriter
    concurrency: int
    on_trial: Callable[[Trial], None]
    budget: Budget | None = None
    replaying: bool = False  # a rescore: faults are stored ones, so never retry or stop
    attempts_before: dict[tuple[str, int], int] = field(default_factory=dict)  # of resumed trials

    def __post_init__(self) -> None:
        self._stop_reason: str | None = None
        self._stopped_early = False
        self._in_flight = 0
        self._faults_in_a_row = 0
        self._writing = asyncio.Lock()
        self._starting = asyncio.Lock()

    async def run(self) -> str | None:
        """Run every trial. Returns the reason if it stopped before starting them all."""
        try:
            async with asyncio.TaskGroup() as self._trials:
                self._start_trials()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return self._stop_reason if self._stopped_early else None

    def _start_trials(self) -> None:
        while (
            self._in_flight < self.concurrency and not self._stopped_early and (request := self.source.take())
        ):
            self._stop_reason = self._stop_reason or (self.budget.exhausted() if self.budget else None)
            if self._stop_reason:
                self._stopped_early = True
                return
            self._in_flight += 1
            self._trials.create_task(self._run_with_retries(request))

    async def _run_with_retries(self, request: TrialRequest) -> None:
        if earlier := self.attempts_before.pop((request.task.id, request.repeat), 0):
            request = replace(request, attempt=earlier + 1)
        # Stagger the starts, or trials run in lockstep and wait on each other.
        async with self._starting:
            await asyncio.sleep(0)
        record = await self._attempt(request)
        for wait in RETRY_WAITS_SEC:
            # A fault in the scoring, such as the judge's, must not give the agent a second chance.
            retried = POLICY[record.trial.failure].retried and record.remains.fault is not None
            if not retried or record.has_side_effects or self._stop_reason or self.replaying:
                break
            await asyncio.sleep(wait)
            record = await self._attempt(replace(request, attempt=record.trial.attempt + 1))
        trial = record.trial
        self._faults_in_a_row = self._faults_in_a_row + 1 if trial.failure is Failure.INFRA_ERROR else 0
        if self._faults_in_a_row >= MAX_FAULTS_IN_A_ROW and not self.replaying:
            self._stop(
                Reason(
                    "{limit} trials in a row met an infrastructure fault: {detail}",
                    limit=MAX_FAULTS_IN_A_ROW,
                    detail=trial.detail,
                )
            )
        self._in_flight -= 1
        self.source.report(trial)
        self.on_trial(trial)
        self._start_trials()

    async def _attempt(self, request: TrialRequest) -> TrialRecord:
        try:
            record = await self.executor.run(replace(request, budget=self.budget) if self.budget else request)
        except TrialCancelled as cancelled:
            async with self._writing:
                self.writer.add_cancelled(cancelled.spent)
            raise
        async with self._writing:
            await offload(lambda: self.writer.add(record, request.task), record.size, record.items)
        if self.budget:
            self.budget.charge(record.trial)
        if record.stops_run:
            self._stop(record.trial.detail)
            # Even with no trial left, since only a stop reason shows the server's last output in full.
            self._stopped_early |= record.trial.server is not None
        return record

    def _stop(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason
