"""Answers the HTTP requests of one trial."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web
from pydantic_core import to_json
from yarl import URL

from agentgauge.gateway.recording import Headers, RequestRecording, replayed_headers
from agentgauge.gateway.server import MAX_REQUESTS_AT_ONCE, Gateway, read_body
from agentgauge.gateway.trial import Clock
from agentgauge.llm import http
from agentgauge.model.errors import TrialError, as_fault
from agentgauge.model.failure import Failure
from agentgauge.model.http import LOOPBACK, Mock, plain_host
from agentgauge.model.process import Box
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Tape
from agentgauge.model.redaction import REDACTED
from agentgauge.model.task import Task
from agentgauge.model.trace import Step, trace_too_long
from agentgauge.proxy import request as requests
from agentgauge.proxy.authority import Authority
from agentgauge.proxy.cookies import CookieNames, without_cookie_values
from agentgauge.proxy.exchanges import ExchangeLog
from agentgauge.proxy.keys import KeyFilter
from agentgauge.proxy.listener import Listener, refusal
from agentgauge.proxy.request import ToolRequest, authority_of
from agentgauge.proxy.routing import HostRoute, Router
from agentgauge.proxy.upstream import MAX_KEPT_BYTES, NETWORK_ERRORS, Connections, ReplyBuffer, end_to_end
from agentgauge.replay.tool_requests import is_read

NODE_PRELOAD = Path(__file__).with_name("node_fetch.cjs")
_LAST_REPLIES_SEC = 2.0
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_WEBSOCKET = Reason("the proxy does not carry WebSockets; have the tool use HTTP")
_REPLAYED_KEY = Reason(
    "a live request would have used a replayed token; set the host that issues it to `pass`"
)
_NOT_HTTP = Reason("the proxy carries only HTTP/1.1 and HTTPS, and the agent sent something else")
_DISTRUSTED = Reason(
    "the agent's client refused the proxy's certificate. If it pins certificates or has its own list, "
    "have it trust the file that SSL_CERT_FILE names"
)


@dataclass(frozen=True, slots=True)
class ProxyPort:
    listener: Listener
    variables: dict[str, str]  # that lead a client there
    cookies: CookieNames = field(default_factory=CookieNames)


@dataclass(frozen=True, slots=True)
class Proxy:
    """What the trials of a run share."""

    router: Router
    gateway: Gateway | None
    authority: Authority = field(default_factory=Authority)
    connections: Connections = field(default_factory=Connections)
    ports: dict[Box, ProxyPort] = field(default_factory=dict)


class TrialProxy:
    """The `Handler` of a trial. `model_keys` are its keys for the gateway, by provider."""

    def __init__(
        self,
        proxy: Proxy,
        task: Task,
        box: Box,
        tape: Tape | None,
        clock: Clock,
        keys: KeyFilter,
        model_keys: Mapping[str, str],
        cookies: CookieNames,
    ) -> None:
        self.log = ExchangeLog(keys)
        self.ended_by: TrialError | None = None
        self.writes: list[str] = []  # the requests that may have changed something at a real host
        self._proxy, self._task, self._box, self._tape, self._clock = proxy, task, box, tape, clock
        self.keys, self._model_keys, self._cookies = keys, model_keys, cookies
        self._has_replayed_key = False
        self._mocks = list(task.mocks)
        self._recordings: list[RequestRecording] = []
        self._in_flight: set[asyncio.Task[object]] = set()

    @property
    def was_issued_key(self) -> bool:
        return bool(self.keys.issued)

    def distrusted(self, origin: URL) -> None:
        self._cannot_serve(origin, _DISTRUSTED)

    def unreadable(self, origin: URL) -> None:
        self._cannot_serve(origin, _NOT_HTTP)

    def _cannot_serve(self, origin: URL, cause: str) -> None:
        if self._proxy.router.route(origin, self._task) or self._proxy.router.provider_at(origin / "v1/"):
            self.log.unserved[authority_of(origin)] = cause
        else:
            self.log.refused[authority_of(origin)] = None

    async def settle(self) -> None:
        """Let the last replies arrive, and end the streams that are still open."""
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=_LAST_REPLIES_SEC)
        await self.cancel()
        for recording in self._recordings if self.was_issued_key else ():
            recording.rewrite(self.keys.with_stand_ins)

    async def cancel(self) -> None:
        for task in self._in_flight:
            task.cancel()
        await asyncio.gather(*self._in_flight, return_exceptions=True)

    async def handle(self, incoming: web.BaseRequest, url: URL) -> web.StreamResponse:
        route, gateway = self._proxy.router.route(url, self._task), self._proxy.gateway
        port = await self._port_in_sandbox(url)
        if gateway and (path := await self._gateway_path(gateway, incoming, url, route, port)):
            return await gateway.handle(incoming, path)
        if len(self._in_flight) >= MAX_REQUESTS_AT_ONCE:
            return refusal(429, f"a trial may have {MAX_REQUESTS_AT_ONCE} requests open at once")
        task = asyncio.current_task()
        assert task
        self._in_flight.add(task)
        try:
            if port:
                return await self._pass_inside(incoming, url.with_host(LOOPBACK).with_port(port))
            return await self._exchange(incoming, url, route)
        except Exception as error:
            fault = as_fault(error, Failure.INFRA_ERROR, Reason("the proxy"))
            self.ended_by = self.ended_by or fault
            self._clock.abort(fault)
            return refusal(502, str(fault))
        finally:
            self._in_flight.discard(task)

    async def _port_in_sandbox(self, url: URL) -> int | None:
        """The way to the gateway, the task's tools or a server that runs beside the agent."""
        if plain_host(url.host or "") != LOOPBACK or str(url.port) in self._proxy.router.rules.loopback_ports:
            return None
        return await self._box.way_in(url.port or 0)

    async def _gateway_path(
        self, gateway: Gateway, incoming: web.BaseRequest, url: URL, route: HostRoute | None, port: int | None
    ) -> str | None:
        if port:
            return url.raw_path_qs if port == await gateway.port() else None
        if (found := self._proxy.router.provider_at(url)) is None:
            return None
        key = self._model_keys[found[0]]
        # A host may serve both the model and a tool.
        if route and route.is_named and key not in f"{url} {incoming.raw_headers}":
            return None
        return f"/{key}{found[1]}"

    async def _pass_inside(self, incoming: web.BaseRequest, url: URL) -> web.StreamResponse:
        if isinstance(body := await read_body(incoming), tuple):
            return refusal(*body)
        headers, reply = [*end_to_end(incoming.headers), ("host", incoming.host)], ReplyBuffer()
        try:
            return await self._proxy.connections.relay(
                incoming, url, headers, body, reply, self._clock.paused
            )
        except NETWORK_ERRORS as error:
            return _broken(incoming, reply, http.describe(error))

    async def _exchange(
        self, incoming: web.BaseRequest, url: URL, route: HostRoute | None
    ) -> web.StreamResponse:
        if fault := self.ended_by or (trace_too_long() if self.log.is_full else None):
            raise fault
        body, headers = await read_body(incoming), end_to_end(incoming.headers)
        content_type = incoming.headers.get("content-type", "")
        data = None if isinstance(body, tuple) else requests.read_body(body, content_type)
        request = requests.without_keys(incoming.method, url, headers, data, self.keys)
        call, host = self.log.add_call(request, route.mode if route else "refused"), authority_of(url)
        if route is None:
            self.log.refused[host] = None
            return self._refuse(call, 403, f"{host} is not among the hosts that the agent may reach")
        if isinstance(body, tuple):
            return self._refuse(call, *body)
        if incoming.headers.get("upgrade", "").lower() == "websocket":
            self.log.unserved[host] = _WEBSOCKET
            return self._refuse(call, 501, _WEBSOCKET)
        for tried_again in (host, str(request)):
            self.log.unserved.pop(tried_again, None)
        if route.mode == "mock":
            address = f"{url.scheme}://{host}{url.raw_path_qs}"
            mocks = (mock for mock in self._mocks if mock.matches(request.method, address, data))
            return self._mock(call, request, next(mocks, None))
        recording = RequestRecording(self._tape if route.mode == "record" else None)
        exact = requests.with_exact_numbers(body, data)
        compared = to_json(request.body if exact is data else self.keys.data(exact))
        shown = [*request.headers, ("cookie", self.keys.text(self._cookies.compared(headers)))]
        if recorded := await recording.ask_for_tool(incoming, str(request), compared, shown):
            headers = replayed_headers(recorded)
            self._cookies.note(headers)
            self._has_replayed_key |= REDACTED.encode() in recorded.body or "set-cookie" in recorded.headers
            self.log.add_result(call, _whole(recorded.status, headers, recorded.body))
            return await recording.replay(recorded.status, headers, recorded.body)
        sent = f"{incoming.raw_headers} {url.query_string} {data if self._has_replayed_key else ''}"
        if self._tape and REDACTED in sent:
            self._tape.start_again(_REPLAYED_KEY)
        self._recordings.append(recording)
        return await self._pass_on(
            incoming, url, headers, body, _LiveExchange(self.log, call, recording), route
        )

    def _refuse(self, call: Step, status: int, message: str) -> web.Response:
        response = refusal(status, message)
        self.log.add_result(call, _whole(0, [], (response.text or "").encode()), f"HTTP {status}")
        return response

    def _mock(self, call: Step, request: ToolRequest, mock: Mock | None) -> web.Response:
        if mock is None:
            return self._refuse(call, 501, self.log.no_mock(request))
        if mock.once:
            self._mocks.remove(mock)
        content_type, body = mock.reply
        own = {name.lower(): value for name, value in end_to_end(mock.headers)}
        headers = list(({"content-type": content_type} | own).items())
        self.log.add_result(call, _whole(mock.status, headers, body))
        return web.Response(status=mock.status, headers=headers, body=body)

    async def _pass_on(
        self,
        incoming: web.BaseRequest,
        url: URL,
        headers: Headers,
        body: bytes,
        live: "_LiveExchange",
        route: HostRoute,
    ) -> web.StreamResponse:
        relay, reply = self._proxy.connections.relay, live.reply
        if is_write := not is_read(live.name):
            self.writes.append(write := live.name.partition("?")[0])
        try:
            return await relay(incoming, url, headers, body, reply, self._clock.paused, live.received)
        except NETWORK_ERRORS as error:
            if is_write and isinstance(error, _NEVER_SENT):
                self.writes.remove(write)
            cause = self.keys.text(http.describe(error))
            if route.is_named:
                self.log.unserved[live.name] = cause
            live.failed(cause, is_outage=route.is_named)
            return _broken(incoming, reply, cause)
        finally:
            self._cookies.note(reply.headers)
            live.end()


