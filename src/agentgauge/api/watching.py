"""Following a run from outside, and interrupting it."""

import asyncio
from typing import TYPE_CHECKING

from agentgauge.model.trial import Trial

if TYPE_CHECKING:
    from agentgauge.api.planning import RunPlan
    from agentgauge.api.results import RunResult


class Watcher:
    """Its methods are called on the event loop, so they must be quick."""

    def __init__(self) -> None:
        self.interrupt = asyncio.Event()
        """Set it to end the run now. What has finished is kept and reported, and can be resumed."""

    def started(self, plan: "RunPlan", done: int) -> None:
        """The run file exists, and holds `done` trials that need not run again."""

    def trial_ended(self, trial: Trial) -> None:
        """The trial is stored."""

    def ended(self, result: "RunResult") -> None:
        """The reports are written."""

    def warn(self, message: str) -> None:
        """Something went wrong that does not change the result."""
