"""Carries one request to the provider and its reply back, reading a copy on the way."""

import asyncio
import contextlib
import re

import aiohttp
from aiohttp import web

from agentgauge.gateway.reply_copy import ReplyCopy
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.trial import TrialGateway
from agentgauge.gateway.upstream import Upstream
from agentgauge.llm import http
from agentgauge.llm.dialects import CHAT
from agentgauge.llm.dialects.base import Dialect
from agentgauge.llm.faults import KeyRefused, Transient, WrongPath, asked_wait, classify
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Exchange, HttpReply

# A reply that is not streamed is of use only whole, so up to this size a cut one can be asked for again.
_HELD_BYTES = 1 << 20
# How long a reply is still read once its agent has hung up, since its usage comes last.
_LINGER_SEC = 10.0
# A provider that has lately broken off a stream often does so right after its start.
_SUSPECT_SEC, _SUSPECT_HELD_SEC = 300, 0.5
_EVENT_END = re.compile(rb"\n\r?\n|\r\r")
_UNAUTHORIZED, _NOT_IMPLEMENTED = 401, 501
_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)


def error_response(dialect: Dialect | None, status: int, message: str) -> web.Response:
    """The gateway's own refusal, as the provider's SDK expects one."""
    body = (dialect or CHAT).error_body(status, f"agentgauge gateway: {message}")
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})


