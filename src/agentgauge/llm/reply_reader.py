"""Reads a model's reply from its bytes as they arrive, streamed or not, in bounded memory."""

import contextlib
import json
import re

from agentgauge.llm.dialects.base import MAX_TEXT_CHARS, Dialect
from agentgauge.llm.faults import Transient, classify_embedded
from agentgauge.llm.metering import metered_usage
from agentgauge.llm.reply import Reply
from agentgauge.llm.sse import Event, EventParser
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import HttpReply
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.support.loose_json import text_of

_MAX_JSON_BYTES = 64 << 20  # of one event or body, once its long strings are clipped
_QUOTED_CHARS = 2000
_STRING = re.compile(rb'"((?:[^"\\]++|\\.)*+)("|\\?\Z)', re.DOTALL)
_WHOLE_ESCAPES = re.compile(rb"(?:[^\\]++|\\u.{4}|\\[^u])*+", re.DOTALL)
_CUT_BEFORE_USAGE = Reason("a reply was cut before its usage arrived")
_FAILED_FINISHES = (
    *("error", "abort", "network_error", "insufficient_system_resource"),
    *("failed", "cancelled", "server_timeout"),
)


def cut_usage() -> Usage:
    """The usage of a reply that began, and was cut before any counts."""
    return Usage(incomplete=True, unpriced=_CUT_BEFORE_USAGE)


class _StringClipper:
    """Passes on whole lines of JSON, with the end of any overlong string left out."""

    def __init__(self) -> None:
        self.clipped = False
        self.line = bytearray()
        self._next_look = MAX_TEXT_CHARS

    def feed(self, chunk: bytes) -> bytes:
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        lines = b""
        if end:
            lines, self._next_look = bytes(self.line) + chunk[:end], MAX_TEXT_CHARS
            self.line.clear()
        self.line += chunk[end:]
        if len(self.line) > self._next_look:
            self.line = bytearray(_STRING.sub(self._clip, self.line))
            self._next_look = len(self.line) + MAX_TEXT_CHARS
        return lines

    def _clip(self, string: re.Match[bytes]) -> bytes:
        start, end = string.span(1)
        if end - start <= MAX_TEXT_CHARS:
            return string[0]
        self.clipped = True
        kept = _WHOLE_ESCAPES.match(string.string, start, start + MAX_TEXT_CHARS)
        return b'"' + (kept[0] if kept else b"") + string[2]


