"""Spreads a run's trials over more processes on this machine, once one process cannot keep up."""

import asyncio
import io
import itertools
import pickle
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from agentgauge.cluster.worker import MessageStream, Outcome, cancellation
from agentgauge.llm import retries
from agentgauge.model.reason import Reason
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.model.trial import TrialRecord
from agentgauge.support.pacing import in_thread
from agentgauge.trial.executor import LocalExecutor
from agentgauge.trial.records import lost

_WINDOW_SEC = 0.03
_BUSY = 0.5  # of a core
_FEWEST_TRIALS_LEFT = 400  # fewer take less time than a worker needs to start
_OWN_WEIGHT = 1.5  # this process also stores every trial
_OWN_PACKAGES = frozenset({"agentgauge", "pydantic", "pydantic_core", *sys.stdlib_module_names})
_MAIN = "import sys; sys.path[:] = sys.argv[1:]; from agentgauge.cluster.worker import main; main()"


class _OwnCodeOnly(pickle.Pickler):
    """Refuses users' classes and functions, which may rely on the state of this process."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__.partition(".")[0] not in _OWN_PACKAGES:
            raise pickle.PicklingError(value)
        return NotImplemented


def _pickled(request: TrialRequest) -> bytes | None:
    """None for a trial that must run in this process."""
    task = request.task
    if not isinstance(task, Task) or task.evaluators or set(task.hooks) - {"script"}:
        return None
    try:
        _OwnCodeOnly(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(request)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return buffer.getvalue()


class _Process:
    """The driver's end of one worker. It has a session of its own, so that Ctrl-C misses it."""

    def __init__(self, opening: Sequence[object], on_back_off: Callable[[str, float], None]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-c", _MAIN, *sys.path]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
            )
        self.is_ready = False
        self.running: dict[int, asyncio.Future[Outcome]] = {}
        self._numbers = itertools.count()
        self.channel: MessageStream | None = None
        self.listening = asyncio.create_task(self._listen(ours, opening, on_back_off))

    async def _listen(
        self, end: socket.socket, opening: Sequence[object], on_back_off: Callable[[str, float], None]
    ) -> None:
        self.channel = channel = await MessageStream.open(end)
        try:
            channel.send(*opening)
            async for kind, *parts in channel:
                if kind == "ended":
                    self.running.pop(parts[0]).set_result(parts[1])
                elif kind == "back_off":
                    on_back_off(*parts)
                else:
                    self.is_ready = True
        finally:
            self.is_ready = False
            channel.close()
            while self.running:
                self.running.popitem()[1].set_result(None)

    async def run(self, request: bytes) -> TrialRecord | None:
        """None if the worker was lost."""
        assert self.channel
        number = next(self._numbers)
        ended = self.running[number] = asyncio.get_running_loop().create_future()
        self.channel.send("run", number, request)
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError:
            self.channel.send("cancel", number)
            raise cancellation(await ended) from None
        return record if isinstance(record := ended.result(), TrialRecord) else None

    async def close(self) -> None:
        if not self.is_ready:
            self._process.terminate()  # it may still be starting, and holds no trial
        if self.channel:
            self.channel.close()
        await asyncio.gather(self.listening, in_thread(self._process.wait))


class SpreadingExecutor:
    """Runs trials here and in up to `most` workers, started one by one while this process is busy."""

    def __init__(self, here: LocalExecutor, run_id: str, trials: int, most: int) -> None:
        self._here, self._run_id, self._trials_left, self._most = here, run_id, trials, most
        self._running_here = 0
        self._workers: list[_Process] = []
        self._window = time.monotonic(), time.process_time()
        retries.backoff_listeners.append(self._tell_workers)

    @property
    def protections(self) -> Sequence[str]:
        return self._here.protections

    async def start_all(self) -> None:
        while len(self._workers) < self._most:
            self._start_worker()
        while self._is_starting:
            await asyncio.sleep(0.01)

    @property
    def _is_starting(self) -> bool:
        return any(not (worker.is_ready or worker.listening.done()) for worker in self._workers)

    def _start_worker(self) -> None:
        # Its own id gives it its own folder of sandboxes, which is removed like any other if it is killed.
        opening = self._here.context.setup, f"{self._run_id}-{len(self._workers) + 1}"
        self._workers.append(_Process(opening, self._back_off))

    def _grow_if_busy(self) -> None:
        began, cpu_then = self._window
        if len(self._workers) >= self._most or (now := time.monotonic()) - began < _WINDOW_SEC:
            return
        self._window = now, (cpu := time.process_time())
        is_busy = cpu - cpu_then >= _BUSY * (now - began)
        if is_busy and self._trials_left >= _FEWEST_TRIALS_LEFT and not self._is_starting:
            try:
                self._start_worker()
            except OSError:  # out of processes or descriptors; the run needs none
                self._most = 0

    def _back_off(self, endpoint: str, until: float) -> None:
        retries.back_off(endpoint, until)
        self._tell_workers(endpoint, until)

    def _tell_workers(self, endpoint: str, until: float) -> None:
        for worker in self._workers:
            if worker.channel:
                worker.channel.send("back_off", endpoint, until)

    async def run(self, request: TrialRequest) -> TrialRecord:
        self._trials_left -= 1
        self._grow_if_busy()
        ready = (worker for worker in self._workers if worker.is_ready)
        worker = min(ready, key=lambda worker: len(worker.running), default=None)
        if (
            worker
            and len(worker.running) <= _OWN_WEIGHT * self._running_here + 1
            and (data := _pickled(request))
        ):
            if record := await worker.run(data):
                return record
            cause = Reason("a worker process was killed")
            return lost(request, cause, self._here.context.redactor, is_free=self._here.connector.scripted)
        self._running_here += 1
        try:
            return await self._here.run(request)
        finally:
            self._running_here -= 1

    async def close(self) -> None:
        retries.backoff_listeners.remove(self._tell_workers)
        await asyncio.gather(*(worker.close() for worker in self._workers))
        await self._here.close()  # last, since it also removes what a killed worker left
