"""A model's reply, put together from one JSON body or from the chunks of a stream."""

import json
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from agentgauge.llm.faults import Transient, classify_embedded
from agentgauge.llm.sse import EventParser
from agentgauge.model.trace import Usage

Message = dict[str, Any]

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_FAILED_FINISHES = ("error", "abort", "network_error", "insufficient_system_resource")


def joined(pieces: list[str]) -> str:
    """JSON may split a surrogate pair over two pieces, or hold half of one, which could not be stored."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def allowed_name(tool: str) -> str:
    """In the letters and the length that chat APIs accept."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", tool[:64]) or "_"


def parse_arguments(text: str) -> dict[str, Any] | None:
    """None where a tool call's arguments are not a JSON object."""
    try:
        arguments = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    text: str  # the arguments as the model wrote them
    arguments: dict[str, Any] | None

    def as_sent(self) -> Message:
        # Some servers check the history, and would refuse it with a broken name or arguments in it.
        name = allowed_name(self.name)
        arguments = self.text if self.arguments else "{}"
        return {"id": self.id, "type": "function", "function": {"name": name, "arguments": arguments}}


@dataclass(frozen=True, slots=True)
class Reply:
    content: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: str | None
    usage: Usage | None  # None where the endpoint reports none
    message: Message  # what goes back into the conversation


@dataclass(slots=True)
class _DraftCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Message = field(default_factory=dict)

    def is_followed_by(self, call_id: str, name: str) -> bool:
        """Whether a fragment begins another call. Servers omit `index`, or give every call the same."""
        if call_id and self.id and call_id != self.id:
            return bool(name)
        if not name or not self.name:
            return False
        if name != self.name:
            return True
        ends = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return ends and parse_arguments(joined(self.pieces)) is not None


def _count(source: Any, *names: str) -> int:
    return max(0, next((int(source[name]) for name in names if source.get(name)), 0))


