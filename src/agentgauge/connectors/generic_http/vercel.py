"""The Vercel AI SDK's streams: the UI message stream, and the data stream of its version 4."""

import re
from typing import Any

from agentgauge.connectors.generic_http.reading import (
    EventReader,
    Part,
    blamed,
    not_completed,
    reported_error,
)
from agentgauge.llm.dialects.base import parse_arguments
from agentgauge.llm.usage import usage_of
from agentgauge.model.reason import Reason
from agentgauge.model.trace import StepKind
from agentgauge.support.loose_json import DECODER, text_of

_DATA_LINE = re.compile(r'[0-9a-k]:["\[{]')
_TEXT_KINDS = {"text-delta": StepKind.OUTPUT, "reasoning-delta": StepKind.REASONING}
_CALL_EVENTS = ("tool-input-start", "tool-input-delta", "tool-input-available", "tool-input-error")
_RESULT_EVENTS = ("tool-output-available", "tool-output-error", "tool-output-denied")


def _from_data_line(code: str, value: Any) -> dict[str, Any]:
    """A line of version 4 as the event that replaced it."""
    if code in ("0", "g"):
        return {"type": "text-delta" if code == "0" else "reasoning-delta", "delta": value}
    if code == "9":
        return {"type": "tool-input-available", "input": value["args"], **value}
    if code == "a":
        return {"type": "tool-output-available", "output": value.get("result"), **value}
    if code == "3":
        return {"type": "error", "errorText": value}
    return {"type": "finish", **value} if code == "d" else {"type": "start-step"} if code == "f" else {}


class VercelReader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[StepKind, Part] = {}  # still being added to
        self._calls: dict[str, Part] = {}
        self._results: dict[str, Part] = {}
        self._finished = False

    def take(self, name: str, data: Any) -> None:
        if data == "[DONE]":
            self.done = self.understood
        elif isinstance(data, str) and _DATA_LINE.match(data):
            for line in filter(str.strip, data.split("\n")):
                self._take_event(_from_data_line(line[0], DECODER.decode(line[2:])))
        elif isinstance(data, dict):
            self._take_event(data)

    def _take_event(self, event: dict[str, Any]) -> None:
        kind = text_of(event.get("type"))
        if kind == "error" and "errorText" in event:
            raise reported_error(event["errorText"])
        if kind == "finish":
            self._finished = True  # more may follow, where the server merges several streams
            if usage := usage_of(event.get("usage")):
                self.usage_by_key[None] = usage
            return
        if kind in ("abort", "tool-approval-request") and not event.get("isAutomatic"):
            raise not_completed(kind)
        if step_kind := _TEXT_KINDS.get(kind):
            if step_kind not in self._texts:
                self._texts[step_kind] = self._add(Part(step_kind))
            self._texts[step_kind].pieces.append(text_of(event["delta"]))
        elif kind in _CALL_EVENTS:
            self._take_call(event)
        elif kind in _RESULT_EVENTS:
            self._take_result(event, failed=kind != "tool-output-available")
        elif kind in ("start-step", "reset-step"):
            for part in self._texts.values() if kind == "reset-step" else ():
                part.pieces.clear()
            self._texts.clear()
        else:
            return
        self.understood = True

    def _add(self, part: Part) -> Part:
        self.parts.append(part)
        return part

    def _take_call(self, event: dict[str, Any]) -> None:
        call_id = text_of(event["toolCallId"])
        if call_id not in self._calls or (call_id in self._results and "toolName" in event):
            self._calls[call_id] = self._add(Part(StepKind.TOOL_CALL, call_id, text_of(event["toolName"])))
            self._results.pop(call_id, None)  # some models number the calls of each reply from 0
            self._texts.clear()
        call = self._calls[call_id]
        if "input" in event:
            call.pieces = [text_of(event["input"])]
        else:
            call.pieces.append(text_of(event.get("inputTextDelta")))
        if "errorText" in event:
            self._take_result(event, failed=True)

    def _take_result(self, event: dict[str, Any], *, failed: bool) -> None:
        call_id = text_of(event["toolCallId"])
        if call_id not in self._results:
            tool = self._calls[call_id].tool if call_id in self._calls else None
            self._results[call_id] = self._add(Part(StepKind.TOOL_RESULT, call_id, tool))
        result = self._results[call_id]  # a tool may report progress; its last output counts
        result.pieces, result.error = [text_of(event.get("errorText", event.get("output")))], failed

    def finish(self, first_event: str) -> None:
        if not (self.done or self._finished):
            raise blamed(Reason("the stream was cut before its `finish` event"))


def ui_parts(parts: list[Part]) -> list[dict[str, Any]]:
    """A reply as the `parts` of a message that the SDK's chat client sends back in the next round."""
    converted: list[dict[str, Any]] = [{"type": "step-start"}]
    calls: dict[str | None, dict[str, Any]] = {}
    for part in parts:
        if part.kind is StepKind.TOOL_RESULT and part.id in calls:
            outcome = {"state": "output-error", "errorText": part.text} if part.error else {}
            calls[part.id] |= outcome or {"state": "output-available", "output": part.text}
            converted.append({"type": "step-start"})
        elif part.kind is StepKind.TOOL_CALL:
            call = {"type": f"tool-{part.tool}", "toolCallId": part.id, "state": "input-available"}
            calls[part.id] = call | {"input": parse_arguments(part.text)}
            converted.append(calls[part.id])
        elif part.kind is StepKind.OUTPUT and part.text:
            converted.append({"type": "text", "text": part.text})
    return converted