class Forwarding:
    def __init__(
        self, trial: TrialGateway, upstream: Upstream, incoming: web.BaseRequest, request: AgentRequest
    ) -> None:
        self._trial, self._upstream, self._incoming, self._request = trial, upstream, incoming, request
        key = trial.keys[request.provider]
        self._url = upstream.url(request.path, request.query, key)
        self._headers = upstream.headers(incoming.headers, key)
        self._loop = asyncio.get_running_loop()
        self._attempted_at = 0.0
        self._last_error: web.Response | None = None
        self._copy = ReplyCopy(request)
        self._is_counted = False
        self._exchange: Exchange | None = None

    async def run(self) -> web.StreamResponse:
        trial, request = self._trial, self._request
        trial.requests += 1
        trial.steps.add_request(request, others_in_flight=len(trial.in_flight) > 1)
        try:
            if trial.ended_by:
                raise trial.ended_by
            if trial.tape:
                self._exchange = await trial.tape.ask(request.target, request.body)
                if self._exchange.reply:
                    return self._replay(self._exchange.reply)
            if trial.budget and (refusal := trial.budget.exhausted()):
                raise TrialError(Failure.INFRA_ERROR, refusal, stops_run=True)
        except TrialError as fault:
            trial.abort(fault)
            return error_response(request.dialect, 402, str(fault))
        if request.dialect:
            trial.waiting[request] = self._probe
        try:
            begun = await self._upstream.retries.run(self._attempt, trial.clock.paused)
        except TrialError as fault:
            return self._give_up(fault)
        except _AgentGone:
            self._record(0, "", None)
            return web.Response(status=499)
        return begun if isinstance(begun, web.Response) else await self._relay(*begun)

    @property
    def _agent_is_gone(self) -> bool:
        transport = self._incoming.transport
        return transport is None or transport.is_closing()

    def _replay(self, recorded: HttpReply) -> web.Response:
        self._copy.feed(recorded.body)
        if recorded.status < 300:
            self._count(recorded.status, recorded.content_type, replayed=True)
        else:
            fault = classify(recorded.status, recorded.body.decode(errors="replace"))
            if isinstance(fault, TrialError):
                self._trial.faults.refused(self._request, fault)
        headers = {"content-type": recorded.content_type} if recorded.content_type else {}
        return web.Response(status=recorded.status, body=recorded.body, headers=headers)

    async def _attempt(self) -> web.Response | tuple[aiohttp.ClientResponse, bytes]:
        """The whole reply, or a provider's response with its first bytes. Raises `Transient` to try again."""
        if self._attempted_at and self._agent_is_gone:
            raise _AgentGone
        request, trial = self._request, self._trial
        self._attempted_at, self._last_error = self._loop.time(), None
        response = None
        try:
            try:
                response = await self._upstream.send(
                    request.method, self._url, self._headers, request.body, trial.clock.paused
                )
                return await (self._begin(response) if response.status < 300 else self._refusal(response))
            except _NETWORK_ERRORS as error:
                reached = not isinstance(error, http.NO_CONNECTION)
                raise Transient(http.describe(error), reached=reached) from None
        except BaseException as error:
            if response:
                response.close()
            if isinstance(error, Transient):
                trial.clock.refund(self._attempted_at)
                trial.faults.failed(request, self._provider_fault(error))
            raise

    def _provider_fault(self, cause: Exception) -> TrialError:
        return self._upstream.reported(TrialError(Failure.INFRA_ERROR, str(cause)))

    async def _refusal(self, response: aiohttp.ClientResponse) -> web.Response:
        body = b""
        with contextlib.suppress(*_NETWORK_ERRORS):  # the status has already said what matters
            while len(body) < _HELD_BYTES and (chunk := await response.content.readany()):
                body += chunk
        response.release()
        body = self._upstream.masked(body, is_error=True)
        text = body[: 16 << 10].decode(errors="replace")
        fault = classify(response.status, text, asked_wait(response.headers, text))
        whole = self._whole(response, body)
        if isinstance(fault, TrialError):
            self._refused(fault)
            if response.status == _UNAUTHORIZED and self._request.dialect and fault.stops_run:
                self._trial.abort(fault)  # a CLI would try the key for minutes
        elif self._request.dialect or response.status != _NOT_IMPLEMENTED:
            self._last_error = whole
            raise fault
        is_lasting = isinstance(fault, TrialError) and fault.stops_run and self._request.model
        self._record(response.status, response.headers.get("content-type", ""), None if is_lasting else body)
        return whole

    def _refused(self, fault: TrialError) -> None:
        trial, variable = self._trial, self._upstream.served.endpoint.key_variable
        if isinstance(fault, KeyRefused):
            advice = Reason("{fault}; check {name}", fault=fault, name=variable or "`api_key_env`")
            fault.args = (advice,)
        trial.waiting.pop(self._request, None)
        trial.faults.refused(self._request, self._upstream.reported(fault))

    def _whole(self, response: aiohttp.ClientResponse, body: bytes) -> web.Response:
        return web.Response(status=response.status, body=body, headers=self._upstream.reply_headers(response))

    async def _first_bytes(self, response: aiohttp.ClientResponse) -> bytes:
        """As much as the agent could not use yet, so that a reply which fails so early is asked for again."""
        request, head = self._request, bytearray()
        is_events = response.content_type == "text/event-stream"
        is_held = not request.streamed and (request.dialect or response.content_type == "application/json")
        while chunk := await response.content.readany():
            head += chunk
            is_usable = _EVENT_END.search(head[-len(chunk) - 3 :]) if is_events else not is_held
            if is_usable or len(head) > _HELD_BYTES:
                break
        if is_events and self._loop.time() < self._upstream.cut_at + _SUSPECT_SEC:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SUSPECT_HELD_SEC):
                    while len(head) <= _HELD_BYTES and (chunk := await response.content.readany()):
                        head += chunk
        return bytes(head)

    async def _begin(
        self, response: aiohttp.ClientResponse
    ) -> web.Response | tuple[aiohttp.ClientResponse, bytes]:
        request, content = self._request, response.content
        self._copy = copy = ReplyCopy(request)
        head = self._upstream.masked(await self._first_bytes(response))
        if request.dialect and response.content_type == "text/html" and head.lstrip().startswith(b"<"):
            response.close()
            self._refused(WrongPath(Reason("the reply is a web page")))
            return self._whole(response, head)
        copy.feed(head)
        has_ended = content.at_eof()
        if has_ended:
            copy.finish()
        if isinstance(copy.fault, Transient):
            self._charge(paid=True)
            raise copy.fault
        if not has_ended:
            return response, head
        self._count(response.status, response.headers.get("content-type", ""))
        return self._whole(response, head)

    async def _relay(self, response: aiohttp.ClientResponse, chunk: bytes) -> web.StreamResponse:
        outgoing = web.StreamResponse(status=response.status, headers=self._upstream.reply_headers(response))
        content_type, copy = response.headers.get("content-type", ""), self._copy
        is_whole = False
        try:
            async with asyncio.timeout(None) as lingering:
                while chunk:
                    if copy.done:  # before the agent learns of it, and sends its next request
                        self._count(response.status, content_type)
                    if lingering.when() is None and not await self._write(outgoing, chunk):
                        lingering.reschedule(self._loop.time() + _LINGER_SEC)
                    chunk = self._upstream.masked(await response.content.readany())
                    copy.feed(chunk)
            copy.finish()
            is_whole = True
        except _NETWORK_ERRORS as error:
            if not lingering.expired():
                copy.cut(Transient(http.describe(error)))
        finally:
            self._count(response.status, content_type)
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

    def _charge(self, *, paid: bool) -> None:
        copy = self._copy
        if usage := copy.usage():
            copy.set_usage(usage := self._trial.charge(self._request, usage, copy.model, paid=paid))
            if self._trial.tape and not paid:
                self._trial.tape.saved(usage)

    def _count(self, status: int, content_type: str, *, replayed: bool = False) -> None:
        """Enter the reply, as far as it has come, in the trial's steps, usage and faults."""
        if self._is_counted:
            return
        self._is_counted = True
        trial, request, copy = self._trial, self._request, self._copy
        if replayed or copy.done:
            copy.finish()
        self._charge(paid=not replayed)
        if copy.has_ended:
            trial.waiting.pop(request, None)
        if isinstance(copy.fault, Transient):
            self._upstream.cut_at = self._loop.time()
            trial.clock.refund(self._attempted_at)
            trial.faults.failed(request, self._provider_fault(copy.fault), copy.steps)
        elif copy.fault:
            self._refused(copy.fault)
        else:
            self._upstream.has_replied, trial.given_up = True, 0
            if replaced := trial.faults.answered(request):
                trial.steps.withdraw(replaced)
            if request.dialect and copy.has_ended and not copy.usage():
                trial.uncounted += 1
                if not replayed:
                    trial.spend(None, request)
        trial.add_reply(copy.steps)
        if copy.has_ended and not replayed:
            self._record(status, content_type, None if isinstance(copy.fault, Transient) else copy.body)

    def _record(self, status: int, content_type: str, body: bytes | None) -> None:
        """`body` is None where the reply is not one to replay."""
        if (tape := self._trial.tape) and self._exchange:
            if body is None:
                tape.failed(self._exchange)
            else:
                seconds = self._loop.time() - self._attempted_at
                tape.answered(self._exchange, HttpReply(status, content_type, body), seconds)

    def _give_up(self, fault: TrialError) -> web.Response:
        """The agent may turn to another model once. After that it would only ask again, for minutes."""
        trial = self._trial
        trial.waiting.pop(self._request, None)
        trial.faults.failed(self._request, self._upstream.reported(fault))
        self._record(0, "", None)
        trial.given_up += 1
        if trial.given_up > 1 or fault.stops_run:
            trial.abort(fault)
        if self._last_error is None:
            return error_response(self._request.dialect, 502, str(fault))
        self._last_error.headers["x-should-retry"] = "false"
        return self._last_error

    async def _probe(self) -> TrialError | None:
        request, upstream = self._request, self._upstream
        assert request.dialect
        cause = await upstream.probe(request.dialect, request.model or "", self._url, self._headers)
        if cause is None:
            return None
        message = Reason(
            "it had not answered at the deadline, and a small probe failed too: {cause}", cause=cause
        )
        return upstream.reported(TrialError(Failure.INFRA_ERROR, message, stops_run=not upstream.has_replied))


class _AgentGone(Exception):
    """Nobody waits for the next attempt."""
