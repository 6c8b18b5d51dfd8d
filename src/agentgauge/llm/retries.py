"""Bounded retries, with a pause that all who use one endpoint keep after it has failed."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

from agentgauge.llm.faults import Transient
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure

T = TypeVar("T")
# Moves the deadline of the round that is waiting. Negative seconds take back what was granted in advance.
Excuse = Callable[[float], None]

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


@dataclass
class _Pause:
    until: float = -math.inf

    @property
    def recent(self) -> bool:
        return time.monotonic() < self.until + _SUSPECT_SEC

    async def keep(self, excuse: Excuse) -> None:
        while (left := self.until - time.monotonic()) > 0:
            left *= random.uniform(1, 1.25)  # so that they do not all come back at once
            excuse(left)
            await asyncio.sleep(left)

    def extend(self, fault: Transient, attempt: int) -> None:
        first = _FIRST_THROTTLED_PAUSE if fault.throttled else _FIRST_PAUSE
        seconds = min(first * 2**attempt, _LONGEST_PAUSE) if fault.wait is None else fault.wait
        self.until = max(self.until, time.monotonic() + seconds)


_pauses: WeakValueDictionary[str, _Pause] = WeakValueDictionary()


class _Stoppage:
    """The time that one attempt has been excused, settled once its outcome is known."""

    def __init__(self, excuse: Excuse, advance: float) -> None:
        self._excuse = excuse
        self._started = time.monotonic()
        self._granted = 0.0
        self.excuse(advance)

    def excuse(self, seconds: float) -> None:
        if seconds:
            self._granted += seconds
            self._excuse(seconds)

    async def counted(self) -> None:
        if self._granted:
            self.excuse(-self._granted)
            await asyncio.sleep(0)  # lets a deadline that has passed meanwhile take effect

    def lost(self) -> float:
        seconds = time.monotonic() - self._started
        self.excuse(seconds - self._granted)
        return seconds


class Retries:
    """`silence_sec` is how long an attempt may hang before it fails, where a hang is the endpoint's fault."""

    def __init__(self, endpoint: str, retries: int, silence_sec: float | None = None) -> None:
        self._pause = _pauses.setdefault(endpoint, _Pause())
        self._retries = retries
        self._silence_sec = silence_sec
        self._reached = False
        self._calls_given_up = 0

    async def run(self, attempt: Callable[[Excuse], Awaitable[T]], excuse: Excuse) -> T:
        """Repeat `attempt` while it raises `Transient`; then raise an infrastructure `TrialError`."""
        failed, lost = 0, 0.0
        while True:
            await self._pause.keep(excuse)
            # After a fault the round's clock stands still until it is known whether this attempt counts.
            clock = _Stoppage(
                excuse, self._silence_sec + 5 if self._silence_sec and self._pause.recent else 0
            )
            try:
                result = await attempt(clock.excuse)
            except Transient as fault:
                lost += clock.lost()
                self._reached = self._reached or fault.reached
                self._pause.extend(fault, failed)
                if self._is_last(failed, lost):
                    raise self._given_up(fault, failed + 1) from None
                failed += 1
            except TrialError:
                self._reached = True
                await clock.counted()
                raise
            else:
                self._reached, self._calls_given_up = True, 0
                await clock.counted()
                return result

    def _is_last(self, failed: int, lost: float) -> bool:
        if self._silence_sec and lost >= _TIME_LIMITS_A_CALL * self._silence_sec:
            return True
        return failed >= self._retries or (not self._reached and failed >= _RETRIES_WHERE_NEVER_REACHED)

    def _given_up(self, fault: Transient, attempts: int) -> TrialError:
        self._calls_given_up += 1
        down = not self._reached or self._calls_given_up >= _CALLS_IN_AN_OUTAGE
        return TrialError(Failure.INFRA_ERROR, f"gave up after attempt {attempts}: {fault}", stops_run=down)
