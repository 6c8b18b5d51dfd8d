"""A proxy port for one sandbox. It opens CONNECT tunnels itself, so that every request can be read."""

import asyncio
import contextlib
import logging
import socket
import ssl
from functools import partial
from typing import Protocol

from aiohttp import web
from yarl import URL

from agentgauge.proxy.authority import Authority

_TLS_HANDSHAKE = b"\x16"
_LONGEST_LINE = 64 << 10
_silent = logging.Logger("agentgauge.proxy", logging.CRITICAL + 1)


class Handler(Protocol):
    async def handle(self, incoming: web.BaseRequest, url: URL) -> web.StreamResponse: ...

    def distrusted(self, origin: URL) -> None:
        """A client has refused the proxy's certificate."""

    def unreadable(self, origin: URL) -> None:
        """A client has opened a tunnel, and sent no request that the proxy can read."""


def refusal(status: int, message: str) -> web.Response:
    return web.Response(status=status, text=f"agentgauge proxy: {message}\n")


class Listener:
    """The port says which trial a request belongs to. A server's copy keeps it from trial to trial."""

    def __init__(self, authority: Authority) -> None:
        self.handler: Handler | None = None
        self._authority = authority
        self._loop = asyncio.get_running_loop()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._servers: dict[URL | None, web.Server] = {}  # by the tunnel's origin
        self._tasks = {asyncio.create_task(self._accept())}

    async def _accept(self) -> None:
        while True:
            try:
                connection, _ = await self._loop.sock_accept(self._socket)
            except OSError:  # out of descriptors
                await asyncio.sleep(0.1)
                continue
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._tasks.add(task := asyncio.create_task(self._open(connection)))
            task.add_done_callback(self._tasks.discard)

    async def _peek(self, connection: socket.socket) -> bytes:
        """The first bytes, which stay unread for TLS or the HTTP parser."""
        readable = asyncio.Event()
        self._loop.add_reader(descriptor := connection.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            self._loop.remove_reader(descriptor)
        return connection.recv(4, socket.MSG_PEEK)

    async def _read_connect(self, connection: socket.socket) -> URL:
        head = b""
        while not head.endswith((b"\r\n\r\n", b"\n\n")):
            if len(head) > _LONGEST_LINE or not (chunk := await self._loop.sock_recv(connection, 4096)):
                raise ValueError("not a CONNECT request")
            head += chunk
        target = URL(f"http://{head.split()[1].decode('ascii')}")
        await self._loop.sock_sendall(connection, b"HTTP/1.1 200 Connection established\r\n\r\n")
        return target

    async def _open(self, connection: socket.socket) -> None:
        origin = context = None
        with contextlib.ExitStack() as unserved:
            unserved.callback(connection.close)
            try:
                if await self._peek(connection) == b"CONN":
                    target = await self._read_connect(connection)
                    if not (first := await self._peek(connection)):
                        return
                    # Node's fetch opens a tunnel for plain HTTP too.
                    scheme = "https" if first.startswith(_TLS_HANDSHAKE) else "http"
                    origin = URL.build(scheme=scheme, host=target.raw_host or "", port=target.port)
                    context = self._authority.context_for(origin.raw_host) if scheme == "https" else None
                    if not (context or first[:3].isupper()) and self.handler:
                        self.handler.unreadable(origin)
                await self._loop.connect_accepted_socket(self._server(origin), connection, ssl=context)
                unserved.pop_all()
            except ssl.SSLError:
                if origin and self.handler:
                    self.handler.distrusted(origin)
            except (OSError, ValueError, IndexError):
                return

    def _server(self, origin: URL | None) -> web.Server:
        if origin not in self._servers:
            self._servers[origin] = web.Server(
                partial(self._handle, origin),
                access_log=None,
                logger=_silent,
                max_line_size=_LONGEST_LINE,
                max_field_size=_LONGEST_LINE,
            )
        return self._servers[origin]

    async def _handle(self, origin: URL | None, incoming: web.BaseRequest) -> web.StreamResponse:
        """The address comes from the tunnel or the request line. The Host header decides nothing."""
        if origin is None and incoming.raw_path.lower().startswith(("http://", "https://")):
            origin = URL(incoming.raw_path).origin()
        if origin is None or incoming.method == "CONNECT":
            return refusal(400, "this is a proxy, so a request must name its whole URL")
        if self.handler is None:
            return refusal(503, "no trial is running")
        path = incoming.rel_url.raw_path_qs
        return await self.handler.handle(incoming, URL(f"{origin}/{path.removeprefix('/')}", encoded=True))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._socket.close()
        for server in self._servers.values():
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()
            await server.shutdown(0.1)
