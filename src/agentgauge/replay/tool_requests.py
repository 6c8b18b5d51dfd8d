"""Splits a tool's HTTP request into the parts that are recorded, and says when its order matters."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qs, unquote

from pydantic_core import from_json, to_json

from agentgauge.model.recording import Exchange, Request

# These describe the client's machine, a trace or one attempt, or give a signature's time and digest.
_IGNORED_HEADERS = re.compile(
    r"x-stainless-.*|x-goog-api-client|x-stripe-client-.*|amz-sdk-.*|x-amz-(date|content-sha256)|date"
    r"|traceparent|tracestate|baggage|sentry-trace|x-b3-.*|x-datadog-.*|x-amzn-trace-id"
)
EXACT_NUMBER = "\0number "  # begins a text that stands for a number with more digits than a float has
_QUOTED_NUMBER = re.compile(r'"\\u0000number ([\d.eE+-]+)"')
_ESCAPED_SLASH = re.compile("%2[Ff]")  # part of a name, so not the same as a slash


def split_tool_request(target: str, body: bytes, headers: Iterable[tuple[str, str]]) -> Request:
    """`body` is JSON that describes the real one. Every part is text, as a tool's result is."""
    address, _, query = target.partition("?")
    fields = parse_qs(query, keep_blank_values=True, errors="backslashreplace")
    kept: dict[str, str] = {}
    for name, value in headers:
        if not _IGNORED_HEADERS.fullmatch(name):
            # A user agent goes on with versions and the machine, and a form's boundary is random.
            noise = {"user-agent": r"/.*", "content-type": r"; *boundary=.*"}.get(name)
            value = re.sub(noise, "", value) if noise else value.encode(errors="backslashreplace").decode()
            kept[name] = f"{kept[name]}, {value}" if name in kept else value
    parts = {
        "url": unquote(_ESCAPED_SLASH.sub("%252F", address), errors="backslashreplace"),
        "query": _text({name: each if len(each) > 1 else each[0] for name, each in fields.items()}),
        "body": _text(from_json(body)),
        "headers": _text(kept),
    }
    return Request(list(map(to_json, parts.items())), "", [], b"{}")


def _text(value: Any) -> str:
    """The order of top-level fields does not count."""
    if isinstance(value, str):
        return value
    text = json.dumps(dict(sorted(value.items())) if isinstance(value, dict) else value, ensure_ascii=False)
    return _QUOTED_NUMBER.sub(r"\1", text)


def is_of_tool(target: str) -> bool:
    """A model request's target is a path."""
    return target.partition(" ")[2].startswith(("http://", "https://"))


def is_read(target: str) -> bool:
    return target.startswith(("GET ", "HEAD ", "OPTIONS "))


def origin_of(target: str) -> str:
    return "/".join(target.partition(" ")[2].split("/")[:3])


def must_precede(earlier: Exchange, later: Exchange) -> bool:
    """Whether one had ended before the other began, and either may have changed what their host answers."""
    return (
        earlier.asker == "tool"
        and earlier.reply is not None
        and earlier.started + earlier.seconds <= later.started
        and not (is_read(earlier.target) and is_read(later.target))
        and origin_of(earlier.target) == origin_of(later.target)
    )
