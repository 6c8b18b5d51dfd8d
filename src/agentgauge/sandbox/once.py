"""Runs slow work once, however many trials wait for it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import POLICY

T = TypeVar("T")


class Once(Generic[T]):
    """An async memo. Cancelling one caller does not cancel the work."""

    def __init__(self) -> None:
        self._work: dict[object, asyncio.Future[T]] = {}

    async def __call__(self, key: object, make: Callable[[], Awaitable[T]]) -> T:
        if key not in self._work:
            self._work[key] = asyncio.ensure_future(make())
        work = self._work[key]
        try:
            return await asyncio.shield(work)
        except TrialError as error:
            if POLICY[error.failure].retried and self._work.get(key) is work:  # the retry must try again
                del self._work[key]
            raise

    async def cancel(self) -> None:
        for work in self._work.values():
            work.cancel()
        await asyncio.gather(*self._work.values(), return_exceptions=True)
