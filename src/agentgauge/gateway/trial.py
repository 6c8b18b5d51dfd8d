"""What a gateway knows of one trial."""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from agentgauge.gateway.billing import Bill
from agentgauge.gateway.blame import FaultLedger
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.steps import StepCollector
from agentgauge.gateway.upstream import Probe
from agentgauge.llm.prices import Prices
from agentgauge.model.budget import TrialBudget
from agentgauge.model.connector import Pause
from agentgauge.model.errors import ClaimedOutage, TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.injection import Injector
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Tape
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.trace import MAX_STEPS, MAX_TRACE_CHARS, Step, trace_too_long

_LAST_REPLIES_SEC = 2.0


class Clock(Protocol):
    """The clock of the trial's rounds."""

    def paused(self) -> AbstractContextManager[Pause]: ...

    def refund(self, since: float) -> None:
        """The time since that moment of the event loop was not the agent's."""

    def abort(self, fault: TrialError) -> None:
        """End the round now."""


def new_keys(providers: Iterable[str]) -> dict[str, str]:
    return {name: f"agk-{secrets.token_hex(20)}" for name in providers}


@dataclass(slots=True)
class OpenRequest:
    probe: Probe | None  # None where its provider's silence cannot be tested, or no longer matters
    has_hung_up: Callable[[], bool]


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
        self.keys = new_keys(providers)
        self.clock, self.tape = clock, tape
        self.injector: Injector | None = None
        self.requests = 0
        self.steps = StepCollector()
        self.faults = FaultLedger()
        self.bill = Bill(prices, TrialBudget(request.budget, (request.task.id, request.repeat)))
        self.models: set[str] = set()  # that answered
        self.unseen: str | None = None  # why the steps may lack a call
        self.reply_ids: set[str] = set()
        self.in_background: dict[str, AgentRequest] = {}  # by the id of the reply that is not fetched yet
        self.ended_by: TrialError | None = None
        self.given_up = 0
        self.in_flight: set[asyncio.Task[object]] = set()
        self.open_requests: dict[AgentRequest, OpenRequest] = {}  # not free, and not answered to the end

    def abort(self, fault: TrialError) -> None:
        self.ended_by = self.ended_by or fault
        self.clock.abort(fault)

    def conclude(self, request: AgentRequest) -> None:
        self.open_requests.pop(request, None)

    def answered(self, request: AgentRequest) -> None:
        """The reply makes up for any earlier try at the same request."""
        if replaced := self.faults.answered(request):
            self.steps.withdraw(replaced)
        for earlier, entry in self.open_requests.items():
            if entry.probe and entry.has_hung_up() and request.covers(earlier.subject):
                entry.probe = None

    def _probe(self) -> Probe | None:
        return next((entry.probe for entry in self.open_requests.values() if entry.probe), None)

    def unread(self, request: AgentRequest, cause: str, *, paid: bool) -> None:
        """What the gateway cannot read may hold a call, and may have cost anything."""
        self.unseen = self.unseen or cause
        self.bill.charge_unknown(request, cause, paid=paid)

    def add_reply(self, steps: list[Step]) -> None:
        self.steps.add_reply(steps)
        if len(self.steps.steps) > MAX_STEPS or self.steps.chars > MAX_TRACE_CHARS:
            self.abort(trace_too_long())

    async def last_replies(self) -> None:
        """Wait briefly for the replies that are on their way, which are paid for."""
        if self.in_flight:
            await asyncio.wait(self.in_flight, timeout=_LAST_REPLIES_SEC)

    async def settle(self, ending: TrialError | None, *, last: bool) -> TrialError | None:
        """Let the round's last replies arrive, and say what ended it: `ending`, or a provider's fault."""
        probe = self._probe()
        await self.last_replies()
        if last and self.in_flight:
            for task in self.in_flight:
                task.cancel()
            await asyncio.wait(self.in_flight)
        if not ending:  # a reply that came in the meantime shows that the provider works
            probe = self._probe() if last else None
        verdict = await self._verdict(ending, probe)
        if last:
            self._close_bill(provider_failed=verdict is not None and verdict.failure is Failure.INFRA_ERROR)
        return verdict

    async def _verdict(self, ending: TrialError | None, probe: Probe | None) -> TrialError | None:
        if isinstance(ending, ClaimedOutage):
            doubt = Reason("the gateway saw no fault, yet {claim}", claim=ending)
            ending = TrialError(Failure.AGENT_ERROR, doubt)
        if ending and ending.failure not in (Failure.AGENT_ERROR, Failure.TIMEOUT, Failure.INFRA_ERROR):
            return ending
        verdict = self.ended_by or self.faults.verdict(ending)
        # The agent's patience, or its time, ran out while the provider was silent.
        if verdict is ending and probe:
            return await probe() or ending
        return verdict

    def _close_bill(self, *, provider_failed: bool) -> None:
        for request in self.in_background.values():
            self.unseen = self.unseen or Reason("the reply to {request} was never fetched", request=request)
        for request in (*self.in_background.values(), *(() if provider_failed else self.open_requests)):
            self.bill.charge_cut(request, Reason("the agent did not wait for the end of a reply"))
