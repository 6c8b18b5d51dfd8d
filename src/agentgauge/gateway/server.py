"""The gateway's HTTP server, on loopback, which tells trials apart by their keys."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Callable, Collection, Iterator, Sequence
from urllib.parse import unquote

from aiohttp import web
from aiohttp.http import HttpProcessingError

from agentgauge.gateway.environment import ServedProvider
from agentgauge.gateway.forwarding import forward
from agentgauge.gateway.relay import error_response
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.trial import TrialGateway
from agentgauge.gateway.upstream import KEY_HEADERS, Upstream
from agentgauge.llm.dialects import dialect_at
from agentgauge.model.errors import as_fault
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason

MAX_REQUEST_BYTES = 128 << 20
MAX_REQUESTS_AT_ONCE = 256  # of one trial
Watcher = Callable[[AgentRequest | None], None]
_METHODS = ("POST", "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS")

# An agent that does not speak HTTP is no news for the user's terminal.
_silent = logging.Logger("agentgauge.gateway", logging.CRITICAL + 1)


class Gateway:
    """Serves all the trials that one process runs. The constructor raises `UsageError` for bad settings."""

    def __init__(self, providers: Sequence[ServedProvider]) -> None:
        self.providers = providers
        self._upstreams = {served.name: Upstream(served) for served in providers}
        self._trials: dict[str, tuple[TrialGateway, str]] = {}  # by key, with the provider's name
        self._watchers: dict[str, Watcher] = {}
        self._starting = asyncio.Lock()
        self._running: tuple[asyncio.Server, web.Server] | None = None

    async def port(self) -> int:
        """Starts listening on first use."""
        async with self._starting:
            if self._running is None:
                server = web.Server(self.handle, access_log=None, logger=_silent)
                listener = await asyncio.get_running_loop().create_server(
                    server, "127.0.0.1", 0, backlog=socket.SOMAXCONN
                )
                self._running = listener, server
        return int(self._running[0].sockets[0].getsockname()[1])

    def admit(self, trial: TrialGateway) -> None:
        self._trials.update({key: (trial, name) for name, key in trial.keys.items()})

    def revoke(self, trial: TrialGateway) -> None:
        for key in trial.keys.values():
            self._trials.pop(key, None)

    @contextlib.contextmanager
    def watching(self, keys: Collection[str], watcher: Watcher) -> Iterator[None]:
        """Show the watcher each POST with these keys, or None where no trial holds them."""
        self._watchers.update(dict.fromkeys(keys, watcher))
        try:
            yield
        finally:
            for key in keys:
                del self._watchers[key]

    async def close(self) -> None:
        if self._running:
            listener, server = self._running
            listener.close()
            server.pre_shutdown()
            await server.shutdown(0.1)
        for upstream in self._upstreams.values():
            await upstream.close()

    async def handle(self, incoming: web.BaseRequest, raw_path: str = "") -> web.StreamResponse:
        """The proxy gives `raw_path` for a request that was addressed elsewhere."""
        target, _, query = (raw_path or incoming.raw_path).partition("?")
        first, slash, rest = target.removeprefix("/").partition("/")
        path = slash + rest
        given = (*_keys_in(incoming), first)
        key = next((key for key in given if key in self._trials), None)
        watcher = next(
            filter(None, map(self._watchers.get, given if incoming.method == "POST" else ())), None
        )
        if key is None or first not in (key, self._trials[key][1]):
            if watcher and key is None:
                watcher(None)
            message = "this key is not that of a running trial and this provider"
            return error_response(dialect_at(path), 401, message)
        trial, provider = self._trials[key]
        path = self._upstreams[provider].served.path_below_root(path)
        if refusal := _refusal(incoming, path, len(trial.in_flight)):
            return error_response(dialect_at(path), *refusal)
        task = asyncio.current_task()
        assert task
        trial.in_flight.add(task)
        try:
            body = await read_body(incoming)
            if isinstance(body, tuple):
                return error_response(dialect_at(path), *body)
            request = AgentRequest(provider, incoming.method, path, query, body)
            if watcher:
                watcher(request)
            return await forward(trial, self._upstreams[provider], incoming, request)
        except Exception as error:
            trial.abort(fault := as_fault(error, Failure.INFRA_ERROR, Reason("the gateway")))
            return error_response(dialect_at(path), 500, str(fault))
        finally:
            trial.in_flight.discard(task)


def _keys_in(incoming: web.BaseRequest) -> Iterator[str]:
    for name in KEY_HEADERS:
        if value := incoming.headers.get(name):
            yield value.rpartition(" ")[2]
    if "key=" in incoming.raw_path:
        yield incoming.query.get("key", "")


def _refusal(incoming: web.BaseRequest, path: str, in_flight: int) -> tuple[int, str] | None:
    if incoming.method not in _METHODS:
        return 405, f"the method {incoming.method} is not passed on"
    if ".." in unquote(path).replace("\\", "/").replace(";", "/").split("/"):
        return 400, "the path leaves the provider's API"
    if incoming.headers.get("upgrade", "").lower() == "websocket":
        return 426, "WebSockets are not passed on; use HTTP"  # the status on which Codex falls back
    if in_flight >= MAX_REQUESTS_AT_ONCE:
        return 429, f"a trial may have {MAX_REQUESTS_AT_ONCE} requests open at once"
    return None


async def read_body(incoming: web.BaseRequest) -> bytes | tuple[int, str]:
    """The body, or why there is none."""
    pieces, size = [], 0
    try:
        if incoming.headers.get("expect", "").lower() == "100-continue" and incoming.transport:
            incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while chunk := await incoming.content.readany():
            pieces.append(chunk)
            size += len(chunk)
            if size > MAX_REQUEST_BYTES:
                return 413, f"the request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MB"
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        return 400, "the request's body cannot be read"
    return b"".join(pieces)
