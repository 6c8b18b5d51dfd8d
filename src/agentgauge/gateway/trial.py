"""What a gateway knows of one trial."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from typing import Protocol

from agentgauge.gateway.billing import Bill
from agentgauge.gateway.blame import FaultLedger
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.steps import StepCollector
from agentgauge.llm.prices import Prices
from agentgauge.model.connector import Pause
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.recording import Tape
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.trace import MAX_STEPS, MAX_TRACE_CHARS, Step, trace_too_long

_LAST_REPLIES_SEC = 2.0

Probe = Callable[[], Awaitable[TrialError | None]]


class Clock(Protocol):
    """The clock of the trial's rounds."""

    def paused(self) -> AbstractContextManager[Pause]: ...

    def refund(self, since: float) -> None:
        """The time since that moment of the event loop was not the agent's."""

    def abort(self, fault: TrialError) -> None:
        """End the round now."""


class TrialGateway:
    """One trial's keys, by provider, and what has passed under them."""

    def __init__(
        self,
        request: TrialRequest,
        providers: Iterable[str],
        clock: Clock,
        prices: Prices,
        tape: Tape | None = None,
    ) -> None:
        self.keys = {name: f"agk-{secrets.token_hex(20)}" for name in providers}
        self.clock, self.tape = clock, tape
        self.requests = 0
        self.steps = StepCollector()
        self.faults = FaultLedger()
        self.bill = Bill((request.task.id, request.repeat), prices, request.budget)
        self.ended_by: TrialError | None = None
        self.given_up = 0
        self.in_flight: set[asyncio.Task[object]] = set()
        self.waiting: dict[AgentRequest, Probe] = {}  # for a reply, when the agent last listened

    def abort(self, fault: TrialError) -> None:
        self.ended_by = self.ended_by or fault
        self.clock.abort(fault)

    def add_reply(self, steps: list[Step]) -> None:
        self.steps.add_reply(steps)
        if len(self.steps.steps) > MAX_STEPS or self.steps.chars > MAX_TRACE_CHARS:
            self.abort(trace_too_long())

    async def settle(self, ending: TrialError | None, *, last: bool) -> TrialError | None:
        """Let the round's last replies arrive, and say what ended it: `ending`, or a provider's fault."""
        probe = next(iter(self.waiting.values()), None)
        if self.in_flight:
            await asyncio.wait(self.in_flight, timeout=_LAST_REPLIES_SEC)
        if last and self.in_flight:
            for task in self.in_flight:
                task.cancel()
            await asyncio.wait(self.in_flight)
        if ending and ending.failure not in (Failure.AGENT_ERROR, Failure.TIMEOUT, Failure.INFRA_ERROR):
            return ending
        verdict = self.ended_by or self.faults.verdict(ending)
        # The agent's patience, or its time, ran out while the provider was silent.
        if verdict is ending and probe and (ending or not self.faults.has_reply):
            return await probe() or ending
        return verdict
