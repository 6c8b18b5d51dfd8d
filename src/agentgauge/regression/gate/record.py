"""What the gate knows of one task: the credit that each trial earned, in the baseline and now."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_high
from typing import NamedTuple, Self

from agentgauge.model.tally import PASS
from agentgauge.regression.observation import Observation

HALF_CREDIT = 0.5
_ERRORS_TOLERATED = 2


def mostly_fails(credits: Sequence[float]) -> bool:
    return 2 * sum(credit < HALF_CREDIT for credit in credits) > len(credits)


def reaching(bar: float, credits: Sequence[float]) -> int:
    return sum(credit >= bar for credit in credits)


class Split(NamedTuple):
    """A task's trials, by their places in the baseline and now."""

    pairs: list[tuple[int, int]]
    """A recording, and the trial that replayed some of it."""
    baseline: list[int]
    now: list[int]
    """The rest of each side, which are independent."""


@dataclass(eq=False)
class TaskRecord:
    task: str
    baseline: Sequence[float]
    now: list[float] = field(default_factory=list)
    """In the order in which the trials were asked for, never that in which they ended."""
    errors: int = 0
    observed_before: Sequence[Observation] = ()
    observed_now: list[Observation] = field(default_factory=list)
    recordings: dict[int, int] = field(default_factory=dict)
    """For each replayed trial's place in `now`, that of its recording in `baseline`."""

    @classmethod
    def of(cls, task: str, baseline: Sequence[Observation]) -> Self:
        return cls(task, [trial.credit for trial in baseline], observed_before=baseline)

    def add(self, trial: Observation | None) -> None:
        """None is a trial that an error spoiled. The task's Nth trial can only replay its Nth recording."""
        if trial is None:
            self.errors += 1
            return
        if trial.replayed:
            self.recordings[len(self.now)] = self.started
        self.now.append(trial.credit)
        self.observed_now.append(trial)

    def split(self, depth: int) -> Split:
        """Of the baseline and the first `depth` trials now."""
        pairs = [(old, new) for new, old in self.recordings.items() if new < depth]
        paired = {old for old, _ in pairs}
        return Split(
            pairs,
            [old for old in range(len(self.baseline)) if old not in paired],
            [new for new in range(min(depth, len(self.now))) if new not in self.recordings],
        )

    def is_identical(self, place: int) -> bool:
        """Whether that trial made its recording's requests, and earned the same."""
        return (
            place in self.recordings
            and not self.observed_now[place].diverged
            and self.now[place] == self.baseline[self.recordings[place]]
        )

    def repeats_a_miss(self, place: int) -> bool:
        """Such a trial cannot show whether the task has broken."""
        return self.is_identical(place) and self.now[place] < median_high(self.baseline)

    @property
    def first_telling(self) -> int:
        """The place of the first trial that could show a break, or else of the last."""
        return next((n for n in range(len(self.now)) if not self.repeats_a_miss(n)), len(self.now) - 1)

    def for_follow_up(self, *, whole_baseline: bool) -> "TaskRecord":
        """From the first telling trial on. The recordings up to that one chose the task for follow-up."""
        if not self.recordings:
            return self
        first = self.first_telling
        rest = range(len(self.baseline)) if whole_baseline else self.split(first + 1).baseline
        return TaskRecord(self.task, [self.baseline[old] for old in rest], self.now[first:])

    @property
    def was_free(self) -> bool:
        """Whether every trial so far was answered from the record alone."""
        return len(self.recordings) == len(self.now) and not any(it.diverged for it in self.observed_now)

    @property
    def started(self) -> int:
        return len(self.now) + self.errors

    @property
    def given_up(self) -> bool:
        return self.errors > _ERRORS_TOLERATED

    @property
    def fell_short(self) -> bool:
        """Whether a trial missed a credit that at least half of the baseline's reached."""
        credits = (credit for place, credit in enumerate(self.now) if not self.is_identical(place))
        return min(credits, default=PASS) < median_high(self.baseline)

    @cached_property
    def usual_credit(self) -> float:
        """What the baseline's trials earned when they earned anything: a pass, or some partial credit."""
        return median_high([credit for credit in self.baseline if credit] or [PASS])

    @cached_property
    def usual_in_baseline(self) -> int:
        return reaching(self.usual_credit, self.baseline)
