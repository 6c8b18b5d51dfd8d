"""A trial's model requests and their replies, as they are kept for replay and for display."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from pydantic_core import from_json

from agentgauge.model.trace import Usage

Asker = Literal["agent", "user", "judge", "tool"]  # `tool`: the agent's own HTTP
ClockUse = Literal["date", "time"]


class HttpReply(NamedTuple):
    status: int
    content_type: str
    body: bytes  # whole, with any content encoding undone
    headers: Mapping[str, str] = {}  # the others


class Request(NamedTuple):
    """A request in parts, each of them JSON."""

    settings: list[bytes]  # `[name, value]` for each field but the conversation
    field: str  # the name of the conversation's field
    messages: list[bytes]
    headers: bytes | None = None  # those that count. None where they were not recorded
    address: str | None = None  # the provider's. None where it is unknown

    def joined(self) -> dict[str, Any]:
        """The body."""
        conversation = {self.field: list(map(from_json, self.messages))} if self.field else {}
        return dict(map(from_json, self.settings)) | conversation


@dataclass(slots=True, eq=False)
class Exchange:
    """One request, as indexes into a `Recording`, and its reply."""

    asker: Asker
    target: str  # the method and path, or a tool's whole URL
    settings: list[int]  # of `parts`
    field: str
    last_message: int  # of `links`; -1 for none
    started: float  # seconds into the trial
    seconds: float = 0.0
    reply: HttpReply | None = None  # None where the trial or the client did not wait for it
    replayable: bool = True  # False where the reply held a key, or was too large to keep
    headers: int | None = None  # of `parts`
    address: str | None = None
    silence: float | None = None  # the longest wait for a streamed reply's next bytes
    abandoned: bool = False  # the client had hung up when the reply ended

    @property
    def path(self) -> str:
        return self.target.partition(" ")[2].partition("?")[0]


class Period(NamedTuple):
    """When a trial ran. The times are the system clock's, and 0 where they were not recorded."""

    days: list[str]  # its local and UTC dates
    began: float = 0.0
    ended: float = 0.0
    utc_offset: int = 0  # of the local time, in seconds


@dataclass(slots=True)
class Recording:
    """Each request repeats the conversation, so a message is kept once, with a link to the one before it."""

    exchanges: list[Exchange] = field(default_factory=list)
    parts: list[bytes] = field(default_factory=list)
    links: list[tuple[int, int]] = field(default_factory=list)  # the link before, and a part
    values: dict[str, str] = field(default_factory=dict)  # those that differ between trials, such as paths
    period: Period = field(default_factory=lambda: Period([]))
    timed_out_at: float | None = None  # the limit of a round, where the trial ran into it

    def request(self, exchange: Exchange) -> Request:
        messages, link = [], exchange.last_message
        while link >= 0:
            link, part = self.links[link]
            messages.append(self.parts[part])
        settings = [self.parts[part] for part in exchange.settings]
        headers = None if exchange.headers is None else self.parts[exchange.headers]
        return Request(settings, exchange.field, messages[::-1], headers, exchange.address)

    @property
    def size(self) -> int:
        return sum(map(len, self.parts)) + sum(len(each.reply.body) for each in self.exchanges if each.reply)


class Variation(NamedTuple):
    """What the baseline shows about one task, which is the same for all of its repeats."""

    fresh_ids: Mapping[str, str] = {}  # each with the prefix that ids of its kind have
    stable_ids: frozenset[str] = frozenset()
    unordered: frozenset[frozenset[str]] = frozenset()  # the keys of JSON objects whose order varies
    is_whole: bool = True  # every reply can be replayed
    clock_use: frozenset[ClockUse] = frozenset()  # what the model works out from the date or time


class ReplaySource(NamedTuple):
    """How a trial is to be replayed."""

    recording: Recording | None  # None where the earlier run has no such trial
    offline: bool
    variation: Variation = Variation()
    is_same_agent: bool = False  # its version is known, and is the recorded one
    is_fork: bool = False  # the recording is cut short, and all that is left of it is to be used


class Hold(NamedTuple):
    """How slowly a replayed reply is to be sent."""

    silence: float  # before its first bytes
    seconds: float  # until its last
    waited_out: Callable[[], None]  # to call if the client stayed


class Tape(Protocol):
    """Records a trial's model requests, and under `--replay` answers them from an earlier trial's."""

    async def ask(
        self,
        target: str,
        body: bytes,
        asker: Asker = "agent",
        headers: Iterable[tuple[str, str]] = (),
        address: str | None = None,
    ) -> Exchange:
        """Note a request. Where the exchange has no `reply`, send it, then call `answered` or `failed`.

        Raises `TrialError`, which ends the trial, where `--offline` forbids that or the recording timed out.
        """

    def hold(self, exchange: Exchange) -> Hold | None:
        """For a replayed reply whose client may give up waiting. None to send it at once."""

    def answered(self, exchange: Exchange, reply: HttpReply, seconds: float | None = None) -> None:
        """Keep a whole reply, or the refusal of a bad request. `seconds` leaves out the provider's faults."""

    def failed(self, exchange: Exchange) -> None:
        """Forget a request that met a fault of the provider, which is not to be replayed."""

    def withdraw(self, exchange: Exchange) -> None:
        """Forget a model request that is not sent after all."""

    def start_again(self, cause: str) -> None:
        """Under `--replay`, raises a `TrialError` after which the trial's next attempt is live."""

    def saved(self, usage: Usage, asker: Asker = "agent") -> None:
        """Note the usage of a replayed reply, with its cost or its `model`."""

    def recorded_targets(self, asker: Asker) -> set[str]:
        """Where the replayed trial sent its requests."""
