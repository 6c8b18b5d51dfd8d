"""Reads what Langfuse and LangSmith export, from their web pages, their APIs and their SDKs."""

import re
from collections.abc import Iterator
from typing import Any

from agentgauge.connectors.traces.steps import seconds_of
from agentgauge.recorded.spans import Kind, Span, decoded, first
from agentgauge.support.loose_json import at, count, number, objects, text_of

LANGFUSE_SETTING = "LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, and export the inputs and outputs too"
_LANGSMITH_SETTING = "LANGSMITH_HIDE_INPUTS=false and LANGSMITH_HIDE_OUTPUTS=false"
LANGFUSE_KINDS: dict[str, Kind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    **dict.fromkeys(("RETRIEVER", "EMBEDDING"), "lookup"),
    **dict.fromkeys(("SPAN", "EVENT", "AGENT", "CHAIN", "EVALUATOR", "GUARDRAIL"), "other"),
}
_RUN_TYPES: dict[str, Kind] = {"llm": "model", "tool": "tool", "retriever": "lookup", "embedding": "lookup"}
_ONLY_IN_A_TRACE = (
    "observations",
    "htmlPath",
    "html_path",
    "bookmarked",
    "projectId",
    "project_id",
    "release",
)


def read(record: dict[str, Any]) -> Iterator[Span] | None:
    """None for a record of another format."""
    if "run_type" in record and "id" in record:
        return _langsmith_runs(record, None)
    trace = first(record, "traceId", "trace_id")
    if trace and text_of(record.get("type")).upper() in LANGFUSE_KINDS:
        return map(_langfuse_observation, [record], [trace])
    if trace and first(record, "dataType", "data_type"):  # a score
        return iter(())
    is_trace = "id" in record and "timestamp" in record and not record.keys().isdisjoint(_ONLY_IN_A_TRACE)
    return _langfuse_trace(record) if is_trace or objects(record, "observations") else None


def _langfuse_trace(record: dict[str, Any]) -> Iterator[Span]:
    """A trace's row, or the download of one trace, which has the row under `trace` or not at all."""
    row = record["trace"] if isinstance(record.get("trace"), dict) else record
    trace = text_of(row.get("id"))
    if trace:
        start = seconds_of(row.get("timestamp")) or 0.0
        span = Span(trace, f"t-{trace}", None, "trace", start, start + (number(row, "latency") or 0.0))
        listed = row.get("observations")
        span.children = tuple(each for each in listed if type(each) is str) if type(listed) is list else ()
        yield _with_langfuse_fields(span, row)
    for observation in objects(record, "observations") or objects(row, "observations"):
        yield _langfuse_observation(observation, first(observation, "traceId", "trace_id") or trace)


def _langfuse_observation(record: dict[str, Any], trace: str) -> Span:
    parent = first(record, "parentObservationId", "parent_observation_id")
    if parent == f"t-{trace}" or first(record, "isRootObservation", "is_root_observation") is True:
        parent = None
    start = seconds_of(first(record, "startTime", "start_time")) or 0.0
    end = seconds_of(first(record, "endTime", "end_time")) or start
    kind = LANGFUSE_KINDS.get(text_of(record.get("type")).upper(), "other")
    span = Span(text_of(trace), text_of(record["id"]), text_of(parent) or None, kind, start, end)
    span.model = first(record, "model", "providedModelName", "provided_model_name")
    counts = (langfuse_usage(record.get(key)) for key in ("usageDetails", "usage_details", "usage"))
    older = {key: record[key] for key in ("promptTokens", "completionTokens") if record.get(key)}
    span.usage = _with_cost(next(filter(None, counts), older), record)
    if record.get("level") == "ERROR":
        span.error = text_of(first(record, "statusMessage", "status_message")) or "error"
    return _with_langfuse_fields(span, record)


def _with_langfuse_fields(span: Span, record: dict[str, Any]) -> Span:
    span.name, span.setting = text_of(record.get("name")), LANGFUSE_SETTING
    span.session = text_of(first(record, "sessionId", "session_id")) or None
    span.input, span.output = first(record, "input"), first(record, "output")
    span.tags = _tags(first(record, "tags", "traceTags"))
    return span


def langfuse_usage(details: Any) -> dict[str, Any]:
    """Langfuse counts each token under one key, so the input is the sum of the keys that name it."""
    details = decoded(details)
    if not isinstance(details, dict) or not ("input" in details or "output" in details):
        return details if isinstance(details, dict) else {}  # as the provider wrote it

    def total(pattern: str) -> int:
        return sum(count(details, key) for key in details if re.search(pattern, key) and "Cost" not in key)

    given, made = total("input"), total("output")
    if 0 < count(details, "total") < given + made:  # older SDKs repeat a part of each under its own key
        given, made = count(details, "input"), count(details, "output")
    return {
        "input_tokens": given,
        "output_tokens": made,
        "cached_tokens": total("cache_read|cached"),
        "cache_write_tokens": total("cache_creation|cache_write"),
        "reasoning_tokens": total("reasoning"),
    }


def _with_cost(usage: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """The platform's own price, which is 0 where it has none."""
    cost = number(record, "totalCost", "total_cost", "calculatedTotalCost", "costDetails.total")
    return usage | {"cost_usd": cost} if usage and cost else usage


def _tags(value: Any) -> tuple[str, ...]:
    return tuple(map(text_of, tags)) if isinstance(tags := decoded(value), list) else ()


def _langsmith_runs(run: dict[str, Any], parent: Span | None) -> Iterator[Span]:
    own_parent = text_of(run.get("parent_run_id")) or (parent.id if parent else None)
    # The first part of a dotted order is the root's time, a Z, and its id.
    root = text_of(run.get("dotted_order")).partition(".")[0].partition("Z")[2]
    trace = (
        text_of(run.get("trace_id")) or root or (parent.trace if parent else own_parent or text_of(run["id"]))
    )
    start = seconds_of(run.get("start_time")) or 0.0
    kind = _RUN_TYPES.get(text_of(run.get("run_type")).lower(), "other")
    span = Span(trace, text_of(run["id"]), own_parent, kind, start, seconds_of(run.get("end_time")) or start)
    extra, outputs = decoded(run.get("extra")), decoded(run.get("outputs"))
    metadata = at(extra, "metadata") or run.get("metadata") or {}
    span.name, span.setting = text_of(run.get("name")), _LANGSMITH_SETTING
    # The run's own `session_id` is its project.
    span.session = text_of(first(metadata, "session_id", "thread_id", "conversation_id")) or None
    span.input, span.output = decoded(run.get("inputs")), outputs or None
    if outputs == {"output": None} and (run.get("error") or kind != "tool"):  # it returned nothing
        span.output = None
    span.model = (
        metadata.get("ls_model_name") or at(extra, "invocation_params.model") or at(span.input, "model")
    )
    own = {key: run[key] for key in ("prompt_tokens", "completion_tokens") if run.get(key)}
    if own:
        own["input_token_details"] = run.get("prompt_token_details")
    span.usage = _with_cost(at(outputs, "usage_metadata") or metadata.get("usage_metadata") or own, run)
    span.call_id, span.error = metadata.get("lc_tool_call_id"), text_of(run.get("error")) or None
    span.children = _tags(run.get("child_run_ids"))
    span.tags = () if own_parent else _tags(run.get("tags"))
    yield span
    for child in objects(run, "child_runs"):
        yield from _langsmith_runs(child, span)
