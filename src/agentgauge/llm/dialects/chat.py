"""OpenAI's Chat Completions API, as OpenAI and the many servers that imitate it speak it."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentgauge.llm.dialects.base import (
    NO_OUTPUT,
    NO_REPLY,
    ClientDialect,
    Draft,
    Message,
    ModelRequest,
    TextBuffer,
    allowed_name,
    arguments_to_resend,
    call_step,
    content_text,
    parse_arguments,
    result_step,
    text_steps,
)
from agentgauge.llm.faults import classify_embedded
from agentgauge.llm.images import Image
from agentgauge.llm.reply import Reply
from agentgauge.model.trace import Step
from agentgauge.support.loose_json import at, objects, text_of

_REASONING_FIELDS = ("reasoning_content", "reasoning")
# OpenAI's models from GPT-5 on refuse `max_tokens`, wherever they are hosted.
_REFUSES_MAX_TOKENS = re.compile(r"(?i)(^|[/.])(gpt-([5-9]|[1-2]\d)|o\d(-|$))")


@dataclass(slots=True)
class _DraftCall:
    id: str = ""
    name: str = ""
    arguments: TextBuffer = field(default_factory=TextBuffer)
    last_piece: str = ""
    extra: Message = field(default_factory=dict)

    def is_followed_by(self, call_id: str, name: str) -> bool:
        """Whether a fragment begins another call. Servers omit `index`, or give every call the same."""
        if call_id and self.id and call_id != self.id:
            return bool(name)
        if not name or not self.name:
            return False
        if name != self.name:
            return True
        return self.last_piece.rstrip().endswith("}") and parse_arguments(str(self.arguments)) is not None


class ChatDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._has_choice = False
        self._content = TextBuffer()
        self._reasoning = TextBuffer()
        self._reasoning_field: str | None = None
        self._reasoning_details: list[Any] = []
        self._calls: list[_DraftCall] = []
        self._by_index: dict[Any, _DraftCall] = {}

    def add(self, data: dict[str, Any]) -> None:
        choices = data.get("choices") or [{}]
        choice = choices[0]
        for other in choices if choice.get("index") else choices[1:]:
            if _calls_of(other.get("delta") or other.get("message") or {}):
                self.unread.add("choices")
        if choice.get("error"):
            raise classify_embedded(choice["error"])
        usage = data.get("usage") or choice.get("usage") or at(data, "x_groq.usage")
        self.note(data.get("id"), data.get("model"), usage)
        self.note_tier(data)
        if choice.get("index"):
            return
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if (delta := choice.get("delta")) is not None:
            self.add_message(delta, whole=False)
        elif (message := choice.get("message")) is not None:
            self.add_message(message, whole=True)

    def add_message(self, message: Message, *, whole: bool) -> None:
        self._has_choice = True
        if message.get("executed_tools"):  # Groq's
            self.unread.add("executed_tools")
        self._add_content(message.get("content") or message.get("refusal"), self._content)
        for name in _REASONING_FIELDS:
            if isinstance(thought := message.get(name), str) and (thought or not self._reasoning_field):
                self._reasoning_field = name
                self._reasoning.add(thought)
                if thought:
                    break
        self._reasoning_details += message.get("reasoning_details") or ()
        for fragment in _calls_of(message):
            self._add_call(fragment, whole)

    def _add_content(self, content: Any, text: TextBuffer) -> None:
        if isinstance(content, str):
            text.add(content)
            return
        for part in content or ():
            self._add_content(part.get("text"), text)
            self._add_content(part.get("thinking"), self._reasoning)

    def _add_call(self, fragment: Message, whole: bool) -> None:
        name, piece = _name_and_arguments(fragment)
        call_id, index = str(fragment.get("id") or ""), fragment.get("index")
        call = None if whole else self._continued(index, call_id, name, has_arguments=bool(piece))
        if call is None:
            self._calls.append(call := _DraftCall())
        self._by_index[index] = call
        call.id, call.name = call.id or call_id, call.name or name
        if piece:
            call.last_piece = piece if isinstance(piece, str) else json.dumps(piece)
            call.arguments.add(call.last_piece)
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

    def missing_id(self) -> str | None:
        """For a call that came without one, since its result must name it."""
        return f"call_{secrets.token_hex(8)}"

    def messages(self) -> list[Message] | None:
        if not self._has_choice:
            return None
        message: Message = {"role": "assistant", "content": str(self._content)}
        if self._reasoning_field or str(self._reasoning):
            message[self._reasoning_field or "thinking"] = str(self._reasoning)
        if self._reasoning_details:
            message["reasoning_details"] = self._reasoning_details
        if self._calls:
            message["tool_calls"] = [
                _tool_call(call.id or self.missing_id(), call.name, str(call.arguments)) | call.extra
                for call in self._calls
            ]
        return [message]


def _calls_of(message: Message) -> list[Message]:
    old_style = message.get("function_call")
    return objects(message, "tool_calls") or ([{"function": old_style}] if old_style else [])


def _name_and_arguments(call: Message) -> tuple[str, Any]:
    if call.get("custom"):
        return text_of(at(call, "custom.name")), at(call, "custom.input")
    return text_of(at(call, "function.name")), at(call, "function.arguments")


def _tool_call(call_id: Any, name: str, arguments: str) -> Message:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


class ChatCompletions(ClientDialect):
    name = "chat"
    path = "chat/completions"

    def draft(self) -> Draft:
        return ChatDraft()

    def messages(self, body: Message) -> list[Message]:
        return objects(body, "messages")

    def steps(self, message: Message) -> list[Step]:
        role, text = message.get("role"), content_text(message.get("content") or message.get("refusal"))
        if role in ("tool", "function"):
            return [result_step(message.get("tool_call_id"), text, tool=message.get("name"))]
        reasoning = next(filter(None, map(message.get, (*_REASONING_FIELDS, "thinking"))), "")
        calls = [call_step(call.get("id"), *_name_and_arguments(call)) for call in _calls_of(message)]
        return text_steps(role, text, text_of(reasoning)) + calls

    def request_body(self, model: str, request: ModelRequest, *, stream: bool) -> Message:
        messages = self.conversation(request)
        if request.provider == "deepseek" or any("reasoning_content" in message for message in messages):
            # DeepSeek and Kimi want the field on every reply, also where the model did not think.
            messages = [
                message | {"reasoning_content": message.get("reasoning_content") or " "}
                if message["role"] == "assistant"
                else message
                for message in messages
            ]
        system = [{"role": "system", "content": request.system}] if request.system else []
        is_openai = request.provider == "openai" or _REFUSES_MAX_TOKENS.search(model)
        body: Message = {
            "model": model,
            "messages": system + messages,
            "tools": [{"type": "function", "function": tool} for tool in request.tools] or None,
            "temperature": request.temperature,
            "max_completion_tokens" if is_openai else "max_tokens": request.max_tokens,
        }
        if request.schema:
            schema = {"name": "reply", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def history(self, reply: Reply) -> list[Message]:
        (received,) = reply.messages
        content = received["content"] if received["content"].strip() else None
        if not reply.tool_calls:
            kept = {name: value for name, value in received.items() if name == "reasoning_content"}
            return [{"role": "assistant", "content": content or NO_REPLY, **kept}]
        calls = [
            sent
            | _tool_call(
                call.call_id,
                allowed_name(call.tool or ""),
                arguments_to_resend(sent["function"]["arguments"]),
            )
            for sent, call in zip(received["tool_calls"], reply.tool_calls, strict=True)
        ]
        kept = {name: value for name, value in received.items() if name != "thinking"}
        return [kept | {"content": content, "tool_calls": calls}]

    def with_images(self, text: str, images: Sequence[Image]) -> list[Message]:
        parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
        return [*parts, {"type": "text", "text": text}]

    def call_message(self, call_id: str, tool: str, arguments: dict[str, Any]) -> Message:
        call = _tool_call(call_id, tool, json.dumps(arguments, ensure_ascii=False))
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def result_messages(self, results: list[Step]) -> list[Message]:
        return [
            {"role": "tool", "tool_call_id": result.call_id, "content": result.content or NO_OUTPUT}
            for result in results
        ]
