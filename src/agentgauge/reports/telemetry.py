"""How long things took, summed up as `cc eval` does."""

import math
from dataclasses import dataclass

from agentgauge.store.reader import RunFile


@dataclass(frozen=True)
class Durations:
    count: int = 0
    total_ms: float = 0
    avg_ms: float = 0
    p50_ms: float = 0
    p95_ms: float = 0
    max_ms: float = 0


def trial_durations(run: RunFile) -> Durations:
    """Percentiles are by nearest rank."""
    times = sorted(1000 * value for value in run.seconds())
    if not times:
        return Durations()
    p50, p95 = (times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.95))
    return Durations(len(times), sum(times), sum(times) / len(times), p50, p95, times[-1])
