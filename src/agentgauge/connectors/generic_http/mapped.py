"""Reads any service's events through the paths that its config gives."""

from typing import Any

from agentgauge.connectors.generic_http.params import CallRule, EventRule, Events, compiled_path
from agentgauge.connectors.generic_http.reading import EventReader, Part, blamed, reported_error
from agentgauge.llm.usage import usage_of
from agentgauge.model.reason import Reason
from agentgauge.model.trace import StepKind
from agentgauge.support.loose_json import at, text_of


def _values(path: str, data: Any) -> list[Any]:
    # The library would parse a string as JSON once more.
    if not isinstance(data, dict | list):
        return [data] if path == "$" and data is not None else []
    return [value for value in compiled_path(path).findall(data) if value is not None]


def _first(path: str | None, data: Any) -> Any:
    return next(iter(_values(path, data)), None) if path else None


def _picked(rule: EventRule | None, name: str, data: Any) -> list[Any]:
    if rule is None or rule.event not in (None, name):
        return []
    if any(_first(path, data) != wanted for path, wanted in rule.when.items()):
        return []
    return _values(rule.path, data)


def _signals(rule: EventRule | None, name: str, data: Any) -> list[Any]:
    """A rule without a path of its own needs only its conditions met."""
    return [value for value in _picked(rule, name, data) if value or (rule and rule.path == "$")]


class MappedReader(EventReader):
    def __init__(self, events: Events) -> None:
        super().__init__()
        self.conversation_id: str | None = None
        self._events = events
        self._open: dict[StepKind, Part] = {}
        self._calls: dict[str | None, tuple[Part, bool]] = {}  # and whether it has arguments yet
        self._whole_answer: str | None = None
        self._found_answer = False

    def take(self, name: str, data: Any) -> None:
        events = self._events
        if data == "[DONE]":
            self.done = True
            return
        for counts in _picked(events.usage, name, data):
            if usage := usage_of(counts, model=at(data, "model")):
                self.usage_by_key[None] = usage
        for value in _picked(events.conversation_id, name, data):
            self.conversation_id = text_of(value) or self.conversation_id
        if name != "error":
            self._add(StepKind.REASONING, _picked(events.reasoning, name, data))
        is_tool_event = self._take_tools(name, data)
        errors = _signals(events.error, name, data)
        if name == "error":
            errors.append(data)
        elif events.error is None and not is_tool_event and isinstance(data, dict) and data.get("error"):
            errors.append(data["error"])
        if errors:
            raise reported_error(errors[0])
        self.done = bool(_signals(events.done, name, data))
        # The last event of a plain text stream is its end mark, not more of the answer.
        if not (self.done and isinstance(data, str)):
            self._take_answer(name, data)

    def _take_answer(self, name: str, data: Any) -> None:
        pieces, whole = _picked(self._events.text, name, data), _picked(self._events.answer, name, data)
        self._found_answer = self._found_answer or bool(pieces or whole)
        self._add(StepKind.OUTPUT, pieces)
        self._whole_answer = "\n".join(map(text_of, whole)) or self._whole_answer

    def _add(self, kind: StepKind, pieces: list[Any]) -> None:
        for piece in filter(None, map(text_of, pieces)):
            if kind not in self._open:
                self._open[kind] = Part(kind)
                self.parts.append(self._open[kind])
            self._open[kind].pieces.append(piece)

    def _take_tools(self, name: str, data: Any) -> bool:
        before = len(self.parts)
        if calls := self._events.tool_call:
            for call in _picked(calls, name, data):
                self._take_call(calls, call)
        if results := self._events.tool_result:
            for result in _picked(results, name, data):
                content, error = _first(results.content, result), _first(results.error, result)
                if content is not None or error:
                    self._add_result(
                        _first(results.id, result), error if content is None else content, bool(error)
                    )
        if len(self.parts) > before:
            self._open.clear()
        return len(self.parts) > before

    def _take_call(self, rule: CallRule, call: Any) -> None:
        tool, call_id = text_of(_first(rule.name, call)), text_of(_first(rule.id, call)) or None
        arguments = _first(rule.input, call)
        if tool:
            # Until arguments are found, the whole call stands for them, so that the rules still see it.
            part = Part(
                StepKind.TOOL_CALL, call_id, tool, [text_of(call if arguments is None else arguments)]
            )
            self._calls[call_id] = (part, arguments is not None)
            self.parts.append(part)
        elif call_id is None or call_id not in self._calls:
            return
        elif arguments is not None:
            part, has_arguments = self._calls[call_id]
            if not has_arguments:
                part.pieces.clear()
            part.pieces.append(text_of(arguments))
            self._calls[call_id] = (part, True)
        if (output := _first(rule.output, call)) is not None:
            self._add_result(call_id, output, False)

    def _add_result(self, call_id: Any, content: Any, failed: bool) -> None:
        call_id = text_of(call_id) or None
        tool = self._calls[call_id][0].tool if call_id in self._calls else None
        self.parts.append(Part(StepKind.TOOL_RESULT, call_id, tool, [text_of(content)], failed))

    def finish(self, first_event: str) -> None:
        if self._events.done and not self.done:
            raise blamed(Reason("the reply was cut before its `done` event"))
        if not self._found_answer and not self._calls:
            raise blamed(
                Reason(
                    "neither `events.text` nor `events.answer` matches anything; {first_event}",
                    first_event=first_event,
                )
            )
        if self._whole_answer is not None:
            last = Part(StepKind.OUTPUT, pieces=[self._whole_answer])
            if last.text != self.answer:
                self.parts.append(last)
