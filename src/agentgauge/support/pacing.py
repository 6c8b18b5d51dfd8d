"""Keeps large work off the event loop, and small work out of threads."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# A thread costs more than a small piece of work. Size is in bytes, and a file or a step adds a fixed amount.
_INLINE_SIZE = 32 << 10
_ITEM_SIZE = 1 << 10
_INLINE_FILE_SIZE = 1 << 20
_FIRST_TURN_SEC, _TURN_SEC, _PAUSE_SEC = 0.005, 0.001, 0.00002


async def offload(work: Callable[[], T], size: int, items: int = 0) -> T:
    """Do work on `size` bytes in `items` files or steps: here if that is little, else in a thread."""
    return work() if size + items * _ITEM_SIZE <= _INLINE_SIZE else await in_thread(work)


async def paced(work: Iterator[int]) -> None:
    """For work on many files, which yields each one's size before doing it. Other trials go on meanwhile.

    Only large files go to a thread: threads that make many short system calls spend their time on the GIL.
    """
    turn_ends = time.monotonic() + _FIRST_TURN_SEC
    for size in work:
        while size > _INLINE_FILE_SIZE:
            size = await in_thread(lambda: next(work, 0))
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SEC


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
