"""Trial requests, and the interface of the scheduler's source of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from agentgauge.model.budget import Budget
from agentgauge.model.recording import ReplaySource
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial


@dataclass(frozen=True, slots=True)
class TrialRequest:
    task: Task | BrokenTask
    repeat: int  # from 1; with the task, it names the trial within its run
    attempt: int = 1
    extra: bool = False  # see `Trial.extra`
    solution: Path | None = None  # what `reference` applies instead of the task's own
    live: bool = False  # under `--replay`, do not replay the recording of this task and repeat
    recording: int | None = None  # under `--replay`, the repeat to replay where that is not its own
    replay: ReplaySource | None = None  # filled in on its way to the executor
    budget: Budget | None = None  # the run's, which the scheduler adds


class TrialSource(Protocol):
    """May choose the next trial from the results so far, as the gate does."""

    def take(self) -> TrialRequest | None:
        """The next request, or None for now. The run ends when it gives None with no trial in flight."""

    def report(self, trial: Trial) -> None:
        """Receive a trial's last attempt. On a resumed run, the stored ones come first."""
