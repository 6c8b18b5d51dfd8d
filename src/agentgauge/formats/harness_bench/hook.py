"""Gives a Harness-Bench task the workspace that it expects, and runs its hooks."""

from collections.abc import Mapping
from pathlib import Path

from agentgauge.formats.harness_bench.boxed_hooks import REJECTED
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.trial.hooks.script import ScriptHook


class HarnessBenchHook(ScriptHook):
    def script(self) -> Path:
        return Path(__file__).with_name("boxed_hooks.py")

    async def setup(self) -> Mapping[str, str]:
        for name in ("in", "out"):
            (self.box.workspace / name).mkdir(exist_ok=True)
        variables = await super().setup() if self.task.extra["hooks_module"] else {}
        return {**variables, "WORKSPACE": str(self.box.workspace)}

    async def after_round(self, number: int, answer: str) -> Mapping[str, str]:
        variables = await super().after_round(number, answer) if self.task.extra["hooks_module"] else {}
        if REJECTED in variables:
            raise TrialError(
                Failure.CHECK_FAILED,
                Reason(
                    "the task's hook rejected round {number}: {variables}",
                    number=number,
                    variables=variables[REJECTED],
                ),
            )
        return variables
