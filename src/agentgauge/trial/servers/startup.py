"""Starts a copy of the server. Its model requests until it is ready belong to the run, not to a trial."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from agentgauge.gateway.trial import TrialGateway
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Recording, Variation
from agentgauge.model.replay import TrialReplay
from agentgauge.model.trial import ServerReport, TrialRecord
from agentgauge.replay.tape import RecordingTape, ReplayingTape
from agentgauge.sandbox.tunnel import accepts
from agentgauge.trial.clock import RoundClock
from agentgauge.trial.context import RunContext
from agentgauge.trial.servers.advice import not_ready
from agentgauge.trial.servers.copy import ServerCopy
from agentgauge.trial.servers.pool import ServerPool
from agentgauge.trial.services import TrialScope

if TYPE_CHECKING:
    from agentgauge.replay.player import Player

_QUIET_SEC = 0.1


class StartUp:
    def __init__(self, context: RunContext, pool: ServerPool, copy: ServerCopy, scope: TrialScope) -> None:
        self._context, self._pool, self._copy, self._scope = context, pool, copy, scope
        self._clock = RoundClock(pool.settings.start_timeout_sec)
        self._seconds = 0.0
        self._tape = RecordingTape()
        if pool.recorded:
            self._tape = ReplayingTape(pool.recorded, self._player, self._clock, context.patience)
        self._requests = TrialGateway(scope.request, copy.keys, self._clock, context.prices, self._tape)
        self._requests.keys = copy.keys

    @property
    def _values(self) -> dict[str, str]:
        """Those that differ between copies."""
        return {name: self._scope.placeholders[name] for name in ("server_url", "server_folder")}

    def _player(self) -> "Player":
        from agentgauge.replay.noise import Noise  # a run that only records starts sooner without these
        from agentgauge.replay.player import Player

        earlier = (self._pool.recorded and self._pool.recorded.recording) or Recording()
        volatile = self._context.setup.agent.volatile
        noise = Noise(earlier, Variation(), self._values, self._tape.began_at, volatile)
        return Player(earlier, noise, self._context.redactor.json)

    async def run(self) -> None:
        """Raises `TrialError`, which is never the agent's failure."""
        copy, gateway = self._copy, self._context.gateway
        if await accepts(copy.port):  # or the trials would test whatever that is
            message = Reason("port {port} is in use; stop the program that listens on it", port=copy.port)
            raise self._pool.failed_to_start(copy, message)
        if gateway:
            gateway.admit(self._requests)
        copy.launch(self._scope.env, self._scope.placeholders)
        failure, proxy = None, self._scope.link.proxy
        try:
            async with proxy.starting_server(self._tape, self._clock) if proxy else contextlib.nullcontext():
                is_ready = await self._wait()
            if not is_ready:
                root = self._context.setup.agent.project_root
                failure = TrialError(Failure.AGENT_ERROR, not_ready(copy, root, self._clock.seconds))
        finally:
            if gateway:
                gateway.revoke(self._requests)
        fault = await self._requests.settle(failure, last=True)
        if isinstance(self._tape, ReplayingTape) and self._tape.fault:
            fault = self._tape.fault
        if fault and fault.failure in (
            Failure.INFRA_ERROR,
            Failure.DIVERGED,
        ):  # the provider's, or the budget's
            message = Reason("as the server started: {fault}", fault=fault)
            # Offline, every other copy would diverge too.
            raise TrialError(
                fault.failure, message, stops_run=fault.stops_run or fault.failure is Failure.DIVERGED
            )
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
        tape = self._tape
        report.start_seconds, report.usage = self._seconds, self._requests.bill.total
        tape.finish(self._values, None)
        if self._copy.is_ready and tape.recording.exchanges:
            record.start_up = tape.recording
        if isinstance(tape, ReplayingTape):
            report.replay = TrialReplay(
                replayed_requests=tape.replayed_requests,
                live_requests=tape.live_requests,
                replayed_http=tape.replayed_http,
                live_http=tape.live_http,
                divergence=tape.divergence,
                saved_usd=sum(usage.cost_usd or 0.0 for _, usage in tape.savings),
            )
            if tape.divergence and tape.divergence.reason == "not_continued":
                self._pool.start_live()
