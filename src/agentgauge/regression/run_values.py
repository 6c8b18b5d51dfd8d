"""What a comparison needs of one run, worked out once."""

import math
from collections.abc import Sequence
from dataclasses import replace

from agentgauge.model.score import DIMENSIONS, DimensionName
from agentgauge.model.tally import TaskTally
from agentgauge.model.text import is_generated
from agentgauge.regression.checks import check_credits
from agentgauge.stats.paired import Sample
from agentgauge.store.reader import RunFile
from agentgauge.store.tallies import TrialValues


class TaskValues:
    """The counted trials of one task. `samples` has each field of `TrialValues` that is known."""

    def __init__(self, trials: Sequence[TrialValues]) -> None:
        self._columns = dict(zip(TrialValues._fields, zip(*trials, strict=True), strict=True))
        self.samples = {
            name: Sample(known)
            for name, column in self._columns.items()
            if (known := [value for value in column if value is not None])
            # The mean of the known costs would be too low if the expensive trials are the unknown ones.
            and (name != "cost_usd" or len(known) == len(column))
        }
        self.has_hit = min(self.samples.get("security", [1])) < 1
        self.scored = tuple(name for name in DIMENSIONS if name in self.samples)
        self._scores: dict[tuple[DimensionName, ...], Sample] = {}

    def scores(self, dimensions: tuple[DimensionName, ...]) -> Sample:
        """A trial that lacks a dimension takes the task's mean of it, so that it neither gains nor loses."""
        if dimensions not in self._scores:
            columns = (
                [self.samples[name].mean if score is None else score for score in self._columns[name]]
                for name in dimensions
            )
            self._scores[dimensions] = Sample(list(map(math.prod, zip(*columns, strict=True))))
        return self._scores[dimensions]


class RunValues:
    """The trials of a run by task. It is immutable, and stays valid after the run file is closed."""

    def __init__(self, run: RunFile, tallies: Sequence[TaskTally] | None = None) -> None:
        self.titles = {task.id: task.title for task in run.tasks.values() if is_generated(task.id)}
        self.digests = {task.id: task.digests for task in run.tasks.values()}
        self.tasks = {task: TaskValues(trials) for task, trials in run.trial_values().items()}
        self.checks = check_credits(run)
        self._tallies = {tally.task: tally for tally in tallies or run.tallies()}
        for values in self.tasks.values():
            if values.scored:
                values.scores(values.scored)  # what nearly every comparison asks for

    def tally(self, task: str, dimensions: tuple[DimensionName, ...]) -> TaskTally | None:
        """With the score of these dimensions alone. None where the task has no trial."""
        if task not in self.tasks:
            return self._tallies.get(task)
        tally, score = self._tallies[task], self.tasks[task].scores(dimensions).mean if dimensions else None
        return tally if score == tally.score else replace(tally, score=score)
