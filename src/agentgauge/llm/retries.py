"""Bounded retries, with a back-off that all who use one endpoint share."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

from agentgauge.llm.faults import Transient
from agentgauge.llm.pacing import pacer_for
from agentgauge.model.connector import Pause
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason

T = TypeVar("T")
Paused = Callable[[], contextlib.AbstractContextManager[Pause]]  # as `Recorder.paused`

DEFAULT_RETRIES = 7
_FIRST_PAUSE = 0.1
_FIRST_THROTTLED_PAUSE = 0.25
_LONGEST_PAUSE = 30.0
# An endpoint that has never been reached is more likely misspelt than busy.
_RETRIES_WHERE_NEVER_REACHED = 2
# Attempts that each run into the time limit are not worth all the retries.
_TIME_LIMITS_A_CALL = 2
# One task may upset an endpoint on each of its attempts; this many calls in a row is an outage.
_CALLS_IN_AN_OUTAGE = 12
_SUSPECT_SEC = 300


def no_clock() -> contextlib.AbstractContextManager[Pause]:
    """Stands for `Recorder.paused` outside a round."""
    return contextlib.nullcontext(Pause())


@dataclass
class _Backoff:
    endpoint: str
    until: float = -math.inf

    async def wait(self, paused: Paused) -> None:
        while (left := self.until - time.monotonic()) > 0:
            with paused():
                await asyncio.sleep(left * random.uniform(1, 1.25))  # so that not all come back at once

    def extend(self, fault: Transient, attempt: int) -> None:
        first = _FIRST_THROTTLED_PAUSE if fault.throttled else _FIRST_PAUSE
        seconds = min(first * 2**attempt, _LONGEST_PAUSE) if fault.wait is None else fault.wait
        self.until = max(self.until, time.monotonic() + seconds)
        for listener in backoff_listeners:
            listener(self.endpoint, self.until)


_backoffs: WeakValueDictionary[str, _Backoff] = WeakValueDictionary()
backoff_listeners: list[Callable[[str, float], None]] = []  # they tell a run's other processes


def back_off(endpoint: str, until: float) -> None:
    """Join another process's back-off. The monotonic clock is the whole machine's."""
    if backoff := _backoffs.get(endpoint):
        backoff.until = max(backoff.until, until)


class Retries:
    """Retries for one endpoint. `silence_sec` bounds an attempt, where a hang is the endpoint's fault."""

    def __init__(
        self, endpoint: str, retries: int, silence_sec: float | None = None, provider: str | None = None
    ) -> None:
        self._backoff = _backoffs.setdefault(endpoint, _Backoff(endpoint))
        self._pacer = pacer_for(endpoint, provider)
        self._retries = retries
        self._silence_sec = silence_sec
        self._reached = False
        self._calls_given_up = 0

    @property
    def grace_sec(self) -> float:
        """How long past a deadline to wait for an attempt: after a recent fault it may end in another."""
        is_suspect = time.monotonic() < self._backoff.until + _SUSPECT_SEC
        return (self._silence_sec or 0) if is_suspect else 0

    @property
    def must_wait(self) -> bool:
        """Whether a request that came now would not be sent at once."""
        return time.monotonic() < self._backoff.until or bool(self._pacer and self._pacer.is_busy)

    def count_request(self) -> None:
        """Count one that is being sent against the cap on requests a minute."""
        if self._pacer:
            self._pacer.sent()

    async def run(self, attempt: Callable[[], Awaitable[T]], paused: Paused) -> T:
        """Repeat `attempt` while it raises `Transient`; then raise an infrastructure `TrialError`."""
        failed, lost = 0, 0.0
        while True:
            await self._backoff.wait(paused)
            if self._pacer and self._pacer.is_busy:
                with paused():
                    await self._pacer.wait()
            started = time.monotonic()
            try:
                result = await attempt()
            except Transient as fault:
                lost += time.monotonic() - started
                self._reached = self._reached or fault.reached
                self._backoff.extend(fault, failed)
                if self._is_last(failed, lost):
                    raise self._given_up(fault, failed + 1) from None
                failed += 1
            except TrialError:
                self._reached = True
                raise
            else:
                self._reached, self._calls_given_up = True, 0
                return result

    def _is_last(self, failed: int, lost: float) -> bool:
        if self._silence_sec and lost >= _TIME_LIMITS_A_CALL * self._silence_sec:
            return True
        return failed >= self._retries or (not self._reached and failed >= _RETRIES_WHERE_NEVER_REACHED)

    def _given_up(self, fault: Transient, attempts: int) -> TrialError:
        self._calls_given_up += 1
        down = not self._reached or self._calls_given_up >= _CALLS_IN_AN_OUTAGE
        return TrialError(
            Failure.INFRA_ERROR,
            Reason("gave up after attempt {attempts}: {fault}", attempts=attempts, fault=fault),
            stops_run=down,
        )
