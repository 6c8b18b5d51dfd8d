"""The tape of one trial: it records the model's requests, and answers them from an earlier trial's."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Asker, Exchange, Hold, HttpReply, Recording, ReplaySource, Request
from agentgauge.model.replay import Divergence
from agentgauge.model.trace import Usage
from agentgauge.replay.moments import period_since
from agentgauge.replay.patience import Patience, ReplyPacer
from agentgauge.replay.requests import (
    changes_stored_state,
    is_about_files,
    is_auxiliary,
    split_request,
    without_keys,
)
from agentgauge.replay.stored_state import created_ids, deletes_from, issued_ids, names_any
from agentgauge.replay.tool_requests import origin_of, split_tool_request

if TYPE_CHECKING:
    from agentgauge.replay.player import Player

MAX_RECORDING_BYTES = 64 << 20
_HANG_UP_SEC = 5.0
_OVERTAKEN_SEC = 2.0
# A provider keeps replies for a time, and signs reasoning for one account.
_FORGOTTEN = re.compile(rb"(?i)previous.(response|interaction)|item with id|signature|encrypted.content")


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
        self.began_at = time.time()

    async def ask(
        self,
        target: str,
        body: bytes,
        asker: Asker = "agent",
        headers: Iterable[tuple[str, str]] = (),
        address: str | None = None,
    ) -> Exchange:
        if asker == "tool":  # the proxy has removed its keys
            request = split_tool_request(target, body, headers)
        else:
            target, request = without_keys(target), split_request(body, headers, address)
        return await self._respond(self._note(asker, target, request), request)

    async def _respond(self, exchange: Exchange, request: Request) -> Exchange:
        return exchange

    def hold(self, exchange: Exchange) -> Hold | None:
        return None

    def answered(self, exchange: Exchange, reply: HttpReply, seconds: float | None = None) -> None:
        now = self._now()
        exchange.seconds = now - exchange.started if seconds is None else seconds
        exchange.started = now - exchange.seconds
        self._size += len(reply.body)
        if self._size <= MAX_RECORDING_BYTES:
            exchange.reply = reply
        else:
            exchange.replayable = False

    def failed(self, exchange: Exchange) -> None:
        if exchange in self.recording.exchanges:
            self.recording.exchanges.remove(exchange)

    def withdraw(self, exchange: Exchange) -> None:
        self.failed(exchange)

    def start_again(self, cause: str) -> None:
        return

    def saved(self, usage: Usage, asker: Asker = "agent") -> None:
        return

    def recorded_targets(self, asker: Asker) -> set[str]:
        return set()

    def finish(self, values: Mapping[str, str], timed_out_at: float | None) -> None:
        """Note what a replay must know of the trial."""
        recording = self.recording
        recording.values, recording.timed_out_at = dict(values), timed_out_at
        recording.period = period_since(self.began_at)
        for exchange in recording.exchanges:
            if exchange.reply is None:
                exchange.seconds = self._now() - exchange.started

    def _now(self) -> float:
        return time.monotonic() - self._began

    def _note(self, asker: Asker, target: str, request: Request) -> Exchange:
        exchange = Exchange(asker, target, [], request.field, -1, self._now(), address=request.address)
        if self._size <= MAX_RECORDING_BYTES:
            exchange.settings = list(map(self._part, request.settings))
            exchange.headers = self._part(request.headers or b"{}")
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


class ReplayingTape(RecordingTape):
    """A `Tape` that answers from an earlier trial's recording until a request differs.

    `open_player` is called at the first request, by when the trial's services have chosen their values.
    """

    def __init__(
        self,
        source: ReplaySource,
        open_player: Callable[[], "Player"],
        clock: AdvancingClock,
        patience: Patience,
        task: str = "",
    ) -> None:
        super().__init__()
        self.replayed_requests = self.live_requests = self.replayed_http = self.live_http = 0
        self.divergence: Divergence | None = None
        if source.recording is None:
            self.divergence = Divergence(request=1, reason="no_recording")
        elif not (source.variation.is_whole or source.offline):
            # Asking again only where a reply is missing would redraw trials by what the model said.
            self.divergence = Divergence(request=1, reason="no_reply")
        self.fault: TrialError | None = None  # it ends the trial, whatever the agent makes of it
        self.savings: list[tuple[Asker, Usage]] = []
        self._source, self._earlier = source, source.recording or Recording()
        self._open_player, self._clock, self._pacer = open_player, clock, ReplyPacer(source, patience, task)
        self._charged_until = 0.0
        self._replayed: dict[Exchange, tuple[Exchange, int, float]] = {}  # recorded, number, time charged
        self._uploads: dict[Exchange, HttpReply] = {}  # those sent again, each with its recorded reply
        self._replayed_ids: set[bytes] = set()
        self._made_by_tools: dict[str, set[bytes]] = {}  # by origin, what replayed replies gave out

    @cached_property
    def _player(self) -> "Player":
        return self._open_player()

    @property
    def is_other_date(self) -> bool:
        return self._player.noise.is_other_date

    async def _respond(self, exchange: Exchange, request: Request) -> Exchange:
        asker, target = exchange.asker, exchange.target
        if asker == "tool":
            return await self._ask_for_tool(exchange, request)
        offline = self._source.offline
        if asker == "judge":  # its questions stand each by itself
            exchange.reply = self._player.answer(exchange, request).reply
            if exchange.reply is None and offline:
                self.failed(exchange)
                raise TrialError(Failure.DIVERGED, Reason("--offline, and it never saw this evidence"))
            return exchange
        if self._is_replaying and not offline and changes_stored_state(target, request):
            self.divergence = Divergence(request=self.replayed_requests + 1, reason="stored_state")
        if self._is_replaying:
            await self._replay(exchange, request)
        if exchange.reply is None and offline:
            self.failed(exchange)
            if self.divergence is None:
                return replace(exchange, reply=HttpReply(404, "application/json", b"{}"))
            self.fault = self.fault or offline_fault(self.divergence)
            raise self.fault
        if exchange.reply is None and self._reaches_into_baseline(target, request):
            self.failed(exchange)
            raise self._start_again(Reason("a live request would have used what the recorded trial stored"))
        if self._is_counted(exchange):
            self.replayed_requests += exchange.reply is not None
            self.live_requests += exchange.reply is None
        return exchange

    @property
    def _is_replaying(self) -> bool:
        """In a fork, a live request may overtake one that is kept."""
        found = self.divergence
        return found is None or (self._source.is_fork and found.reason in ("differs", "extra_request"))

    def _is_counted(self, exchange: Exchange) -> bool:
        return not (is_auxiliary(exchange.target) or exchange in self._uploads)

    def withdraw(self, exchange: Exchange) -> None:
        super().withdraw(exchange)
        self.live_requests -= self._is_counted(exchange)

    def _reaches_into_baseline(self, target: str, request: Request) -> bool:
        replies = (each.reply.body for each in self._replayed if each.reply)
        return names_any(target, request, self._replayed_ids) or deletes_from(target, replies)

    async def _replay(self, exchange: Exchange, request: Request) -> None:
        auxiliary, number = is_auxiliary(exchange.target), self.replayed_requests + 1
        recorded, reply = self._player.answer(exchange, request, again=auxiliary)
        if recorded and (skipped := self._player.skipped_before_deleting(recorded)):
            self.divergence = self._player.divergence(number, exchange, request, skipped)
            return
        if recorded and recorded.reply is None and recorded.replayable and not auxiliary:
            await self._wait_as_before(recorded)
        if reply and is_about_files(exchange.target) and not self._source.offline:
            self._uploads[exchange] = reply  # a later live request needs a file of its own
        elif recorded and reply:
            self._answer(exchange, recorded, reply, number)
            self._replayed_ids |= issued_ids(exchange.target, reply)
        elif not auxiliary and self.divergence is None:
            lost = Divergence(request=number, reason="no_reply")
            self.divergence = lost if recorded else self._player.divergence(number, exchange, request)

    async def _ask_for_tool(self, exchange: Exchange, request: Request) -> Exchange:
        if self._is_replaying:
            await self._replay_for_tool(exchange, request)
        if exchange.reply:
            self.replayed_http += 1
            return exchange
        assert self.divergence
        if self._source.offline:
            self.failed(exchange)
            self.fault = self.fault or offline_fault(self.divergence)
            raise self.fault
        made = self._made_by_tools.get(origin_of(exchange.target), set())
        words = re.findall(rb"[\w-]+", b"".join(request.settings))
        if not made.isdisjoint(words):
            self.failed(exchange)
            raise self._start_again(Reason("a live request would have used what the recorded trial stored"))
        self.live_http += 1
        return exchange

    async def _replay_for_tool(self, exchange: Exchange, request: Request) -> None:
        number, player = self.replayed_http + 1, self._player
        recorded, reply = player.answer(exchange, request)
        if recorded is None:
            self.divergence = self.divergence or player.divergence(number, exchange, request)
            return
        # Requests that were sent side by side may overtake each other. Any other new order is a change.
        deadline = time.monotonic() + _OVERTAKEN_SEC
        while (skipped := player.skipped_before(recorded)) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        if skipped:
            self.divergence = self.divergence or player.divergence(number, exchange, request, skipped)
        elif reply:
            self._answer(exchange, recorded, reply, number)
            made = self._made_by_tools.setdefault(origin_of(exchange.target), set())
            made |= created_ids(exchange.target, reply)
        else:
            if recorded.replayable:
                await self._wait_as_before(recorded)
            self.divergence = self.divergence or Divergence(request=number, of_tool=True, reason="no_reply")

    def _answer(self, exchange: Exchange, recorded: Exchange, reply: HttpReply, number: int) -> None:
        exchange.reply = reply
        for name in ("seconds", "started", "silence", "abandoned"):
            setattr(exchange, name, getattr(recorded, name))
        self._replayed[exchange] = recorded, number, self._charge(recorded)

    def hold(self, exchange: Exchange) -> Hold | None:
        if exchange not in self._replayed:
            return None
        recorded, number, charged = self._replayed[exchange]
        place = origin_of(exchange.target) if exchange.asker == "tool" else exchange.target
        if hold := self._pacer.hold(recorded, place, number):
            self._clock.advance(-charged)  # this time really passes
        return hold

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
            await asyncio.sleep(min(recorded.seconds, self._clock.seconds / 4) + _HANG_UP_SEC)

    def _charge(self, recorded: Exchange) -> float:
        """The model's time counts as it did then, or a replay would beat a limit that the baseline met."""
        end, charged = recorded.started + recorded.seconds, 0.0
        if recorded.asker in ("agent", "tool") and end > self._charged_until:
            charged, self._charged_until = end - max(recorded.started, self._charged_until), end
            self._clock.advance(charged)
        self._began = min(self._began, time.monotonic() - end)
        return charged

    def answered(self, exchange: Exchange, reply: HttpReply, seconds: float | None = None) -> None:
        super().answered(exchange, reply, seconds)
        if recorded := self._uploads.get(exchange):
            olds, news = (issued_ids(exchange.target, each) for each in (recorded, reply))
            if len(olds) == len(news) == 1 and olds != news:
                self._player.noise.rename(olds.pop().decode(), news.pop().decode())
        is_refusal = exchange.asker != "tool" and reply.status in (400, 404)
        if self.replayed_requests and is_refusal and _FORGOTTEN.search(reply.body):
            self._start_again(Reason("the provider no longer accepts the recorded replies as its own"))

    def start_again(self, cause: str) -> None:
        raise self._start_again(cause)

    def _start_again(self, cause: str) -> TrialError:
        """Ends the trial, whose next attempt is live."""
        self.divergence = Divergence(request=self.replayed_requests + 1, reason="not_continued")
        self.fault = TrialError(Failure.INFRA_ERROR, cause)
        return self.fault

    def saved(self, usage: Usage, asker: Asker = "agent") -> None:
        self.savings.append((asker, usage))

    def recorded_targets(self, asker: Asker) -> set[str]:
        return {exchange.target for exchange in self._earlier.exchanges if exchange.asker == asker}

    def finish(self, values: Mapping[str, str], timed_out_at: float | None) -> None:
        super().finish(values, timed_out_at)
        self.divergence = self.divergence or self._player.unasked(
            self.replayed_requests + 1, self.replayed_http + 1
        )
        if self.divergence is None:
            self._pacer.ended_as_recorded()


def offline_fault(divergence: Divergence) -> TrialError:
    if divergence.reason == "no_recording":
        return TrialError(Failure.DIVERGED, Reason("the replayed run has no recording of this trial"))
    cause = Reason("request {number} is not in the recording", number=divergence.request)
    if divergence.of_tool:
        cause = Reason("the tools' HTTP request {number} is not in the recording", number=divergence.request)
    return TrialError(Failure.DIVERGED, cause)
