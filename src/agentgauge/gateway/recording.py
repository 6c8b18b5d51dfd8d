"""Every call that the gateway makes to a trial's tape."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from aiohttp import web

from agentgauge.gateway.request import AgentRequest
from agentgauge.model.recording import Exchange, Hold, HttpReply, Tape
from agentgauge.model.trace import Usage

Headers = list[tuple[str, str]]

_NOT_KEPT = frozenset({"content-type", "set-cookie", "date"})
_TICK_SEC = 0.05


class RequestRecording:
    """One request on the tape. Without a tape, nothing is kept."""

    def __init__(self, tape: Tape | None) -> None:
        self._tape = tape
        self._exchange: Exchange | None = None
        self._incoming: web.BaseRequest | None = None
        self._heard_at = self._silence = 0.0

    async def ask(
        self, incoming: web.BaseRequest, request: AgentRequest, address: str | None, headers: Headers
    ) -> HttpReply | None:
        """The recorded reply, if there is one. `headers` are those that the provider would get."""
        if not self._tape:
            return None
        self._incoming = incoming
        self._exchange = await self._tape.ask(request.target, request.body, "agent", headers, address)
        return self._exchange.reply

    async def ask_for_tool(
        self, incoming: web.BaseRequest, target: str, body: bytes, headers: Headers
    ) -> HttpReply | None:
        """As `ask`, for a request that has no keys left in it."""
        if not self._tape:
            return None
        self._incoming = incoming
        self._exchange = await self._tape.ask(target, body, "tool", headers)
        return self._exchange.reply

    def not_kept(self) -> None:
        """The reply is too large to keep, or was not read to its end."""
        if self._exchange:
            self._exchange.replayable = False

    def sent(self) -> None:
        self._heard_at, self._silence = time.monotonic(), 0.0

    def received(self) -> None:
        """Bytes of the reply are being passed on."""
        before, self._heard_at = self._heard_at, time.monotonic()
        self._silence = max(self._silence, self._heard_at - before)

    def answered(self, status: int, headers: Headers, body: bytes, seconds: float) -> None:
        """Keep a whole reply, with the headers that the agent got."""
        if self._tape and self._exchange:
            named = {name.lower(): value for name, value in headers}
            others = {name: value for name, value in named.items() if name not in _NOT_KEPT}
            if self._exchange.asker == "tool" and "set-cookie" in named:  # the proxy has removed the values
                others["set-cookie"] = named["set-cookie"]
            self._exchange.silence = min(self._silence, seconds) or None
            self._exchange.abandoned = self._has_hung_up
            self._tape.answered(
                self._exchange, HttpReply(status, named.get("content-type", ""), body, others), seconds
            )

    def rewrite(self, change: Callable[[str], str]) -> None:
        """Change the text of the reply that was kept."""
        if self._exchange and (reply := self._exchange.reply):
            body = change(reply.body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            headers = {name: change(value) for name, value in reply.headers.items()}
            self._exchange.reply = reply._replace(body=body, headers=headers)

    def failed(self) -> None:
        """The reply is not one to replay."""
        if self._tape and self._exchange:
            self._tape.failed(self._exchange)

    def withdraw(self) -> None:
        if self._tape and self._exchange:
            self._tape.withdraw(self._exchange)

    def saved(self, usage: Usage) -> None:
        if self._tape:
            self._tape.saved(usage)

    async def replay(self, status: int, headers: Headers, body: bytes) -> web.StreamResponse:
        """Send a recorded reply, as slowly as it came where the tape asks for that."""
        assert self._tape and self._exchange
        if (hold := self._tape.hold(self._exchange)) is None:
            return web.Response(status=status, body=body, headers=headers)
        response = web.StreamResponse(status=status, headers=headers)
        response.content_length = len(body)
        with contextlib.suppress(ConnectionError):
            await self._send_slowly(response, body, hold)
        return response

    async def _send_slowly(self, response: web.StreamResponse, body: bytes, hold: Hold) -> None:
        assert self._incoming is not None and self._exchange
        began = time.monotonic()
        pieces = 1 + int((hold.seconds - hold.silence) / _TICK_SEC)
        self._exchange.abandoned = True
        for n in range(pieces):
            while (left := began + hold.silence + n * _TICK_SEC - time.monotonic()) > 0:
                await asyncio.sleep(min(left, _TICK_SEC))
                if self._has_hung_up:
                    return
            await response.prepare(self._incoming)
            await response.write(body[len(body) * n // pieces : len(body) * (n + 1) // pieces])
        self._exchange.abandoned = False
        hold.waited_out()

    @property
    def _has_hung_up(self) -> bool:
        transport = None if self._incoming is None else self._incoming.transport
        return transport is None or transport.is_closing()


def replayed_headers(reply: HttpReply) -> Headers:
    others = [(name, line) for name, value in reply.headers.items() for line in value.split("\n")]
    return [("content-type", reply.content_type), *others] if reply.content_type else others
