"""Keeps the nodes' gateways within the driver's budget."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from ray.exceptions import RayError

from agentgauge.model.budget import Budget, TrialName

_EVERY_SEC = 0.2


async def share_budget(budget: Budget, actors: Callable[[], Iterable[Any]], running: set[TrialName]) -> None:
    """Periodically send each node the run's spending, and collect that of its running trials."""

    async def settle(actor: Any) -> None:
        with contextlib.suppress(RayError):  # its trials report the loss
            for trial, cost in (await actor.settle.remote(budget.spent_usd, budget.unpriced)).items():
                if trial in running:
                    budget.spend(trial, cost, "")

    while True:
        await asyncio.sleep(_EVERY_SEC)
        await asyncio.gather(*map(settle, actors()))
