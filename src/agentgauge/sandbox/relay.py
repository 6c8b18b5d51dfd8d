"""Connects the loopback of a sandbox that has its own with this machine's, in both directions."""

import asyncio
import re
from pathlib import Path
from typing import Any, TypeVar

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Process
from agentgauge.model.reason import Reason
from agentgauge.sandbox import tunnel

T = TypeVar("T")

_LOOPBACK = re.compile(r"(?i)(?:^|(?<=//)|(?<=@))(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):(\d{1,5})\b")


def loopback_ports(text: str) -> set[int]:
    """The ports of the loopback addresses in a text."""
    return {port for port in map(int, _LOOPBACK.findall(text)) if port < 1 << 16}


def relay_arguments() -> list[str]:
    """The Python arguments that run the relay's inner end."""
    return ["-I", "-S", "-c", Path(tunnel.__file__).read_text(encoding="utf-8")]


class Relay:
    """Takes the process of the inner end, which must share the network of those who use it."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._tunnel = tunnel.Tunnel(process.stdout, process.stdin, inner=False)
        self._serving = asyncio.ensure_future(self._tunnel.serve())
        self._inner_ports: dict[int, int] = {}
        self._ways_in: dict[int, asyncio.Server] = {}

    async def reach(self, text: str) -> str:
        """The text with each loopback address in it replaced by one that leads there from inside."""
        ports = self._inner_ports
        for port in loopback_ports(text) - ports.keys() - set(ports.values()):
            ports[port] = await self._reply(self._tunnel.forward(port))
        return _LOOPBACK.sub(lambda m: f"127.0.0.1:{ports[int(m[1])]}" if int(m[1]) in ports else m[0], text)

    async def listens(self, port: int) -> bool:
        return await self._reply(self._tunnel.probe(port))

    async def expose(self, port: int) -> asyncio.Server:
        return await self._tunnel.expose(port, port)

    async def way_in(self, port: int) -> int | None:
        if outer := next((outer for outer, inner in self._inner_ports.items() if inner == port), None):
            return outer
        if not await self.listens(port):
            return None
        if port not in self._ways_in:
            server = await self._tunnel.expose(port, 0)
            if self._ways_in.setdefault(port, server) is not server:
                server.close()
        return int(self._ways_in[port].sockets[0].getsockname()[1])

    async def _reply(self, reply: asyncio.Future[T]) -> T:
        either: list[asyncio.Future[Any]] = [reply, self._serving]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not reply.done():
            cause = self._process.stderr().strip()[-1000:]
            message = Reason("the relay to this machine does not start: {cause}", cause=cause)
            raise TrialError(Failure.INFRA_ERROR, message)
        return reply.result()

    async def close(self) -> None:
        """The inner end exits once its stdin closes."""
        for server in self._ways_in.values():
            server.close()
        self._process.stdin.close()
        self._serving.cancel()
        await asyncio.gather(self._serving, return_exceptions=True)
