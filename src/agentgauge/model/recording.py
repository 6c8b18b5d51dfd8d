"""A trial's model requests and their replies, as they are kept for replay and for display."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from pydantic_core import from_json, to_json

from agentgauge.model.trace import Usage

Asker = Literal["agent", "user", "judge"]
_CONVERSATION_FIELDS = ("messages", "input", "contents")


class HttpReply(NamedTuple):
    status: int
    content_type: str
    body: bytes  # whole, with any content encoding undone


class Request(NamedTuple):
    """A request's body in parts, each of them JSON."""

    settings: list[bytes]  # `[name, value]` for each field but the conversation
    field: str  # the name of the conversation's field
    messages: list[bytes]

    @classmethod
    def split(cls, body: bytes) -> "Request":
        try:
            fields = from_json(body) if body else {}
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            fields = {"sha256": hashlib.sha256(body).hexdigest()}
        name = next((name for name in _CONVERSATION_FIELDS if isinstance(fields.get(name), list)), "")
        messages = fields.pop(name) if name else []
        return cls([to_json(item) for item in fields.items()], name, list(map(to_json, messages)))

    def joined(self) -> dict[str, Any]:
        conversation = {self.field: list(map(from_json, self.messages))} if self.field else {}
        return dict(map(from_json, self.settings)) | conversation


@dataclass(slots=True, eq=False)
class Exchange:
    """One request, by its places in a `Recording`, and what came of it."""

    asker: Asker
    target: str  # the method and path
    settings: list[int]  # of `parts`
    field: str
    last_message: int  # of `links`; -1 for none
    started: float  # seconds into the trial
    seconds: float = 0.0
    reply: HttpReply | None = None  # None where the trial or the client did not wait for it
    replayable: bool = True  # False where a key was removed from the reply


@dataclass(slots=True)
class Recording:
    """Each request repeats the conversation, so a message is kept once, with a link to the one before it."""

    exchanges: list[Exchange] = field(default_factory=list)
    parts: list[bytes] = field(default_factory=list)
    links: list[tuple[int, int]] = field(default_factory=list)  # the link before, and a part
    values: dict[str, str] = field(default_factory=dict)  # values that differ between trials, such as paths
    days: list[str] = field(default_factory=list)  # its local and UTC dates
    timed_out_at: float | None = None  # the limit of a round, where the trial ran into it

    def request(self, exchange: Exchange) -> Request:
        messages, link = [], exchange.last_message
        while link >= 0:
            link, part = self.links[link]
            messages.append(self.parts[part])
        return Request([self.parts[part] for part in exchange.settings], exchange.field, messages[::-1])

    @property
    def size(self) -> int:
        return sum(map(len, self.parts)) + sum(len(each.reply.body) for each in self.exchanges if each.reply)


class ReplaySource(NamedTuple):
    """How a trial is to be replayed."""

    recording: Recording | None  # None where the earlier run has no such trial
    offline: bool


class Tape(Protocol):
    """Records a trial's model requests, and under `--replay` answers them from an earlier trial's."""

    async def ask(self, target: str, body: bytes, asker: Asker = "agent") -> Exchange:
        """Note a request. Where the exchange has no `reply`, send it, then call `answered` or `failed`.

        Raises `TrialError`, which ends the trial, where `--offline` forbids that or the recording timed out.
        """

    def answered(self, exchange: Exchange, reply: HttpReply, seconds: float | None = None) -> None:
        """Keep a whole reply, or the refusal of a bad request. `seconds` leaves out the provider's faults."""

    def failed(self, exchange: Exchange) -> None:
        """Forget a request that met a fault of the provider, which is not to be replayed."""

    def saved(self, usage: Usage, asker: Asker = "agent") -> None:
        """Note the usage of a replayed reply, with its cost or its `model`."""

    def recorded_targets(self, asker: Asker) -> set[str]:
        """Where the replayed trial sent its requests."""
