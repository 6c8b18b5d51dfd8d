"""The streams of LangGraph's server, in the modes `values`, `updates`, `messages` and `messages-tuple`."""

from typing import Any

from agentgauge.connectors.generic_http.reading import (
    EventReader,
    Part,
    blamed,
    not_completed,
    reported_error,
)
from agentgauge.llm.dialects.base import Message
from agentgauge.llm.usage import usage_of
from agentgauge.model.reason import Reason
from agentgauge.model.trace import StepKind
from agentgauge.support.loose_json import at, text_of


def _role(message: Message) -> str:
    """A node may return LangChain's messages or plain chat ones."""
    role = text_of(message.get("type") or message.get("role")).lower().removesuffix("messagechunk")
    return {"assistant": "ai", "user": "human"}.get(role, role)


def _messages_of(state: Any) -> list[Message]:
    """The messages of a state, or of a node's update to it."""
    if isinstance(state, list):
        return [message for update in state for message in _messages_of(update)]
    messages = at(state, "messages")
    found = messages if isinstance(messages, list) else [messages]
    return [message for message in found if isinstance(message, dict)]


def _since_the_prompt(messages: list[Message]) -> list[Message]:
    prompts = [place for place, message in enumerate(messages) if _role(message) == "human"]
    return messages[prompts[-1] + 1 :] if prompts else messages


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return text_of(content)
    return "".join(block if isinstance(block, str) else text_of(at(block, "text")) for block in content)


class LangGraphReader(EventReader):
    """The modes repeat each other, so a part is found again by the id of its message."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[tuple[object, ...], Part] = {}
        self._earlier: set[str] | None = None  # the messages that the run began with
        self._final: Part | None = None  # the model's last text in the graph's state
        self._has_messages = False

    def take(self, name: str, data: Any) -> None:
        mode, _, subgraph = name.partition("|")
        if mode == "metadata" and at(data, "run_id"):  # always the first event
            self.understood = True
        if not self.understood:
            return
        if mode == "error":
            raise reported_error(data)
        if mode in ("values", "updates") and isinstance(data, dict) and data.get("__interrupt__"):
            raise not_completed(data["__interrupt__"])
        if mode == "values" and self._earlier is None:
            self._earlier = {text_of(message.get("id")) for message in _messages_of(data)} - {""}
        elif mode in ("values", "updates"):
            messages = _messages_of(data if mode == "values" else list((data or {}).values()))
            for message in messages if self._earlier else _since_the_prompt(messages):
                text = self._take_message(message)
                if text and text.text.strip() and not subgraph:
                    self._final = text
        elif mode in ("messages", "messages/partial", "messages/complete"):
            for message in data[:1] if mode == "messages" else data:
                self._take_message(message)

    def _part(self, kind: StepKind, *key: object) -> Part:
        if (kind, *key) not in self._parts:
            self._parts[kind, *key] = Part(kind)
            self.parts.append(self._parts[kind, *key])
        return self._parts[kind, *key]

    def _take_message(self, message: Message) -> Part | None:
        """Add a message, or a chunk of one. Returns the part with the model's text."""
        role, key = _role(message), text_of(message.get("id")) or text_of(message)
        if role not in ("ai", "tool") or key in (self._earlier or ()):
            return None
        self._has_messages = True
        if role == "tool":
            result = self._part(StepKind.TOOL_RESULT, key)
            result.id, result.tool = text_of(message["tool_call_id"]), text_of(message.get("name")) or None
            result.pieces, result.error = [_text(message.get("content"))], message.get("status") == "error"
            return None
        is_chunk = text_of(message.get("type")).endswith("Chunk")
        text = self._part(StepKind.OUTPUT, key)
        if not is_chunk:
            text.pieces.clear()
        text.pieces.append(_text(message.get("content")))
        if is_chunk:
            self._take_call_chunks(key, message.get("tool_call_chunks") or [])
        for each in () if is_chunk else message.get("tool_calls") or ():
            call = self._part(StepKind.TOOL_CALL, key, each["id"])
            call.id, call.tool, call.pieces = text_of(each["id"]), each["name"], [text_of(each["args"])]
        model = at(message, "response_metadata.model_name")
        if usage := usage_of(message.get("usage_metadata"), model=model):
            earlier = self.usage_by_key.get(key) if is_chunk else None
            self.usage_by_key[key] = earlier + usage if earlier else usage
        return text

    def _take_call_chunks(self, key: str, chunks: list[Message]) -> None:
        for chunk in chunks:
            place = "index", key, chunk.get("index")  # only a call's first chunk has its id
            if chunk.get("id"):
                self._parts[place] = call = self._part(StepKind.TOOL_CALL, key, chunk["id"])
                call.id, call.tool = text_of(chunk["id"]), call.tool or chunk.get("name")
            self._parts[place].pieces.append(text_of(chunk.get("args")))

    def finish(self, first_event: str) -> None:
        if not self._has_messages:
            raise blamed(Reason("the graph added no `messages`, so `events` must say where its answer is"))
        # A guard's or a subgraph's words may be streamed after the answer.
        for part in self.parts[self.parts.index(self._final) + 1 :] if self._final else ():
            if part.kind is StepKind.OUTPUT:
                part.kind = StepKind.REASONING
