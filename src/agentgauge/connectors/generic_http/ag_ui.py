"""The AG-UI protocol: a thread of messages, and the events of one run on it."""

import contextlib
import copy
import uuid
from dataclasses import dataclass, field
from typing import Any

from agentgauge.connectors.generic_http.reading import (
    EventReader,
    Part,
    blamed,
    not_completed,
    reported_error,
)
from agentgauge.llm.dialects.base import Message
from agentgauge.model.reason import Reason
from agentgauge.model.trace import StepKind, Usage
from agentgauge.support.loose_json import at, count, text_of

Event = dict[str, Any]

_STREAMED = {
    "TEXT_MESSAGE": StepKind.OUTPUT,
    "REASONING_MESSAGE": StepKind.REASONING,
    "THINKING_TEXT_MESSAGE": StepKind.REASONING,  # before version 1
    "TOOL_CALL": StepKind.TOOL_CALL,
}


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass
class Thread:
    """AG-UI services may keep nothing, so each run is sent all of this."""

    id: str
    state: Any
    messages: list[Message] = field(default_factory=list)

    def add(self, role: str, content: str, **fields: Any) -> None:
        self.messages.append({"id": new_id(), "role": role, "content": content, **fields})

    def run_input(self, tools: list[dict[str, Any]], forwarded_props: Any) -> dict[str, Any]:
        return {
            "threadId": self.id,
            "runId": new_id(),
            "state": self.state,
            "messages": self.messages,
            "tools": tools,
            "context": [],
            "forwardedProps": forwarded_props,
        }


