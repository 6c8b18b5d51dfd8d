"""The tokens and cost of one trial's requests."""

from collections import defaultdict

from agentgauge.gateway.request import AgentRequest
from agentgauge.llm.prices import Prices
from agentgauge.model.budget import Budget, TrialName
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Usage


class Bill:
    def __init__(self, trial: TrialName, prices: Prices, budget: Budget | None) -> None:
        self.usage: dict[str, Usage] = defaultdict(Usage)  # by the model that was asked for
        self.model_names: set[str] = set()  # in requests and in replies
        self.uncounted = 0  # requests that may have been billed, and whose usage is not known
        self.unknown: str | None = None  # the first reason why the cost is unknown
        self._trial, self._prices, self._budget = trial, prices, budget
        self._dearest = 0.0

    @property
    def total(self) -> Usage:
        return sum(self.usage.values(), Usage(incomplete=self.uncounted > 0))

    def exhausted(self) -> str | None:
        """Why the run's budget allows no further request."""
        return self._budget.exhausted() if self._budget else None

    def charge(self, request: AgentRequest, usage: Usage, named: str | None, *, paid: bool) -> Usage:
        """Count and price the usage of a reply that the model `named` wrote."""
        model = request.model or named
        self.model_names.update(filter(None, (request.agents_model, request.model, named)))
        usage = self._prices.priced(usage.model_copy(update={"model": model}), model, request.provider)
        if usage.cost_usd is None:
            self.unknown = self.unknown or usage.unpriced
            self.uncounted += not usage.tokens  # such as seconds of audio, which no sum of tokens would miss
        self.usage[model or ""] += usage
        self._dearest = max(self._dearest, usage.cost_usd or 0.0)
        if paid:
            self._spend(usage.cost_usd, request)
        return usage

    def charge_unknown(self, request: AgentRequest, cause: str, *, paid: bool) -> None:
        self.uncounted += 1
        self.unknown = self.unknown or cause
        if paid:
            self._spend(None, request)

    def charge_abandoned(self, request: AgentRequest) -> None:
        """The budget counts it as the trial's dearest request, so that one timeout does not stop the run."""
        cause = Reason("the agent did not wait for the end of a reply")
        self.charge_unknown(request, cause, paid=False)
        self._spend(self._dearest, request)

    def _spend(self, cost_usd: float | None, request: AgentRequest) -> None:
        if self._budget:
            self._budget.spend(self._trial, cost_usd, request.model or request.path)
