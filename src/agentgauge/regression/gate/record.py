"""What the gate knows of one task: the credit that each trial earned, in the baseline and now."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_high

from agentgauge.model.tally import PASS

HALF_CREDIT = 0.5
_ERRORS_TOLERATED = 2


def mostly_fails(credits: Sequence[float]) -> bool:
    return 2 * sum(credit < HALF_CREDIT for credit in credits) > len(credits)


def reaching(bar: float, credits: Sequence[float]) -> int:
    return sum(credit >= bar for credit in credits)


@dataclass(eq=False)
class TaskRecord:
    task: str
    baseline: Sequence[float]
    now: list[float] = field(default_factory=list)
    """In the order in which the trials were asked for, never that in which they ended."""
    errors: int = 0

    @property
    def started(self) -> int:
        return len(self.now) + self.errors

    @property
    def given_up(self) -> bool:
        return self.errors > _ERRORS_TOLERATED

    @property
    def fell_short(self) -> bool:
        """Whether a trial missed a credit that at least half of the baseline's reached."""
        return min(self.now, default=PASS) < median_high(self.baseline)

    @cached_property
    def usual_credit(self) -> float:
        """What the baseline's trials earned when they earned anything: a pass, or some partial credit."""
        return median_high([credit for credit in self.baseline if credit] or [PASS])

    @cached_property
    def usual_in_baseline(self) -> int:
        return reaching(self.usual_credit, self.baseline)
