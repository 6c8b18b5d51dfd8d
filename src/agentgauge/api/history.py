"""The trend of a history file."""

import math
from pathlib import Path

from agentgauge.model.errors import UsageError
from agentgauge.regression.history import read_history
from agentgauge.regression.trend import Trend, compute_trend


def trend(history: str | Path, *, regression_threshold: float = 0, agent: str | None = None) -> Trend:
    """Apply the flip rule to the last two runs of `agent`, by default the latest line's.

    `regression_threshold` is how many points the pass rate may fall while no task flips.
    """
    if not math.isfinite(regression_threshold):
        raise UsageError(f"--regression-threshold should be a number of points, not {regression_threshold}")
    lines = read_history(Path(history).expanduser())
    return compute_trend(lines, threshold_points=regression_threshold, agent=agent)
