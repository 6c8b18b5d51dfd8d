"""Every call that the gateway makes to a trial's tape."""

from yarl import URL

from agentgauge.gateway.request import AgentRequest
from agentgauge.model.recording import Exchange, HttpReply, Tape
from agentgauge.model.trace import Usage

Headers = list[tuple[str, str]]


class RequestRecording:
    """One request on the tape. Without a tape, every method does nothing."""

    def __init__(self, tape: Tape | None) -> None:
        self._tape = tape
        self._exchange: Exchange | None = None

    async def ask(self, request: AgentRequest, url: URL, headers: Headers) -> HttpReply | None:
        """The recorded reply, if there is one. `url` and `headers` are the provider's, with the real key."""
        if not self._tape:
            return None
        self._exchange = await self._tape.ask(request.target, request.body)
        return self._exchange.reply

    def answered(self, status: int, headers: Headers, body: bytes, seconds: float) -> None:
        """Keep a whole reply, with the headers that the agent got."""
        if self._tape and self._exchange:
            content_type = next((value for name, value in headers if name.lower() == "content-type"), "")
            self._tape.answered(self._exchange, HttpReply(status, content_type, body), seconds)

    def failed(self) -> None:
        """The reply is not one to replay."""
        if self._tape and self._exchange:
            self._tape.failed(self._exchange)

    def saved(self, usage: Usage) -> None:
        if self._tape:
            self._tape.saved(usage)


def replayed_headers(reply: HttpReply) -> Headers:
    return [("content-type", reply.content_type)] if reply.content_type else []
