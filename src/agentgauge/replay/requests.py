"""Splits a request into the parts that are recorded, and says which requests replay treats apart."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json, to_json

from agentgauge.model.recording import Exchange, Recording, Request
from agentgauge.model.redaction import REDACTED, secrets_in
from agentgauge.replay.tool_requests import is_read

_CONVERSATION_FIELDS = ("messages", "input", "contents")  # stored message by message, since they grow
# These describe the connection, the key, the client's machine or one attempt. Every other header counts.
_IGNORED_HEADERS = re.compile(
    r"accept-encoding|content-length|authorization|(x-|x-goog-)?api-key|x-stainless-.*|x-goog-api-client"
    r"|traceparent|tracestate|baggage|sentry-trace|x-b3-.*|x-datadog-.*|x-amzn-trace-id"
)
_FILES = re.compile(r"/(files|uploads)(/|$)")
_STORES = re.compile(
    r"/(conversations|threads|assistants|vector_stores|containers|batches|cachedContents|fileSearchStores)(/|$)"
)
_STORE_FIELDS = (b'["conversation","', b'["conversation",{', b'["container","')


def split_request(body: bytes, headers: Iterable[tuple[str, str]], address: str | None) -> Request:
    kept: dict[str, str] = {}
    for name, value in headers:
        if not _IGNORED_HEADERS.fullmatch(name := name.lower()):
            kept[name] = f"{kept[name]}, {value}" if name in kept else value
    fields = _fields(body, kept.get("content-type", ""))
    field = next((name for name in _CONVERSATION_FIELDS if isinstance(fields.get(name), list)), "")
    messages = fields.pop(field) if field else []
    counted = {name: _header_value(name, value) for name, value in sorted(kept.items())}
    return Request(
        list(map(to_json, fields.items())), field, list(map(to_json, messages)), to_json(counted), address
    )


def _header_value(name: str, value: str) -> str:
    if name == "user-agent":  # the rest is versions and the machine
        return value.partition("/")[0]
    if name == "content-type":
        return re.sub(r"; *boundary=.*", "", value)
    return REDACTED if secrets_in({name: value}) else value.encode(errors="backslashreplace").decode()


def _fields(body: bytes, content_type: str) -> dict[str, Any]:
    if content_type.startswith("multipart/"):
        return form_fields(body, content_type)
    try:
        fields = from_json(body) if body else {}
    except ValueError:
        fields = None
    return fields if isinstance(fields, dict) else {"sha256": hashlib.sha256(body).hexdigest()}


def form_fields(body: bytes, content_type: str) -> dict[str, Any]:
    """Each field of a form without the random boundary, and each file as its name and digest."""
    from email import message_from_bytes  # few agents send forms

    form = message_from_bytes(f"content-type: {content_type}\r\n\r\n".encode(errors="replace") + body)
    fields: dict[str, Any] = {}
    for part in form.walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            file = {"file": part.get_filename(), "type": part.get_content_type()}
            file["sha256"] = hashlib.sha256(content).hexdigest()
            name = str(part.get_param("name", header="content-disposition"))
            while name in fields:
                name += "+"
            is_text = not file["file"] and content.isascii()
            fields[name] = content.decode() if is_text else file
    return fields


def without_keys(target: str) -> str:
    """The target without the values of the query's fields whose names show them to be keys."""
    path, mark, query = target.partition("?")
    fields = (field.partition("=") for field in query.split("&"))
    kept = (
        name + sign + (REDACTED if value and secrets_in({name: value}) else value)
        for name, sign, value in fields
    )
    return path + mark + "&".join(kept)


def path_of(target: str) -> str:
    return target.partition(" ")[2].partition("?")[0]


def is_auxiliary(target: str) -> bool:
    """Whether it asks nothing of a model, as for the list of models. Agents send those at any time."""
    return is_read(target) or path_of(target).endswith(("/count_tokens", ":countTokens"))


def is_about_files(target: str) -> bool:
    """Whether it uploads, reads or deletes a file at the provider."""
    return bool(_FILES.search(path_of(target))) and not _STORES.search(path_of(target))


def model_requests(recording: Recording) -> list[Exchange]:
    """Those of the agent and the simulated user that ask a model."""
    return [
        each
        for each in recording.exchanges
        if each.asker in ("agent", "user") and not (is_auxiliary(each.target) or is_about_files(each.target))
    ]


def request_numbers(recording: Recording) -> list[int | None]:
    """For each exchange, the number by which reports name it. Models' and tools' requests count apart."""
    of_tools = [each for each in recording.exchanges if each.asker == "tool"]
    numbers = {each: n for kind in (model_requests(recording), of_tools) for n, each in enumerate(kind, 1)}
    return list(map(numbers.get, recording.exchanges))


def changes_stored_state(target: str, request: Request) -> bool:
    """Whether it adds to something that the provider keeps, and gives to the model in later requests."""
    return not is_auxiliary(target) and (
        bool(_STORES.search(path_of(target)) and not path_of(target).endswith("/search"))
        or any(setting.startswith(_STORE_FIELDS) for setting in request.settings)
    )
