"""The copies of an agent's server on one machine: one for each trial that runs at once."""

import asyncio
import contextlib
import errno
import math
import os
import random
import socket
import time
from pathlib import Path
from typing import TYPE_CHECKING

from yarl import URL

from agentgauge.connectors.served import without_port
from agentgauge.gateway.trial import new_keys
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box
from agentgauge.model.reason import Reason
from agentgauge.model.recording import ReplaySource
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.settings import ServerSettings
from agentgauge.model.task import Task
from agentgauge.trial.servers.copy import ServerCopy
from agentgauge.trial.servers.leaks import CopyWatch, Leaks

if TYPE_CHECKING:
    from agentgauge.trial.context import RunContext

WATCH_SEC = 2.0  # one copy must stay idle and silent for this long before any is reused
_NO_TASK = Task("server", Path(), (), ())


class ServerPool:
    def __init__(self, context: "RunContext", settings: ServerSettings, address: str) -> None:
        self.settings = settings
        self.recorded = context.setup.start_up
        self.leaks = Leaks()
        self.limit_note: str | None = None
        self._context = context
        self._origin = URL(without_port(address)).origin()
        self._limit = 1 if self._origin.explicit_port else math.inf  # copies cannot share a fixed port
        self._copies: set[ServerCopy] = set()
        self._idle: list[ServerCopy] = []
        self._starting: dict[ServerCopy, bool] = {}  # and whether another copy has run beside it
        self._has_started_one = False
        self._is_silent = not context.gateway
        self._failure: str | None = None
        self._changed = asyncio.Event()

    @property
    def replays_start_up(self) -> bool:
        return bool(self.recorded and self.recorded.recording)

    def start_live(self) -> None:
        """Later copies are not answered from the recorded start-up."""
        self.recorded = ReplaySource(None, offline=False)

    async def lease(self, request: TrialRequest, toolset: object, box: Box | None) -> ServerCopy:
        """An idle copy, or a new one that is not launched yet. With `box`, always a new one, in that box."""
        while not self._failure:
            is_full = len(self._copies) >= self._limit
            if copy := next((each for each in self._idle if not box and each.toolset == toolset), None):
                self._idle.remove(copy)
                if await self._is_reusable(copy):
                    return copy
                await self.discard(copy)
            elif self._idle and (is_full or not box):
                await self.discard(self._idle.pop(0))
            # More at once would only slow each other down, and an idle copy may turn up in the meantime.
            elif not is_full and len(self._starting) < (os.cpu_count() or 1):
                return await self._add(request, toolset, box)
            else:
                await self._changed.wait()
        raise TrialError(Failure.INFRA_ERROR, self._failure, stops_run=True)

    async def _is_reusable(self, copy: ServerCopy) -> bool:
        while not (self._is_silent or self.leaks.cause):
            self._is_silent = time.monotonic() >= copy.idle_since + WATCH_SEC
            await asyncio.sleep(0.02)
        return not self.leaks.cause and await copy.is_up()

    async def _add(self, request: TrialRequest, toolset: object, box: Box | None) -> ServerCopy:
        origin = self._origin.with_port(self._origin.explicit_port or self._free_port())
        keys = new_keys(served.name for served in self._context.setup.gateway)
        copy = ServerCopy(self.settings, origin, keys, toolset, CopyWatch(self.leaks))
        self._starting = dict.fromkeys(self._starting, True) | {copy: bool(self._copies)}
        self._copies.add(copy)
        try:
            if box is None:
                _, box = await copy.cleanup.enter_async_context(self._context.stage(request, _NO_TASK))
        except BaseException:
            await self.discard(copy)
            raise
        copy.box = box
        return copy

    def _free_port(self) -> int:
        """Not one that the system chooses: it could give that to the gateway before the server has it."""
        taken = {copy.port for copy in self._copies}
        for port in random.SystemRandom().sample(range(10_000, 32_768), 100):
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind(("127.0.0.1", port))
                if port not in taken:
                    return port
        raise OSError(errno.EADDRINUSE, "no port is free for the server")

    def started(self, copy: ServerCopy) -> None:
        copy.is_ready = self._has_started_one = True
        del self._starting[copy]
        self._wake()

    def failed_to_start(self, copy: ServerCopy, message: str) -> TrialError:
        """Copies may compete for a file or a port, so the run stops only when one fails on its own."""
        had_company = self._starting.pop(copy)
        others = sum(each.is_ready or each in self._starting for each in self._copies)
        if others or (had_company and self._has_started_one):
            self._limit = min(self._limit, max(1, others))
            self.limit_note = Reason(
                "only {n} of the server's copies ran at a time, since one more did not start; "
                "give each its own files under {sandbox} and its own ports",
                n=self._limit,
            )
        else:
            self._failure = message
        return TrialError(Failure.INFRA_ERROR, message, stops_run=bool(self._failure))

    def release(self, copy: ServerCopy) -> None:
        copy.trials, copy.idle_since = copy.trials + 1, time.monotonic()
        self._idle.append(copy)
        self._wake()

    async def discard(self, copy: ServerCopy) -> None:
        try:
            await copy.cleanup.aclose()
        finally:
            self._copies.discard(copy)
            self._starting.pop(copy, None)
            self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def close(self) -> None:
        await asyncio.gather(*map(self.discard, self._copies))
