"""The tokens and cost of one trial's requests."""

from collections import defaultdict

from agentgauge.gateway.request import AgentRequest
from agentgauge.llm.prices import Prices
from agentgauge.model.budget import Budget, TrialName
from agentgauge.model.trace import Usage


class Bill:
    def __init__(self, trial: TrialName, prices: Prices, budget: Budget | None) -> None:
        self.usage: dict[str, Usage] = defaultdict(Usage)  # by the model that was asked for
        self.model_names: set[str] = set()  # in requests and in replies
        self.uncounted = 0  # whole replies that came without usage
        self._trial, self._prices, self._budget = trial, prices, budget

    def exhausted(self) -> str | None:
        """Why the run's budget allows no further request."""
        return self._budget.exhausted() if self._budget else None

    def charge(self, request: AgentRequest, usage: Usage, named: str | None, *, paid: bool) -> Usage:
        """Count a reply's tokens at the price of the model that was asked for, else of the one it `named`."""
        models = list(filter(None, (request.model, named)))
        self.model_names.update(models)
        for model in models:
            usage = self._prices.priced(usage.model_copy(update={"model": model}), model, request.provider)
            # Under a maker's name there may be a proxy, which has other makers' models too.
            usage = self._prices.priced(usage, None, request.provider)
            if usage.cost_usd is not None:
                break
        self.usage[models[0] if models else ""] += usage
        if paid:
            self._spend(usage.cost_usd, request)
        return usage

    def charge_unknown(self, request: AgentRequest, *, paid: bool) -> None:
        self.uncounted += 1
        if paid:
            self._spend(None, request)

    def _spend(self, cost_usd: float | None, request: AgentRequest) -> None:
        if self._budget:
            self._budget.spend(self._trial, cost_usd, request.model or request.path)
