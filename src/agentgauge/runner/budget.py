"""A cap on what a run may spend."""

from dataclasses import dataclass

from agentgauge.model.failure import Failure
from agentgauge.model.trial import Trial


@dataclass
class Budget:
    """Stops trials from starting. Those in flight finish, so the total can pass the limit by their cost."""

    limit_usd: float
    agent_is_free: bool
    spent_usd: float = 0.0
    unpriced: str | None = None

    def charge(self, trial: Trial) -> None:
        agent = trial.usage.agent
        self.spent_usd += trial.usage.known_cost_usd
        finished = trial.failure in (None, Failure.CHECK_FAILED)
        if agent.cost_usd is None and (agent.tokens or (finished and not self.agent_is_free)):
            self.unpriced = trial.task

    def exhausted(self) -> str | None:
        if self.unpriced:
            return f"the cost of {self.unpriced} is unknown, so the budget cannot be held"
        if self.spent_usd >= self.limit_usd:
            return f"the budget of ${self.limit_usd:g} is spent (${self.spent_usd:.4f})"
        return None
