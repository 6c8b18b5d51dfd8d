"""Finds the messages, questions and answers in what a span recorded as its input and output."""

import re
from typing import Any

from agentgauge.connectors.traces.messages import holds_call, message_steps
from agentgauge.connectors.traces.steps import unreadable
from agentgauge.llm.dialects.base import text_steps
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind
from agentgauge.recorded.spans import Span, decoded, first
from agentgauge.support.loose_json import at, objects, text_of

CUT = Reason("a span's content was cut short; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
_CONVERSATION = ("messages", "input", "contents", "prompts", "prompt")
_QUESTION = ("messages", "question", "query", "query_str", "input", "prompt", "message", "user_input", "text")
_ANSWER = ("answer", "final_answer", "output", "response", "result", "reply", "messages", "content", "text")
_PYTHON_REPR = re.compile(r"<[\w.]+ object|<class |[A-Z]\w+\(\w+=")
_CUT_JSON = re.compile(r'\[\s*\{\s*"\w+":|\{\s*"(?:messages|role|id|model)":')


def is_cut(span: Span) -> bool:
    """Whether a limit on the length of attributes has cut its JSON short."""
    texts = (value for value in (span.input, span.output) if isinstance(value, str))
    return any(_CUT_JSON.match(text) and isinstance(decoded(text), str) for text in texts)


def arguments(value: Any) -> Any:
    """The arguments of a function, which decorators record as `args` and `kwargs`."""
    value = decoded(value)
    if not (isinstance(value, dict) and value and value.keys() <= {"args", "kwargs"}):
        return value
    listed, named = value.get("args") or [], value.get("kwargs") or {}
    if not (isinstance(listed, list) and isinstance(named, dict)):
        return value
    return named if not listed else listed[0] if len(listed) == 1 and not named else {"args": listed, **named}


def request_messages(span: Span) -> list[Any]:
    """The conversation in a model's input, with any instructions first."""
    value, system = arguments(span.input), decoded(span.system)
    if isinstance(system, list):
        system = "\n".join(text_of(at(part, "content") or part) for part in system)
    if isinstance(value, dict) and "role" not in value and (inner := first(value, *_CONVERSATION)):
        value, system = inner, system or first(value, "system", "instructions")
    items = value if isinstance(value, list) else [value] if value else []
    if items and isinstance(items[0], list) and isinstance(at(next(iter(items[0]), None), "type"), str):
        items = items[0]  # LangChain's batch of one
    # Langfuse lists the definitions of tools among the messages.
    messages = [
        item
        for item in items
        if not (at(item, "role") == "tool" and at(item, "content.type") == "function" and len(item) == 2)
    ]
    return [{"role": "system", "content": system}, *messages] if system else messages


def steps_of(message: Any, role: str) -> list[Step]:
    """Whatever is no message counts as said in that role, unless it could hold a tool call."""
    if isinstance(message, dict) and (steps := message_steps(message)) is not None:
        return steps
    if holds_call(message):
        return [unreadable(text_of(message), "a message in a format that is not known")]
    return text_steps(role, text_of(message))


def reply_steps(output: Any) -> list[Step]:
    value = decoded(output)
    if isinstance(generations := at(value, "generations"), list) and generations:
        chosen = generations[0][0] if isinstance(generations[0], list) and generations[0] else generations[0]
        value = at(chosen, "message") or at(chosen, "text")
    elif isinstance(value, dict) and value.keys() - {"usage_metadata"} in (
        {"output"},
        {"message"},
        {"messages"},
    ):
        value = first(value, "output", "message", "messages")
    items = value if isinstance(value, list) else [value]
    read = [message_steps(item) if isinstance(item, dict) else None for item in items]
    if any(steps is not None for steps in read):
        pairs = zip(read, items, strict=True)
        return [
            step
            for steps, item in pairs
            for step in (steps_of(item, "assistant") if steps is None else steps)
        ]
    if choices := objects(value, "choices"):  # of the older completions API
        return steps_of(choices[0].get("text"), "assistant")
    # A model may be asked for JSON.
    return steps_of(output if isinstance(output, str) else value, "assistant")


def question_in(value: Any) -> str | None:
    """What the user asked, in the input of a span around the model's."""
    value = arguments(value)
    if isinstance(value, dict) and len(value) == 1 and isinstance(only := next(iter(value.values())), str):
        value = only
    return _text_in(value, _QUESTION, StepKind.PROMPT)


def answer_in(value: Any) -> str | None:
    """What the user was told, in the output of a span around the model's."""
    return _text_in(value, _ANSWER, StepKind.OUTPUT)


def _text_in(value: Any, keys: tuple[str, ...], kind: StepKind) -> str | None:
    if isinstance(value, str):
        if (data := decoded(value)) is value:
            return value if value.strip() and not _PYTHON_REPR.match(value) else None
        value = data
    if isinstance(value, list) and value:
        value = value[-1]
        if isinstance(value, list) and len(value) == 2:  # LangChain's ("user", text)
            value = {"role": value[0], "content": value[1]}
    if not isinstance(value, dict):
        return None
    if (steps := message_steps(value)) is not None:
        return "\n".join(step.content for step in steps if step.kind is kind) or None
    return _text_in(first(value, *keys), keys, kind)


def result_text(output: Any) -> str:
    """What a tool returned, without the wrapper of its framework."""
    value = decoded(output)
    if isinstance(value, dict) and (value.keys() == {"output"} or "raw_output" in value):
        output = value = first(value, "output", "raw_output")
    if at(value, "type") == "tool":
        return text_of(at(value, "content") or at(value, "data.content"))
    return text_of(output)
