"""Gives a trial its way through the gateway, and hands what passed there to the recorder."""

from agentgauge.gateway.environment import agent_settings, without_proxy
from agentgauge.gateway.server import Gateway
from agentgauge.gateway.trial import TrialGateway
from agentgauge.llm.prices import Prices
from agentgauge.llm.providers import base_name
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Usage
from agentgauge.trial.services import Service, TrialScope


class GatewayService(Service):
    def __init__(self, scope: TrialScope, gateway: Gateway, prices: Prices) -> None:
        super().__init__(scope)
        self._gateway = gateway
        names = [served.name for served in gateway.providers]
        self._trial = TrialGateway(scope.request, names, scope.clock, prices, scope.tape)
        self._trial.injector = scope.injector

    async def start(self) -> None:
        scope, gateway = self.scope, self._gateway
        self._trial.keys = scope.link.keys or self._trial.keys
        scope.link.requests = self._trial
        origin = await scope.link.reach(f"http://127.0.0.1:{await gateway.port()}")
        variables, placeholders = agent_settings(gateway.providers, origin, self._trial.keys)
        scope.env.update(variables | without_proxy())
        scope.placeholders.update(placeholders)
        gateway.admit(self._trial)

    async def after_round(self, number: int) -> None:
        if fault := await self._settle(None, last=False):
            raise fault

    async def after_conversation(self, fault: TrialError | None) -> TrialError | None:
        trial, scope = self._trial, self.scope
        self._gateway.revoke(trial)
        try:
            fault = await self._settle(fault, last=True)
        except TrialError as too_long:
            fault = fault or too_long
        remains, bill = scope.remains, trial.bill
        remains.model_requests, remains.models = trial.requests, sorted(trial.models)
        if trial.unseen or trial.models:  # the gateway sees the calls that a connector cannot
            remains.unseen_calls = trial.unseen or ""
        if bill.usage or bill.uncounted:
            scope.recorder.usage = usage = self._usage()
            remains.replies_without_usage = bill.uncounted if usage.incomplete else 0
            remains.unknown_cost = bill.unknown or "" if usage.cost_usd is None else ""
            remains.paid_usd = bill.budget.paid_usd if usage.cost_usd is None else 0.0
        is_unused = not (trial.requests or remains.server_ended)
        if fault and fault.failure in (Failure.AGENT_ERROR, Failure.TIMEOUT) and is_unused:
            fault.args = (Reason("the gateway was never used, and {fault}", fault=fault),)
        return fault

    async def cancelled(self) -> None:
        self._gateway.revoke(self._trial)
        await self._trial.last_replies()
        if self._trial.bill.usage:
            self.scope.recorder.usage = self._usage()

    async def stop(self) -> None:
        self._gateway.revoke(self._trial)
        for task in self._trial.in_flight:
            task.cancel()

    async def _settle(self, ending: TrialError | None, *, last: bool) -> TrialError | None:
        fault = await self._trial.settle(ending, last=last)
        if steps := self._trial.steps.take():
            self.scope.recorder.merge_round(steps)
        return fault

    def _usage(self) -> Usage:
        """The gateway's count. The agent's own adds only the models that it asked in another way."""
        bill, total = self._trial.bill, self._trial.bill.total
        reported = self.scope.recorder.usage_by_model
        seen, named = set(map(base_name, bill.model_names)), {base_name(model) for model in reported if model}
        # The same count under another name is the same requests, unless the agent has reported those too.
        unnamed = [usage.tokens for model, usage in bill.usage.items() if base_name(model) not in named]
        for model, own in reported.items():
            if model and base_name(model) not in seen and own.tokens not in (*unnamed, sum(unnamed)):
                total += own
        own = self.scope.recorder.usage
        if total.incomplete and own.tokens > total.tokens:  # a better lower bound
            return own.model_copy(update={"cost_usd": None, "incomplete": True})
        return total
