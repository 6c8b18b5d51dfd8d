"""Connections carried over a process's standard streams."""

import asyncio
import random

from agentgauge.model.process import Command, Role
from agentgauge.sandbox.relay import Relay, relay_arguments


def test_connections_arrive_whole_beside_one_that_is_not_read(lab):
    async def echo(reader, writer):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
        writer.write(b"bye")
        writer.close()

    async def exchange(port, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(data)
        writer.write_eof()
        reply = await reader.read()
        writer.close()
        return reply

    async def play(box):
        server = await asyncio.start_server(echo, "127.0.0.1", 0)
        outer = server.sockets[0].getsockname()[1]
        relay = Relay(await box.start(Command([box.python, *relay_arguments()], Role.HOOK)))
        url = await relay.reach(f"http://me:word@localhost:{outer}/v1")
        port = int(url.removeprefix("http://me:word@127.0.0.1:").removesuffix("/v1"))
        assert port != outer
        assert await relay.reach(url) == url
        _, deaf = await asyncio.open_connection("127.0.0.1", port)
        deaf.write(bytes(50 << 20))
        sent = [random.Random(size).randbytes(size) for size in (0, 1, 70_000, 5_000_000)]
        assert await asyncio.gather(*(exchange(port, data) for data in sent)) == [d + b"bye" for d in sent]
        assert deaf.transport.get_write_buffer_size()  # it was held back, and not taken into memory
        deaf.transport.abort()
        server.close()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        assert await reader.read() == b""
        writer.close()
        await relay.close()

    lab.wait(play(lab.box(kind="none")))
