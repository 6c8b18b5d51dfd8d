"""A tool's request without its keys, as the trace shows it and as replay compares it."""

import contextlib
import hashlib
import json
import re
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote_plus

from pydantic_core import from_json
from yarl import URL

from agentgauge.gateway.recording import Headers
from agentgauge.model.http import plain_host
from agentgauge.proxy.keys import KeyFilter
from agentgauge.replay.requests import form_fields
from agentgauge.replay.tool_requests import EXACT_NUMBER

MAX_READ_BYTES = 1 << 20  # a larger body is known by its digest
_MANY_DIGITS = re.compile(rb"[\d.]{17}|\d{16}")


class ToolRequest(NamedTuple):
    method: str
    url: str
    headers: Headers
    body: Any

    def __str__(self) -> str:
        return f"{self.method} {self.url}"


def authority_of(url: URL) -> str:
    host = plain_host(url.host or "")
    return (f"[{host}]" if ":" in host else host) + ("" if url.is_default_port() else f":{url.port}")


def read_body(body: bytes, content_type: str) -> Any:
    """JSON as its value, a form as its fields, other text as it is, and anything else as its digest."""
    if not body:
        return None
    if content_type.lower().startswith("multipart/") and (fields := form_fields(body, content_type)):
        return fields
    if len(body) > MAX_READ_BYTES or (text := as_text(body)) is None:
        return {"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}
    if text.lstrip().startswith(("{", "[")):  # curl and urllib call JSON a form, unless they are told
        try:
            return from_json(text, allow_inf_nan=False)
        except ValueError:
            return text
    if "x-www-form-urlencoded" not in content_type.lower() or "=" not in text:
        return text
    values: dict[str, list[str]] = {}
    for name, value in parse_qsl(text, keep_blank_values=True, errors="backslashreplace"):
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def with_exact_numbers(body: bytes, data: Any) -> Any:
    """`data`, which `read_body` gave. Where a float rounded a JSON number, a copy that has all its digits."""
    if isinstance(data, dict | list) and len(body) <= MAX_READ_BYTES and _MANY_DIGITS.search(body):
        with contextlib.suppress(ValueError, ArithmeticError):  # a form, or a file's digest
            if (exact := json.loads(body.decode(), parse_float=_number)) != data:
                return exact
    return data


def _number(text: str) -> float | str:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else EXACT_NUMBER + text


def as_text(body: bytes) -> str | None:
    try:
        return None if b"\0" in body else body.decode()
    except UnicodeDecodeError:
        return None


def without_keys(method: str, url: URL, headers: Headers, body: Any, keys: KeyFilter) -> ToolRequest:
    shown = [(name.lower(), keys.header(name, value)) for name, value in headers if name.lower() != "cookie"]
    fields = []
    for field in url.raw_query_string.split("&"):
        name, _, value = field.partition("=")
        kept = keys.data(plain := unquote_plus(value), unquote_plus(name))
        fields.append(keys.text(field) if kept == plain else f"{name}={quote(kept, safe='[]:')}")
    query = "&".join(fields)
    address = f"{url.scheme}://{authority_of(url)}{keys.text(url.raw_path)}" + (query and f"?{query}")
    request = ToolRequest(method, address, shown, keys.data(body))
    keys.note_use(repr(request))
    return request
