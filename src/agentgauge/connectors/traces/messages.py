"""Reads lists of chat messages, as the providers' SDKs, LangChain and pydantic-ai dump them.

Whatever could hold a tool call and is not understood becomes an unreadable step, so no guard passes for it.
"""

import re
from collections.abc import Collection
from itertools import groupby
from typing import Any

from agentgauge.connectors.traces.steps import NAMELESS, seconds_of, unreadable
from agentgauge.llm.dialects import ANTHROPIC, CHAT, GEMINI, RESPONSES
from agentgauge.llm.dialects.base import Dialect, Message, call_step, content_text, result_step, text_steps
from agentgauge.llm.faults import Transient
from agentgauge.llm.usage import usage_of
from agentgauge.model.errors import TrialError
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.support.loose_json import at, objects, text_of

_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_LANGCHAIN_ROLES = {"system": "system", "human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_RESPONSES_ITEM = re.compile(
    r"reasoning|(function|custom_tool|\w*shell|\w*_search|apply_patch|computer|code_interpreter|mcp"
    r"|image_generation)_call(_output)?"
)
_KNOWN_BLOCK = re.compile(
    r"\w*(text|refusal|thinking|reasoning|image|image_url|audio|file|document|tool_use|tool_result)"
)
_HOSTED_BLOCK = re.compile(r"(?!function_|tool_|custom_|invalid_)\w+_(tool_use|call)")
_CALL_KEY = re.compile(r"(?i)(tool|function)s?_?(call|use|invocation|name)|^(tool|function|actions?|calls)$")
_CHAT_CALLS = ("tool_calls", "function_call")
_GEMINI_ACTIONS = ("function_call", "functionCall", "function_response", "functionResponse")


class MessageReader:
    """Reads the messages of one trial, in which a result may come long after its call."""

    def __init__(self) -> None:
        self._tools: dict[str | None, str | None] = {}

    def steps(self, message: Any) -> list[Step] | None:
        """The steps of one message, or None if it is not one."""
        if not isinstance(message, dict) or (steps := message_steps(message)) is None:
            return None
        return [checked for step in steps for checked in self._paired(step)]

    def _paired(self, step: Step) -> list[Step]:
        if step.kind is StepKind.TOOL_CALL:
            self._tools[step.call_id] = self._tools[None] = step.tool
            if not step.tool and not hasattr(step, "unreadable"):
                return [step.model_copy(update={"unreadable": NAMELESS})]
        elif step.kind is StepKind.TOOL_RESULT:
            if step.call_id not in self._tools:
                cause = "the call that this result answers is not in the trace"
                return [call_step(step.call_id, step.tool, None, unreadable=cause), step]
            step.tool = step.tool or self._tools[step.call_id]
        return [step]


def unwrap(value: Any) -> tuple[list[Any], Usage] | None:
    """The items of an object that holds a conversation under `messages`, and the usage of them all."""
    items = at(value, "messages")
    if not isinstance(items, list) or "kind" in value:
        return None
    others = {key: item for key, item in value.items() if key not in ("messages", "tools", "usage")}
    system = [{"role": "system", "content": value["system"]}] if value.get("system") else []
    usage = usage_of(value.get("usage"), model=value.get("model")) or Usage()
    return [*system, *items, *([others] if holds_call(others) else [])], usage


def without_remarks(steps: list[Step]) -> list[Step]:
    """The steps, with what the model said before its last call as reasoning if no answer follows it.

    The agent's standard output is then its answer, as where a framework ends with a call that holds it.
    """
    kinds = (step.kind for step in reversed(steps) if step.kind in (StepKind.OUTPUT, StepKind.TOOL_CALL))
    if next(kinds, None) is not StepKind.TOOL_CALL:
        return steps
    thought = {"kind": StepKind.REASONING}
    return [step.model_copy(update=thought) if step.kind is StepKind.OUTPUT else step for step in steps]


