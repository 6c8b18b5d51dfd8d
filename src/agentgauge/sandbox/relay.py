"""Leads from a sandbox that has a loopback of its own to servers on this machine's."""

import asyncio
import re
from pathlib import Path
from typing import Any

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Process
from agentgauge.model.reason import Reason
from agentgauge.sandbox import tunnel

_LOOPBACK = re.compile(r"(?i)(?:^|(?<=//)|(?<=@))(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):(\d{1,5})\b")


def loopback_ports(text: str) -> set[int]:
    """The ports of the loopback addresses in a text."""
    return {port for port in map(int, _LOOPBACK.findall(text)) if port < 1 << 16}


def relay_arguments() -> list[str]:
    """For the Python that runs the relay's inner end."""
    return ["-I", "-S", "-c", Path(tunnel.__file__).read_text(encoding="utf-8")]


class Relay:
    """Takes the process of the inner end, which must share the network of those who use it."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._tunnel = tunnel.Tunnel(process.stdout, process.stdin)
        self._serving = asyncio.ensure_future(self._tunnel.serve())
        self._inner_ports: dict[int, int] = {}

    async def reach(self, text: str) -> str:
        """The text with each loopback address in it replaced by one that leads there from inside."""
        ports = self._inner_ports
        for port in loopback_ports(text) - ports.keys() - set(ports.values()):
            inner = self._tunnel.forward(port)
            either: list[asyncio.Future[Any]] = [inner, self._serving]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not inner.done():
                cause = self._process.stderr().strip()[-1000:]
                message = Reason("the relay to this machine does not start: {cause}", cause=cause)
                raise TrialError(Failure.INFRA_ERROR, message)
            ports[port] = inner.result()
        return _LOOPBACK.sub(lambda m: f"127.0.0.1:{ports[int(m[1])]}" if int(m[1]) in ports else m[0], text)

    async def close(self) -> None:
        """The inner end leaves once its input closes."""
        self._process.stdin.close()
        self._serving.cancel()
        await asyncio.gather(self._serving, return_exceptions=True)
