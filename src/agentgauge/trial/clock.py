"""The time limit of a round."""

import asyncio
import contextlib
from collections.abc import Iterator

from agentgauge.model.connector import Pause
from agentgauge.model.errors import TrialError


class RoundClock:
    """Measures the agent's time in a round, and cancels the work inside `timeout` once that is used up.

    A moment is the agent's unless it lies in a pause that is still open, or in one that ended uncounted. So
    overlapping pauses free a moment once, and a chain of them that all count cannot put off the deadline.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.timeout = asyncio.timeout(None)
        self.expired = False
        self.aborted_by: TrialError | None = None
        self._loop = asyncio.get_running_loop()
        self._started: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._open: list[float] = []  # when each open pause began, earliest first
        self._free: list[tuple[float, float]] = []  # uncounted stretches of this round, disjoint and in order
        self._free_seconds = 0.0

    def restart(self) -> None:
        self.stop()
        self._started, self._free, self._free_seconds = self._loop.time(), [], 0.0
        self._check()

    def stop(self) -> float:
        """Stop the clock, and return the agent's seconds since the last restart."""
        used, self._started = self._used(), None
        if self._timer:
            self._timer.cancel()
            self._timer = None
        return used

    @contextlib.contextmanager
    def paused(self) -> Iterator[Pause]:
        pause = Pause() if self._started is None else Pause(seconds_left=self.seconds - self._used())
        began = self._loop.time()
        self._open.append(began)
        try:
            yield pause
        finally:
            self._open.remove(began)
            if self._started is not None and not pause.counts:
                self._set_free(max(began, self._started), self._loop.time())
            self._check()

    def refund(self, since: float) -> None:
        """The time since that moment of the event loop has turned out not to be the agent's."""
        if self._started is not None:
            self._set_free(max(since, self._started), self._loop.time())

    def advance(self, seconds: float) -> None:
        """Count time as the agent's that did not pass, as for a replayed reply."""
        self._free_seconds -= seconds
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._check()

    def abort(self, fault: TrialError) -> None:
        """End the round now, if one is being played."""
        if self._started is not None and not self.expired:
            self.expired, self.aborted_by = True, fault
            self.timeout.reschedule(self._loop.time())

    def _set_free(self, start: float, end: float) -> None:
        while self._free and self._free[-1][1] >= start:
            earlier, until = self._free.pop()
            self._free_seconds -= until - earlier
            start = min(start, earlier)
        self._free.append((start, end))
        self._free_seconds += end - start

    def _used(self) -> float:
        """The seconds that are the agent's however the open pauses end."""
        if self._started is None:
            return 0.0
        settled = self._open[0] if self._open else self._loop.time()
        free = self._free_seconds
        for start, end in reversed(self._free):
            if end <= settled:
                break
            free -= end - max(start, settled)
        return max(0.0, settled - self._started - free)

    def _check(self) -> None:
        if self._started is None or self.expired:
            return
        left = self.seconds - self._used()
        if left <= 0:
            self.expired = True
            self.timeout.reschedule(self._loop.time())
        elif self._timer is None and not self._open:
            # Later pauses can only delay the deadline, so the timer stays and looks again when it rings.
            self._timer = self._loop.call_later(left, self._ring)

    def _ring(self) -> None:
        self._timer = None
        self._check()
