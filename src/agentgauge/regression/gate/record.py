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
    """A task's trials, as indexes into the baseline and into today's trials."""

    replays: dict[int, list[int]]
    """For each replayed recording, the trials that replayed it."""
    baseline: list[int]
    now: list[int]
    """The rest of each side, which are independent."""


class Replays(NamedTuple):
    """The credit of a recording, and those of its replays."""

    recorded: float
    now: tuple[float, ...]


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
    """For each replay's index in `now`, that of its recording in `baseline`."""
    replays_started: int = 0

    @classmethod
    def of(cls, task: str, baseline: Sequence[Observation]) -> Self:
        return cls(task, [trial.credit for trial in baseline], observed_before=baseline)

    def add(self, trial: Observation | None, recording: int | None = None) -> None:
        """`trial` is None where an error spoiled it.

        Once a task is paired, all of its replays are. Leaving out those that diverge at once would keep
        only the ones that a change does not touch.
        """
        if trial is None:
            self.errors += 1
            return
        if recording is not None and (trial.replayed or self.is_paired):
            self.recordings[len(self.now)] = recording
        self.now.append(trial.credit)
        self.observed_now.append(trial)

    @property
    def is_paired(self) -> bool:
        """Whether its trials share replies with the baseline's, and so are not independent of them."""
        return bool(self.recordings)

    def split(self, depth: int | None = None) -> Split:
        """Of the baseline and the first `depth` trials now."""
        replays: dict[int, list[int]] = {}
        live = []
        for new in range(len(self.now))[:depth]:
            if new in self.recordings:
                replays.setdefault(self.recordings[new], []).append(new)
            else:
                live.append(new)
        return Split(replays, [old for old in range(len(self.baseline)) if old not in replays], live)

    def replays(self, depth: int | None = None) -> list[Replays]:
        return [
            Replays(self.baseline[old], tuple(self.now[new] for new in news))
            for old, news in self.split(depth).replays.items()
        ]

    def is_free(self, index: int) -> bool:
        """Whether that trial was answered from the record alone."""
        return index in self.recordings and not self.observed_now[index].diverged

    def is_identical(self, index: int) -> bool:
        """Whether that trial made its recording's requests, and earned the same."""
        return self.is_free(index) and self.now[index] == self.baseline[self.recordings[index]]

    def repeats_a_miss(self, index: int) -> bool:
        """Such a trial cannot show whether the task has broken."""
        return self.is_identical(index) and self.now[index] < median_high(self.baseline)

    @property
    def first_informative(self) -> int:
        """The index of the first trial that could show a break, or else of the last."""
        return next((n for n in range(len(self.now)) if not self.repeats_a_miss(n)), len(self.now) - 1)

    def for_follow_up(self, *, whole_baseline: bool) -> "TaskRecord":
        """From the first informative trial on, with each recording replayed once.

        The recordings up to that trial chose the task for follow-up.
        """
        if not self.is_paired:
            return self
        first, split = self.first_informative, self.split()
        rest = range(len(self.baseline)) if whole_baseline else self.split(first + 1).baseline
        kept = sorted([*split.now, *(news[0] for news in split.replays.values())])
        now = [self.now[new] for new in kept if new >= first]
        return TaskRecord(self.task, [self.baseline[old] for old in rest], now)

    @property
    def was_free(self) -> bool:
        return all(map(self.is_free, range(len(self.now))))

    @property
    def has_stale_loss(self) -> bool:
        """Whether it did worse on replies that the model gave for another date."""
        return any(
            self.observed_now[new].other_date and self.is_free(new) and self.now[new] < self.baseline[old]
            for new, old in self.recordings.items()
        )

    @property
    def started(self) -> int:
        return len(self.now) + self.errors

    @property
    def given_up(self) -> bool:
        return self.errors > _ERRORS_TOLERATED

    @property
    def fell_short(self) -> bool:
        """Whether a trial did worse than its recording, or than at least half of the baseline's trials."""
        usual = median_high(self.baseline)
        return any(
            credit < usual or (new in self.recordings and credit < self.baseline[self.recordings[new]])
            for new, credit in enumerate(self.now)
            if not self.is_identical(new)
        )

    @cached_property
    def usual_credit(self) -> float:
        """What the baseline's trials earned when they earned anything: a pass, or some partial credit."""
        return median_high([credit for credit in self.baseline if credit] or [PASS])

    @cached_property
    def usual_in_baseline(self) -> int:
        return reaching(self.usual_credit, self.baseline)
