"""Runs trials for another process: the part that Ray's nodes and this machine's workers share."""

import asyncio
import gc
import pickle
import socket
import struct
import sys
from typing import Any, Self

from agentgauge.llm import retries
from agentgauge.llm.endpoint import keys_optional
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.trial import CancelledTrial, TrialCancelled, TrialRecord
from agentgauge.trial.executor import LocalExecutor
from agentgauge.trial.setup import RunSetup

_LENGTH = struct.Struct("!Q")


class Worker:
    """A local executor whose trials can all be cancelled. Raises `UsageError` as the executor does."""

    def __init__(self, setup: RunSetup, run_id: str) -> None:
        # The driver has made sure of the keys, unless the run is offline and needs none.
        with keys_optional(True):
            self.executor = LocalExecutor(setup, run_id)
        self._running: set[asyncio.Task[TrialRecord]] = set()

    def start(self, request: TrialRequest) -> asyncio.Task[TrialRecord]:
        trial = asyncio.create_task(self.executor.run(request))
        self._running.add(trial)
        trial.add_done_callback(self._running.discard)
        return trial

    async def close(self) -> None:
        for trial in self._running:
            trial.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.executor.close()


class MessageStream:
    """Pickled messages over a socket pair. Iteration ends when the other side is gone."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end, limit=1 << 20))

    def send(self, *message: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._writer.write(_LENGTH.pack(len(data)) + data)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
            return pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            raise StopAsyncIteration from None

    def close(self) -> None:
        self._writer.close()


def _outcome(trial: asyncio.Task[TrialRecord]) -> TrialRecord | CancelledTrial | None:
    """Its record, or what it had spent when it was cancelled, if anything."""
    try:
        return trial.result()
    except TrialCancelled as cancelled:
        return cancelled.spent
    except asyncio.CancelledError:
        return None


async def _serve(end: socket.socket) -> None:
    channel = await MessageStream.open(end)
    if (opening := await anext(channel, None)) is None:
        return
    worker = Worker(*opening)
    running: dict[int, asyncio.Task[TrialRecord]] = {}

    def start(number: int, request: TrialRequest) -> None:
        def report(trial: asyncio.Task[TrialRecord]) -> None:
            del running[number]
            try:
                channel.send("ended", number, _outcome(trial))
            except Exception:
                channel.close()  # the driver then runs this worker's trials itself
                raise

        running[number] = worker.start(request)
        running[number].add_done_callback(report)

    retries.backoff_listeners.append(lambda *backoff: channel.send("back_off", *backoff))
    gc.freeze()
    channel.send("ready")
    try:
        async for kind, *parts in channel:
            if kind == "run":
                start(parts[0], pickle.loads(parts[1]))
            elif kind == "back_off":
                retries.back_off(*parts)
            elif trial := running.get(parts[0]):
                trial.cancel()
    finally:
        await worker.close()


def main() -> None:
    """The process of a local worker. Its standard input is the channel, and it ends when that closes."""
    gc.set_threshold(100_000)
    asyncio.run(_serve(socket.socket(fileno=sys.stdin.fileno())))
