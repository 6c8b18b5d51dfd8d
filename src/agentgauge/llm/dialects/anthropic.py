"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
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
    call_step,
    content_text,
    parse_arguments,
    result_step,
    text_steps,
)
from agentgauge.llm.images import Image
from agentgauge.llm.reply import Reply
from agentgauge.model.trace import Step
from agentgauge.support.loose_json import at, objects, text_of

_DEFAULT_MAX_TOKENS = 32_000  # the API requires a cap, and every current model allows this one
_CACHE = {"cache_control": {"type": "ephemeral"}}
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")
_WITHOUT_CALLS = (
    *("text", "thinking", "redacted_thinking", "incomplete_text", "incomplete_thinking", "signature"),
    *("compaction", "fallback", "container_upload", "mcp_tool_listing"),
)
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}


class _MessagesDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._started = False
        self._blocks: dict[int, Message] = {}
        self._deltas: dict[tuple[int, str], TextBuffer] = defaultdict(TextBuffer)

    def add(self, data: dict[str, Any]) -> None:
        match data.get("type"):
            case "content_block_delta":
                for name in _DELTA_FIELDS:
                    if piece := data["delta"].get(name):
                        self._deltas[data["index"], name].add(piece)
            case "content_block_start":
                self._blocks[data["index"]] = dict(data["content_block"])
            case "message_start":
                self._add_message(data["message"])
                self.awaits_usage = self.finish_reason is None
            case "message_delta":
                self.finish_reason = data["delta"].get("stop_reason") or self.finish_reason
                self.note(None, None, data.get("usage"))
                self.awaits_usage &= not data.get("usage")
            case "message_stop":
                self.ended = True
            case "message" | None if "content" in data:
                self._add_message(data)

    def _add_message(self, message: Message) -> None:
        self._started = True
        self._blocks = dict(enumerate(_blocks(message)))
        self.finish_reason = message.get("stop_reason")
        self.note(message.get("id"), message.get("model"), message.get("usage"))

    def messages(self) -> list[Message] | None:
        if not self._started:
            return None
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), buffer in self._deltas.items():
            block, text = blocks.setdefault(index, {"type": name}), str(buffer)
            if name == "partial_json":
                block["input"] = text if (parsed := parse_arguments(text)) is None else parsed
            else:
                block[name] = text_of(block.get(name)) + text
        return [{"role": "assistant", "content": list(blocks.values())}]

    def inspect(self, message: Message) -> None:
        for block in message["content"]:
            kind = text_of(block.get("type"))
            if kind == "server_tool_use" and "code_execution" in text_of(block.get("name")):
                self.fees["code_execution"] += 1  # billed by the hour
            elif kind not in _WITHOUT_CALLS and not kind.endswith(("tool_use", "tool_result")):
                self.unread.add(kind)


def _blocks(message: Message) -> list[Message]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(message, "content")


def _block_steps(role: Any, kind: str, block: Message) -> list[Step]:
    if kind == "thinking":
        return text_steps("assistant", "", text_of(block.get("thinking")))
    if kind.endswith("tool_use"):
        hosted = {} if kind == "tool_use" else {"hosted": True}
        return [call_step(block.get("id"), block.get("name"), block.get("input"), **hosted)]
    if kind.endswith("tool_result"):
        failed = block.get("is_error") or at(block, "content.error_code")
        return [result_step(block.get("tool_use_id"), block.get("content"), failed=failed)]
    return [] if role == "assistant" else text_steps(role, content_text([block]))


class AnthropicMessages(ClientDialect):
    name = "anthropic"
    path = "messages"
    headers = {"anthropic-version": "2023-06-01"}

    def serves(self, path: str) -> bool:
        return super().serves(path) and "/threads/" not in path  # which is OpenAI's Assistants API

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def error_body(self, status: int, message: str) -> Message:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def draft(self) -> Draft:
        return _MessagesDraft()

    def messages(self, body: Message) -> list[Message]:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return system + objects(body, "messages")

    def steps(self, message: Message) -> list[Step]:
        role, steps = message.get("role"), []
        for kind, blocks in groupby(_blocks(message), lambda block: text_of(block.get("type"))):
            if kind == "text":
                # Citations split one sentence of a reply over several blocks.
                separator = "" if role == "assistant" else "\n"
                steps += text_steps(role, separator.join(text_of(block.get("text")) for block in blocks))
            else:
                steps += [step for block in blocks for step in _block_steps(role, kind, block)]
        return steps

    def request_body(self, model: str, request: ModelRequest, *, stream: bool) -> Message:
        messages = self.conversation(request)
        # A cache write costs extra, so the messages are cached only where another request is likely.
        if request.tools and (blocks := _blocks(messages[-1])):
            messages = [*messages[:-1], messages[-1] | {"content": [*blocks[:-1], blocks[-1] | _CACHE]}]
        tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in request.tools
        ]
        body: Message = {
            "model": model,
            "system": [{"type": "text", "text": request.system, **_CACHE}] if request.system else None,
            "messages": messages,
            "tools": tools or None,
            "temperature": request.temperature,
            "max_tokens": request.max_tokens or _DEFAULT_MAX_TOKENS,
            "stream": stream or None,
        }
        if request.schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def history(self, reply: Reply) -> list[Message]:
        blocks = []
        for block in reply.messages[0]["content"]:
            if block.get("type") == "tool_use":
                arguments = block["input"] if isinstance(block.get("input"), dict) else {}
                blocks.append(block | {"name": allowed_name(text_of(block.get("name"))), "input": arguments})
            elif block.get("type") != "text" or text_of(block.get("text")).strip():
                blocks.append(block)
        if not reply.tool_calls and not reply.content:
            blocks.append({"type": "text", "text": NO_REPLY})
        return [{"role": "assistant", "content": blocks}]

    def with_images(self, text: str, images: Sequence[Image]) -> list[Message]:
        parts = [{"type": "image", "source": {"type": "base64", **image._asdict()}} for image in images]
        return [*parts, {"type": "text", "text": text}]

    def call_message(self, call_id: str, tool: str, arguments: dict[str, Any]) -> Message:
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
        return {"role": "assistant", "content": [block]}

    def result_messages(self, results: list[Step]) -> list[Message]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": result.content if result.content.strip() else NO_OUTPUT,
                "is_error": bool(result.error),
            }
            for result in results
        ]
        return [{"role": "user", "content": blocks}]
