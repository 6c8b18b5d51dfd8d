"""Keeps live requests out of what a recorded trial stored at the provider."""

import re
from collections.abc import Collection, Iterable

from pydantic_core import from_json

from agentgauge.llm.dialects import dialect_at
from agentgauge.model.recording import HttpReply, Request
from agentgauge.replay.requests import path_of
from agentgauge.support.loose_json import at

_CONTAINER = re.compile(rb'"container(?:_id"|": ?\{\s*"id"): ?"([^"\\]+)"')
_CREATED = re.compile(rb'"(?:id|uuid|\w+(?:_id|Id))"\s*:\s*"?([\w-]+)')


def issued_ids(target: str, reply: HttpReply) -> set[bytes]:
    """The ids of what a request made at the provider."""
    if not target.startswith("POST "):
        return set()
    if dialect_at(path_of(target)):
        return set(_CONTAINER.findall(reply.body))
    try:
        made = from_json(reply.body)
    except ValueError:
        return set()
    names = (at(made, field) for field in ("id", "name", "file.name"))
    name = next((name for name in names if isinstance(name, str) and name), None)
    return {name.rpartition("/")[2].encode()} if name else set()


def created_ids(target: str, reply: HttpReply) -> set[bytes]:
    """The ids in the reply to a tool's POST, any of which may be that of something it made."""
    found = _CREATED.findall(reply.body[: 64 << 10]) if target.startswith("POST ") else []
    location = reply.headers.get("location", "").rstrip("/").rpartition("/")[2] if reply.status == 201 else ""
    return {*found, location.encode()} - {b""}


def deletes_from(target: str, replies: Iterable[bytes]) -> bool:
    """Whether it deletes something that one of the replies names, such as a stored response."""
    name = f'"{path_of(target).rpartition("/")[2]}"'.encode()
    return target.startswith("DELETE ") and any(name in reply for reply in replies)


def names_any(target: str, request: Request, ids: Collection[bytes]) -> bool:
    parts = [f"{path_of(target)}/".encode(), *request.settings, *request.messages] if ids else []
    return any(re.search(rb'["/]%s["/]' % re.escape(each), part) for each in ids for part in parts)
