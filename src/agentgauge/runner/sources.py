"""The plain source of trials: every task, a fixed number of times."""

from collections.abc import Sequence

from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial


class Repeats:
    """Goes through the whole suite before repeating it, so that a run cut short still covers it."""

    def __init__(self, tasks: Sequence[Task | BrokenTask], repeat: int) -> None:
        self._stored: set[tuple[str, int]] = set()
        self._started = False
        self._requests = (
            TrialRequest(task, number)
            for number in range(1, repeat + 1)
            for task in tasks
            if (task.id, number) not in self._stored
        )

    def take(self) -> TrialRequest | None:
        self._started = True
        return next(self._requests, None)

    def report(self, trial: Trial) -> None:
        if not self._started:
            self._stored.add((trial.task, trial.repeat))
