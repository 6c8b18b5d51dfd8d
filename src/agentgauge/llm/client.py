"""The one client for model endpoints, used by agents and judges alike."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import aiohttp

from agentgauge.llm import http
from agentgauge.llm.dialects.base import PROBE, ClientDialect, ModelRequest, text_steps
from agentgauge.llm.dialects.ollama import OLLAMA_PORT, cut_prompt
from agentgauge.llm.endpoint import Endpoint, resolve_endpoint
from agentgauge.llm.faults import KeyRefused, Transient, WrongPath, asked_wait, classify
from agentgauge.llm.reply import Reply
from agentgauge.llm.reply_reader import ReplyReader
from agentgauge.llm.retries import DEFAULT_RETRIES, Paused, Retries, no_clock
from agentgauge.llm.routes import Route, routes
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Asker, Exchange, HttpReply, Tape
from agentgauge.model.settings import JudgeSettings
from agentgauge.model.trace import Usage

PROBE_SECONDS = 10.0
_MOST_KEPT_BYTES = 8 << 20

Charge = Callable[[Usage], None]


class _ModelCall(NamedTuple):
    """What all attempts at one request share."""

    request: ModelRequest
    paused: Paused = no_clock
    tape: Tape | None = None
    asker: Asker = "agent"


class ModelClient:
    """Shared by all trials of a run. The constructor raises `UsageError` for bad settings.

    `timeout_sec` bounds the silence before and within a reply. A None in `extra_body` removes that field.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        *,
        dialect: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        stream: bool = False,
        timeout_sec: float = 300,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        url = http.web_address(endpoint.base_url)
        self.model = model
        self._endpoint = endpoint
        self._provider = endpoint.provider.name if endpoint.provider else None
        self._routes = routes(url, model, self._provider, dialect)
        self.address = http.shown(self._routes[0].url)
        self._headers = {
            route.dialect: http.checked_headers(_headers(route.dialect, endpoint), url)
            for route in self._routes
        }
        self.secrets = {key for headers in self._headers.values() for key in http.secrets_of(url, headers)}
        self._is_ollama = self._provider == "ollama" or url.port == OLLAMA_PORT
        self._stream = stream
        self._extra_body = dict(extra_body or {})
        self._transport = http.Transport(url, silence_sec=timeout_sec)
        self._retries = Retries(self.address, retries, timeout_sec, self._provider)
        self._has_replied = False
        self._probing: asyncio.Task[str | None] | None = None

    @property
    def dialect(self) -> ClientDialect:
        """The dialect in use, which is settled once there has been a reply."""
        return self._routes[0].dialect

    async def complete(
        self,
        request: ModelRequest,
        paused: Paused = no_clock,
        tape: Tape | None = None,
        asker: Asker = "agent",
        charge_failed: Charge = lambda usage: None,
    ) -> Reply:
        """Ask the model. `paused` stops the round's clock for time that faults cost; `tape` may answer.

        `charge_failed` gets the usage of each attempt that gave no reply, and that the provider may bill.
        Raises `TrialError`. A reply that was cut off or filtered is returned: see `Reply.unfinished`.
        """
        call = _ModelCall(request, paused, tape, asker)
        try:
            reply = await self._retries.run(partial(self._timed_attempt, call, charge_failed), paused)
            if self._is_ollama and (fault := self._cut_prompt(request, reply)):
                charge_failed(reply.billed)
                raise fault
        except TrialError as error:
            if error.failure is Failure.DIVERGED:
                raise
            advice = self._key_advice() if isinstance(error, KeyRefused) else ""
            raise http.reported(error, http.shown(self._routes[0].url), self.secrets, advice) from None
        return reply

    async def probe(self) -> str | None:
        """Why a tiny request fails, or None if the endpoint answers it. Callers at one time share one."""
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
        return await asyncio.shield(self._probing)

    async def close(self) -> None:
        if self._probing:
            self._probing.cancel()
        await self._transport.close()

    async def _probe(self) -> str | None:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self._attempt(_ModelCall(PROBE), _Copy())
        except TimeoutError:
            return Reason("no reply within {seconds} s", seconds=f"{PROBE_SECONDS:g}")
        except Transient as fault:
            return str(fault)
        except TrialError as error:  # an endpoint that only dislikes the probe has answered it
            return str(error) if error.stops_run else None
        return None

    async def _timed_attempt(self, call: _ModelCall, charge_failed: Charge) -> Reply:
        """One attempt, whose time is the agent's unless the endpoint turns out to be at fault."""
        copy = _Copy()
        with call.paused() as pause:
            pause.counts, seconds = True, pause.seconds_left + self._retries.grace_sec
            try:
                async with asyncio.timeout(None if math.isinf(seconds) else seconds):
                    return await self._attempt(call, copy)
            except (Transient, TrialError) as fault:
                pause.counts = isinstance(fault, TrialError)
                if usage := copy.failed_usage():
                    charge_failed(usage)
                raise
            except TimeoutError:
                with call.paused():
                    cause = await self.probe()
            if cause is None:
                late = Reason("the model had not answered at the deadline")
                charge_failed(copy.failed_usage() or Usage(incomplete=True, unpriced=late))
                raise TrialError(Failure.TIMEOUT, late)
            if usage := copy.failed_usage():
                charge_failed(usage)
            pause.counts = False
            message = Reason(
                "it had not answered at the deadline, and a small probe failed too: {cause}", cause=cause
            )
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=not self._has_replied)

    async def _attempt(self, call: _ModelCall, copy: "_Copy") -> Reply:
        recorded = call.tape.recorded_targets(call.asker) if call.tape and not self._has_replied else ()
        # The recording has settled the dialect, as a first reply does.
        self._routes = [route for route in self._routes if _target(route) in recorded] or self._routes
        untried = list(self._routes)
        while True:
            try:
                return await self._exchange(untried.pop(0), call, copy)
            except WrongPath:
                if not untried:
                    raise

    async def _exchange(self, route: Route, call: _ModelCall, copy: "_Copy") -> Reply:
        request, paused, tape, asker = call
        fields = route.dialect.request_body(
            self.model, replace(request, provider=self._provider), stream=self._stream
        )
        body = json.dumps(
            {name: value for name, value in (fields | self._extra_body).items() if value is not None}
        ).encode()
        if tape is None:
            return await self._send(route, body, paused, copy)
        address = None if self._endpoint.is_unset else http.without_keys(route.url)
        exchange = await tape.ask(_target(route), body, asker, self._headers[route.dialect].items(), address)
        if exchange.reply:
            reply = _read_recorded(exchange.reply, route.dialect)
            tape.saved((reply.usage or Usage()).model_copy(update={"model": self.model}), asker)
            return replace(reply, replayed=True)
        try:
            reply = await self._send(route, body, paused, copy)
        except (Transient, TrialError) as fault:
            # A refusal of the request itself, such as for its length, would come again.
            is_own = (
                isinstance(fault, TrialError) and not fault.stops_run and not isinstance(fault, WrongPath)
            )
            copy.keep(tape, exchange, replayable=is_own)
            raise
        copy.keep(tape, exchange)
        return reply

    async def _send(self, route: Route, body: bytes, paused: Paused, copy: "_Copy") -> Reply:
        dialect, url = route
        copy.status, copy.body = 0, bytearray()
        self._retries.count_request()
        try:
            async with await self._transport.send(
                "POST", url, self._headers[dialect], body, paused
            ) as response:
                reply = await _read(response, dialect, copy)
        except http.NETWORK_ERRORS as error:
            raise http.transient(error) from None
        self._routes, self._has_replied = [route], True
        return reply

    def _key_advice(self) -> str:
        if self._endpoint.key_variable:
            return Reason("; check {key_variable}", key_variable=self._endpoint.key_variable)
        if self._endpoint.key or self._endpoint.headers:
            return ""
        return Reason(
            "; none was sent, so name its variable in `api_key_env` (for `api`, set AGENTGAUGE_API_KEY)"
        )

    def _cut_prompt(self, request: ModelRequest, reply: Reply) -> TrialError | None:
        sent = text_steps("system", request.system)
        sent += (step for message in request.messages for step in self.dialect.steps(message))
        return (
            cut_prompt(sent, reply.usage.input_tokens, request.earlier_input_tokens) if reply.usage else None
        )


