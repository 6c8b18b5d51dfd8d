"""Keeps large file work off the event loop, and small file work out of threads."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

# Work announces the cost of each piece before doing it, in bytes; a system call or two counts as this many.
FILE_COST = 8 << 10
_INLINE_COST = 32 * FILE_COST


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
