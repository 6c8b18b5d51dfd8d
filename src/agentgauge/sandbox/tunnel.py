"""Carries TCP connections over one pair of streams.

As a script it is the end inside a sandbox, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import struct
import sys
from collections.abc import Coroutine
from functools import partial
from typing import Any

_HEADER = struct.Struct("!BII")  # kind, a connection's number or a port, size
_LISTEN, _LISTENING, _OPEN, _DATA, _TAKEN, _END = range(6)
_CHUNK = 1 << 16
_WINDOW = 8  # chunks under way for one connection, so that a slow reader holds up no other


class Tunnel:
    """Either end. The outer one calls `forward`, and connects to no port but those."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._forwarded: dict[int, asyncio.Future[int]] = {}
        self._connections: dict[int, tuple[asyncio.Queue[bytes | None], asyncio.Semaphore]] = {}
        self._numbers = itertools.count()
        self._tasks: set[asyncio.Future[None]] = set()

    def forward(self, port: int) -> asyncio.Future[int]:
        """The port at the other end that leads to this one of ours."""
        if port not in self._forwarded:
            self._forwarded[port] = asyncio.get_running_loop().create_future()
            self._send(_LISTEN, port)
        return self._forwarded[port]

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
        if kind == _LISTEN and not self._forwarded:
            self._start(self._listen(number))
        elif kind == _LISTENING:
            self._forwarded[number].set_result(int(data))
        elif kind == _OPEN and int(data) in self._forwarded:
            self._connections[number] = asyncio.Queue(), asyncio.Semaphore(_WINDOW)
            self._start(self._connect(number, int(data)))
        elif number in self._connections:
            arrived, window = self._connections[number]
            if kind == _TAKEN:
                window.release()
            else:
                arrived.put_nowait(data if kind == _DATA else None)

    async def _listen(self, port: int) -> None:
        server = await asyncio.start_server(partial(self._accept, port), "127.0.0.1", 0)
        self._send(_LISTENING, port, b"%d" % server.sockets[0].getsockname()[1])
        await server.serve_forever()

    def _accept(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = next(self._numbers)
        self._connections[number] = asyncio.Queue(), asyncio.Semaphore(_WINDOW)
        self._send(_OPEN, number, b"%d" % port)
        self._start(self._carry(number, reader, writer))

    async def _connect(self, number: int, port: int) -> None:
        for host in ("127.0.0.1", "::1"):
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
    await Tunnel(reader, asyncio.StreamWriter(transport, protocol, None, loop)).serve()


if __name__ == "__main__":
    asyncio.run(_serve_standard_streams())