def _usage(reported: dict[str, Any]) -> Usage:
    inputs = {**reported, **(reported.get("prompt_tokens_details") or {})}
    prompt = _count(reported, "prompt_tokens", "input_tokens")
    completion = _count(reported, "completion_tokens", "output_tokens")
    # Gemini and xAI leave reasoning out of the completion, but not out of the total.
    unlisted = max(0, _count(reported, "total_tokens") - prompt - completion) if prompt else 0
    # OpenRouter says what it charged, unless the user's own key at the provider paid.
    charged = reported.get("cost") if reported.get("is_byok") is False else None
    return Usage(
        input_tokens=prompt,
        cached_tokens=_count(inputs, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
        cache_write_tokens=_count(inputs, "cache_write_tokens", "cache_creation_input_tokens"),
        output_tokens=completion + unlisted,
        reasoning_tokens=_count(reported.get("completion_tokens_details") or {}, "reasoning_tokens")
        or unlisted,
        cost_usd=charged,
        one_request=True,
    )


class Draft:
    """Takes a whole completion, or its chunks one by one."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._has_choice = False
        self._content: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._reasoning_details: list[Any] = []
        self._calls: list[_DraftCall] = []
        self._by_index: dict[Any, _DraftCall] = {}
        self._usage: Usage | None = None

    def add(self, text: str | bytes) -> None:
        try:
            self._add(json.loads(text))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError):
            start = text[:2000] if isinstance(text, str) else text[:2000].decode(errors="replace")
            raise Transient(f"the reply is not a chat completion: {start}") from None

    def _add(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise classify_embedded(chunk.get("error") or chunk)
        choice = (chunk.get("choices") or [{}])[0]
        if choice.get("error"):
            raise classify_embedded(choice["error"])
        if reported := chunk.get("usage") or choice.get("usage"):
            self._usage = _usage(reported)
        if choice.get("index"):
            return
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if (delta := choice.get("delta")) is not None:
            self._add_message(delta, whole=False)
        elif (message := choice.get("message")) is not None:
            self._add_message(message, whole=True)

    def _add_message(self, message: Message, *, whole: bool) -> None:
        self._has_choice = True
        _add_text(message.get("content") or message.get("refusal"), self._content, self._reasoning)
        for name in _REASONING_FIELDS:
            if isinstance(thought := message.get(name), str) and (thought or not self._reasoning_field):
                self._reasoning_field = name
                self._reasoning.append(thought)
                if thought:
                    break
        self._reasoning_details += message.get("reasoning_details") or ()
        for fragment in message.get("tool_calls") or ():
            self._add_call(fragment, whole)

    def _add_call(self, fragment: Message, whole: bool) -> None:
        function = fragment.get("function") or {}
        call_id, name, index = (
            str(fragment.get("id") or ""),
            function.get("name") or "",
            fragment.get("index"),
        )
        piece = function.get("arguments")
        call = None if whole else self._continued(index, call_id, name, has_arguments=bool(piece))
        if call is None:
            self._calls.append(call := _DraftCall())
        self._by_index[index] = call
        call.id, call.name = call.id or call_id, call.name or name
        if piece:
            call.pieces.append(piece if isinstance(piece, str) else json.dumps(piece))
        if extra := fragment.get("extra_content"):  # Gemini's thought signature, which must go back
            call.extra["extra_content"] = extra

    def _continued(self, index: Any, call_id: str, name: str, *, has_arguments: bool) -> _DraftCall | None:
        call = self._by_index.get(index)
        if index is None and self._calls:
            call = call or self._calls[-1]
        if call and call_id and call_id != call.id:
            call = next((earlier for earlier in reversed(self._calls) if earlier.id == call_id), call)
        if call is None or (call_id and call_id == call.id and not has_arguments):
            return call
        return None if call.is_followed_by(call_id, name) else call

    def reply(self) -> Reply:
        if not self._has_choice:
            raise Transient("the reply holds no message")
        if self.finish_reason in _FAILED_FINISHES:
            raise Transient(f"the reply ended with the reason {self.finish_reason!r}")
        content, reasoning = joined(self._content), joined(self._reasoning)
        calls = [_finished(call) for call in self._calls]
        # Some providers refuse a history that holds an empty message.
        message: Message = {"role": "assistant", "content": content if content.strip() else "[No reply.]"}
        if calls:
            message["content"] = content if content.strip() else None
            message["tool_calls"] = [
                call.as_sent() | draft.extra for call, draft in zip(calls, self._calls, strict=True)
            ]
            if self._reasoning_field:
                message[self._reasoning_field] = reasoning
            if self._reasoning_details:
                message["reasoning_details"] = self._reasoning_details
        if content.lstrip().startswith("<think>"):  # a server that does not split the reasoning off
            thought, _, content = content.lstrip().removeprefix("<think>").partition("</think>")
            reasoning, content = reasoning + thought.strip(), content.lstrip()
        return Reply(content, reasoning, calls, self.finish_reason, self._usage, message)


def _add_text(content: Any, text: list[str], reasoning: list[str]) -> None:
    if isinstance(content, str):
        text.append(content)
        return
    for part in content or ():
        _add_text(part.get("text"), text, reasoning)
        _add_text(part.get("thinking"), reasoning, reasoning)


def _finished(call: _DraftCall) -> ToolCall:
    text = joined(call.pieces)
    call_id = joined([call.id]) or f"call_{secrets.token_hex(8)}"
    return ToolCall(call_id, joined([call.name]), text, parse_arguments(text))


class StreamedReply:
    def __init__(self) -> None:
        self.done = False
        self._events = EventParser()
        self._draft = Draft()

    def feed(self, chunk: bytes) -> None:
        for event in self._events.feed(chunk):
            if self.done or event.data.strip() == "[DONE]":
                self.done = True
            elif event.name == "error":
                raise classify_embedded(event.data)
            elif event.data.strip() and event.name != "ping":
                self._draft.add(event.data)

    def reply(self) -> Reply:
        if not self.done and self._draft.finish_reason is None:
            raise Transient("the stream was cut before its end")
        return self._draft.reply()
