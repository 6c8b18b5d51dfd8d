"""Reads the conversations in a file of chat messages or ATIF, or the one of a stored trial."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentgauge.connectors.traces import atif, messages
from agentgauge.connectors.traces.steps import step_of
from agentgauge.connectors.traces.trace_file import MAX_DOCUMENT_BYTES
from agentgauge.model.trace import Step, StepKind
from agentgauge.model.trial import Trial
from agentgauge.store.reader import RunFile
from agentgauge.support.documents import invalid, read_text
from agentgauge.support.loose_json import DECODER, objects, storable, text_of

_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class RecordedConversation:
    steps: list[Step]
    definitions: dict[str, dict[str, Any]] = field(default_factory=dict)  # of its tools, where it has them


def read_trial(run: RunFile, trial: Trial) -> RecordedConversation:
    steps = list(run.steps(trial))
    answered = {step.round for step in steps if step.kind is StepKind.OUTPUT}
    printed = [
        Step(kind=StepKind.OUTPUT, content=answer, round=number)
        for number, answer in enumerate(run.remains(trial).answers, 1)
        if number not in answered and answer.strip()
    ]
    return RecordedConversation(sorted([*steps, *printed], key=lambda step: step.round))


def read_file(path: Path) -> list[RecordedConversation]:
    """One conversation, or one for each line where each line is a whole one."""
    values = list(_values(path))
    if not all(map(_is_whole, values)):
        values = [(values[0][0], [value for _, value in values])]
    conversations = []
    for line, value in values:
        conversation = _conversation(value)
        if broken := next((step for step in conversation.steps if hasattr(step, "unreadable")), None):
            cause = f"not chat messages, ATIF or a trace: {getattr(broken, 'unreadable', '')}"
            raise invalid(path, line, f"{cause}, in {text_of(broken.input or broken.content)[:200]}")
        conversations.append(conversation)
    return conversations


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the file, with its line."""
    text = read_text(path, MAX_DOCUMENT_BYTES).rstrip()
    place, line = 0, 1
    while place < len(text):
        start = space.end() if (space := _SPACE.match(text, place)) else place
        line += text.count("\n", place, start)
        try:
            value, place = DECODER.raw_decode(text, start)
            yield line, storable(value)
        except json.JSONDecodeError as error:
            raise invalid(path, error.lineno, f"not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise invalid(path, line, "nested too deeply") from None
        line += text.count("\n", start, place)
    if not text:
        raise invalid(path, 1, "the file is empty")


def _is_whole(item: tuple[int, Any]) -> bool:
    value = item[1]
    return isinstance(value, list) or atif.is_trajectory(value) or messages.unwrap(value) is not None


def _conversation(value: Any) -> RecordedConversation:
    tools = [
        tool.get("function", tool)
        for key in ("tools", "agent.tool_definitions")
        for tool in objects(value, key)
    ]
    definitions = {text_of(tool.get("name")): tool for tool in tools if isinstance(tool, dict)}
    if atif.is_trajectory(value):
        steps = [step for step in atif.read(value)[0] if not hasattr(step, "subagent")]
        return RecordedConversation(steps, definitions)
    reader, listed, steps = messages.MessageReader(), messages.unwrap(value), []
    for entry in listed[0] if listed else value:
        read = reader.steps(entry)
        steps += [step_of(entry)] if read is None else read
    return RecordedConversation(steps, definitions)
