"""Where a run's spans go, and their export as OTLP/JSON."""

import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO
from urllib.parse import unquote

from agentgauge import __version__
from agentgauge.reports.spans import Span, attributes, run_spans
from agentgauge.store.reader import RunFile

_PATH = "/v1/traces"


def collector_url(option: str | None) -> str | None:
    """The URL in `--otlp`. Without that option, the one in the standard variables."""
    if option:
        has_no_path = re.fullmatch(r"([^/?]+://[^/?]*)/*(\?.*)?", option)
        url = has_no_path[1] + _PATH + (has_no_path[2] or "") if has_no_path else option
        return url if "://" in url else None
    exporters = (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").lower()
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or "otlp" not in exporters:
        return None
    base = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    return os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (
        base.rstrip("/") + _PATH if base else None
    )


def pairs_in(setting: str) -> dict[str, str]:
    """Of a variable such as `team=a%20b,env=ci`."""
    pairs = (pair.partition("=") for pair in setting.split(",") if "=" in pair)
    return {name.strip(): unquote(value).strip() for name, _, value in pairs}


def export_request(spans: list[Span]) -> dict[str, Any]:
    resource: dict[str, object] = {"service.name": "agentgauge", "service.version": __version__}
    resource |= pairs_in(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    resource["service.name"] = os.environ.get("OTEL_SERVICE_NAME") or resource["service.name"]
    scope = {"scope": {"name": "agentgauge", "version": __version__}, "spans": spans}
    return {"resourceSpans": [{"resource": {"attributes": attributes(resource)}, "scopeSpans": [scope]}]}


def all_spans(runs: Sequence[RunFile]) -> Iterator[Span]:
    return itertools.chain.from_iterable(map(run_spans, runs))


def write_spans(runs: Sequence[RunFile], out: TextIO) -> None:
    """On one line, as a collector's file receiver expects, and without holding them all."""
    head, tail = json.dumps(export_request([])).rsplit("[]", 1)
    out.write(head + "[")
    for index, span in enumerate(all_spans(runs)):
        out.write("," * bool(index) + json.dumps(span))
    out.write(f"]{tail}\n")
