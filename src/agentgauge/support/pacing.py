"""Keeps large work off the event loop, and small work out of threads."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# A thread costs more than a small piece of work. Size is in bytes, and a file or a step adds a fixed amount.
_INLINE_SIZE = 32 << 10
_ITEM_SIZE = 1 << 10
_FIRST_TURN_SEC, _TURN_SEC, _PAUSE_SEC = 0.005, 0.001, 0.00002


async def offload(work: Callable[[], T], size: int, items: int = 0) -> T:
    """Do work on `size` bytes in `items` files or steps: here if that is little, else in a thread."""
    return work() if size + items * _ITEM_SIZE <= _INLINE_SIZE else await in_thread(work)


async def paced(work: Iterator[int]) -> None:
    """As `offload`, for work that learns its size as it goes, and yields each item's before doing it."""
    done = 0
    for size in work:
        done += size + _ITEM_SIZE
        if done > _INLINE_SIZE:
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
