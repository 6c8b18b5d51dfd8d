"""Carries one request to the provider, with retries, and its reply back to the agent."""

import asyncio
import contextlib

import aiohttp
from aiohttp import web
from yarl import URL

from agentgauge.gateway.filters import EVENT_END, KeyMask, UsageEventFilter
from agentgauge.gateway.outcome import RequestOutcome
from agentgauge.gateway.recording import Headers
from agentgauge.gateway.reply_copy import ReplyCopy
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.rewriting import body_asking_for_usage, lacks_usage_option
from agentgauge.gateway.upstream import Upstream
from agentgauge.llm import http
from agentgauge.llm.dialects import CHAT
from agentgauge.llm.dialects.base import Dialect
from agentgauge.llm.faults import Transient, WrongPath, asked_wait, classify
from agentgauge.llm.retries import Paused
from agentgauge.model.errors import TrialError
from agentgauge.model.reason import Reason

# A reply that is not streamed is of use only whole, so up to this size a cut one can be asked for again.
_HELD_BYTES = 1 << 20
_MOST_REVIEWED_BYTES = 256 << 20
# How long a reply is still read once its agent has hung up, since its usage comes last.
_LINGER_SEC = 10.0
# A provider that has lately broken off a stream often does so right after its start.
_SUSPECT_SEC, _SUSPECT_HELD_SEC = 300, 0.5
_NOT_IMPLEMENTED = 501
_INVALID = (400, 422)


class _Passage:
    """Masks the real key in a reply's bytes, reads them, and gives what the agent is to get."""

    def __init__(self, mask: KeyMask, request: AgentRequest) -> None:
        self.copy = ReplyCopy(request)
        self._mask = mask
        self._usage_filter = UsageEventFilter() if lacks_usage_option(request) else None

    def feed(self, chunk: bytes, *, last: bool) -> bytes:
        chunk = self._mask.feed(chunk, last=last)
        self.copy.feed(chunk)
        if last:
            self.copy.finish()
        return self._usage_filter.feed(chunk, last=last) if self._usage_filter else chunk


_Begun = web.Response | tuple[aiohttp.ClientResponse, _Passage, bytes]  # whole, or with its first bytes


class _AgentGone(Exception):
    """Nobody waits for the next attempt."""


def error_response(dialect: Dialect | None, status: int, message: str) -> web.Response:
    """The gateway's own refusal, as the provider's SDK expects one."""
    body = (dialect or CHAT).error_body(status, f"agentgauge gateway: {message}")
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})


