"""Turns a replayed run into a live one when its replies prove to be out of date."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from agentgauge.model.schedule import TrialRequest, TrialSource
from agentgauge.model.task import BrokenTask, Task
from agentgauge.model.trial import Trial
from agentgauge.store.reader import RunFile


class LiveIfStale:
    """A source that watches the trials whose replies were given for another date.

    If one ends otherwise than its recording did on the same requests, all of them are run again, live.
    Running only that one again would redraw the passes and keep the failures.
    """

    def __init__(
        self,
        source: TrialSource,
        tasks: Mapping[str, Task | BrokenTask],
        replayed: Path,
        warn: Callable[[str], None],
        *,
        offline: bool,
    ) -> None:
        self._source, self._tasks, self._replayed = source, tasks, replayed
        self._warn, self._offline = warn, offline
        self._is_stale = False
        self._dated: deque[tuple[str, int, int]] = deque()  # task, repeat and attempt

    def take(self) -> TrialRequest | None:
        if not self._is_stale or self._offline:
            return self._source.take()
        if self._dated:
            task, repeat, attempt = self._dated.popleft()
            return TrialRequest(self._tasks[task], repeat, attempt + 1, live=True)
        request = self._source.take()
        return request and replace(request, live=True)

    def report(self, trial: Trial) -> None:
        self._source.report(trial)
        if not (trial.replay and trial.replay.other_date):
            return
        self._dated.append((trial.task, trial.repeat, trial.attempt))
        if not self._is_stale and trial.counted and not trial.replay.divergence and self._has_changed(trial):
            self._is_stale = True
            remedy = (
                "check it without --offline" if self._offline else "asking the model again for all trials"
            )
            self._warn(
                f"{trial.task} ended otherwise on replies that were given for another date, "
                f"so they may be out of date; {remedy}"
            )

    def _has_changed(self, trial: Trial) -> bool:
        with RunFile(self._replayed) as run:
            recorded = run.attempts(trial.task, trial.repeat)[-1]
        return recorded.dimensions.outcome.score != trial.dimensions.outcome.score
