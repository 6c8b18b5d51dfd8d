"""What `explain` finds out about a run."""

from typing import Literal

from pydantic import Field

from agentgauge.model.base import Recorded
from agentgauge.model.reason import Explained
from agentgauge.model.replay import Divergence

Basis = Literal["same_task", "baseline", "other_tasks", "observed", "judge"]


class Citation(Recorded):
    """A trial, and the steps of its trace that show a cause."""

    task: str
    repeat: int
    steps: list[int] = []


class Cause(Explained):
    explained = ("title", "evidence")

    title: str
    evidence: str
    basis: Basis
    """What its trials were compared with. `observed` needs no comparison; `judge` is a model's reading."""
    count: int
    trials: list[Citation]
    p_value: float | None = None
    """Corrected for the number of signs that were tested."""


class FailedCheck(Recorded):
    check: str
    count: int
    trials: list[Citation]


class JudgeReading(Explained):
    explained = ("stopped",)

    model: str
    modes: list[Cause] = []
    read: int = 0
    """The failed trials for which it named a mode."""
    unusable: int = 0
    """Those for which its replies could not be used."""
    cost_usd: float | None = None
    stopped: str | None = None
    """Why it read fewer trials than planned."""


class ForkCount(Recorded):
    kept: int | None = Field(default=None, exclude_if=lambda kept: kept is None)
    """How many of the recorded replies the forks kept."""
    passed: int
    trials: int


class StepFinding(Explained):
    """What `--find-step` found in one failed trial."""

    explained = ("conclusion",)

    task: str
    repeat: int
    requests: int
    result: Literal["found", "no_single_step", "never_passes", "changed", "undecided"] = "undecided"
    conclusion: str = ""
    decisive_request: int | None = None
    """From 1."""
    before: ForkCount | None = None
    """The forks that did not keep its reply."""
    after: ForkCount | None = None
    step: int | None = None
    """Of the trace, where it shows that reply."""
    reply: str = ""
    passing_reply: str = ""
    """What a fork that passed was told in its place."""
    forks: list[ForkCount] = []
    live_requests: int = 0
    cost_usd: float | None = 0.0
    changed_parts: list[str] = []
    """Of the agent, since the run."""
    divergence: Divergence | None = None
    """Where a fork differed from the recording too early."""

    @property
    def is_open(self) -> bool:
        return self.result in ("changed", "undecided")


class Explanation(Explained):
    explained = ("changed_setup",)

    run: str
    ended_at: float | None = None
    """Of the run. A resumed run needs a new explanation."""
    trials: int = 0
    failures: int = 0
    causes: list[Cause] = []
    """The largest first. No trial is in two."""
    unexplained: int = 0
    unexplained_trials: list[Citation] = []
    failed_checks: list[FailedCheck] = []
    baseline: str | None = None
    changed_setup: list[str] = []
    changes: list[Cause] = []
    """What the trials do more often than the baseline's."""
    judge: JudgeReading | None = None
    steps: list[StepFinding] = []

    @property
    def has_findings(self) -> bool:
        """Whether it says more than the verdicts do."""
        is_tested = any(cause.basis != "observed" for cause in self.causes)
        return bool(is_tested or self.changes or self.changed_setup or self.judge)
