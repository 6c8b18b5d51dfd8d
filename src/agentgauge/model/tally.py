"""The trials of one task, counted."""

from pydantic import Field

from agentgauge.model.base import Recorded


class TaskTally(Recorded):
    """The trials of one task. All but `errors` is about the counted ones."""

    task: str
    trials: int = 0
    passed: int = 0
    partial: int = 0
    errors: int = 0
    gated: int = 0
    outcomes: list[float] = []
    score: float | None = None
    seconds: float = 0.0
    total_seconds: float = Field(default=0.0, exclude=True)
