"""Delivers a run's spans: to a file, or to a collector over OTLP/HTTP."""

import itertools
import json
import os
from collections.abc import Iterable, Sequence
from typing import TextIO
from urllib.parse import unquote, urlsplit

from agentgauge import __version__
from agentgauge.model.errors import AgentgaugeError
from agentgauge.reports.spans import Span, attributes, run_spans
from agentgauge.store.reader import RunFile

_SPANS_A_REQUEST = 1000
_TIMEOUT_SEC = 10


def _envelope() -> tuple[str, str]:
    """The JSON before the spans, and after them."""
    resource = {"attributes": attributes({"service.name": "agentgauge", "service.version": __version__})}
    scope = {"scope": {"name": "agentgauge", "version": __version__}, "spans": []}
    head, tail = json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}).split("[]")
    return head + "[", "]" + tail


def _spans(runs: Sequence[RunFile]) -> Iterable[Span]:
    return itertools.chain.from_iterable(map(run_spans, runs))


def write_spans(runs: Sequence[RunFile], out: TextIO) -> None:
    """On one line, as a collector's file receiver expects."""
    head, tail = _envelope()
    out.write(head)
    for index, span in enumerate(_spans(runs)):
        out.write("," * bool(index) + json.dumps(span))
    out.write(tail + "\n")


def _headers() -> dict[str, str]:
    pairs = (
        pair.partition("=") for pair in os.environ.get("OTEL_EXPORTER_OTLP_HEADERS", "").split(",") if pair
    )
    return {name.strip(): unquote(value).strip() for name, _, value in pairs} | {
        "Content-Type": "application/json"
    }


async def send_spans(runs: Sequence[RunFile], url: str) -> None:
    import aiohttp

    head, tail = _envelope()
    spans = iter(_spans(runs))
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SEC)
    try:
        parts = urlsplit(url)
        url = url if parts.path.strip("/") else parts._replace(path="/v1/traces").geturl()
        async with aiohttp.ClientSession(headers=_headers(), timeout=timeout, trust_env=True) as session:
            while batch := list(itertools.islice(spans, _SPANS_A_REQUEST)):
                body = head + ",".join(map(json.dumps, batch)) + tail
                async with session.post(url, data=body, allow_redirects=False) as reply:
                    if reply.status >= 300:
                        raise AgentgaugeError(f"the collector answered {reply.status}")
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        # The error's own text would repeat the address, which may hold a key.
        raise AgentgaugeError(f"the collector cannot be reached ({type(error).__name__})") from None
