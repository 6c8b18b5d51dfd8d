"""OpenAI's Responses API, whose messages are called items."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agentgauge.llm.dialects.base import (
    NO_OUTPUT,
    NO_REPLY,
    ClientDialect,
    Draft,
    ItemsDraft,
    Message,
    ModelRequest,
    allowed_name,
    arguments_to_resend,
    call_step,
    content_text,
    result_step,
    text_steps,
    user_message,
)
from agentgauge.llm.faults import classify_embedded
from agentgauge.llm.images import Image
from agentgauge.llm.reply import Reply
from agentgauge.model.trace import Step
from agentgauge.support.loose_json import at, objects, text_of

# For each event that adds text: the type of its item, and the field that it adds to.
_DELTAS = {
    "response.output_text.delta": ("message", "content"),
    "response.refusal.delta": ("message", "content"),
    "response.reasoning_text.delta": ("reasoning", "content"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary"),
    "response.function_call_arguments.delta": ("function_call", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input"),
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation", "code", "queries")
_RESULT_FIELDS = ("output", "outputs", "result", "results", "tools", "error")
_WITHOUT_CALLS = (
    *("message", "reasoning", "compaction", "mcp_list_tools", "mcp_approval_response", "additional_tools"),
    *("reasoning_deadline", "current_time_reminder", "configuration_update"),
)
_FREE_TOOLS = ("mcp_call", "tool_search_call", "clock_call")
_WITHOUT_REASONING = re.compile(r"gpt-[34]|chatgpt|-chat")


class _ResponseDraft(ItemsDraft):
    def add(self, data: dict[str, Any]) -> None:
        kind = data.get("type")
        if kind in _DELTAS:
            item_type, name = _DELTAS[kind]
            index = data.get("output_index", max(0, len(self._items) - 1))
            self._items.setdefault(index, {"type": item_type, "role": "assistant"})
            self._deltas[index][name].add(data["delta"])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = dict(data["item"])
            index = data.get("output_index", self._index_of(item))
            self._items[index] = item
            self._deltas.pop(index, None)
        elif "response" in data:
            self._add_response(data["response"], ended=kind in _ENDINGS)
        elif "output" in data:
            self._add_response(data, ended=True)

    def _index_of(self, item: Message) -> Any:
        same = (index for index, known in self._items.items() if known.get("id", index) == item.get("id"))
        return next(same, len(self._items))

    def _add_response(self, response: Message, *, ended: bool) -> None:
        self._begin(response)
        if response.get("error"):
            raise classify_embedded(response["error"])
        if ended:
            reason = at(response, "incomplete_details.reason") or response.get("status")
            self._end(reason, objects(response, "output"))

    def inspect(self, message: Message) -> None:
        kind = text_of(message.get("type")) or "message"
        if kind.endswith("_call"):
            is_reading = at(message, "action.type") in ("open_page", "find_in_page")
            is_in_container = at(message, "environment.type") == "container_reference"
            if is_in_container or not (_is_for_client(kind, message) or kind in _FREE_TOOLS or is_reading):
                self.fees[kind.removesuffix("_call")] += 1
        elif kind not in (*_WITHOUT_CALLS, "program") and not kind.endswith("_output"):
            self.unread.add(kind)


def _is_for_client(kind: str, item: Message) -> bool:
    """Only a call that the client must answer has a `call_id`."""
    return kind == "function_call" or bool(item.get("call_id") and item.get("execution") != "server")


def _first(item: Message, names: tuple[str, ...]) -> Any:
    return next((item[name] for name in names if item.get(name) is not None), None)


def _call_steps(kind: str, item: Message) -> list[Step]:
    tool, arguments = item.get("name") or kind.removesuffix("_call"), _first(item, _ARGUMENT_FIELDS)
    if _is_for_client(kind, item):
        return [call_step(item.get("call_id") or item.get("id"), tool, arguments)]
    failed = item.get("error") or item.get("status") == "failed"
    result = "[image]" if kind == "image_generation_call" else _first(item, _RESULT_FIELDS)
    return [
        call_step(item.get("id"), tool, arguments, hosted=True),
        result_step(item.get("id"), result, tool=tool, failed=failed),
    ]


class Responses(ClientDialect):
    name = "responses"
    path = "responses"

    def draft(self) -> Draft:
        return _ResponseDraft()

    def messages(self, body: Message) -> list[Message]:
        """With `previous_response_id` or `conversation`, a request holds only what is new."""
        system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        given = body.get("input")
        return system + ([user_message(given)] if isinstance(given, str) else objects(body, "input"))

    def steps(self, message: Message) -> list[Step]:
        kind = text_of(message.get("type")) or "message"
        if kind == "message":
            return text_steps(message.get("role"), content_text(message.get("content")))
        if kind == "reasoning":
            return text_steps("assistant", "", content_text(message.get("content") or message.get("summary")))
        if kind == "program":
            return [call_step(message.get("call_id"), kind, message.get("code"), hosted=True)]
        if kind.endswith("_output"):
            call_id, failed = message.get("call_id") or message.get("id"), message.get("status") == "failed"
            return [result_step(call_id, _first(message, _RESULT_FIELDS), failed=failed)]
        return _call_steps(kind, message) if kind.endswith("_call") else []

    def request_body(self, model: str, request: ModelRequest, *, stream: bool) -> Message:
        body: Message = {
            "model": model,
            "instructions": request.system or None,
            "input": self.conversation(request),
            # By default the API is strict, which makes every optional argument a required one.
            "tools": [{"type": "function", **tool, "strict": False} for tool in request.tools] or None,
            "temperature": request.temperature,
            "max_output_tokens": request.max_tokens,
            "stream": stream or None,
            # Nothing is left with the provider, so the model's reasoning travels in the requests.
            "store": False,
            "include": None if _WITHOUT_REASONING.search(model) else ["reasoning.encrypted_content"],
        }
        if request.schema:
            form = {"type": "json_schema", "name": "reply", "schema": request.schema, "strict": False}
            body["text"] = {"format": form}
        return body

    def history(self, reply: Reply) -> list[Message]:
        items = []
        for item in reply.messages:
            if item.get("type") == "function_call":
                name, arguments = text_of(item.get("name")), text_of(item.get("arguments"))
                items.append(item | {"name": allowed_name(name), "arguments": arguments_to_resend(arguments)})
            # Reasoning that is only an id refers to a stored item, of which there is none.
            elif item.get("type") != "reasoning" or item.get("encrypted_content") or item.get("content"):
                items.append(item)
        if len(items) < len(reply.messages):  # an item with an id is refused without the reasoning before it
            items = [{name: value for name, value in item.items() if name != "id"} for item in items]
        if not items or items[-1].get("type") == "reasoning":
            return [{"role": "assistant", "content": NO_REPLY}]
        return items

    def with_images(self, text: str, images: Sequence[Image]) -> list[Message]:
        parts = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images]
        return [*parts, {"type": "input_text", "text": text}]

    def call_message(self, call_id: str, tool: str, arguments: dict[str, Any]) -> Message:
        text = json.dumps(arguments, ensure_ascii=False)
        return {"type": "function_call", "call_id": call_id, "name": tool, "arguments": text}

    def result_messages(self, results: list[Step]) -> list[Message]:
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.content or NO_OUTPUT}
            for result in results
        ]