class AgUiReader(EventReader):
    def __init__(self, thread: Thread) -> None:
        super().__init__()
        self.named_pending: list[str] = []
        self._thread = thread
        self._by_id: dict[tuple[StepKind, str | None], Part] = {}
        self._latest: dict[StepKind, Part] = {}
        self._openers: list[Event] = []  # one for each part
        self._encrypted: dict[str, str] = {}
        self._snapshot: list[Message] | None = None
        self._parts_in_snapshot = 0

    def take(self, name: str, data: Any) -> None:
        if name == "error" and not (isinstance(data, dict) and data.get("type") == "RUN_ERROR"):
            raise reported_error(data)
        if not isinstance(data, dict):
            return
        kind = str(data.get("type", name))
        family, _, phase = kind.rpartition("_")
        if handle := _HANDLERS.get(kind):
            handle(self, data)
        elif family in _STREAMED and phase != "END":
            self._stream(_STREAMED[family], data, starts=phase == "START")
        elif kind != "RUN_STARTED":
            return
        self.understood = True

    def _begin(self, part: Part, opener: Event) -> Part:
        self._openers.append(opener)
        self._by_id[part.kind, part.id] = self._latest[part.kind] = part
        self.parts.append(part)
        return part

    def _stream(self, kind: StepKind, event: Event, *, starts: bool) -> None:
        key = text_of(event.get("toolCallId" if kind is StepKind.TOOL_CALL else "messageId")) or None
        part = self._by_id.get((kind, key)) if key else self._latest.get(kind)
        if part is None or starts:
            part = self._begin(Part(kind, key), event)
        part.tool = part.tool or text_of(event.get("toolCallName")) or None
        part.pieces.append(text_of(event.get("delta")))

    def _result(self, event: Event) -> None:
        call_id = text_of(event["toolCallId"])
        call = self._by_id.get((StepKind.TOOL_CALL, call_id))
        content, error = text_of(event.get("content")), bool(event.get("error"))
        self._begin(Part(StepKind.TOOL_RESULT, call_id, call.tool if call else None, [content], error), event)
        self._latest.clear()

    def _messages_snapshot(self, event: Event) -> None:
        """Some services stream nothing, and tell what happened only here."""
        self._snapshot = messages = list(event["messages"])
        earlier = {message["id"] for message in self._thread.messages}
        # A service may give its own ids to what was streamed or sent, so contents are compared too.
        this_round = _since_the_prompt(self._thread.messages)
        said = {part.text for part in self.parts} | {text_of(old.get("content")) for old in this_round}
        answered = {old.get("toolCallId") for old in this_round}
        for message in _since_the_prompt(messages):
            if message["id"] not in earlier:
                self._take_message(message, said, answered)
        self._parts_in_snapshot = len(self.parts)

    def _take_message(self, message: Message, said: set[str], answered: set[Any]) -> None:
        role, text = message["role"], text_of(message.get("content"))
        kind = {"assistant": StepKind.OUTPUT, "reasoning": StepKind.REASONING}.get(role)
        if kind and text not in said and (kind, message["id"]) not in self._by_id:
            self._begin(Part(kind, message["id"], pieces=[text]), message)
        if role == "tool":
            call_id = message["toolCallId"]
            if call_id not in answered and (StepKind.TOOL_RESULT, call_id) not in self._by_id:
                self._result(message)
        for call in message.get("toolCalls") or ():
            if call["id"] not in answered and (StepKind.TOOL_CALL, call["id"]) not in self._by_id:
                name, arguments = (text_of(call["function"].get(key)) for key in ("name", "arguments"))
                self._begin(Part(StepKind.TOOL_CALL, text_of(call["id"]), name, [arguments]), message)

    def _state_snapshot(self, event: Event) -> None:
        self._thread.state = event["snapshot"]

    def _state_delta(self, event: Event) -> None:
        from jsonpath import JSONPatchError, patch  # few services send these

        # A patch that does not apply is dropped, as other clients do, and the next snapshot mends the state.
        with contextlib.suppress(JSONPatchError):
            self._thread.state = patch.apply(list(event["delta"]), copy.deepcopy(self._thread.state))

    def _encrypted_value(self, event: Event) -> None:
        self._encrypted[event["entityId"]] = event["encryptedValue"]

    def _error(self, event: Event) -> None:
        self._count(event)
        raise reported_error(event.get("message"))

    def _finished(self, event: Event) -> None:
        self._count(event)
        outcome = event.get("outcome") or {}
        outcome = {"type": outcome} if isinstance(outcome, str) else outcome
        if outcome.get("type") in ("interrupt", "cancelled"):
            raise not_completed(outcome)
        self.named_pending = list(outcome.get("pendingToolCallIds") or ())
        if self.answer is None and event.get("result") is not None and not self.unanswered_calls():
            self._begin(Part(StepKind.OUTPUT, pieces=[text_of(event["result"])]), event)
        self.done = True

    def _count(self, event: Event) -> None:
        for entry in event.get("usage") or ():
            usage = Usage(
                input_tokens=count(entry, "inputTokens"),
                cached_tokens=count(entry, "cachedInputTokens"),
                cache_write_tokens=count(entry, "cacheWriteInputTokens"),
                output_tokens=count(entry, "outputTokens"),
                reasoning_tokens=count(entry, "reasoningTokens"),
                model=text_of(at(entry, "model")) or None,
            )
            self.usage_by_key[len(self.usage_by_key)] = usage

    def unanswered_calls(self) -> list[Part]:
        calls = (part for part in self.parts if part.kind is StepKind.TOOL_CALL)
        return [call for call in calls if (StepKind.TOOL_RESULT, call.id) not in self._by_id]

    def finish(self, first_event: str) -> None:
        if not self.done:
            raise blamed(Reason("the stream was cut before RUN_FINISHED"))
        if self._snapshot is not None:
            self._thread.messages = self._snapshot
        in_thread = {message["id"] for message in self._thread.messages}
        opened = list(zip(self.parts, self._openers, strict=True))
        for part, opener in opened[self._parts_in_snapshot :]:
            self._add_to_thread(part, opener, in_thread)
        _demote_subagent_text(opened)

    def _add_to_thread(self, part: Part, opener: Event, in_thread: set[str]) -> None:
        messages = self._thread.messages
        encrypted = {"encryptedValue": self._encrypted[part.id]} if part.id in self._encrypted else {}
        wanted = text_of(opener.get("parentMessageId") or opener.get("messageId"))
        message: Message = {"id": wanted if wanted and wanted not in in_thread else new_id()}
        in_thread.add(message["id"])
        if part.kind is StepKind.TOOL_CALL:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append(message | {"role": "assistant"})
            function = {"name": part.tool or "", "arguments": part.text or "{}"}
            call = {"id": part.id, "type": "function", "function": function, **encrypted}
            messages[-1]["toolCalls"] = [*(messages[-1].get("toolCalls") or ()), call]
        elif part.kind is StepKind.TOOL_RESULT:
            messages.append(message | {"role": "tool", "toolCallId": part.id, "content": part.text})
        elif part.kind is StepKind.REASONING:
            if part.id:
                messages.append(message | {"role": "reasoning", "content": part.text, **encrypted})
        elif part.text:
            role = opener.get("role") or "assistant"
            messages.append(message | {"role": role, "content": part.text, **encrypted})


def _demote_subagent_text(opened: list[tuple[Part, Event]]) -> None:
    """What a subagent says is the answer only where the agent itself says nothing."""
    spoken = [(part, opener) for part, opener in opened if part.kind is StepKind.OUTPUT and part.text]
    speaks_itself = any(not opener.get("subagentRunId") for _, opener in spoken)
    for part, opener in spoken:
        if opener.get("role") not in (None, "assistant") or (speaks_itself and opener.get("subagentRunId")):
            part.kind = StepKind.REASONING


def _since_the_prompt(messages: list[Message]) -> list[Message]:
    prompts = [place for place, message in enumerate(messages) if message["role"] == "user"]
    return messages[prompts[-1] + 1 :] if prompts else messages


_HANDLERS = {
    "TOOL_CALL_RESULT": AgUiReader._result,
    "MESSAGES_SNAPSHOT": AgUiReader._messages_snapshot,
    "STATE_SNAPSHOT": AgUiReader._state_snapshot,
    "STATE_DELTA": AgUiReader._state_delta,
    "REASONING_ENCRYPTED_VALUE": AgUiReader._encrypted_value,
    "RUN_ERROR": AgUiReader._error,
    "RUN_FINISHED": AgUiReader._finished,
}