def client_for(settings: JudgeSettings, retries: int = DEFAULT_RETRIES) -> ModelClient:
    """The client of a judge, or of the model that plays a user."""
    return ModelClient(
        resolve_endpoint(
            base_url=settings.base_url, api_key_env=settings.api_key_env, headers=settings.headers
        ),
        settings.model,
        dialect=settings.dialect,
        extra_body=settings.extra_body,
        timeout_sec=settings.timeout_sec,
        retries=retries,
    )


def _headers(dialect: ClientDialect, endpoint: Endpoint) -> dict[str, str]:
    key = dialect.key_headers(endpoint.key.strip()) if endpoint.key else {}
    if endpoint.key and endpoint.provider and endpoint.provider.name == "azure":
        key["api-key"] = endpoint.key.strip()  # the only header that its older API takes a key in
    return {"content-type": "application/json", **dialect.headers, **key, **endpoint.headers}


def _target(route: Route) -> str:
    return f"POST /{route.dialect.path}"


@dataclass(slots=True)
class _Copy:
    """A response as far as it has been read, for the tape and the bill."""

    status: int = 0
    content_type: str = ""
    body: bytearray = field(default_factory=bytearray)
    reader: ReplyReader | None = None

    def failed_usage(self) -> Usage | None:
        return self.reader.failed_usage() if self.reader else None

    def add(self, chunk: bytes) -> None:
        if len(self.body) <= _MOST_KEPT_BYTES:
            self.body += chunk

    def keep(self, tape: Tape, exchange: Exchange, *, replayable: bool = True) -> None:
        if replayable and self.status and len(self.body) <= _MOST_KEPT_BYTES:
            tape.answered(exchange, HttpReply(self.status, self.content_type, bytes(self.body)))
        else:
            tape.failed(exchange)


def _read_recorded(recorded: HttpReply, dialect: ClientDialect) -> Reply:
    if recorded.status >= 300:
        raise classify(recorded.status, recorded.body.decode(errors="replace"))
    reader = ReplyReader(dialect)
    reader.feed(recorded.body)
    return reader.finish()


async def _read(response: aiohttp.ClientResponse, dialect: ClientDialect, copy: _Copy) -> Reply:
    copy.status, copy.content_type = response.status, response.content_type
    if response.status >= 300:
        text = await http.error_text(response)
        copy.add(text.encode(errors="replace"))
        raise classify(response.status, text, asked_wait(response.headers, text))
    reader = copy.reader = ReplyReader(dialect)
    start = b""
    async for chunk in http.chunks(response):
        start = start or chunk.lstrip()[:1]
        if start == b"<" and response.content_type == "text/html":
            raise WrongPath(Reason("the reply is a web page"))
        copy.add(chunk)
        reader.feed(chunk)
        if reader.done:
            break
    return reader.finish()
