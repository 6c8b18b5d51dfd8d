"""Sends spans to a collector over OTLP/HTTP, as the standard `OTEL_EXPORTER_OTLP_` variables say."""

import asyncio
import base64
import contextlib
import gzip
import itertools
import json
import os
import ssl
from collections.abc import Sequence
from typing import Any

import aiohttp
from google.protobuf.json_format import Parse, ParseDict, ParseError  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from agentgauge.llm.faults import asked_wait
from agentgauge.model.errors import AgentgaugeError
from agentgauge.reports.otlp import all_spans, export_request, pairs_in
from agentgauge.reports.spans import Span
from agentgauge.store.reader import RunFile
from agentgauge.support.output import quantity

_SPANS_A_REQUEST = 1000
_RETRIED = (429, 502, 503, 504)  # as OTLP/HTTP says
_PAUSES_SEC, _LONGEST_WAIT_SEC = (0.25, 0.5, 1, 2), 30
_CONTENT_TYPES = {"http/protobuf": "application/x-protobuf", "http/json": "application/json"}


def _setting(name: str, default: str = "") -> str:
    own, general = (
        os.environ.get(f"OTEL_EXPORTER_OTLP_{part}{name}", "").strip() for part in ("TRACES_", "")
    )
    return own or general or default


def _as_protobuf(spans: list[Span]) -> bytes:
    def with_raw_ids(span: Span) -> Span:  # OTLP's JSON has them in hex, and protobuf's in base64
        ids = span.keys() & {"traceId", "spanId", "parentSpanId"}
        return span | {key: base64.b64encode(bytes.fromhex(span[key])).decode() for key in ids}

    request = ParseDict(export_request(list(map(with_raw_ids, spans))), ExportTraceServiceRequest())
    return bytes(request.SerializeToString())


def _session_options(content_type: str) -> dict[str, Any]:
    timeout = _setting("TIMEOUT", "10000")
    if not timeout.isdecimal():
        raise AgentgaugeError(f"OTEL_EXPORTER_OTLP_TIMEOUT should be whole milliseconds, not {timeout!r}")
    try:
        context = ssl.create_default_context(cafile=_setting("CERTIFICATE") or None)
        if certificate := _setting("CLIENT_CERTIFICATE"):
            context.load_cert_chain(certificate, _setting("CLIENT_KEY") or None)
    except OSError as error:
        raise AgentgaugeError(f"a certificate of OTEL_EXPORTER_OTLP_ cannot be used: {error}") from None
    return {
        "headers": pairs_in(_setting("HEADERS")) | {"Content-Type": content_type},
        "timeout": aiohttp.ClientTimeout(total=int(timeout) / 1000),
        "connector": aiohttp.TCPConnector(ssl=context),
    }


def _rejected(reply: bytes, content_type: str) -> int:
    """The spans that a collector dropped, though it answered 200."""
    response = ExportTraceServiceResponse()
    with contextlib.suppress(DecodeError, ParseError, ValueError):
        if "json" in content_type:
            Parse(reply, response, ignore_unknown_fields=True)
        elif "protobuf" in content_type:
            response.ParseFromString(reply)
    return response.partial_success.rejected_spans


async def _export(session: aiohttp.ClientSession, url: str, body: bytes, headers: dict[str, str]) -> None:
    for pause in (*_PAUSES_SEC, None):
        try:
            # Redirects are not followed, since they would take the headers along.
            async with session.post(url, data=body, headers=headers, allow_redirects=False) as reply:
                if reply.status < 300:
                    if count := _rejected(await reply.read(), reply.content_type):
                        raise AgentgaugeError(f"the collector rejected {quantity(count, 'span')}")
                    return
                wait = asked_wait(reply.headers)
                if pause is None or reply.status not in _RETRIED or (wait or 0) > _LONGEST_WAIT_SEC:
                    raise AgentgaugeError(f"the collector answered {reply.status}")
        except aiohttp.ServerDisconnectedError:
            if pause is None:
                raise
            wait = None
        await asyncio.sleep(pause if wait is None else wait)


async def send_spans(runs: Sequence[RunFile], url: str) -> None:
    protocol = _setting("PROTOCOL", "http/protobuf").lower()
    if protocol not in _CONTENT_TYPES:
        raise AgentgaugeError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}; use http/protobuf or http/json")
    zipped = _setting("COMPRESSION").lower() == "gzip"
    headers, spans = {"Content-Encoding": "gzip"} if zipped else {}, all_spans(runs)
    try:
        async with aiohttp.ClientSession(
            trust_env=True, **_session_options(_CONTENT_TYPES[protocol])
        ) as session:
            while batch := list(itertools.islice(spans, _SPANS_A_REQUEST)):
                body = (
                    json.dumps(export_request(batch)).encode() if "json" in protocol else _as_protobuf(batch)
                )
                body = gzip.compress(body) if zipped else body
                await _export(session, url, body, headers)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        # The error's own text would repeat the address, which may hold a key.
        raise AgentgaugeError(f"the collector cannot be reached ({type(error).__name__})") from None