def message_steps(message: Message) -> list[Step] | None:
    """The steps of one message or whole reply in any known format. None for anything else."""
    kind, role = text_of(message.get("type")), message.get("role")
    if message.get("kind") in ("request", "response") and "parts" in message:
        parts = _joined_texts(objects(message, "parts"), "part_kind")
        steps = [step for part in parts for step in _pydantic_ai_steps(part)]
        return _with_usage(steps, message.get("usage"), message.get("model_name"))
    if "kind" in message:
        return None
    if kind == "constructor" or (kind and isinstance(message.get("data"), dict)):
        inner = message.get("kwargs") or message.get("data")
        return _langchain_steps(inner) if isinstance(inner, dict) else None
    if role in _ROLES:
        return _with_usage(_role_steps(message), message.get("usage"), message.get("model"))
    if _RESPONSES_ITEM.fullmatch(kind) and ("id" in message or "call_id" in message):
        return RESPONSES.steps(message)
    for dialect, key in ((CHAT, "choices"), (RESPONSES, "output"), (GEMINI, "candidates")):
        if objects(message, key) and (dialect is not RESPONSES or message.get("object") == "response"):
            return _reply_steps(dialect, message)
    return _langchain_steps(message)


def _role_steps(message: Message) -> list[Step]:
    content = message.get("content")
    if message["role"] in ("tool", "function") and "parts" not in message:
        return CHAT.steps(message)
    if len(message) == 2 and isinstance(content, str):
        return text_steps(message["role"], content)
    parts = objects(message, "parts") if "parts" in message and not content else []
    if any("type" in part for part in parts):
        parts = _joined_texts(parts, "type") if message["role"] in ("assistant", "model") else parts
        return [step for part in parts for step in _typed_part_steps(message["role"], part)]
    if any("args" in call for call in objects(message, "tool_calls")):  # LangChain's, under a role
        return _langchain_steps({"content": ""} | message | {"type": "ai"}) or []
    if "parts" in message and not content:
        steps, read_keys = GEMINI.steps(message), ["parts"]
        unread = [part for part in parts if holds_call(part, _GEMINI_ACTIONS)]
    else:
        blocks = objects(message, "content") if isinstance(content, list) else []
        if any(re.search("tool_|thinking", text_of(block.get("type"))) for block in blocks):
            steps = ANTHROPIC.steps(message) + CHAT.steps(message | {"content": None})
        else:
            steps = CHAT.steps(message)
        unread = [block for block in blocks if not _KNOWN_BLOCK.fullmatch(text_of(block.get("type")))]
        has_calls = any(step.kind is StepKind.TOOL_CALL for step in steps)
        read_keys = ["usage", *(["content"] if blocks else []), *(_CHAT_CALLS if has_calls else ())]
    if holds_call(message, read_keys):
        unread.append(message)
    return steps + [unreadable(text_of(part), "a message in a format that is not known") for part in unread]


def _joined_texts(parts: list[Message], key: str) -> list[Message]:
    """A reply's text may come in pieces, such as one for each citation."""
    joined: list[Message] = []
    for is_text, run in groupby(parts, lambda part: part.get(key) == "text"):
        if is_text:
            text = "".join(text_of(part.get("content", part.get("text"))) for part in run)
            joined.append({key: "text", "content": text})
        else:
            joined += run
    return joined


def _typed_part_steps(role: str, part: Message) -> list[Step]:
    """One part of a message in OpenTelemetry's GenAI conventions."""
    kind, content = text_of(part.get("type")), part.get("content", part.get("text"))
    if kind in ("tool_call", "server_tool_call"):
        hosted = {"hosted": True} if kind in part or part.get("builtin") else {}
        return [call_step(part.get("id"), part.get("name"), part.get("arguments", part.get(kind)), **hosted)]
    if kind in ("tool_call_response", "server_tool_call_response"):
        response = next((part[key] for key in ("response", "result", kind) if key in part), None)
        return [result_step(part.get("id"), response, tool=part.get("name"))]
    if kind == "text":
        return text_steps(role, text_of(content))
    if kind in ("reasoning", "thinking"):
        return text_steps("assistant", "", text_of(content))
    cause = f"a message part of the unknown kind {kind!r}"
    return [unreadable(text_of(part), cause)] if holds_call(part) else []


