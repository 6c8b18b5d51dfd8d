"""Keeps large file work off the event loop, and small file work out of threads."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# Work announces the cost of each piece before doing it, in bytes; a system call or two counts as this many.
FILE_COST = 8 << 10
_INLINE_COST = 32 * FILE_COST
_FIRST_TURN_SEC, _TURN_SEC, _PAUSE_SEC = 0.005, 0.001, 0.00002


async def paced(work: Iterator[int]) -> None:
    """Do the work here while it is small, and move the rest to a thread once it is not."""
    spent = 0
    for cost in work:
        spent += cost
        if spent > _INLINE_COST:
            break
    else:
        return
    abandoned = threading.Event()
    await in_thread(lambda: any(abandoned.is_set() for _ in work), on_cancel=abandoned.set)


def taking_turns(items: Iterable[T]) -> Iterator[T]:
    """For a long loop in a thread, so that other trials go on meanwhile.

    A thread that keeps releasing the GIL for an instant, to read or to match, is never made to give it up.
    """
    turn_ends = time.monotonic() + _FIRST_TURN_SEC
    for item in items:
        if time.monotonic() > turn_ends:
            time.sleep(_PAUSE_SEC)
            turn_ends = time.monotonic() + _TURN_SEC
        yield item


async def inline_if(is_small: bool, work: Callable[[], T]) -> T:
    """For work whose size is known beforehand. A thread costs more than a small piece of it."""
    return work() if is_small else await in_thread(work)


async def in_thread(work: Callable[[], T], on_cancel: Callable[[], None] | None = None) -> T:
    """Unlike `asyncio.to_thread`, a cancelled caller waits, so that its clean-up does not race the thread."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        if on_cancel:
            on_cancel()
        await asyncio.gather(future, return_exceptions=True)
        raise