class ReplyReader:
    """Reads the body of one successful HTTP response, after any content encoding is undone.

    Whether it is a stream is told from the bytes, since servers mislabel it and ignore what was asked for.
    """

    def __init__(self, dialect: Dialect, asked_tier: str | None = None) -> None:
        self.fault: Transient | TrialError | None = None
        self.overflowed = False
        self._dialect = dialect
        self._draft = dialect.draft()
        self._draft.note_tier({"service_tier": asked_tier})  # unless the reply names another
        self._clipper = _StringClipper()
        self._body = bytearray()
        self._events: EventParser | None = None
        self._is_json = False
        self._first_byte = b""
        self._has_parsed = False

    @property
    def done(self) -> bool:
        """Whether the reply has said that it is over, or has reported a fault."""
        return self._draft.ended or self.fault is not None

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes. It never raises: see `fault`."""
        self._first_byte = self._first_byte or chunk.lstrip()[:1]
        if not self.done:
            self._take(self._clipper.feed(chunk))
            if len(self._body) + len(self._clipper.line) > _MAX_JSON_BYTES:
                message = Reason(
                    "the reply is larger than the limit of {limit} MB", limit=_MAX_JSON_BYTES >> 20
                )
                self.fault, self.overflowed = TrialError(Failure.LIMIT, message), True

    def finish(self) -> Reply:
        """The reply, once all its bytes are fed. Raises `Transient` or `TrialError` if it is not whole."""
        self._take_rest()
        draft = self._draft
        if self.fault:
            raise self.fault
        if (self._events or self._dialect.streams_lines) and not draft.ended and draft.finish_reason is None:
            raise Transient(Reason("the stream was cut before its end"))
        if draft.finish_reason in _FAILED_FINISHES:
            raise Transient(
                Reason(
                    "the reply ended with the reason {finish_reason}", finish_reason=repr(draft.finish_reason)
                )
            )
        if draft.messages() is None:
            raise Transient(Reason("the reply holds no message"))
        return self.so_far()

    def so_far(self) -> Reply:
        """As much of the reply as has arrived, for one that was cut or failed."""
        draft = self._draft
        messages = draft.messages() or []
        steps = [step for message in messages for step in self._dialect.steps(message)]
        # An empty last reply is an empty answer, not the remark that came before it.
        if not any(step.kind in (StepKind.OUTPUT, StepKind.TOOL_CALL) for step in steps):
            steps.append(Step(kind=StepKind.OUTPUT))
        draft.fees.clear()
        for message in messages:
            draft.inspect(message)
        usage = metered_usage(draft.usage | {"hosted": draft.fees}, draft.model)
        if usage and (gap := self._gap_in(usage, steps)):
            usage = usage.model_copy(update={"cost_usd": None, "incomplete": True, "unpriced": gap})
        steps[-1].usage = usage
        texts = (text for step in steps for text in (step.content, step.input) if isinstance(text, str))
        clipped = self._clipper.clipped or any(len(text) > MAX_TEXT_CHARS for text in texts)
        finish_reason = text_of(draft.finish_reason) or None
        return Reply(
            steps, messages, finish_reason, usage, draft.model, draft.id, clipped, tuple(sorted(draft.unread))
        )

    def failed_usage(self) -> Usage | None:
        """What the provider may bill for a reply that was cut or failed. None if the model never began it."""
        reply = self.so_far()
        is_cut_json = self._first_byte in (b"{", b"[") and not self._has_parsed
        if reply.usage or not (reply.messages or is_cut_json):
            return reply.usage
        return cut_usage()

    def _gap_in(self, usage: Usage, steps: list[Step]) -> str | None:
        """Why the counts are only lower bounds."""
        draft = self._draft
        if not draft.ended and draft.finish_reason is None:
            return _CUT_BEFORE_USAGE
        if usage.cost_usd is not None:  # the provider has said what it charged
            return None
        has_output = any(step.content or step.tool for step in steps)
        lacks_input = usage.input_tokens < max(1, usage.cached_tokens + usage.cache_write_tokens)
        if draft.awaits_usage or lacks_input or (has_output and not usage.output_tokens):
            return Reason("a reply's usage counts only some of its tokens")
        return None

    def _take(self, lines: bytes) -> None:
        if self._dialect.streams_lines:
            for line in lines.splitlines():
                self._add_event(Event("message", line.decode(errors="replace")))
            return
        if not self._events and not self._is_json:
            if not (lines := lines.removeprefix(b"\xef\xbb\xbf").lstrip()):
                return
            self._is_json = not lines.startswith((b"data:", b"event:", b"id:", b"retry:", b":"))
            self._events = None if self._is_json else EventParser()
        if self._events:
            for event in self._events.feed(lines):
                self._add_event(event)
        else:
            self._body += lines

    def _take_rest(self) -> None:
        if self.done:
            return
        line, self._clipper.line = bytes(self._clipper.line), bytearray()
        self._take(line)
        del line  # it may be megabytes, of which parsing makes further copies
        if self._events:
            for event in self._events.finish():
                self._add_event(event, unreadable="the stream was cut before its end")
        elif not self._dialect.streams_lines:
            text, self._body = self._body.decode(errors="replace"), bytearray()
            self._add_json(text)
            self._draft.ended = True

    def _add_event(self, event: Event, unreadable: str = "") -> None:
        data = event.data.strip()
        if self.done or not data or event.name == "ping":
            return
        if data == "[DONE]":
            self._draft.ended = True
        elif event.name == "error" and not data.startswith("{"):
            self.fault = classify_embedded(data)
        elif data.startswith(("{", "[")):  # any other is a server's way to keep the line open
            self._add_json(data, is_error=event.name == "error", unreadable=unreadable)

    def _add_json(self, text: str, *, is_error: bool = False, unreadable: str = "") -> None:
        try:
            value, self._has_parsed = json.loads(text), True
            # Gemini streams a JSON list unless it is asked for events.
            for data in value if isinstance(value, list) else [value]:
                if is_error or data.get("error") or "error" in (data.get("object"), data.get("type")):
                    if isinstance(usage := data.get("usage"), dict):
                        self._draft.note(None, data.get("model"), usage)
                    raise classify_embedded(data.get("error") or data)
                self._draft.add(data)
        except (Transient, TrialError) as fault:
            self.fault = fault
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            name = self._dialect.name
            self.fault = Transient(
                unreadable
                or Reason(
                    "the reply is not in the {name} dialect: {text}", name=name, text=text[:_QUOTED_CHARS]
                )
            )


def recorded_steps(reply: HttpReply | None, dialect: Dialect) -> list[Step]:
    """What the model said in a recorded reply, as far as that came. Nothing for an error."""
    if not reply or reply.status != 200:
        return []
    reader = ReplyReader(dialect)
    reader.feed(reply.body)
    with contextlib.suppress(Transient, TrialError):
        reader.finish()
    return reader.so_far().steps
