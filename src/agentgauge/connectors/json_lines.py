"""Programs that read and write JSON Lines."""

import asyncio
import contextlib
import json
from collections import deque
from typing import Any

from agentgauge.connectors.programs import OUTAGE_EXIT_CODE, ending, with_stderr
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Process
from agentgauge.model.reason import Reason
from agentgauge.model.text import ClippedStream
from agentgauge.support.loose_json import parse

MAX_MESSAGE_BYTES = 32 << 20
_LAST_WORDS_SEC = 1


class LineSplitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[str]:
        """The lines that the chunk completes. An empty chunk ends the stream."""
        self._pending += chunk
        if len(self._pending) > MAX_MESSAGE_BYTES:
            self._pending.clear()
            raise TrialError(
                Failure.LIMIT, Reason("a message is longer than {limit} MB", limit=MAX_MESSAGE_BYTES >> 20)
            )
        if chunk and b"\n" not in chunk:
            return []
        *lines, self._pending = (self._pending if chunk else self._pending + b"\n").split(b"\n")
        return [text for line in lines if (text := line.decode(errors="replace").strip())]


class Peer:
    """A running program that takes and gives JSON-RPC messages, one a line."""

    def __init__(self, process: Process, box: Box) -> None:
        self._process = process
        self._box = box
        self._splitter = LineSplitter()
        self._lines: deque[str] = deque()
        self._stray = ClippedStream(500)
        self._exit = asyncio.create_task(process.wait())
        self.fault: TrialError | None = None

    async def send(self, message: dict[str, Any]) -> None:
        # A program that has died is noticed by `receive`, which may still hold its last messages.
        with contextlib.suppress(ConnectionError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            await self._process.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        """None once the program has ended. Other output, such as a banner, is skipped."""
        while True:
            while self._lines:
                line = self._lines.popleft()
                with contextlib.suppress(ValueError):
                    if isinstance(message := parse(line), dict) and "jsonrpc" in message:
                        return message
                self._stray.feed(f"{line}\n".encode())
            chunk = await self._read()
            try:
                self._lines.extend(self._splitter.feed(chunk))
            except TrialError as error:
                self.fault = error
                return None
            if not chunk and not self._lines:
                await asyncio.wait([self._exit], timeout=_LAST_WORDS_SEC)
                return None

    async def _read(self) -> bytes:
        reading = asyncio.create_task(self._process.stdout.read(1 << 16))
        try:
            # A child of a program that has died may hold the pipe open.
            await asyncio.wait([reading, self._exit], return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():
                await asyncio.wait([reading], timeout=_LAST_WORDS_SEC)
            return reading.result() if reading.done() else b""
        finally:
            reading.cancel()

    @property
    def _exit_code(self) -> int | None:
        has_ended = self._exit.done() and not self._exit.cancelled() and not self._exit.exception()
        return self._exit.result() if has_ended else None

    @property
    def reported_outage(self) -> bool:
        return self._exit_code == OUTAGE_EXIT_CODE

    def describe(self, message: str) -> str:
        """Add the program's exit status and error output to the fault."""
        if self._exit_code is not None:
            message = Reason("{cause}; it {ended}", cause=message, ended=ending(self._exit_code))
        return with_stderr(message, self._stray.text() + self._process.stderr(), self._box)

    async def close(self) -> None:
        self._process.stdin.close()
        await self._process.kill()
        await asyncio.gather(self._exit, return_exceptions=True)
