"""Starts a copy of the server. Its model requests until it is ready belong to the run, not to a trial."""

import asyncio

from agentgauge.gateway.trial import TrialGateway
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trial import ServerReport, TrialRecord
from agentgauge.sandbox.tunnel import accepts
from agentgauge.trial.clock import RoundClock
from agentgauge.trial.context import RunContext
from agentgauge.trial.servers.advice import not_ready
from agentgauge.trial.servers.copy import ServerCopy
from agentgauge.trial.servers.pool import ServerPool
from agentgauge.trial.services import TrialScope

_QUIET_SEC = 0.1


class StartUp:
    def __init__(self, context: RunContext, pool: ServerPool, copy: ServerCopy, scope: TrialScope) -> None:
        self._context, self._pool, self._copy, self._scope = context, pool, copy, scope
        self._clock = RoundClock(pool.settings.start_timeout_sec)
        self._seconds = 0.0
        self._requests = TrialGateway(scope.request, copy.keys, self._clock, context.prices, None)
        self._requests.keys = copy.keys

    async def run(self) -> None:
        """Raises `TrialError`, which is never the agent's failure."""
        copy, gateway = self._copy, self._context.gateway
        if await accepts(copy.port):  # or the trials would test whatever that is
            message = Reason("port {port} is in use; stop the program that listens on it", port=copy.port)
            raise self._pool.failed_to_start(copy, message)
        if gateway:
            gateway.admit(self._requests)
        copy.launch(self._scope.env, self._scope.placeholders)
        failure = None
        try:
            if not await self._wait():
                root = self._context.setup.agent.project_root
                failure = TrialError(Failure.AGENT_ERROR, not_ready(copy, root, self._clock.seconds))
        finally:
            if gateway:
                gateway.revoke(self._requests)
        fault = await self._requests.settle(failure, last=True)
        if fault and fault.failure in (
            Failure.INFRA_ERROR,
            Failure.DIVERGED,
        ):  # the provider's, or the budget's
            fault.args = (Reason("as the server started: {fault}", fault=fault),)
            raise fault
        if fault:
            raise self._pool.failed_to_start(copy, str(fault))
        self._pool.started(copy)

    async def _wait(self) -> bool:
        requests, seen = self._requests, -1
        try:
            async with self._clock.timeout:
                self._clock.restart()
                if not await self._copy.wait_until_ready():
                    return False
                # Some servers open their port first, and embed their index in the background.
                while self._context.gateway and (requests.in_flight or requests.requests != seen):
                    seen = requests.requests
                    await asyncio.sleep(_QUIET_SEC)
                return True
        except TimeoutError:
            return False
        finally:
            self._seconds = self._clock.stop()

    def keep_in(self, record: TrialRecord, report: ServerReport) -> None:
        report.start_seconds, report.usage = self._seconds, self._requests.bill.total
