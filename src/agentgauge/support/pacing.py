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
    """Run work on `size` bytes in `items` files or steps: inline if it is small, else in a thread."""
    return work() if size + items * _ITEM_SIZE <= _INLINE_SIZE else await in_thread(work)


async def paced(work: Iterator[int]) -> None:
    """Run a generator that yields each file's size before handling it, without blocking other trials.

    Only large files go to a thread, since threads that make many short system calls contend for the GIL.
    """
    turn_ends = time.monotonic() + _FIRST_TURN_SEC
    for size in work:
        while size > _INLINE_FILE_SIZE:
            size = await in_thread(lambda: next(work, 0))
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SEC


def taking_turns(items: Iterable[T]) -> Iterator[T]:
    """Iterate in a thread, pausing regularly so that the event loop gets the GIL.

    A thread that keeps releasing the GIL for an instant, to read or to match, is never forced to give it up.
    """
    turn_ends = time.monotonic() + _FIRST_TURN_SEC
    for item in items:
        if time.monotonic() > turn_ends:
            time.sleep(_PAUSE_SEC)
            turn_ends = time.monotonic() + _TURN_SEC
        yield item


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
