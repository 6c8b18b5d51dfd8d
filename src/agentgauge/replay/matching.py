"""Finds a request among the recorded ones, going by what the model would read."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import from_json

from agentgauge.model.recording import Asker, Exchange, Recording, Request
from agentgauge.replay.noise import Noise, Place

# Fields of a request that are for the provider's books and caches.
_UNREAD = frozenset(
    ("metadata", "client_metadata", "user", "safety_identifier", "prompt_cache_key", "session_id", "labels")
)
_SYSTEM_FIELDS = frozenset({"system", "instructions", "systemInstruction", "system_instruction", "tools"})
_ID_FIELDS = frozenset({"id", "call_id", "tool_call_id", "tool_use_id"})
# These hold a tool's own data, in which an `id` is as much a fact as any other.
_DATA_FIELDS = frozenset({"input", "args", "arguments", "response", "output", "result"})
_ID = re.compile(rb'"(?:id|call_id)": ?"([^"\\]+)"')


@dataclass(frozen=True, slots=True, eq=False)
class RequestPart:
    """A field or a message without its noise."""

    name: str  # of a field; empty for a message
    value: Any
    number: int  # the same for parts that read the same
    surroundings: frozenset[str]  # the dates and ids that were taken out
    by_model: bool
    answers: str  # the id of the call whose result it is


class Reading(NamedTuple):
    """A request as the model would read it."""

    asker: Asker
    target: str
    settings: list[RequestPart]
    messages: list[RequestPart]

    @property
    def key(self) -> tuple[object, ...]:
        return self.asker, self.target, *(part.number for part in (*self.settings, *self.messages))

    @property
    def surroundings(self) -> set[str]:
        return {text for part in (*self.settings, *self.messages) for text in part.surroundings}


class Matcher:
    """Hands out each exchange of a recording once, in any order, since agents send requests side by side.

    `redact` does to a part what was done to the recorded ones.
    """

    def __init__(self, recording: Recording, noise: Noise, redact: Callable[[bytes], bytes]) -> None:
        self._recording, self._noise, self._redact = recording, noise, redact
        replies = (exchange.reply.body for exchange in recording.exchanges if exchange.reply)
        self._model_ids = {found.decode(errors="replace") for body in replies for found in _ID.findall(body)}
        self._parts: dict[tuple[bytes, Place | None], RequestPart] = {}
        self._numbers: dict[str, int] = {}
        self._waiting: dict[int, list[Exchange]] = {}
        for exchange in sorted(recording.exchanges, key=lambda exchange: exchange.reply is None):
            self._waiting.setdefault(hash(self.recorded(exchange).key), []).append(exchange)
        self.unused = dict.fromkeys(recording.exchanges)

    def recorded(self, exchange: Exchange) -> Reading:
        return self.read(exchange.asker, exchange.target, self._recording.request(exchange))

    def take(self, reading: Reading, *, again: bool = False) -> Exchange | None:
        """The first unused exchange with this request. With `again`, a used one where there is no other."""
        key = reading.key
        alike = [each for each in self._waiting.get(hash(key), ()) if each in self.unused or again]
        alike.sort(key=lambda each: each not in self.unused)
        found = next((each for each in alike if self.recorded(each).key == key), None)
        if found:
            self.unused.pop(found, None)
        return found

    def read(self, asker: Asker, target: str, request: Request) -> Reading:
        settings = (self._part(part, None) for part in request.settings)
        messages: list[RequestPart] = []
        place: Place = "opening"
        for message in request.messages:
            messages.append(self._part(message, place))
            place = "later" if messages[-1].by_model else place
        # The results of parallel calls may come in the order in which they finished.
        runs = itertools.groupby(messages, key=lambda part: bool(part.answers))
        return Reading(
            asker,
            self._noise.removed(target, "later", set()),
            sorted((part for part in settings if part.name not in _UNREAD), key=lambda part: part.name),
            [part for _, run in runs for part in sorted(run, key=lambda part: part.answers)],
        )

    def _part(self, text: bytes, place: Place | None) -> RequestPart:
        """`place` is None for a field."""
        if (text, place) not in self._parts:
            self._parts[text, place] = self._new_part(from_json(self._redact(text)), place)
        return self._parts[text, place]

    def _new_part(self, value: Any, place: Place | None) -> RequestPart:
        name, by_model, is_data = "", False, place is None
        if place is None:
            name, value = value
            place = "system" if name in _SYSTEM_FIELDS else "opening"
        elif isinstance(value, dict):
            role = value.get("role")
            by_model = role in ("assistant", "model") or str(value.get("type")).endswith("_call")
            if role in ("system", "developer"):
                place = "system"
            elif role != "user" or _holds_results(value):
                place = "later"
        surroundings: set[str] = set()
        value = self._plain(value, lambda text: self._noise.removed(text, place, surroundings), is_data)
        number = self._numbers.setdefault(json.dumps([name, value], sort_keys=True), len(self._numbers))
        return RequestPart(name, value, number, frozenset(surroundings), by_model, _answered_call(value))

    def _plain(self, value: Any, clean: Callable[[str], str], is_data: bool) -> Any:
        if isinstance(value, str):
            return clean(value)
        if isinstance(value, list):
            items = [self._plain(item, clean, is_data) for item in value]
            return items if is_data else sorted(items, key=_answered_call)
        if not isinstance(value, dict):
            return value
        plain = {}
        for name, item in value.items():
            made_up = name in _ID_FIELDS and isinstance(item, str) and item not in self._model_ids
            if (made_up and not is_data) or (name == "cache_control" and "ephemeral" in str(item)):
                continue
            holds_data = name in _DATA_FIELDS or (name == "content" and not _is_parts(item))
            plain[clean(name) if is_data else name] = self._plain(item, clean, is_data or holds_data)
        return plain


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)


def _holds_results(message: dict[str, Any]) -> bool:
    parts = message.get("content") or message.get("parts")
    return isinstance(parts, list) and any(
        isinstance(part, dict) and ("tool_use_id" in part or "functionResponse" in part) for part in parts
    )


def _answered_call(value: Any) -> str:
    if not isinstance(value, dict):
        return ""
    output_of = value.get("call_id") if "output" in value else None
    return str(value.get("tool_call_id") or value.get("tool_use_id") or output_of or "")
