"""Reads OTLP's spans and log records, in JSON and protobuf, and the JSON of the SDK's console exporter."""

import base64
from collections.abc import Iterator
from typing import Any

from agentgauge.connectors.traces.steps import seconds_of
from agentgauge.recorded.conventions import content_of_event, with_attributes
from agentgauge.recorded.spans import Span, first
from agentgauge.support.loose_json import at, count, objects, text_of

_LISTS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_ERROR = (2, "STATUS_CODE_ERROR", "ERROR")
_SERVER = (2, "SPAN_KIND_SERVER")
_REMOTE_PARENT = 0x200


def read_json(record: dict[str, Any]) -> Iterator[Span] | None:
    """None for a record of another format."""
    if not record.keys().isdisjoint(_LISTS):
        return _from_request(record)
    return map(_from_console, [record]) if at(record, "context.span_id") and "attributes" in record else None


def _from_request(request: dict[str, Any]) -> Iterator[Span]:
    for resource in first(request, *_LISTS) or ():
        shared = _attributes(at(resource, "resource.attributes"))
        for scope in first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or ():
            for span in scope.get("spans") or ():
                yield _from_json(span, shared)
        for scope in first(resource, "scopeLogs", "scope_logs") or ():
            for log in first(scope, "logRecords", "log_records") or ():
                time = seconds_of(first(log, "timeUnixNano", "observedTimeUnixNano", "time_unix_nano")) or 0.0
                span = Span(
                    _id(log, "traceId", "trace_id"), _id(log, "spanId", "span_id"), None, "content", time
                )
                name, body = first(log, "eventName", "event_name"), _value(log.get("body") or {})
                yield from _logged(span, name, body, _attributes(log.get("attributes")))


def _logged(span: Span, name: str | None, body: Any, attributes: dict[str, Any]) -> Iterator[Span]:
    span.input, span.output, span.system = content_of_event(name, body, attributes)
    if span.trace and (span.input or span.output):
        yield span


def _id(record: dict[str, Any], *keys: str) -> str:
    """OTLP writes ids in hex, but protobuf's own JSON writer uses base64."""
    text = text_of(first(record, *keys))
    text = base64.b64decode(text).hex() if text.endswith("=") else text.lower().removeprefix("0x")
    return text if text.strip("0") else ""


def _value(typed: dict[str, Any]) -> Any:
    for kind, value in typed.items():
        if kind[0] == "a":
            return [_value(item) for item in value.get("values") or ()]
        return _attributes(value.get("values")) if kind[0] == "k" else value
    return None


def _attributes(pairs: Any) -> dict[str, Any]:
    if isinstance(pairs, dict):
        return pairs
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or ()}


def _from_json(data: dict[str, Any], shared: dict[str, Any]) -> Span:
    is_entry = data.get("kind") in _SERVER and count(data, "flags") & _REMOTE_PARENT
    span = Span(
        _id(data, "traceId", "trace_id"),
        _id(data, "spanId", "span_id"),
        None if is_entry else _id(data, "parentSpanId", "parent_span_id") or None,
        "other",
        int(first(data, "startTimeUnixNano", "start_time_unix_nano") or 0) / 1e9,
        int(first(data, "endTimeUnixNano", "end_time_unix_nano") or 0) / 1e9,
        text_of(data.get("name")),
    )
    if (status := data.get("status")) and status.get("code") in _ERROR:
        span.error = text_of(status.get("message")) or "error"
    events = [(each.get("name"), _attributes(each.get("attributes"))) for each in data.get("events") or ()]
    dropped = first(data, "droppedAttributesCount", "dropped_attributes_count")
    return with_attributes(span, _attributes(data.get("attributes")), shared, events, bool(dropped))


def _from_console(data: dict[str, Any]) -> Span:
    context = data["context"]
    start, end = seconds_of(data.get("start_time")), seconds_of(data.get("end_time"))
    span = Span(_id(context, "trace_id"), _id(context, "span_id"), _id(data, "parent_id") or None, "other")
    span.start, span.end, span.name = start or 0.0, end or 0.0, text_of(data.get("name"))
    if at(data, "status.status_code") in _ERROR:
        span.error = text_of(at(data, "status.description")) or "error"
    events = [(event.get("name"), event.get("attributes") or {}) for event in objects(data, "events")]
    return with_attributes(
        span, data["attributes"] or {}, at(data, "resource.attributes") or {}, events, False
    )


def read_protobuf(content: bytes) -> Iterator[Span]:
    """Of one `ResourceSpans` or `ResourceLogs`. Raises `ValueError` where it is neither."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]  # slow to import
    from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
    from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

    # Nothing marks which of the two it is, but only in a span is field 1 a trace id.
    try:
        resource = ResourceSpans.FromString(content)
        spans = [span for scope in resource.scope_spans for span in scope.spans]
    except DecodeError:
        spans = []
    if spans and spans[0].trace_id:
        shared = _proto_attributes(resource.resource.attributes)
        yield from (_from_proto(span, shared) for span in spans)
        return
    try:
        logs = [log for scope in ResourceLogs.FromString(content).scope_logs for log in scope.log_records]
    except DecodeError:
        raise ValueError("not OTLP spans or logs in protobuf") from None
    for log in logs:
        time = (log.time_unix_nano or log.observed_time_unix_nano) / 1e9
        span = Span(log.trace_id.hex(), log.span_id.hex(), None, "content", time)
        yield from _logged(span, log.event_name, _proto_value(log.body), _proto_attributes(log.attributes))


def _proto_value(typed: Any) -> Any:
    kind = typed.WhichOneof("value")
    if kind == "array_value":
        return [_proto_value(item) for item in typed.array_value.values]
    if kind == "kvlist_value":
        return _proto_attributes(typed.kvlist_value.values)
    return getattr(typed, kind) if kind and kind != "bytes_value" else None


def _proto_attributes(pairs: Any) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _proto_value(pair.value) for pair in pairs}


def _from_proto(data: Any, shared: dict[str, Any]) -> Span:
    is_entry = data.kind in _SERVER and data.flags & _REMOTE_PARENT
    parent = data.parent_span_id.hex() if any(data.parent_span_id) and not is_entry else None
    start, end = data.start_time_unix_nano / 1e9, data.end_time_unix_nano / 1e9
    span = Span(data.trace_id.hex(), data.span_id.hex(), parent, "other", start, end, data.name)
    if data.status.code in _ERROR:
        span.error = data.status.message or "error"
    events = [(event.name, _proto_attributes(event.attributes)) for event in data.events]
    dropped = data.dropped_attributes_count > 0
    return with_attributes(span, _proto_attributes(data.attributes), shared, events, dropped)
