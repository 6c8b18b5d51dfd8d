"""Counts of trials by task and by tag."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Annotated, NamedTuple, Self

from pydantic import Field

from agentgauge.model.base import Recorded

PASS = 1.0


def credit_of(outcome: float, *, passed: bool) -> float:
    """1 for a pass, else the outcome. A full outcome without a pass hit a security gate: it earns 0."""
    return PASS if passed else 0.0 if outcome >= PASS else min(round(outcome, 6), 0.999999)


def credits_of(outcomes: Sequence[float], passes: int) -> list[float]:
    """The credit of each trial, of which `passes` passed."""
    credits = []
    for outcome in outcomes:
        passed = outcome >= PASS and passes > 0
        passes -= passed
        credits.append(credit_of(outcome, passed=passed))
    return credits


class CheckTally(NamedTuple):
    """One check in the counted trials of one task."""

    name: str
    task: str
    passed: int
    credits: list[float]  # one for each time that it was scored


class TagTally(Recorded):
    """The counted trials of the tasks that have a tag."""

    tag: str
    tasks: int = 0
    trials: int = 0
    passed: int = 0
    errors: int = 0
    pass_rate: float | None = None


@dataclass(slots=True)  # a run may have a million, and a model takes six times the memory
class TaskTally:
    """The trials of one task. All but `errors` is about the counted ones."""

    task: str
    trials: int = 0
    passed: int = 0
    partial: int = 0
    errors: int = 0
    gated: int = 0
    """Trials that hit a security gate."""
    credit: float | None = None
    """The mean of `credits`."""
    score: float | None = None
    seconds: float | None = None
    """A trial's mean, as `cost_usd` is. None where unknown."""
    cost_usd: float | None = None
    total_seconds: Annotated[float, Field(exclude=True)] = 0.0
    credits: Annotated[list[float], Field(exclude=True)] = field(default_factory=list)
    """What each trial earned: 1 for a pass, and less for partial work."""

    @classmethod
    def from_credits(cls, task: str, credits: Sequence[float], *, errors: int = 0, gated: int = 0) -> Self:
        return cls(
            task=task,
            trials=len(credits),
            passed=sum(credit >= PASS for credit in credits),
            partial=sum(0 < credit < PASS for credit in credits),
            errors=errors,
            gated=gated,
            credit=fmean(credits) if credits else None,
            credits=list(credits),
        )
