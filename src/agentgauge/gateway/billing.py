"""The tokens and cost of one trial's requests."""

from collections import defaultdict

from agentgauge.gateway.request import AgentRequest
from agentgauge.llm.prices import Prices
from agentgauge.model.budget import TrialBudget
from agentgauge.model.trace import Usage


class Bill:
    def __init__(self, prices: Prices, budget: TrialBudget) -> None:
        self.usage: dict[str, Usage] = defaultdict(Usage)  # by the model that was asked for
        self.model_names: set[str] = set()  # in requests and in replies
        self.uncounted = 0  # requests that may have been billed, and whose usage is not known
        self.unknown: str | None = None  # the first reason why the cost is unknown
        self._prices, self.budget = prices, budget

    @property
    def total(self) -> Usage:
        return sum(self.usage.values(), Usage(incomplete=self.uncounted > 0))

    def charge(self, request: AgentRequest, usage: Usage, named: str | None, *, paid: bool) -> Usage:
        """Count and price the usage of a reply that the model `named` wrote."""
        usage = self.add(request, usage, named)
        # Such as seconds of audio, which no sum of tokens would miss.
        self.uncounted += usage.cost_usd is None and (usage.incomplete or not usage.tokens)
        self.budget.spend(usage.cost_usd, request.model or request.path, paid=paid)
        return usage

    def add(self, request: AgentRequest, usage: Usage, named: str | None) -> Usage:
        """Add usage to the total, but not to the budget."""
        model = request.model or named
        self.model_names.update(filter(None, (request.agents_model, request.model, named)))
        usage = self._prices.priced(usage.model_copy(update={"model": model}), model, request.provider)
        if usage.cost_usd is None:
            self.unknown = self.unknown or usage.unpriced
        self.usage[model or ""] += usage
        return usage

    def charge_unknown(self, request: AgentRequest, cause: str, *, paid: bool) -> None:
        self.uncounted += 1
        self.unknown = self.unknown or cause
        self.budget.spend(None, request.model or request.path, paid=paid)

    def charge_cut(self, request: AgentRequest, cause: str, *, paid: bool = True) -> None:
        self.charge_unknown(request, cause, paid=False)
        if paid:
            self.budget.spend_cut()
