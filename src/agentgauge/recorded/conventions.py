"""What a span's attributes mean under OpenTelemetry's GenAI conventions, OpenInference and Langfuse's SDK."""

import re
from collections.abc import Sequence
from typing import Any

from agentgauge.model.reason import Reason
from agentgauge.recorded.platforms import LANGFUSE_KINDS, LANGFUSE_SETTING, langfuse_usage
from agentgauge.recorded.spans import Kind, Span, decoded, first
from agentgauge.support.loose_json import at, text_of

Attributes = dict[str, Any]

GENAI_SETTING = (
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true (in the latest conventions, span_only)"
)
_OPENINFERENCE_SETTING = "OPENINFERENCE_HIDE_INPUTS=false, like each other OPENINFERENCE_HIDE_*"
_REDACTED = "__REDACTED__"
_SESSION = ("session.id", "langfuse.session.id", "gen_ai.conversation.id")
_SESSION += ("traceloop.association.properties.session_id",)  # type: ignore[assignment]
_OPERATIONS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("embeddings", "embedding", "retrieval"), "lookup"),
}
_OPENINFERENCE_KINDS: dict[str, Kind] = {
    "LLM": "model",
    "TOOL": "tool",
    **dict.fromkeys(("RETRIEVER", "EMBEDDING", "RERANKER"), "lookup"),
}
# Each count of `usage_of`, with its attributes. Cached tokens are part of the input in both conventions.
_COUNTS = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": (
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        "llm.token_count.completion",
    ),
    "cached_tokens": (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
        *("gen_ai.usage.cache_creation_input_tokens", "llm.token_count.prompt_details.cache_write"),
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_LISTED_MESSAGE = re.compile(r"(llm\.(?:in|out)put_messages|gen_ai\.prompt|gen_ai\.completion)\.(\d+)\.(.+)")
_LISTED_PART = re.compile(r"(tool_calls|contents)\.(\d+)\.(?:\w+\.)*(\w+)")
# OpenInference's list of messages leaves out the tools that the provider itself ran.
_HOSTED_CALL = re.compile(r'"type": ?"(?:server_tool_use|mcp_tool_use|(?!function_|tool_)\w+_call)"')


def with_attributes(
    span: Span,
    attributes: Attributes,
    resource: Attributes,
    events: Sequence[tuple[str | None, Attributes]],
    dropped: bool,
) -> Span:
    """The span, filled in. `dropped` says that its SDK discarded some attributes."""
    if not (span.trace and span.id):
        raise ValueError("a span lacks its trace id or its span id")
    span.session = text_of(first(attributes, *_SESSION) or resource.get("session.id")) or None
    if "langfuse.observation.type" in attributes:
        _langfuse(span, attributes)
    elif "openinference.span.kind" in attributes:
        _openinference(span, attributes)
    else:
        _genai(span, attributes, events)
    if span.kind in ("model", "lookup") and not span.usage:
        span.usage = {name: found for name, keys in _COUNTS.items() if (found := first(attributes, *keys))}
    if dropped and span.kind == "model":
        span.loss = Reason("a span lost attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    return span


def _langfuse(span: Span, attributes: Attributes) -> None:
    span.kind = LANGFUSE_KINDS.get(text_of(attributes["langfuse.observation.type"]).upper(), "other")
    span.input = first(attributes, "langfuse.observation.input", "langfuse.trace.input")
    span.output = first(attributes, "langfuse.observation.output", "langfuse.trace.output")
    span.model, span.setting = attributes.get("langfuse.observation.model.name"), LANGFUSE_SETTING
    span.usage = langfuse_usage(attributes.get("langfuse.observation.usage_details"))
    span.tags = tuple(map(text_of, decoded(attributes.get("langfuse.trace.tags")) or ()))
    if attributes.get("langfuse.internal.as_root"):
        span.parent = None


def _openinference(span: Span, attributes: Attributes) -> None:
    span.kind = _OPENINFERENCE_KINDS.get(text_of(attributes["openinference.span.kind"]).upper(), "other")
    given, made = attributes.get("input.value"), attributes.get("output.value")
    span.input, span.output = (None if value == _REDACTED else value for value in (given, made))
    span.model = first(attributes, "llm.model_name", "embedding.model_name")
    span.setting = _OPENINFERENCE_SETTING
    if span.kind == "tool":
        span.name = text_of(attributes.get("tool.name")) or span.name
        span.call_id = first(attributes, "tool.id", "tool_call.id")
    elif span.kind == "model":
        listed = _listed_messages(attributes)
        asked, replied = listed.get("llm.input_messages"), listed.get("llm.output_messages")
        # LlamaIndex gives this kind to methods that only prepare a request.
        if span.name.rpartition(".")[2].startswith("_") and not (asked or replied):
            span.kind = "other"
        span.input = asked or attributes.get("llm.prompts") or span.input
        if replied and not _HOSTED_CALL.search(text_of(made)):
            span.output = replied
        if _REDACTED in attributes.values() and _REDACTED in text_of([asked, replied]):
            span.input = span.output = None


def _genai(span: Span, attributes: Attributes, events: Sequence[tuple[str | None, Attributes]]) -> None:
    operation = first(attributes, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
    span.model = first(attributes, "gen_ai.response.model", "gen_ai.request.model")
    span.kind = _OPERATIONS.get(text_of(operation), "model" if span.model and not operation else "other")
    span.setting = GENAI_SETTING
    if span.kind == "tool":
        name = first(attributes, "gen_ai.tool.name", "traceloop.entity.name")
        span.name = text_of(name) or span.name.removeprefix("execute_tool ")
        span.call_id = attributes.get("gen_ai.tool.call.id")
        span.input = first(
            attributes, "gen_ai.tool.call.arguments", "tool_arguments", "traceloop.entity.input"
        )
        span.output = first(attributes, "gen_ai.tool.call.result", "tool_response", "traceloop.entity.output")
        return
    span.input = first(attributes, "gen_ai.input.messages", "gen_ai.prompt", "traceloop.entity.input")
    span.output = first(
        attributes, "gen_ai.output.messages", "gen_ai.completion", "final_result", "traceloop.entity.output"
    )
    span.system = attributes.get("gen_ai.system_instructions")
    if span.kind == "model" and not (span.input or span.output):
        listed = _listed_messages(attributes)
        span.input, span.output = listed.get("gen_ai.prompt"), listed.get("gen_ai.completion")
        for name, fields in events:
            add_content(span, *content_of_event(name, fields.get("gen_ai.event.content", fields), fields))


def add_content(span: Span, given: Any, made: Any, system: Any) -> None:
    """Add what one event holds: all the messages, or a list with one more."""
    for name, value in (("input", given), ("output", made), ("system", system)):
        if value:
            earlier = getattr(span, name)
            is_next = isinstance(earlier, list) and isinstance(value, tuple)
            setattr(
                span, name, [*earlier, *value] if is_next else list(value) if type(value) is tuple else value
            )


def content_of_event(name: str | None, body: Any, attributes: Attributes) -> tuple[Any, Any, Any]:
    """The input, output and instructions in a log record or span event. A lone message comes in a tuple."""
    name, body = text_of(name or attributes.get("event.name")), decoded(body)
    fields = body if isinstance(body, dict) else {}
    if name == "gen_ai.choice":
        message = decoded(fields.get("message"))
        message = message if isinstance(message, dict) else {"content": message}
        return None, None if fields.get("index") else ({"role": "assistant", **message},), None
    if role := _MESSAGE_EVENT.fullmatch(name):
        return ({"role": role[1], "tool_call_id": fields.get("id"), **fields},), None, None
    return (
        first(attributes, "gen_ai.input.messages", "gen_ai.prompt"),
        first(attributes, "gen_ai.output.messages", "gen_ai.completion"),
        attributes.get("gen_ai.system_instructions"),
    )


def _listed_messages(attributes: Attributes) -> dict[str, list[dict[str, Any]]]:
    """By their prefix, the chat messages that are spread over numbered attributes."""
    found: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in attributes.items():
        if listed := _LISTED_MESSAGE.match(key):
            message = found.setdefault(listed[1], {}).setdefault(int(listed[2]), {})
            field = listed[3].removeprefix("message.")
            if part := _LISTED_PART.fullmatch(field):
                message.setdefault(part[1], {}).setdefault(int(part[2]), {})[part[3]] = value
            else:
                message[field] = value
    return {name: [_chat_message(each[n]) for n in sorted(each)] for name, each in found.items()}


def _chat_message(fields: dict[str, Any]) -> dict[str, Any]:
    parts, calls = (
        [each[n] for n in sorted(each)] for each in (fields.get(k, {}) for k in ("contents", "tool_calls"))
    )
    if name := first(fields, "function_call_name", "function_call.name"):
        calls.append({"name": name, "arguments": first(fields, "function_call_arguments_json")})
    texts = [text_of(part["text"]) for part in parts if "text" in part and part.get("type") in (None, "text")]
    content = fields.get("content")
    # Anthropic's results are parts of a user's message.
    role = "tool" if fields.get("tool_call_id") else fields.get("role") or "assistant"
    message = {"role": role, "content": "\n".join(texts) if content is None else content}
    if role in ("tool", "function"):
        message |= {"tool_call_id": fields.get("tool_call_id"), "name": fields.get("name")}
    if calls:
        message["tool_calls"] = [
            {"id": at(call, "id"), "function": {"name": call.get("name"), "arguments": call.get("arguments")}}
            for call in calls
        ]
    return message
