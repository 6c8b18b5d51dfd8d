"""The tape of one trial: it records the model's requests, and answers them from an earlier trial's."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Asker, Exchange, HttpReply, Recording, Request
from agentgauge.model.replay import Divergence
from agentgauge.model.trace import Usage

if TYPE_CHECKING:
    from agentgauge.replay.player import Player

MAX_RECORDING_BYTES = 64 << 20
_PATIENCE_SEC = 5.0
# A provider keeps replies for a time, and signs reasoning for one account.
_FORGOTTEN = re.compile(rb"(?i)previous.response|item with id|signature|encrypted.content")


class AdvancingClock(Protocol):
    seconds: float

    def advance(self, seconds: float) -> None: ...


class RecordingTape:
    """A `Tape` that only records. It may carry on with a stored `recording`."""

    def __init__(self, recording: Recording | None = None) -> None:
        self.recording = recording = recording or Recording()
        self._parts = {part: index for index, part in enumerate(recording.parts)}
        self._links = {link: index for index, link in enumerate(recording.links)}
        self._size = recording.size
        self._began = time.monotonic()

    async def ask(self, target: str, body: bytes, asker: Asker = "agent") -> Exchange:
        return self._note(asker, target, Request.split(body))

    def answered(self, exchange: Exchange, reply: HttpReply, seconds: float | None = None) -> None:
        now = self._now()
        exchange.seconds = now - exchange.started if seconds is None else seconds
        exchange.started = now - exchange.seconds
        self._size += len(reply.body)
        if self._size <= MAX_RECORDING_BYTES:
            exchange.reply = reply
        else:
            self.failed(exchange)

    def failed(self, exchange: Exchange) -> None:
        if exchange in self.recording.exchanges:
            self.recording.exchanges.remove(exchange)

    def saved(self, usage: Usage, asker: Asker = "agent") -> None:
        return

    def recorded_targets(self, asker: Asker) -> set[str]:
        return set()

    def finish(self, values: Mapping[str, str], timed_out_at: float | None) -> None:
        """Note what a replay must know of the trial."""
        recording = self.recording
        recording.values, recording.timed_out_at = dict(values), timed_out_at
        began = datetime.fromtimestamp(time.time() - self._now(), UTC)
        recording.days = sorted({*today(), str(began.date()), str(began.astimezone().date())})
        for exchange in recording.exchanges:
            if exchange.reply is None:
                exchange.seconds = self._now() - exchange.started

    def _now(self) -> float:
        return time.monotonic() - self._began

    def _note(self, asker: Asker, target: str, request: Request) -> Exchange:
        exchange = Exchange(asker, target, [], request.field, -1, self._now())
        if self._size <= MAX_RECORDING_BYTES:
            exchange.settings = list(map(self._part, request.settings))
            for message in request.messages:
                link = exchange.last_message, self._part(message)
                exchange.last_message = self._links.setdefault(link, len(self._links))
                if exchange.last_message == len(self.recording.links):
                    self.recording.links.append(link)
            self.recording.exchanges.append(exchange)
        return exchange

    def _part(self, part: bytes) -> int:
        index = self._parts.setdefault(part, len(self._parts))
        if index == len(self.recording.parts):
            self.recording.parts.append(part)
            self._size += len(part)
        return index


def today() -> list[str]:
    return [str(date.today()), str(datetime.now(UTC).date())]


class ReplayingTape(RecordingTape):
    """A `Tape` that answers from `earlier` until a request differs.

    `open_player` is called at the first request, by when the trial's services have chosen their values.
    """

    def __init__(
        self,
        earlier: Recording | None,
        open_player: Callable[[], "Player"],
        clock: AdvancingClock,
        *,
        offline: bool,
    ) -> None:
        super().__init__()
        self.replayed_requests = self.live_requests = 0
        self.divergence = None if earlier else Divergence(request=1, reason="no_recording")
        self.fault: TrialError | None = None  # it ends the trial, whatever the agent makes of it
        self.savings: list[tuple[Asker, Usage]] = []
        self._earlier = earlier or Recording()
        self._open_player, self._clock, self._offline = open_player, clock, offline
        self._charged_until = 0.0

    @cached_property
    def _player(self) -> "Player":
        return self._open_player()

    async def ask(self, target: str, body: bytes, asker: Asker = "agent") -> Exchange:
        request = Request.split(body)
        exchange = self._note(asker, target, request)
        if asker == "judge":  # its questions stand each by itself
            exchange.reply = self._player.answer(asker, target, request).reply
            if exchange.reply is None and self._offline:
                self.failed(exchange)
                raise TrialError(Failure.DIVERGED, Reason("--offline, and it never saw this evidence"))
            return exchange
        if self.divergence is None:
            await self._replay(exchange, request)
        if exchange.reply is None and self._offline:
            self.failed(exchange)
            if self.divergence is None:
                return replace(exchange, reply=HttpReply(404, "application/json", b"{}"))
            self.fault = self.fault or offline_fault(self.divergence)
            raise self.fault
        if not is_aside(target):
            self.replayed_requests += exchange.reply is not None
            self.live_requests += exchange.reply is None
        return exchange

    async def _replay(self, exchange: Exchange, request: Request) -> None:
        aside = is_aside(exchange.target)
        answer = self._player.answer(exchange.asker, exchange.target, request, again=aside)
        if answer.recorded and answer.recorded.reply is None and not aside:
            await self._wait_as_before(answer.recorded)
        if answer.recorded and answer.reply:
            exchange.reply, exchange.seconds = answer.reply, answer.recorded.seconds
            exchange.started = answer.recorded.started
            self._charge(answer.recorded)
        elif not aside:
            self.divergence = self.divergence or answer.explain(self.replayed_requests + 1)

    async def _wait_as_before(self, recorded: Exchange) -> None:
        """The reply never came: the round ran out of time, or the agent hung up or ended."""
        limit = self._earlier.timed_out_at
        if limit is not None and self._clock.seconds <= limit:
            self._charge(recorded)
            self.replayed_requests += 1
            self.fault = TrialError(
                Failure.TIMEOUT, Reason("as in the recording, the model had not answered at the deadline")
            )
            raise self.fault
        if limit is None:
            await asyncio.sleep(min(recorded.seconds, self._clock.seconds / 4) + _PATIENCE_SEC)

    def _charge(self, recorded: Exchange) -> None:
        """The model's time counts as it did then, or a replay would beat a limit that the baseline met."""
        end = recorded.started + recorded.seconds
        if recorded.asker == "agent" and end > self._charged_until:
            self._clock.advance(end - max(recorded.started, self._charged_until))
            self._charged_until = end
        self._began = min(self._began, time.monotonic() - end)

    def answered(self, exchange: Exchange, reply: HttpReply, seconds: float | None = None) -> None:
        super().answered(exchange, reply, seconds)
        if self.replayed_requests and reply.status in (400, 404) and _FORGOTTEN.search(reply.body):
            self.divergence = Divergence(request=self.replayed_requests + 1, reason="not_continued")
            cause = Reason("the provider no longer accepts the recorded replies as its own")
            self.fault = TrialError(Failure.INFRA_ERROR, cause)

    def saved(self, usage: Usage, asker: Asker = "agent") -> None:
        self.savings.append((asker, usage))

    def recorded_targets(self, asker: Asker) -> set[str]:
        return {exchange.target for exchange in self._earlier.exchanges if exchange.asker == asker}

    def finish(self, values: Mapping[str, str], timed_out_at: float | None) -> None:
        super().finish(values, timed_out_at)
        self.divergence = self.divergence or self._player.unasked(self.replayed_requests + 1, is_aside)


def is_aside(target: str) -> bool:
    """Whether a request asks nothing of a model, as for the list of models. Agents send those at whim."""
    method, _, path = target.partition(" ")
    return method != "POST" or path.partition("?")[0].endswith(("/count_tokens", ":countTokens"))


def offline_fault(divergence: Divergence) -> TrialError:
    if divergence.reason == "no_recording":
        return TrialError(Failure.DIVERGED, Reason("the replayed run has no recording of this trial"))
    cause = Reason("request {number} is not in the recording", number=divergence.request)
    return TrialError(Failure.DIVERGED, cause)