def _reply_steps(dialect: Dialect, reply: Message) -> list[Step] | None:
    """The steps of a whole reply, as an SDK's response object dumps it."""
    draft = dialect.draft()
    try:
        draft.add(reply)
    except (Transient, TrialError, ValueError, TypeError, AttributeError, LookupError):
        return None
    steps = [step for message in draft.messages() or () for step in dialect.steps(message)]
    usage, model = draft.usage or reply.get("usage_metadata"), draft.model or reply.get("model_version")
    return _with_usage(steps, usage, model) if steps else None


def _langchain_steps(message: Message) -> list[Step] | None:
    kind, content = text_of(message.get("type")), message.get("content")
    if kind == "tool" and "tool_call_id" in message:
        failed = message.get("status") == "error"
        return [result_step(message["tool_call_id"], content, tool=message.get("name"), failed=failed)]
    if kind not in _LANGCHAIN_ROLES or "content" not in message:
        return None
    if "tool_calls" not in message and holds_call(message, ("additional_kwargs", "response_metadata")):
        return None
    # The blocks are the provider's own. `tool_calls` repeats their calls, but for those that it ran itself.
    texts, thoughts, hosted = [], [text_of(at(message, "additional_kwargs.reasoning_content"))], []
    for block in content if isinstance(content, list) else [content]:
        block_type = text_of(at(block, "type"))
        if block_type in ("thinking", "reasoning"):
            thoughts.append(content_text(at(block, block_type) or at(block, "summary")))
        elif not re.search("tool|call", block_type):
            texts.append(content_text([block]) if isinstance(block, dict) else text_of(block))
        elif _HOSTED_BLOCK.fullmatch(block_type):
            name = at(block, "name") or block_type.removesuffix("_call")
            hosted.append(call_step(at(block, "id"), name, at(block, "input") or block, hosted=True))
    listed = objects(message, "tool_calls") + objects(message, "invalid_tool_calls")
    calls = [call_step(call.get("id"), call.get("name"), call.get("args")) for call in listed]
    if not calls and isinstance(older := message.get("additional_kwargs"), dict):
        calls = [step for step in CHAT.steps(older) if step.kind is StepKind.TOOL_CALL]
    steps = hosted + text_steps(_LANGCHAIN_ROLES[kind], "".join(texts), "".join(thoughts)) + calls
    usage = message.get("usage_metadata") or at(message, "response_metadata.token_usage")
    model = at(message, "response_metadata.model_name") or at(message, "response_metadata.model")
    return _with_usage(steps, usage, model)


def _pydantic_ai_steps(part: Message) -> list[Step]:
    kind, content = text_of(part.get("part_kind")), part.get("content")
    call_id, tool = part.get("tool_call_id"), part.get("tool_name")
    if kind.endswith("tool-call"):
        steps = [call_step(call_id, tool, part.get("args"))]
    elif kind.endswith("tool-return") or (kind == "retry-prompt" and tool):
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        steps = [result_step(call_id, text_of(content), tool=tool, failed=failed)]
    elif kind.endswith("-prompt"):
        steps = text_steps("system" if kind == "system-prompt" else "user", content_text(content))
    elif kind == "text":
        steps = text_steps("assistant", text_of(content))
    elif kind == "thinking":
        steps = text_steps("assistant", "", text_of(content))
    else:
        is_harmless = kind and not holds_call(part)
        return (
            [] if is_harmless else [unreadable(text_of(part), f"a message part of the unknown kind {kind!r}")]
        )
    for step in steps:
        step.time = seconds_of(part.get("timestamp"))
    return steps


def _with_usage(steps: list[Step], counts: Any, model: Any) -> list[Step]:
    if usage := usage_of(counts, one_request=True, model=model):
        steps = steps or [Step(kind=StepKind.REASONING)]
        steps[-1].usage = usage
    return steps


def holds_call(data: Any, read_keys: Collection[str] = ()) -> bool:
    """Whether anything in the data, outside the given keys, looks like a tool call."""
    if isinstance(data, list):
        return any(map(holds_call, data))
    if not isinstance(data, dict):
        return False
    if re.search("tool|_call", text_of(data.get("type"))):
        return True
    unread = ((key, value) for key, value in data.items() if value and key not in read_keys)
    return any(_CALL_KEY.search(key) or holds_call(value) for key, value in unread)
