"""Finds a request among the recorded ones."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from pydantic_core import from_json

from agentgauge.llm.dialects import dialect_at
from agentgauge.llm.dialects.base import Dialect
from agentgauge.model.recording import Exchange, Recording, Request
from agentgauge.model.trace import StepKind
from agentgauge.replay.noise import Noise, Place
from agentgauge.replay.requests import path_of
from agentgauge.replay.tool_requests import is_of_tool

# Fields for the provider's books and caches. They count, but for their ids and the order of their keys.
_BOOKKEEPING = re.compile(
    r"metadata|user|safety_identifier|prompt_?[cC]ache_?[kK]ey|labels"
    r"|.*(session|conversation|thread|request|trace|turn|window|run|correlation|user|install\w*)"
    r"[-_](id|affinity)|.*idempotency-key"
)
_TELEMETRY = frozenset({"client_metadata", "header x-codex-turn-metadata"})  # Codex's, about its machine
_CALL_ID_FIELDS = frozenset({"id", "call_id", "tool_call_id", "tool_use_id"})
# These hold a tool's own data, in which an `id` is as much a fact as any other.
_DATA_FIELDS = frozenset({"input", "args", "arguments", "response", "output", "result"})
_ID = re.compile(rb'"(?:id|call_id)": ?"([^"\\]+)"')


@dataclass(frozen=True, slots=True, eq=False)
class RequestPart:
    """A field, a header or a message, without the noise that needs no comparison to be found."""

    name: str  # empty for a message
    value: Any
    text: str  # the value as JSON, with its keys in their order
    place: Place
    is_result: bool = False
    answers: str = ""  # the id of the call, where it is the result of one


class Reading(NamedTuple):
    """A request, ready to be compared."""

    fields: dict[str, RequestPart]  # with the path, the address and each header
    messages: list[RequestPart]


class Matcher:
    """Hands out each exchange of a recording once, in any order, since agents send requests side by side.

    `redact` does to a part what was done to the recorded ones.
    """

    def __init__(self, recording: Recording, noise: Noise, redact: Callable[[bytes], bytes]) -> None:
        self._recording, self._noise, self._redact = recording, noise, redact
        self._parts: dict[tuple[bytes, Place], RequestPart] = {}
        self._exact: dict[int, list[Exchange]] = {}
        self.unused = dict.fromkeys(sorted(recording.exchanges, key=lambda each: each.reply is None))
        for each in self.unused:
            self._exact.setdefault(_fingerprint(each, recording.request(each)), []).append(each)

    @cached_property
    def _model_ids(self) -> set[str]:
        exchanges = self._recording.exchanges
        replies = (each.reply.body for each in exchanges if each.reply and each.asker != "tool")
        return {found.decode(errors="replace") for body in replies for found in _ID.findall(body)}

    def take(self, now: Exchange, request: Request, *, again: bool = False) -> Exchange | None:
        """The first unused exchange with this request. With `again`, the last where all are used."""
        exact = (each for each in self._exact.get(_fingerprint(now, request), ()) if each in self.unused)
        used = (each for each in reversed(self._recording.exchanges) if again and each not in self.unused)
        for each in itertools.chain(exact, self.unused, used):
            if each.asker == now.asker and self._is_same(each, now.target, request):
                self.unused.pop(each, None)
                return each
        return None

    def _is_same(self, recorded: Exchange, target: str, request: Request) -> bool:
        then = self._recording.request(recorded)
        if recorded.target == target and then == request:
            return True
        if len(then.messages) != len(request.messages) or recorded.target.split()[0] != target.split()[0]:
            return False
        old, new = self.read_pair(recorded, target, request)
        if old.fields.keys() != new.fields.keys():
            return False
        pairs = [(part, new.fields[name]) for name, part in old.fields.items()]
        pairs += zip(old.messages, new.messages, strict=True)
        return self._noise.accept([(a.text, b.text, a.place) for a, b in pairs], self._model_ids)

    def read_pair(self, recorded: Exchange, target: str, request: Request) -> tuple[Reading, Reading]:
        """Both requests, less what one of them does not know."""
        then = self._recording.request(recorded)
        if then.headers is None:
            request = request._replace(headers=None)
        if None in (then.address, request.address):
            then, request = then._replace(address=None), request._replace(address=None)
        return self.read(recorded.target, then), self.read(target, request)

    def read(self, target: str, request: Request) -> Reading:
        dialect = dialect_at(path_of(target))
        messages: list[RequestPart] = []
        place: Place = "opening"
        for message in request.messages:
            messages.append(self._part(message, place, dialect))
            place = "later" if messages[-1].place == "model" else place
        # The results of parallel calls may come in the order in which they finished.
        runs = itertools.groupby(messages, key=lambda part: bool(part.answers))
        return Reading(
            {part.name: part for part in self._fields(target, request) if part.name not in _TELEMETRY},
            [part for _, run in runs for part in sorted(run, key=lambda part: part.answers)],
        )

    def _fields(self, target: str, request: Request) -> Iterator[RequestPart]:
        if is_of_tool(target):  # nothing in it is bookkeeping: a user's id is data to a tool
            yield self._field("path", unquote(target.partition("?")[0]), "request")
            for setting in request.settings:
                if (setting, "request") not in self._parts:
                    name, text = from_json(self._redact(setting))
                    self._parts[setting, "request"] = self._field(name, text, "request")
                yield self._parts[setting, "request"]
            return
        yield self._field("path", target)
        if request.address:
            yield self._field("address", from_json(self._redact(json.dumps(request.address).encode())))
        for setting in request.settings:
            if (setting, "bookkeeping") not in self._parts:
                self._parts[setting, "bookkeeping"] = self._field(*from_json(self._redact(setting)))
            yield self._parts[setting, "bookkeeping"]
        for name, value in from_json(self._redact(request.headers or b"{}")).items():
            yield self._field(f"header {name}", value)

    def _field(self, name: str, value: Any, place: Place = "opening") -> RequestPart:
        if _BOOKKEEPING.fullmatch(name.removeprefix("header ")):
            place = "bookkeeping"
        value = self._cleaned(value, place, is_data=True)
        text = json.dumps(value, ensure_ascii=False, sort_keys=place == "bookkeeping")
        return RequestPart(name, value, text, place)

    def _part(self, text: bytes, place: Place, dialect: Dialect | None) -> RequestPart:
        if (text, place) not in self._parts:
            value = from_json(self._redact(text))
            steps = dialect.steps(value) if dialect and isinstance(value, dict) else []
            kinds = {step.kind for step in steps}
            is_result = StepKind.TOOL_RESULT in kinds
            own = "later" if is_result else "model" if kinds - {StepKind.PROMPT} else place
            call = steps[0].call_id if is_result and len(steps) == 1 else None
            value = self._cleaned(value, own, is_data=False)
            answers = call if call and call in self._model_ids else ""
            self._parts[text, place] = RequestPart(
                "", value, json.dumps(value, ensure_ascii=False), own, is_result, answers
            )
        return self._parts[text, place]

    def _cleaned(self, value: Any, place: Place, *, is_data: bool) -> Any:
        if isinstance(value, str):
            return self._noise.removed(value, place)
        if isinstance(value, list):
            items = [self._cleaned(item, place, is_data=is_data) for item in value]
            return items if is_data else sorted(items, key=_result_id)
        if not isinstance(value, dict):
            return value
        cleaned = {}
        for name, item in value.items():
            if is_data or name not in _CALL_ID_FIELDS or not isinstance(item, str) or item in self._model_ids:
                holds_data = name in _DATA_FIELDS or (name == "content" and not _is_parts(item))
                key = self._noise.removed(name, place) if is_data else name
                is_volatile = is_data and self._noise.is_volatile(name, item, place)
                cleaned[key] = (
                    "…" if is_volatile else self._cleaned(item, place, is_data=is_data or holds_data)
                )
        return cleaned


def _fingerprint(exchange: Exchange, request: Request) -> int:
    return hash((exchange.target, *request.settings, *request.messages[-1:], len(request.messages)))


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)


def _result_id(block: Any) -> str:
    """One message may hold the results of several calls."""
    return str(block.get("tool_use_id", "")) if isinstance(block, dict) else ""
