"""Google's Interactions API, whose messages are called steps."""

from typing import Any

from agentgauge.llm.dialects.base import (
    Draft,
    ItemsDraft,
    Message,
    call_step,
    content_text,
    result_step,
    text_steps,
)
from agentgauge.llm.dialects.gemini import GoogleDialect
from agentgauge.model.trace import Step
from agentgauge.support.loose_json import at, objects, text_of

_ROLES = {"model_output": "model", "user_input": "user", "system_input": "system"}
# For each delta that adds text: where the text is, and the field of the step that it adds to.
_DELTAS = {
    "text": ("text", "content"),
    "thought_summary": ("content.text", "summary"),
    "arguments_delta": ("arguments", "arguments"),
}
_FREE_TOOLS = ("function", "code_execution", "url_context", "mcp_server_tool", "tool_search", "file_search")


class _InteractionDraft(ItemsDraft):
    def add(self, data: dict[str, Any]) -> None:
        match data.get("event_type"):
            case "step.start":
                self._items[data["index"]] = dict(data["step"])
            case "step.delta":
                self._add_delta(data["index"], data["delta"])
            case "interaction.created" | "interaction.completed" as kind:
                self._add_interaction(data["interaction"], ended=kind == "interaction.completed")
            case "step.stop" | "interaction.status_update":
                self.note(None, None, data.get("usage"))
            case None if "status" in data:
                self._add_interaction(data, ended=True)
            case kind:
                self.unread.add(text_of(kind))

    def _add_delta(self, index: Any, delta: Message) -> None:
        kind = text_of(delta.get("type"))
        step = self._items.setdefault(index, {"type": kind})
        if kind in _DELTAS:
            path, name = _DELTAS[kind]
            self._deltas[index][name].add(text_of(at(delta, path)))
        elif kind.endswith(("_call", "_result")):
            step.update(delta)

    def _add_interaction(self, interaction: Message, *, ended: bool) -> None:
        self._begin(interaction)
        if interaction.get("outputs"):  # the API's first format
            self.unread.add("outputs")
        if ended:
            self._end(interaction.get("status"), objects(interaction, "steps"))

    def messages(self) -> list[Message] | None:
        if (steps := super().messages()) is None:
            return None
        # A stored interaction begins with its input.
        inputs = ("user_input", "system_input", "function_result")
        return [step for step in steps if step.get("type") not in inputs]

    def inspect(self, message: Message) -> None:
        kind = text_of(message.get("type"))
        if kind.endswith("_call"):
            if kind.removesuffix("_call") not in _FREE_TOOLS:
                self.fees[kind] += 1
        elif kind not in (*_ROLES, "thought") and not kind.endswith("_result"):
            self.unread.add(kind)


class Interactions(GoogleDialect):
    name = "interactions"

    def serves(self, path: str) -> bool:
        return path.rstrip("/").endswith("/interactions")

    def draft(self) -> Draft:
        return _InteractionDraft()

    def messages(self, body: Message) -> list[Message]:
        given, instruction = body.get("input"), body.get("system_instruction")
        system = [{"type": "system_input", "content": instruction}] if instruction else []
        if isinstance(given, str):
            return [*system, {"type": "user_input", "content": given}]
        return system + ([given] if isinstance(given, dict) else objects(body, "input"))

    def steps(self, message: Message) -> list[Step]:
        kind = text_of(message.get("type"))
        if kind == "thought":
            return text_steps("model", "", content_text(message.get("summary")))
        if kind.endswith("_call"):
            hosted = {} if kind == "function_call" else {"hosted": True}
            tool = message.get("name") or kind.removesuffix("_call")
            return [call_step(message.get("id"), tool, message.get("arguments"), **hosted)]
        if kind.endswith("_result"):
            call_id, tool = message.get("call_id"), message.get("name")
            return [result_step(call_id, message.get("result"), tool=tool, failed=message.get("is_error"))]
        if kind in _ROLES:
            return text_steps(_ROLES[kind], content_text(message.get("content")))
        return text_steps("user", content_text([message]))  # a request may list bare content

    def probe_body(self, model: str) -> Message:
        return {"model": model, "input": "Say OK.", "generation_config": {"max_output_tokens": 16}}
