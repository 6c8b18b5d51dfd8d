"""Passes a request on, and streams the reply back while keeping a copy."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from agentgauge.gateway.recording import Headers
from agentgauge.gateway.upstream import OF_ONE_CONNECTION
from agentgauge.llm import http
from agentgauge.llm.retries import Paused

MAX_KEPT_BYTES = 8 << 20
NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)


def end_to_end(headers: Mapping[str, str]) -> Headers:
    return [(name, value) for name, value in headers.items() if name.lower() not in OF_ONE_CONNECTION]


@dataclass(slots=True)
class ReplyBuffer:
    """A reply, as far as it has arrived."""

    status: int = 0
    headers: Headers = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)  # up to the limit
    size: int = 0
    is_whole: bool = False

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.body += chunk[: MAX_KEPT_BYTES - len(self.body)]

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")


class Connections:
    """Shared by the trials of a run, so that a host's TLS handshake is paid once."""

    def __init__(self) -> None:
        self._transports: dict[tuple[str, URL | None], http.Transport] = {}
        self._by_origin: dict[URL, http.Transport] = {}

    def _transport(self, origin: URL) -> http.Transport:
        if origin not in self._by_origin:
            route = origin.scheme, http.proxy_for(origin)
            if route not in self._transports:
                self._transports[route] = http.Transport(origin)
            self._by_origin[origin] = self._transports[route]
        return self._by_origin[origin]

    async def relay(
        self,
        incoming: web.BaseRequest,
        url: URL,
        headers: Headers,
        body: bytes,
        reply: ReplyBuffer,
        paused: Paused,
        on_chunk: Callable[[], None] = lambda: None,
    ) -> web.StreamResponse:
        """Fills `reply`, and calls `on_chunk` before the agent gets each piece. Raises `NETWORK_ERRORS`."""
        send, headers = self._transport(url.origin()).send, [*headers, ("accept-encoding", "identity")]
        async with await send(incoming.method, url, headers, body or None, paused) as response:
            reply.status, reply.headers = response.status, end_to_end(response.headers)
            outgoing = web.StreamResponse(status=reply.status, headers=reply.headers)
            if "content-encoding" not in response.headers:
                outgoing.content_length = response.content_length
            chunk = response.content.read_nowait()
            while True:
                reply.add(chunk)
                reply.is_whole = response.content.at_eof()
                on_chunk()
                if reply.is_whole and not outgoing.prepared and incoming.method != "HEAD":
                    return web.Response(status=reply.status, headers=reply.headers, body=chunk)
                if not await _write(incoming, outgoing, chunk) or reply.is_whole:
                    return outgoing
                chunk = await response.content.readany()

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()


async def _write(incoming: web.BaseRequest, outgoing: web.StreamResponse, chunk: bytes) -> bool:
    """False where the agent has hung up."""
    with contextlib.suppress(ConnectionError):
        await outgoing.prepare(incoming)
        await outgoing.write(chunk)
        return True
    return False