class _LiveExchange:
    """Puts a reply in the trace and on the tape, before the agent can act on it."""

    def __init__(self, log: ExchangeLog, call: Step, recording: RequestRecording) -> None:
        self.reply, self.name = ReplyBuffer(), f"{call.input['method']} {call.input['url']}"
        self._log, self._call, self._recording = log, call, recording
        self._began, self._has_ended = time.monotonic(), False
        recording.sent()

    def received(self) -> None:
        self._recording.received()
        if self.reply.is_whole:
            self.end()

    def end(self) -> None:
        reply = self.reply
        if self._has_ended or not reply.status:
            return
        self._has_ended = True
        self._log.add_result(self._call, reply)
        # Events that the agent stopped reading are of use as far as they came. Half a download is not.
        is_usable = reply.is_whole or reply.header("content-type").startswith("text/event-stream")
        if is_usable and reply.size <= MAX_KEPT_BYTES:
            headers = without_cookie_values(reply.headers)
            self._recording.answered(reply.status, headers, bytes(reply.body), self._seconds)
        else:
            self._recording.not_kept()

    def failed(self, cause: str, *, is_outage: bool) -> None:
        """An outage is not replayed. A host that the agent made up fails again in the same way."""
        self._has_ended = True
        self._log.add_result(self._call, self.reply, cause)
        if is_outage:
            self._recording.failed()
        elif self.reply.status:
            self._recording.not_kept()
        else:
            response = refusal(502, cause)
            text = (response.text or "").encode()
            self._recording.answered(502, end_to_end(response.headers), text, self._seconds)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began


def _whole(status: int, headers: Headers, body: bytes) -> ReplyBuffer:
    return ReplyBuffer(status, headers, bytearray(body), len(body), is_whole=True)


def _broken(incoming: web.BaseRequest, reply: ReplyBuffer, cause: str) -> web.Response:
    if reply.status and incoming.transport:
        incoming.transport.close()  # so that the agent sees a cut, and no short reply
    return refusal(502, cause)
