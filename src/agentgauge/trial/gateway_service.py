"""Gives a trial its way through the gateway, and hands what passed there to the recorder."""

from collections.abc import Iterable

from agentgauge.gateway.environment import agent_settings, without_proxy
from agentgauge.gateway.server import Gateway
from agentgauge.gateway.trial import TrialGateway
from agentgauge.llm.prices import Prices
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

    async def start(self) -> None:
        scope, gateway = self.scope, self._gateway
        origin = await scope.box.reach(f"http://127.0.0.1:{await gateway.port()}")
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
        scope.remains.model_requests = trial.requests
        if trial.bill.usage or trial.bill.uncounted:
            scope.recorder.usage = usage = self._usage()
            scope.remains.replies_without_usage = trial.bill.uncounted if usage.cost_usd is None else 0
        if fault and fault.failure in (Failure.AGENT_ERROR, Failure.TIMEOUT) and not trial.requests:
            fault.args = (Reason("the gateway was never used, and {fault}", fault=fault),)
        return fault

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
        trial, recorder = self._trial.bill, self.scope.recorder
        total = sum(trial.usage.values(), Usage())
        if trial.uncounted and recorder.usage.tokens > total.tokens:
            return recorder.usage
        counted = {total.tokens, *(usage.tokens for usage in trial.usage.values())}
        for model, own in recorder.usage_by_model.items():
            if model and own.tokens not in counted and not _is_among(model, trial.model_names):
                total += own
        # The part that is known would pass for the whole.
        return total.model_copy(update={"cost_usd": None}) if trial.uncounted else total


def _is_among(model: str, names: Iterable[str]) -> bool:
    """Agents add a provider before a model's name, and providers a date after it."""
    return any(model.lower() in name.lower() or name.lower() in model.lower() for name in names)
