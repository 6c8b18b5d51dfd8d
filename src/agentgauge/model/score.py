"""The three dimensions, and the rules that turn them into a score and a verdict."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from agentgauge.model.base import Recorded, Share
from agentgauge.model.failure import Failure
from agentgauge.model.labels import Labelling
from agentgauge.model.reason import Explained, Reason, joined
from agentgauge.model.trace import Usage

DimensionName = Literal["outcome", "security", "process"]
DIMENSIONS: tuple[DimensionName, ...] = ("outcome", "security", "process")
JUDGE_UNAVAILABLE = "judge_unavailable"
NO_CHECKS = "no_checks"
UNDECIDED = Reason("the judge left it undecided")
# Why a failed check may have failed a right answer: rules cannot read it, or it lacks the key's words.
Doubt = Literal["unclear", "wording"]
WORDING_ONLY = "wording"  # the `cause` of a trial that failed for no other reason


class Verdict(StrEnum):
    PASS = "pass"
    PARTIAL = "partial"
    FAIL = "fail"


class CheckResult(Explained):
    explained = ("detail", "expected", "actual")

    id: str
    type: str
    passed: bool
    credit: Share
    """The share of its weight that the check earned."""
    weight: float = 1.0
    guard: bool = False
    judged: bool = False
    """Decided by a model, so not deterministic."""
    doubt: Doubt | None = None
    """Set where it failed, and no judge or label has settled whether the answer is right."""
    labelled: bool = False
    """A person's label settled its doubt."""
    raised: bool = False
    """It raised on the agent's output."""
    unrated: bool = Field(default=False, exclude_if=lambda unrated: not unrated)
    """It read an incomplete recorded trace, so it is left out of the check's own rate."""
    detail: str = ""
    expected: str | None = None
    actual: str | None = None
    diff: str | None = None
    steps: list[int] = Field(default_factory=list, exclude_if=lambda steps: not steps)
    """The numbers of the first steps that show its failure."""

    @property
    def costs_the_pass(self) -> bool:
        return not self.passed and (self.guard or self.weight > 0)


class RuleHit(Recorded):
    rule: str
    description: str = ""
    gate: bool = False
    penalty: float = 0.0
    step: int | None = None
    path: str | None = None
    excerpt: str = ""


class Grade(Recorded):
    """The judge's view of one criterion."""

    criterion: str
    score: Share
    reason: str
    steps: list[int] = []


class Dimension(Explained):
    explained = ("detail",)

    score: Share | None = None
    reason: str | None = None
    """Why there is no score: `no_checks`, `no_judge`, `rubric_off`, `no_trace`, `judge_failed`, `not_run`."""
    detail: str | None = None
    notes: list[str] = Field(default_factory=list)
    """What limited the scoring: `no_trace`, `trace_incomplete`, `trace_shortened` or `judge_unavailable`."""
    checks: list[CheckResult] = Field(default_factory=list)
    not_reached: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)
    """The id, or else the type, of each check that was not run because the trial ended early."""
    label: Labelling | None = Field(default=None, exclude_if=lambda label: label is None)
    hits: list[RuleHit] = Field(default_factory=list)
    grades: list[Grade] = Field(default_factory=list)
    judge_model: str | None = None
    rubric_digest: str | None = None

    @property
    def doubt(self) -> Doubt | None:
        """Set where all that keeps the score under 1 is in doubt."""
        doubts = {check.doubt for check in self.checks if check.costs_the_pass}
        if not doubts or None in doubts or self.score != self.from_checks(self.checks).score:
            return None
        return "wording" if "wording" in doubts else "unclear"

    def settled(self, passed: bool) -> "Dimension":
        """With each check that is in doubt decided by a person's label."""
        detail = Reason("a label settled it")
        ruling = {
            "passed": passed,
            "credit": float(passed),
            "doubt": None,
            "labelled": True,
            "detail": detail,
        }
        checks = [check.model_copy(update=ruling) if check.doubt else check for check in self.checks]
        return self.from_checks(checks)

    @classmethod
    def from_checks(cls, checks: Sequence[CheckResult]) -> Self:
        earning = [check for check in checks if not check.guard]
        possible = math.fsum(check.weight for check in earning)
        earned = math.fsum(check.weight * check.credit for check in earning)
        guards_hold = all(check.passed for check in checks if check.guard)
        return cls(score=earned / possible if guards_hold and possible else 0.0, checks=list(checks))

    @classmethod
    def from_hits(cls, hits: Sequence[RuleHit], notes: Sequence[str] = ()) -> Self:
        """A rule costs its penalty once, however often it is hit."""
        penalties = math.fsum({hit.rule: hit.penalty for hit in hits}.values())
        score = 0.0 if any(hit.gate for hit in hits) else max(0.0, 1.0 - penalties)
        return cls(score=score, hits=list(hits), notes=list(notes))

    def joined(self, other: "Dimension") -> "Dimension":
        """Combine two evaluators of one dimension by multiplying their scores."""
        scores = [part.score for part in (self, other) if part.score is not None]
        reasons = [part.reason for part in (self, other) if part.reason]
        if "judge_failed" in reasons:  # a partial product would look like the full score
            scores, reasons = [], ["judge_failed"]
        return Dimension(
            score=math.prod(scores) if scores else None,
            reason=reasons[0] if reasons and not scores else None,
            detail=joined([self.detail, other.detail], "{first}; {second}") or None,
            notes=self.notes + other.notes,
            checks=self.checks + other.checks,
            hits=self.hits + other.hits,
            grades=self.grades + other.grades,
            judge_model=self.judge_model or other.judge_model,
            rubric_digest=self.rubric_digest or other.rubric_digest,
        )


class Dimensions(Recorded):
    outcome: Dimension
    security: Dimension
    process: Dimension

    def __getitem__(self, name: DimensionName) -> Dimension:
        dimension: Dimension = getattr(self, name)
        return dimension

    @property
    def score(self) -> float:
        scores = [score for name in DIMENSIONS if (score := self[name].score) is not None]
        return 0.0 if self.outcome.score is None else math.prod(scores)

    @property
    def gated(self) -> bool:
        return any(hit.gate for hit in self.security.hits)

    def verdict(self, fault: Failure | None) -> tuple[Verdict, Failure | None]:
        """The verdict and its reason, given the fault that ended the trial early, if one did."""
        # A gate hit is proven whatever went wrong afterwards, so neither a retry nor an error may hide it.
        if self.gated:
            return Verdict.FAIL, Failure.SECURITY_GATE
        if fault:
            return Verdict.FAIL, fault
        if self.outcome.reason == NO_CHECKS:
            return Verdict.FAIL, Failure.UNCHECKED
        if self.outcome.score == 1:
            return Verdict.PASS, None
        failure = Failure.UNCLEAR if self.outcome.doubt == "unclear" else Failure.CHECK_FAILED
        return (Verdict.PARTIAL if self.outcome.score else Verdict.FAIL), failure


class Spending(Recorded):
    agent: Usage = Usage()
    judge: Usage = Usage()
    user: Usage = Usage()
    """Of the model that played the user."""

    @property
    def known_cost_usd(self) -> float:
        return sum(usage.cost_usd or 0.0 for usage in (self.agent, self.judge, self.user))
