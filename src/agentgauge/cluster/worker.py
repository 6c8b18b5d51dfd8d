"""Runs trials for another process: the part that Ray's nodes and this machine's workers share."""

import asyncio
import gc
import pickle
import socket
import struct
import sys
from functools import partial
from typing import Any, Self

from agentgauge.llm import retries
from agentgauge.llm.endpoint import keys_optional
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.trial import CancelledTrial, TrialCancelled, TrialRecord
from agentgauge.trial.executor import LocalExecutor
from agentgauge.trial.setup import RunSetup

_LENGTH = struct.Struct("!Q")

Outcome = TrialRecord | CancelledTrial | None
"""A trial's record, or what it had spent when it was cancelled, if anything."""


class Worker:
    """A local executor for a driver elsewhere. Raises `UsageError` as the executor does."""

    def __init__(self, setup: RunSetup, run_id: str) -> None:
        # The driver has made sure of the keys, unless the run is offline and needs none.
        with keys_optional(True):
            self.executor = LocalExecutor(setup, run_id)
        self._running: dict[int, asyncio.Task[TrialRecord]] = {}

    def start(self, number: int, request: TrialRequest) -> "asyncio.Future[Outcome]":
        """The driver numbers its trials, so that it can cancel one."""
        outcome: asyncio.Future[Outcome] = asyncio.Future()

        def ended(trial: asyncio.Task[TrialRecord]) -> None:
            del self._running[number]
            try:
                outcome.set_result(trial.result())
            except asyncio.CancelledError as cancelled:
                outcome.set_result(cancelled.spent if isinstance(cancelled, TrialCancelled) else None)
            except Exception as error:
                outcome.set_exception(error)

        self._running[number] = trial = asyncio.create_task(self.executor.run(request))
        trial.add_done_callback(ended)
        return outcome

    def cancel(self, number: int) -> None:
        if trial := self._running.get(number):
            trial.cancel()

    async def close(self) -> None:
        for trial in self._running.values():
            trial.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)
        await self.executor.close()


def cancellation(outcome: Outcome) -> asyncio.CancelledError:
    """What the driver raises for a trial that it cancelled, even if that ended meanwhile."""
    if isinstance(outcome, TrialRecord):
        trial = outcome.trial
        outcome = CancelledTrial(usage=trial.usage, saved_usd=trial.replay.saved_usd if trial.replay else 0)
    return TrialCancelled(outcome) if outcome else asyncio.CancelledError()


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


async def _serve(end: socket.socket) -> None:
    channel = await MessageStream.open(end)
    if (opening := await anext(channel, None)) is None:
        return
    worker = Worker(*opening)

    def report(number: int, outcome: "asyncio.Future[Outcome]") -> None:
        try:
            channel.send("ended", number, outcome.result())
        except Exception:
            channel.close()  # the driver then runs this worker's trials itself
            raise

    retries.backoff_listeners.append(lambda *backoff: channel.send("back_off", *backoff))
    gc.freeze()
    channel.send("ready")
    try:
        async for kind, *parts in channel:
            if kind == "run":
                worker.start(parts[0], pickle.loads(parts[1])).add_done_callback(partial(report, parts[0]))
            elif kind == "back_off":
                retries.back_off(*parts)
            else:
                worker.cancel(*parts)
    finally:
        await worker.close()


def main() -> None:
    """The process of a local worker. Its standard input is the channel, and it ends when that closes."""
    gc.set_threshold(100_000)
    asyncio.run(_serve(socket.socket(fileno=sys.stdin.fileno())))
