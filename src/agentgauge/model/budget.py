"""The money that a run may spend."""

from dataclasses import dataclass, field

from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trial import Trial

TrialName = tuple[str, int]  # the task and the repeat


@dataclass
class Budget:
    """Once spent, it blocks new trials and gateway requests. Requests in flight are still paid for."""

    limit_usd: float
    agent_is_free: bool
    spent_usd: float = 0.0
    unpriced: str | None = None
    running: dict[TrialName, float] = field(default_factory=dict)  # each one's part of `spent_usd`
    judge_only: bool = False  # the agent's work was recorded, and paid for then

    def spend(self, trial: TrialName, cost_usd: float | None, model: str) -> None:
        """Count one request of a trial that is still running."""
        if cost_usd is None:
            self.unpriced = model
        else:
            self.spent_usd += cost_usd
            self.running[trial] = self.running.get(trial, 0.0) + cost_usd

    def charge(self, trial: Trial) -> None:
        if self.judge_only:
            self.spent_usd += trial.usage.judge.cost_usd or 0.0
            return
        agent = trial.usage.agent
        counted = self.running.pop((trial.task, trial.repeat), 0.0)
        self.spent_usd += max(0.0, trial.spent_usd - counted)
        finished = trial.failure in (None, Failure.CHECK_FAILED, Failure.UNCLEAR)
        is_unknown = agent.cost_usd is None and (agent.tokens or (finished and not self.agent_is_free))
        # The gateway has estimated the cost of any request abandoned at a timeout.
        if is_unknown and not (agent.incomplete and counted and not finished):
            self.unpriced = self.unpriced or trial.task

    def exhausted(self) -> str | None:
        if self.unpriced:
            return Reason(
                "the cost of {unpriced} is unknown, so the budget cannot be held", unpriced=self.unpriced
            )
        if self.spent_usd >= self.limit_usd:
            return Reason(
                "the budget of ${limit_usd} is spent (${spent_usd})",
                limit_usd=f"{self.limit_usd:g}",
                spent_usd=f"{self.spent_usd:.4f}",
            )
        return None
