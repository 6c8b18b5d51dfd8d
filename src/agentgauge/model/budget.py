"""The money that a run may spend."""

from dataclasses import dataclass, field

from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trial import Trial

TrialName = tuple[str, int]  # the task and the repeat


@dataclass
class Budget:
    """Once spent, it blocks new trials and model requests of agents. Those in flight are still paid for."""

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
        if trial.unknown_cost:
            self.unpriced = self.unpriced or trial.task
        if self.judge_only:
            self.spent_usd += trial.usage.judge.cost_usd or 0.0
            return
        agent = trial.usage.agent
        counted = self.running.pop((trial.task, trial.repeat), 0.0)
        # An unknown cost is not part of what the trial has spent, so only its server's start can count twice.
        start_up = trial.server.spent_usd if trial.server else 0.0
        twice = min(counted, start_up) if agent.cost_usd is None else counted
        self.spent_usd += max(0.0, trial.spent_usd - twice)
        finished = trial.failure in (None, Failure.CHECK_FAILED, Failure.UNCLEAR)
        is_unknown = agent.cost_usd is None and (agent.tokens or (finished and not self.agent_is_free))
        # Requests that were counted one by one include an estimate for each reply that was cut.
        if is_unknown and not (agent.incomplete and counted):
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


class TrialBudget:
    """Counts one trial's model requests against the run's budget, if it has one, as they are answered."""

    def __init__(self, budget: Budget | None, trial: TrialName) -> None:
        self.paid_usd = 0.0  # for the requests whose cost is known
        self._budget, self._trial = budget, trial
        self._dearest = 0.0
        self._cut = 0  # replies that are not estimated yet

    def exhausted(self) -> str | None:
        """Why no further request is allowed."""
        return self._budget.exhausted() if self._budget else None

    def spend(self, cost_usd: float | None, model: str, *, paid: bool = True) -> None:
        self._dearest = max(self._dearest, cost_usd or 0.0)
        self.paid_usd += paid * (cost_usd or 0.0)
        if self._budget and paid:
            self._budget.spend(self._trial, cost_usd, model)
        self._estimate()

    def spend_cut(self) -> None:
        """A reply that was cut counts as the trial's dearest, so that one cut does not stop the run."""
        self._cut += 1
        self._estimate()

    def _estimate(self) -> None:
        if self._budget and self._cut and self._dearest:
            self._budget.spend(self._trial, self._cut * self._dearest, "")
            self._cut = 0
