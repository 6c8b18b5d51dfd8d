"""The time limit of a round."""

import asyncio
import math


class RoundClock:
    """Cancels the work inside `timeout` once it is due.

    The moment moves with every model request, so the timer is set anew only when it would ring too late, and
    otherwise looks again when it rings.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.excused = 0.0
        self.timeout = asyncio.timeout(None)
        self._loop = asyncio.get_running_loop()
        self._due = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def restart(self) -> None:
        self._move(self._loop.time() + self.seconds)

    def excuse(self, seconds: float) -> None:
        if self._due < math.inf:
            self.excused += seconds
            self._move(self._due + seconds)

    def stop(self) -> None:
        self._due = math.inf
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _move(self, due: float) -> None:
        if due <= self._loop.time():
            self.stop()
            if not self.timeout.expired():
                self.timeout.reschedule(due)
            return
        if self._timer is None or due < self._timer.when():
            self.stop()
            self._timer = self._loop.call_at(due, self._ring)
        self._due = due

    def _ring(self) -> None:
        self._timer = None
        self._move(self._due)
