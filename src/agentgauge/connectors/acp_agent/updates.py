"""Converts an ACP agent's session updates into steps and usage."""

import time
from typing import Any

from agentgauge.connectors.json_lines import MAX_MESSAGE_BYTES
from agentgauge.connectors.traces.steps import step_of
from agentgauge.llm.usage import since
from agentgauge.model.connector import Recorder
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.support.loose_json import at, count, number, objects, text_of

_SPEECH = {"agent_message_chunk": StepKind.OUTPUT, "agent_thought_chunk": StepKind.REASONING}
_MAX_OPEN_CALLS = 1000


class Updates:
    def __init__(self, recorder: Recorder) -> None:
        self.session_id = ""
        self._recorder = recorder
        self._speaker: tuple[StepKind, Any] = (StepKind.OUTPUT, None)
        self._speech: list[str] = []
        self._speech_chars = 0
        # A call's input may come in any of its updates, so it is written down when it ends.
        self.open_calls: dict[str, dict[str, Any]] = {}
        self._streamed = Usage()
        self._total = self._total_before = Usage()
        self._cost = self._cost_before = 0.0

    def take(self, params: Any) -> None:
        update = at(params, "update")
        name = text_of(at(update, "sessionUpdate"))
        if name in _SPEECH:
            # A subagent speaks in a session of its own, and its words are not the answer.
            kind = _SPEECH[name] if at(params, "sessionId") == self.session_id else StepKind.REASONING
            self._say((kind, update.get("messageId")), _text(update.get("content")))
        elif name in ("tool_call", "tool_call_update"):
            self.update_call(update)
        elif name == "plan":
            lines = (f"[{at(e, 'status')}] {at(e, 'content')}" for e in objects(update, "entries"))
            self.emit(Step(kind=StepKind.REASONING, content="\n".join(lines)))
        elif name == "token_usage":
            self._streamed += _usage(update.get("usage"))
        elif name == "usage_update" and at(params, "sessionId") == self.session_id:
            if update.get("cumulativeUsage"):
                self._total = _usage(update["cumulativeUsage"])
            if at(update, "cost.currency") == "USD":
                self._cost = number(update, "cost.amount") or self._cost

    def emit(self, step: Step) -> None:
        self._end_speech()
        self._recorder.emit(step)

    def update_call(self, update: dict[str, Any]) -> dict[str, Any]:
        """Emit the call with the fields received so far."""
        call_id = text_of(update.get("toolCallId"))
        if call_id not in self.open_calls:
            self._end_speech()
            if len(self.open_calls) >= _MAX_OPEN_CALLS:
                self._end_call(next(iter(self.open_calls)))
            self.open_calls[call_id] = {"time": time.time()}
        call = self.open_calls[call_id]
        call.update({key: value for key, value in update.items() if value not in (None, {}, [])})
        if diffs := [item for item in objects(update, "content") if item.get("type") == "diff"]:
            call["diffs"] = diffs
        if call.get("status") in ("completed", "failed"):
            self._end_call(call_id)
        return call

    def end_round(self, reported: Any) -> None:
        """Agents report tokens in one or more of three ways, each of which covers the whole round."""
        ways = (since(self._total, self._total_before), self._streamed, _usage(reported))
        usage = max(ways, key=lambda way: way.tokens)
        cost = self._cost - self._cost_before
        self._recorder.charge(usage.model_copy(update={"cost_usd": cost if cost > 0 else None}))
        self._streamed, self._total_before, self._cost_before = Usage(), self._total, self._cost
        for call_id in list(self.open_calls):
            self._end_call(call_id)
        self._end_speech()

    def _say(self, speaker: tuple[StepKind, Any], text: str) -> None:
        if speaker != self._speaker:
            self._end_speech()
        self._speaker = speaker
        self._speech.append(text)
        self._speech_chars += len(text) + 1
        if self._speech_chars > MAX_MESSAGE_BYTES:
            raise TrialError(
                Failure.LIMIT, Reason("a message is longer than {limit} MB", limit=MAX_MESSAGE_BYTES >> 20)
            )

    def _end_speech(self) -> None:
        text, self._speech, self._speech_chars = "".join(self._speech), [], 0
        if text.strip():
            self._recorder.emit(Step(kind=self._speaker[0], content=text))

    def _end_call(self, call_id: str) -> None:
        call = self.open_calls.pop(call_id)
        named = {"tool": call.get("name") or call.get("kind") or "other", "call_id": call_id}
        details = {"input": _input(call), "title": call.get("title"), "time": call["time"]}
        self._recorder.emit(step_of({"kind": "TOOL_CALL", **named, **details}))
        if call.get("status") in ("completed", "failed"):
            texts = [_text(item["content"]) for item in objects(call, "content") if "content" in item]
            content = "\n".join(texts) or call.get("rawOutput")
            failed = call["status"] == "failed" or None
            self._recorder.emit(
                step_of({"kind": "TOOL_RESULT", **named, "content": content, "error": failed})
            )


def paths_of(call: dict[str, Any]) -> list[str]:
    places = (*objects(call, "locations"), *objects(call, "diffs"))
    return list(dict.fromkeys(text_of(place.get("path")) for place in places))


def _input(call: dict[str, Any]) -> Any:
    """Some agents give no input, and the security rules still need the command or the paths."""
    if "rawInput" in call:
        return call["rawInput"]
    if call.get("kind") == "execute":
        return {"command": call.get("title")}
    found = {
        "paths": paths_of(call),
        "new_text": "\n".join(text_of(diff.get("newText")) for diff in objects(call, "diffs")),
    }
    return {key: value for key, value in found.items() if value} or call.get("title")


def _text(block: Any) -> str:
    text = at(block, "text") if at(block, "type") == "text" else at(block, "resource.text")
    return text if isinstance(text, str) else f"[{at(block, 'type')}]"


def _usage(data: Any) -> Usage:
    tokens_in, tokens_out = count(data, "inputTokens"), count(data, "outputTokens")
    read, written = count(data, "cachedReadTokens"), count(data, "cachedWriteTokens")
    thought = count(data, "thoughtTokens")
    # The protocol counts these within input and output. The total shows where an agent counts them apart.
    apart = count(data, "totalTokens") - tokens_in - tokens_out
    if apart in (thought, thought + read + written):
        tokens_out, apart = tokens_out + thought, apart - thought
    return Usage(
        input_tokens=tokens_in + max(0, apart),
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=tokens_out,
        reasoning_tokens=thought,
    )
