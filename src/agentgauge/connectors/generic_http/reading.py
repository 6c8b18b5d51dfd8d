"""Turns the bytes of a service's reply into events, and events into steps."""

import contextlib
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from agentgauge.llm.dialects.base import parse_arguments
from agentgauge.llm.sse import EventParser, Lines
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.support.loose_json import DECODER, storable, text_of
from agentgauge.support.output import encodable

_LINES_TYPES = ("ndjson", "jsonl", "json-lines", "stream+json")
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def blamed(message: str) -> TrialError:
    """The service is the agent, so its faults are the agent's."""
    return TrialError(Failure.AGENT_ERROR, message)


def reported_error(error: Any) -> TrialError:
    return blamed(Reason("it reported an error: {error}", error=text_of(error)))


def not_completed(outcome: Any) -> TrialError:
    return blamed(Reason("the run did not complete: {outcome}", outcome=text_of(outcome)))


@dataclass(slots=True, eq=False)
class Part:
    """A step that may still be arriving."""

    kind: StepKind
    id: str | None = None
    tool: str | None = None
    pieces: list[str] = field(default_factory=list)
    error: bool = False
    time: float = field(default_factory=time.time)

    @property
    def text(self) -> str:
        return encodable("".join(self.pieces))

    def step(self) -> Step:
        step = Step(kind=self.kind, tool=storable(self.tool), error=self.error or None, time=self.time)
        if self.kind in (StepKind.TOOL_CALL, StepKind.TOOL_RESULT):
            step.call_id = storable(self.id)
        if self.kind is StepKind.TOOL_CALL:
            arguments = parse_arguments(self.text)
            step.input = self.text if arguments is None else arguments
        else:
            step.content = self.text
        return step


class EventReader(ABC):
    """Reads one reply. What it has read so far stays, whatever ends the reply."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.usage_by_key: dict[object, Usage] = {}  # a later count under the same key replaces the earlier
        self.understood = False  # whether an event has shown that the reply is of this reader's protocol
        self.done = False

    @abstractmethod
    def take(self, name: str, data: Any) -> None:
        """One event, with its SSE name."""

    @abstractmethod
    def finish(self, first_event: str) -> None:
        """Raise unless the reply was whole and understood."""

    def steps(self) -> list[Step]:
        spoken = (StepKind.OUTPUT, StepKind.REASONING)
        return [part.step() for part in self.parts if part.kind not in spoken or part.text.strip()]

    @property
    def answer(self) -> str | None:
        texts = (part.text for part in reversed(self.parts) if part.kind is StepKind.OUTPUT)
        return next(filter(str.strip, texts), None)


class ReplyStream:
    """Feeds a reader from SSE, lines of JSON, one JSON document or plain text."""

    def __init__(self, content_type: str, reader: EventReader) -> None:
        self._content_type = content_type.lower()
        self._reader = reader
        self._events = EventParser() if "event-stream" in self._content_type else None
        self._lines = Lines() if any(name in self._content_type for name in _LINES_TYPES) else None
        self._body = bytearray()
        self._first: str | None = None

    def feed(self, chunk: bytes) -> None:
        if self._events:
            for event in self._events.feed(chunk):
                self._take(event.name, event.data)
        elif self._lines:
            for line in filter(str.strip, self._lines.feed(chunk)):
                self._take("message", line, must_parse=True)
        else:
            self._body += chunk

    def finish(self) -> None:
        if self._body:
            self._take_body(bytes(self._body))
        if self._lines:
            self.feed(b"\n")
        if self._events and self._events.unfinished and not self._reader.done:
            # No blank line need follow the last event, where its JSON shows that it is whole.
            last = self._events.finish()
            if not last or not (last[0].data == "[DONE]" or isinstance(_parsed(last[0].data), dict | list)):
                raise blamed(Reason("the stream was cut in the middle of an event"))
            self._take(*last[0])
        start = "the reply is empty" if self._first is None else f"it starts: {self._first}"
        try:
            self._reader.finish(start)
        except _MALFORMED:
            raise blamed(Reason("a malformed reply; {start}", start=start)) from None

    def _take_body(self, body: bytes) -> None:
        """Many services label every kind of stream as JSON or text."""
        text = body.decode("utf-8-sig", errors="replace")
        if text.lstrip().startswith(("data:", "event:")):
            self._events = EventParser()
        elif _parsed(text) is text and isinstance(_parsed(text.lstrip().partition("\n")[0]), dict):
            self._lines = Lines()
        else:
            self._take("message", text, must_parse="json" in self._content_type)
            return
        self.feed(body)

    def _take(self, name: str, text: str, *, must_parse: bool = False) -> None:
        if self._reader.done:
            return
        if self._first is None:
            self._first = text[:2000]
        try:
            self._reader.take(name, DECODER.decode(text) if must_parse else _parsed(text))
        except _MALFORMED:
            raise blamed(Reason("a malformed event: {text}", text=text[:2000])) from None


def _parsed(text: str) -> Any:
    """A piece of plain text, even one such as ` 42`, stays as it is."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(data := DECODER.decode(text), dict | list | str):
            return data
    return text
