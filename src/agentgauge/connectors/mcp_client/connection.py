"""One trial's connection to an MCP server, on the official SDK.

async with McpConnection(settings, session) as server:
    await server.start(turn)  # in a round, since the settings may hold placeholders
    reply = await server.call(server.tools[0].name, {...})
"""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage

from agentgauge.connectors.json_lines import MAX_MESSAGE_BYTES, Peer
from agentgauge.connectors.mcp_client.settings import McpServer
from agentgauge.llm.faults import StatusKind, is_turned_away, status_kind
from agentgauge.llm.http import company_certificates, proxy_for, web_address
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason, joined
from agentgauge.support.loose_json import storable

_MAX_TOOL_PAGES = 100
_CLOSING_SEC = 2
_tls = cache(httpx2.create_ssl_context)

# Its faults become the trial's error; left alone, it would also print each with a traceback.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True)
class McpResult:
    text: str
    is_error: bool = False
    structured: Any = None


class McpConnection:
    """`blame` is the failure of a server that breaks once it is connected."""

    def __init__(
        self,
        settings: McpServer,
        session: Session,
        *,
        blame: Failure = Failure.INFRA_ERROR,
        on_log: Callable[[Any], None] | None = None,
    ) -> None:
        self._settings = settings
        self._session = session
        self._blame = blame
        self._on_log = on_log
        self._name = f"the MCP server {settings.command or settings.url}"
        self._peer: Peer | None = None
        self._status: int | None = None
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self.tools: list[types.Tool] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        if self._holder:
            if self._client.done():
                await asyncio.wait([self._holder], timeout=_CLOSING_SEC)
            self._holder.cancel()
            await asyncio.gather(self._holder, return_exceptions=True)
        if self._peer:
            await self._peer.close()

    async def start(self, turn: Turn) -> None:
        """Connect and list the tools, unless that is already done. Raises `TrialError`."""
        if self._holder:
            return
        settings, box = self._settings, self._session.box
        if settings.url:
            headers = {name: turn.fill(value) for name, value in settings.headers.items()}
            transport = self._http(turn.fill(settings.url), headers)
        else:
            self._peer = Peer(await box.start(settings.command_for(self._session, turn)), box)
            transport = _stdio(self._peer)
        # The SDK cancels the task that holds a client when its transport fails, so that task is a spare one.
        self._holder = asyncio.create_task(self._hold(transport))
        waits: list[asyncio.Future[Any]] = [self._holder, self._client]
        seconds = settings.start_timeout_sec
        with self._session.recorder.paused():
            await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._client.done():
            return
        if self._holder.done():
            raise self._error(Reason("did not start"), self._holder.exception())
        error = self._error(
            Reason("did not start within {seconds} s (`start_timeout_sec`)", seconds=f"{seconds:g}")
        )
        error.stops_run = True  # or every trial would wait as long
        raise error

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: Callable[[str], None] | None = None
    ) -> McpResult:
        """The server's refusal is a reply. A broken connection raises `TrialError`."""

        async def progress(progress: float, total: float | None, message: str | None) -> None:
            if on_progress and message:
                on_progress(message)

        self._status = None
        try:
            result = await self._client.result().call_tool(tool, arguments, progress_callback=progress)
        except Exception as error:
            broken = isinstance(error, ConnectionClosedError) or (self._status or 0) >= 500
            if isinstance(error, MCPError) and not broken and not is_turned_away(self._status):
                return McpResult(storable(str(error)), is_error=True)
            raise self._error(Reason("failed in the tool {tool}", tool=tool), error) from None
        structured = result.structured_content
        text = "\n".join(map(_text_of, result.content))
        if not result.content and structured is not None:
            text = json.dumps(structured, ensure_ascii=False)
        return McpResult(text, bool(result.is_error), structured)

    async def _hold(self, transport: Any) -> None:
        async def log(params: types.LoggingMessageNotificationParams) -> None:
            if self._on_log:
                self._on_log(params.data)

        level: types.LoggingLevel | None = "info" if self._on_log else None
        async with Client(
            transport, cache=None, logging_callback=log, log_level=level, validate_tool_results=False
        ) as client:
            cursor = None
            for _ in range(_MAX_TOOL_PAGES):
                page = await client.list_tools(cursor=cursor)
                self.tools += page.tools
                if not (cursor := page.next_cursor):
                    break
            self._client.set_result(client)
            await self._closing.wait()

    @contextlib.asynccontextmanager
    async def _http(self, url: str, headers: dict[str, str]) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        proxy = proxy_for(web_address(url))
        async with (
            httpx2.AsyncClient(
                proxy=str(proxy) if proxy else None,
                trust_env=False,
                headers=headers,
                verify=(url.startswith("https") and company_certificates()) or _tls(),
                timeout=httpx2.Timeout(None, connect=self._settings.start_timeout_sec),
                event_hooks={"response": [note_status]},
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def _error(self, what: str, error: BaseException | None = None) -> TrialError:
        if self._peer and self._peer.fault:
            return self._peer.fault
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        status = self._status if (self._status or 0) >= 400 else None
        causes = (status and f"HTTP {status}", error)
        message = joined([f"{self._name} " + what, *(str(cause) for cause in causes if cause)])
        unreachable = isinstance(
            error and error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError
        )
        reached = self._client.done() or (status or 0) >= 500
        outage = self._peer is not None and self._peer.reported_outage
        blamed = reached and not (unreachable or outage or is_turned_away(status))
        return TrialError(
            self._blame if blamed else Failure.INFRA_ERROR,
            self._peer.describe(message) if self._peer else message,
            stops_run=status is not None and status_kind(status) is StatusKind.REFUSED,
        )


@contextlib.asynccontextmanager
async def _stdio(peer: Peer) -> AsyncIterator[Any]:
    """The SDK's own stdio transport would start the server outside the sandbox."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, contextlib.suppress(anyio.BrokenResourceError):
            while (message := await peer.receive()) is not None:
                try:
                    parsed = types.jsonrpc_message_adapter.validate_python(message, by_name=False)
                except ValueError as error:
                    await to_client.send(error)
                else:
                    await to_client.send(SessionMessage(parsed))

    async def write() -> None:
        async for sent in from_client:
            await peer.send(sent.message.model_dump(mode="json", by_alias=True, exclude_unset=True))

    with incoming, outgoing, from_client:
        async with anyio.create_task_group() as pumps:
            pumps.start_soon(read)
            pumps.start_soon(write)
            yield incoming, outgoing
            pumps.cancel_scope.cancel()


def _text_of(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[{block.type}: {block.uri}]" if isinstance(block, types.ResourceLink) else f"[{block.type}]"
