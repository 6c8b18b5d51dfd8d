"""The connections from a gateway to one provider, which alone carry the real key."""

import asyncio
import json
import math
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from urllib.parse import quote

import aiohttp
from yarl import URL

from agentgauge.gateway.endpoints import Traffic, is_embedding
from agentgauge.gateway.environment import ServedProvider
from agentgauge.gateway.filters import KeyMask
from agentgauge.gateway.request import AgentRequest
from agentgauge.llm import http
from agentgauge.llm.client import PROBE_SECONDS
from agentgauge.llm.dialects.ollama import OLLAMA_PORT
from agentgauge.llm.faults import Transient, classify
from agentgauge.llm.retries import DEFAULT_RETRIES, Paused, Retries, no_clock
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason

_SILENCE_SEC = 1800  # a reply that is not streamed says nothing while the model thinks
OF_ONE_CONNECTION = frozenset(
    (
        *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"),
        *("transfer-encoding", "content-length", "content-encoding", "accept-encoding", "host", "expect"),
    )
)
KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_VERSIONED = re.compile(r"(/upload|/download)?/v\d")
_SHORTEST_RANDOM_KEY = 20
_LARGEST_PROBE = 64 << 10

Probe = Callable[[], Awaitable[TrialError | None]]


class Upstream:
    """Shared by the trials of a run. The constructor raises `UsageError` for a bad address or key."""

    def __init__(self, served: ServedProvider) -> None:
        url = http.web_address(served.root)
        self.served = served
        self.address = http.shown(url)
        self.retries = Retries(self.address, DEFAULT_RETRIES, provider=served.name)
        self.has_replied = False
        self.is_ollama = served.name == "ollama" or url.port == OLLAMA_PORT
        self.takes_usage_option = True  # until it has refused `stream_options`
        self.cut_at = -math.inf  # when it last broke off a stream, by the event loop's time
        self._root, self._has_login = str(url).rstrip("/"), bool(url.user)
        self._key = key = served.endpoint.key or ""
        http.checked_headers({"authorization": key} if key else {}, url)
        self.secrets = {key, *http.secrets_of(http.web_address(served.endpoint.base_url), {})} - {""}
        self._transport = http.Transport(url, silence_sec=_SILENCE_SEC)

    def url(self, path: str, query: str, trial_key: str) -> URL:
        if self.served.has_own_dialect and not _VERSIONED.match(path):
            # Some libraries expect the version in the address that they are given.
            is_native = path.startswith("/models/")
            gemini = "/v1beta" if is_native else "/v1beta/openai"
            path = ("/v1" if self.served.name == "anthropic" else gemini) + path
        fields = [
            f"key={quote(self._key, safe='')}" if field == f"key={trial_key}" else field
            for field in dict.fromkeys([*query.split("&"), *self.served.query.split("&")])
        ]
        query = "&".join(filter(None, fields))
        return URL(f"{self._root}{path}?{query}" if query else self._root + path, encoded=True)

    def headers(self, sent: Mapping[str, str], trial_key: str) -> list[tuple[str, str]]:
        """The agent's headers, with the real key where it put its own."""
        headers = [("accept-encoding", "identity")]
        for name, value in sent.items():
            lowered = name.lower()
            if lowered in KEY_HEADERS and trial_key in value:
                if self._key:
                    real = f"Bearer {self._key}" if lowered == "authorization" else self._key
                    headers.append((name, real))
            elif lowered not in OF_ONE_CONNECTION and not (self._has_login and lowered == "authorization"):
                headers.append((name, value))
        return headers

    async def send(
        self, method: str, url: URL, headers: list[tuple[str, str]], body: bytes, paused: Paused
    ) -> aiohttp.ClientResponse:
        self.retries.count_request()
        return await self._transport.send(method, url, headers, body or None, paused)

    def reply_headers(self, response: aiohttp.ClientResponse) -> list[tuple[str, str]]:
        return [
            (name, value)
            for name, value in response.headers.items()
            if name.lower() not in OF_ONE_CONNECTION
            and not (len(self._key) >= _SHORTEST_RANDOM_KEY and self._key in value)
        ]

    def key_mask(self, *, is_error: bool = False) -> KeyMask:
        """For the real key, which providers quote. In a good reply, a short one may be just a word."""
        shortest = 8 if is_error else _SHORTEST_RANDOM_KEY
        return KeyMask([secret.encode() for secret in self.secrets if len(secret) >= shortest])

    def probe_for(self, request: AgentRequest, url: URL, headers: list[tuple[str, str]]) -> Probe | None:
        """A way to learn later whether the model that left this request unanswered works at all."""
        can_ask = request.traffic is Traffic.REPLY or (
            is_embedding(request.path) and len(request.body) <= _LARGEST_PROBE
        )
        return partial(self._probe, request, url, headers) if can_ask else None

    async def _probe(
        self, request: AgentRequest, url: URL, headers: list[tuple[str, str]]
    ) -> TrialError | None:
        dialect, model = request.dialect, request.model or ""
        body = json.dumps(dialect.probe_body(model)).encode() if dialect else request.body
        cause = await self._probe_failure(body, url, headers)
        if cause is None:
            return None
        message = Reason(
            "it had not answered at the deadline, and a small probe failed too: {cause}", cause=cause
        )
        return self.reported(TrialError(Failure.INFRA_ERROR, message, stops_run=not self.has_replied))

    async def _probe_failure(self, body: bytes, url: URL, headers: list[tuple[str, str]]) -> str | None:
        try:
            async with (
                asyncio.timeout(PROBE_SECONDS),
                await self.send("POST", url, headers, body, no_clock) as response,
            ):
                text = await http.error_text(response)
        except http.NETWORK_ERRORS as error:
            return http.describe(error)
        if response.status < 300:
            return None
        fault = classify(response.status, text)
        # An endpoint that only dislikes the probe has answered it.
        return str(fault) if isinstance(fault, Transient) or fault.stops_run else None

    def reported(self, fault: TrialError) -> TrialError:
        return http.reported(fault, self.address, self.secrets)

    async def close(self) -> None:
        await self._transport.close()
