"""An agent's request to its provider, as the gateway reads it."""

import hashlib
import re
from functools import cached_property
from typing import Any

from pydantic_core import from_json, to_json

from agentgauge.gateway.endpoints import Traffic, traffic_at
from agentgauge.llm.dialects.base import Message
from agentgauge.support.loose_json import DECODER, text_of

MODEL_IN_PATH = re.compile(r"(?<=/deployments/)[^/]+(?=/)|(?<=/models/)[^:]+?(?=(:|%3[Aa])\w+$)")
_MODEL_IN_FORM = re.compile(rb'name="model"\r\n(?:.+\r\n)?\r\n([ -~]{1,200})\r\n')


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        value = from_json(body, cache_strings="keys")
    except ValueError:
        try:  # a lone surrogate, as JavaScript leaves when it cuts a text, fails only the quicker parser
            value = DECODER.decode(body.decode(errors="replace"))
        except (ValueError, RecursionError):
            return {}
    return value if isinstance(value, dict) else {}


class AgentRequest:
    """`path` is below the provider's name, and `dialect` is None where the reply is not a model's."""

    def __init__(self, provider: str, method: str, path: str, query: str, body: bytes) -> None:
        self.method, self.path, self.query, self.body = method, path, query, body
        self.provider = provider
        self.is_reviewed = False  # under `--inject`: its reply is passed on only once the whole is read
        self.planted: bool | None = None  # see `Injector.plant`
        self.traffic, self.dialect = _, dialect = traffic_at(method, path)
        self.data = data = _json_object(body) if body[:64].lstrip().startswith(b"{") else {}
        self.messages: list[Message] = dialect.messages(data) if dialect else []
        self.model = self.agents_model = self._model()  # the second stays as the agent named it
        self.tier = text_of(data.get("service_tier") or data.get("serviceTier")) or None
        self.offers_tools = bool(data.get("tools") or data.get("functions"))
        self.streamed = dialect.is_streamed(path, data) if dialect else data.get("stream") is True
        if self.traffic is Traffic.STORED_REPLY:
            self.streamed = "stream=true" in query.lower()

    def _model(self) -> str | None:
        if in_path := MODEL_IN_PATH.search(self.path):
            return in_path[0]
        if self.dialect:
            return self.dialect.requested_model(self.path, self.data)
        if self.body.startswith(b"--") and (in_form := _MODEL_IN_FORM.search(self.body)):
            return in_form[1].decode()
        return text_of(self.data.get("model")) or None

    @property
    def stored_id(self) -> str:
        """Of the reply that it fetches."""
        return self.path.rstrip("/").rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.method} {self.path[:200]}"

    @property
    def target(self) -> str:
        """The method and address, as they are the same in every trial."""
        query = "&".join(field for field in self.query.split("&") if field and not field.startswith("key="))
        return f"{self.method} /{self.provider}{self.path}" + (f"?{query}" if query else "")

    @cached_property
    def subject(self) -> bytes:
        """A digest of what it asks about, which a second try has too, also one with another model."""
        if self.messages:
            return self._digest(self.messages[-1])
        return hashlib.sha1(self.body or self.path.encode()).digest()

    def covers(self, subject: bytes) -> bool:
        """Whether it asks again about that, perhaps with the part of a reply that arrived."""
        return subject == self.subject or subject in map(self._digest, self.messages[-8:])

    def _digest(self, message: Message) -> bytes:
        assert self.dialect
        steps = [(step.kind, step.content, step.call_id) for step in self.dialect.steps(message)]
        return hashlib.sha1(to_json(steps)).digest()
