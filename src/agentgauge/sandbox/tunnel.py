"""Carries TCP connections over one pair of streams.

As a script it is the end inside a sandbox, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import struct
import sys
from collections.abc import Coroutine, Iterable
from functools import partial
from typing import Any

_HEADER = struct.Struct("!BII")  # kind, a connection's number or a port, size
_LISTEN, _LISTENING, _OPEN, _DATA, _TAKEN, _END, _PROBE, _PROBED = range(8)
_LOOPBACK = ("127.0.0.1", "::1")
_CHUNK = 1 << 16
_WINDOW = 8  # chunks under way for one connection, so that a slow reader holds up no other


async def accepts(port: int, hosts: Iterable[str] = _LOOPBACK) -> bool:
    """Whether a server listens on the port."""
    for host in hosts:
        with contextlib.suppress(OSError):
            (await asyncio.open_connection(host, port))[1].close()
            return True
    return False


class Tunnel:
    """Either end. The outer one gives the orders, and connects to no port but those that it forwards."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, inner: bool) -> None:
        self._reader, self._writer, self._inner = reader, writer, inner
        self._probes: dict[int, asyncio.Future[bool]] = {}
        self._forwarded: dict[int, asyncio.Future[int]] = {}
        self._connections: dict[int, tuple[asyncio.Queue[bytes | None], asyncio.Semaphore]] = {}
        self._numbers = itertools.count(int(inner), 2)  # each end numbers its own connections
        self._tasks: set[asyncio.Future[None]] = set()

    def forward(self, port: int) -> asyncio.Future[int]:
        """The port at the other end that leads to this one of ours."""
        if port not in self._forwarded:
            self._forwarded[port] = asyncio.get_running_loop().create_future()
            self._send(_LISTEN, port)
        return self._forwarded[port]

    def probe(self, port: int) -> asyncio.Future[bool]:
        """Whether a server listens on the port at the other end."""
        number = next(self._numbers)
        self._probes[number] = asyncio.get_running_loop().create_future()
        self._send(_PROBE, number, b"%d" % port)
        return self._probes[number]

    async def expose(self, port: int, here: int) -> asyncio.Server:
        """Listen on the port `here`, and lead its connections to `port` at the other end."""
        return await asyncio.start_server(partial(self._accept, port), "127.0.0.1", here)

    async def serve(self) -> None:
        """Returns once the other end has gone."""
        try:
            while True:
                kind, number, size = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                if size > _CHUNK:
                    return
                self._take(kind, number, await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            for task in self._tasks:
                task.cancel()

    def _send(self, kind: int, number: int, data: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(_HEADER.pack(kind, number, len(data)) + data)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _take(self, kind: int, number: int, data: bytes) -> None:
        if kind == _LISTEN and self._inner:
            self._start(self._listen(number))
        elif kind == _LISTENING:
            self._forwarded[number].set_result(int(data))
        elif kind == _PROBE and self._inner:
            self._start(self._answer_probe(number, int(data)))
        elif kind == _PROBED:
            self._probes.pop(number).set_result(bool(data))
        elif kind == _OPEN and (self._inner or int(data) in self._forwarded):
            self._connections[number] = asyncio.Queue(), asyncio.Semaphore(_WINDOW)
            self._start(self._connect(number, int(data)))
        elif number in self._connections:
            arrived, window = self._connections[number]
            if kind == _TAKEN:
                window.release()
            else:
                arrived.put_nowait(data if kind == _DATA else None)

    async def _answer_probe(self, number: int, port: int) -> None:
        self._send(_PROBED, number, b"1" if await accepts(port) else b"")

    async def _listen(self, port: int) -> None:
        server = await self.expose(port, 0)
        self._send(_LISTENING, port, b"%d" % server.sockets[0].getsockname()[1])
        await server.serve_forever()

    def _accept(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = next(self._numbers)
        self._connections[number] = asyncio.Queue(), asyncio.Semaphore(_WINDOW)
        self._send(_OPEN, number, b"%d" % port)
        self._start(self._carry(number, reader, writer))

    async def _connect(self, number: int, port: int) -> None:
        for host in _LOOPBACK:
            try:
                streams = await asyncio.open_connection(host, port)
            except OSError:
                continue
            await self._carry(number, *streams)
            return
        del self._connections[number]
        self._send(_END, number)

    async def _carry(self, number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """An empty chunk closes one direction, and `_END` both."""
        arrived, window = self._connections[number]

        async def send() -> None:
            try:
                while chunk := await reader.read(_CHUNK):
                    await window.acquire()
                    self._send(_DATA, number, chunk)
                self._send(_DATA, number)
            except OSError:
                arrived.put_nowait(None)

        sending = asyncio.ensure_future(send())
        try:
            with contextlib.suppress(OSError):
                while (chunk := await arrived.get()) is not None:
                    if chunk:
                        writer.write(chunk)
                        await writer.drain()
                        self._send(_TAKEN, number)
                    elif sending.done():
                        break
                    else:
                        writer.write_eof()
                        sending.add_done_callback(lambda _: arrived.put_nowait(None))
        finally:
            sending.cancel()
            writer.close()
            del self._connections[number]
            self._send(_END, number)


async def _serve_standard_streams() -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin.buffer)
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, sys.stdout.buffer)
    await Tunnel(reader, asyncio.StreamWriter(transport, protocol, None, loop), inner=True).serve()


if __name__ == "__main__":
    asyncio.run(_serve_standard_streams())