class RequestRelay:
    def __init__(
        self,
        upstream: Upstream,
        incoming: web.BaseRequest,
        request: AgentRequest,
        outcome: RequestOutcome,
        paused: Paused,
    ) -> None:
        self._upstream, self._incoming, self._request = upstream, incoming, request
        self._outcome, self._paused = outcome, paused
        self._loop = asyncio.get_running_loop()
        self._has_waited = False
        self._last_error: web.Response | None = None

    async def run(self, url: URL, headers: Headers) -> web.StreamResponse:
        if self._upstream.retries.must_wait:
            self._has_waited = True
            self._outcome.queued()
        try:
            begun = await self._upstream.retries.run(lambda: self._attempt(url, headers), self._paused)
        except TrialError as fault:
            self._outcome.given_up(fault)
            if self._last_error is None:
                return error_response(self._request.dialect, 502, str(fault))
            self._last_error.headers["x-should-retry"] = "false"
            return self._last_error
        except _AgentGone:
            self._outcome.agent_left()
            return web.Response(status=499)
        return begun if isinstance(begun, web.Response) else await self._stream(*begun)

    async def _attempt(self, url: URL, headers: Headers) -> _Begun:
        """Raises `Transient` to try again."""
        transport, request = self._incoming.transport, self._request
        if self._has_waited and (transport is None or transport.is_closing()):
            raise _AgentGone
        self._has_waited, self._last_error = True, None
        self._outcome.attempt_began()
        self._outcome.recording.sent()
        response = passage = None
        try:
            try:
                response = await self._send(url, headers)
                if response.status >= 300:
                    return await self._refusal(response)
                return await self._begin(response, passage := _Passage(self._upstream.key_mask(), request))
            except http.NETWORK_ERRORS as error:
                raise http.transient(error) from None
        except BaseException as error:
            if response:
                response.close()
            if isinstance(error, Transient):
                self._outcome.attempt_failed(error, passage.copy if passage else None)
            raise

    async def _send(self, url: URL, headers: Headers) -> aiohttp.ClientResponse:
        upstream, request = self._upstream, self._request
        asks_for_usage = upstream.takes_usage_option and lacks_usage_option(request)
        if asks_for_usage:
            response = await upstream.send("POST", url, headers, body_asking_for_usage(request), self._paused)
            if response.status not in _INVALID:
                return response
            response.close()
        response = await upstream.send(request.method, url, headers, request.body, self._paused)
        if asks_for_usage and response.status < 300:
            upstream.takes_usage_option = False
        return response

    async def _refusal(self, response: aiohttp.ClientResponse) -> web.Response:
        body = b""
        with contextlib.suppress(*http.NETWORK_ERRORS):  # the status has already said what matters
            while len(body) < _HELD_BYTES and (chunk := await response.content.readany()):
                body += chunk
        response.release()
        body = self._upstream.key_mask(is_error=True).feed(body, last=True)
        text = body[: 16 << 10].decode(errors="replace")
        fault = classify(response.status, text, asked_wait(response.headers, text))
        headers = self._upstream.reply_headers(response)
        whole = web.Response(status=response.status, body=body, headers=headers)
        if isinstance(fault, TrialError):
            self._outcome.refused(fault, response.status, headers, body)
        elif self._request.dialect or response.status != _NOT_IMPLEMENTED:
            self._last_error = whole
            raise fault
        else:
            self._outcome.refused(None, response.status, headers, body)
        return whole

    async def _read_start(self, response: aiohttp.ClientResponse, head: bytearray) -> None:
        """As much as the agent could not use yet, so that a reply which fails so early is asked for again."""
        request = self._request
        is_events = response.content_type == "text/event-stream"
        is_held = not request.streamed and (request.dialect or response.content_type == "application/json")
        while chunk := await response.content.readany():
            head += chunk
            is_usable = EVENT_END.search(head[-len(chunk) - 3 :]) if is_events else not is_held
            if len(head) > _MOST_REVIEWED_BYTES:
                raise Transient(Reason("the reply is too long to keep"))
            if (is_usable or len(head) > _HELD_BYTES) and not request.is_reviewed:
                break
        if is_events and self._loop.time() < self._upstream.cut_at + _SUSPECT_SEC:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SUSPECT_HELD_SEC):
                    while len(head) <= _HELD_BYTES and (chunk := await response.content.readany()):
                        head += chunk

    async def _begin(self, response: aiohttp.ClientResponse, passage: _Passage) -> _Begun:
        first, copy = bytearray(), passage.copy
        try:
            await self._read_start(response, first)
        except http.NETWORK_ERRORS:
            passage.feed(bytes(first), last=False)  # the provider may bill what it has sent
            raise
        has_ended = response.content.at_eof()
        head = passage.feed(bytes(first), last=has_ended)
        self._outcome.recording.received()
        status, headers = response.status, self._upstream.reply_headers(response)
        if self._request.dialect and response.content_type == "text/html" and first.lstrip().startswith(b"<"):
            response.close()
            self._outcome.refused(WrongPath(Reason("the reply is a web page")), status, headers, head)
            return web.Response(status=status, body=head, headers=headers)
        if isinstance(copy.fault, Transient):
            raise copy.fault
        if not has_ended:
            return response, passage, head
        self._outcome.replied(copy, status, headers)
        return web.Response(status=status, body=head, headers=headers)

    async def _stream(
        self, response: aiohttp.ClientResponse, passage: _Passage, chunk: bytes
    ) -> web.StreamResponse:
        status, headers = response.status, self._upstream.reply_headers(response)
        outgoing = web.StreamResponse(status=status, headers=headers)
        copy, is_whole = passage.copy, False
        try:
            async with asyncio.timeout(None) as lingering:
                while True:
                    if copy.done or is_whole:  # before the agent learns of it, and sends its next request
                        self._outcome.replied(copy, status, headers)
                    if chunk and lingering.when() is None and not await self._write(outgoing, chunk):
                        lingering.reschedule(self._loop.time() + _LINGER_SEC)
                    if is_whole:
                        break
                    chunk = await response.content.readany()
                    is_whole = response.content.at_eof()
                    chunk = passage.feed(chunk, last=is_whole)
                    self._outcome.recording.received()
        except http.NETWORK_ERRORS as error:
            if not lingering.expired():
                copy.cut(Transient(http.describe(error)))
        finally:
            self._outcome.replied(copy, status, headers)
            if is_whole:
                response.release()
            else:
                response.close()
        if not is_whole and (transport := self._incoming.transport):
            transport.close()  # so that the agent sees a cut, and no short reply
        return outgoing

    async def _write(self, outgoing: web.StreamResponse, chunk: bytes) -> bool:
        try:
            if not outgoing.prepared:
                await outgoing.prepare(self._incoming)
            await outgoing.write(chunk)
        except ConnectionError:
            return False
        return True
