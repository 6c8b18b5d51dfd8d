"""Pipes between the event loop and a process that a launcher starts."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

LONGEST_LINE = 64 << 20


async def _writer() -> tuple[asyncio.StreamWriter, int]:
    loop = asyncio.get_running_loop()
    readable, writable = os.pipe()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, open(writable, "wb", 0))  # noqa: SIM115
    return asyncio.StreamWriter(transport, protocol, None, loop), readable


@contextlib.asynccontextmanager
async def feed_pipe(data: bytes) -> AsyncIterator[int]:
    """The reading end, for the process. What it has not read when the block ends is dropped."""
    writer, readable = await _writer()
    writer.write(data)
    writer.close()
    try:
        yield readable
    finally:
        if writer.transport.get_write_buffer_size():
            writer.transport.abort()


async def open_streams() -> tuple[asyncio.StreamWriter, asyncio.StreamReader, dict[int, int]]:
    """Our ends of a process's standard input and output, and its own ends by number."""
    stdin, its_stdin = await _writer()
    readable, its_stdout = os.pipe()
    stdout = asyncio.StreamReader(LONGEST_LINE)
    pipe = open(readable, "rb", 0)  # noqa: SIM115
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdout), pipe)
    return stdin, stdout, {0: its_stdin, 1: its_stdout}
