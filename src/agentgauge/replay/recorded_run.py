"""The run that is replayed, read as a whole."""

import asyncio
from collections import Counter

from agentgauge.model.recording import ClockUse, Recording, Variation
from agentgauge.replay.variation import clock_use, own_moments, variation_in
from agentgauge.store.reader import RunFile
from agentgauge.support.pacing import in_thread, offload

_COMMON = 0.1  # of the tasks
_UNPACKED = 4  # times the stored size, roughly


class RecordedRun:
    """Whatever it says of a task holds for all of its repeats, so that none is redrawn for its outcome."""

    def __init__(self, run: RunFile) -> None:
        self._run = run
        self._variations: dict[str, Variation] = {}
        self._clock_uses: dict[str, frozenset[ClockUse]] | None = None
        self._reading = asyncio.Lock()

    async def read(self, task: str, repeat: int) -> tuple[Recording | None, Variation]:
        async with self._reading:
            size = _UNPACKED * self._run.recorded_bytes(task)
            recording = await offload(lambda: self._run.whole_recording(task, repeat), size)
            if recording is None:
                return None, Variation()
            if (variation := self._variations.get(task)) is None:
                size = max(size, recording.size)
                repeats = await offload(lambda: self._repeats(task, {repeat: recording}), size)
                variation, has_moments = await offload(
                    lambda: (variation_in(repeats), any(map(own_moments, repeats))), size
                )
                if has_moments:
                    self._clock_uses = self._clock_uses or await in_thread(self._read_clock_uses)
                    variation = variation._replace(clock_use=self._clock_uses.get(task, frozenset()))
                if len(repeats) > 1:
                    self._variations[task] = variation
            return recording, variation

    def _repeats(self, task: str, known: dict[int, Recording]) -> list[Recording]:
        numbers = range(1, self._run.manifest.options.repeat + 1)
        return [found for n in numbers if (found := known.get(n) or self._run.whole_recording(task, n))]

    def _read_clock_uses(self) -> dict[str, frozenset[ClockUse]]:
        """By task. What is common holds for all, since a task's wrong replies may all have left it out."""
        tasks = self._run.tasks
        uses = {task: frozenset().union(*map(clock_use, self._repeats(task, {}))) for task in tasks}
        counts = Counter(use for found in uses.values() for use in found)
        common = {use for use, n in counts.items() if n >= _COMMON * len(tasks)}
        return {task: found | common for task, found in uses.items()}
