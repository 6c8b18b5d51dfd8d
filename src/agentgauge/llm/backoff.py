"""The pause that all who use one endpoint keep after it has failed."""

import asyncio
import random
import time
from weakref import WeakValueDictionary

from agentgauge.llm.faults import Transient
from agentgauge.llm.http import Excuse

_FIRST_PAUSE = 0.1
_FIRST_THROTTLED_PAUSE = 0.25
_LONGEST_PAUSE = 30.0
# One task may upset an endpoint on each of its attempts; this many calls in a row is an outage.
_CALLS_IN_AN_OUTAGE = 12


class Backoff:
    def __init__(self) -> None:
        self._resume_at = 0.0
        self._calls_given_up = 0

    async def wait(self, excuse: Excuse) -> None:
        while (left := self._resume_at - time.monotonic()) > 0:
            left *= random.uniform(1, 1.25)  # so that they do not all come back at once
            excuse(left)
            await asyncio.sleep(left)

    def failed(self, fault: Transient, attempt: int) -> None:
        first = _FIRST_THROTTLED_PAUSE if fault.throttled else _FIRST_PAUSE
        pause = min(first * 2**attempt, _LONGEST_PAUSE) if fault.wait is None else fault.wait
        self._resume_at = max(self._resume_at, time.monotonic() + pause)

    def succeeded(self) -> None:
        self._calls_given_up = 0

    def gave_up(self) -> bool:
        """Whether the endpoint now counts as down."""
        self._calls_given_up += 1
        return self._calls_given_up >= _CALLS_IN_AN_OUTAGE


_by_endpoint: WeakValueDictionary[str, Backoff] = WeakValueDictionary()


def backoff_for(endpoint: str) -> Backoff:
    return _by_endpoint.setdefault(endpoint, Backoff())
