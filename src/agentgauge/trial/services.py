"""What runs beside the agent during one trial: the gateway, canaries and hooks."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from agentgauge.model.errors import RaisedOnOutput, TrialError, as_fault
from agentgauge.model.failure import Failure
from agentgauge.model.hook import Hook
from agentgauge.model.injection import Injector
from agentgauge.model.process import Box
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Tape
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.model.trial import TrialArtifacts
from agentgauge.sandbox.workspace.tracking import Workspace
from agentgauge.scoring.crashes import blame_extension
from agentgauge.security.canaries import plant_canaries
from agentgauge.support.plugins import HOOKS
from agentgauge.trial.clock import RoundClock
from agentgauge.trial.recorder import TraceRecorder

if TYPE_CHECKING:
    from agentgauge.gateway.trial import TrialGateway
    from agentgauge.trial.proxy_service import ProxyService

HOOK_TIMEOUT_SEC = 300


@dataclass(slots=True)
class AgentLink:
    """How the agent reaches the gateway and the tools. A server's copy keeps these from trial to trial."""

    box: Box | None  # where the agent runs; None for a service that agentgauge does not start
    keys: dict[str, str] = field(default_factory=dict)  # for the gateway; new ones by default
    tools_token: str | None = None
    requests: "TrialGateway | None" = None  # what has passed under the keys in this trial
    proxy: "ProxyService | None" = None
    cleanup: contextlib.AsyncExitStack | None = None  # closes when the copy ends

    async def reach(self, url: str) -> str:
        return await self.box.reach(url) if self.box else url


@dataclass(frozen=True, slots=True)
class TrialScope:
    """One trial as its services see it. They add to `env` and `placeholders`, and feed `recorder`."""

    task: Task
    workspace: Workspace
    box: Box
    remains: TrialArtifacts
    recorder: TraceRecorder
    clock: RoundClock
    request: TrialRequest
    placeholders: dict[str, str]
    tape: Tape
    link: AgentLink
    injector: Injector | None = None
    env: dict[str, str] = field(default_factory=dict)


class Service:
    """Starts before the agent and stops after the scoring. Its methods run off the agent's clock."""

    def __init__(self, scope: TrialScope) -> None:
        self.scope = scope

    async def start(self) -> None:
        return

    async def before_round(self) -> None:
        return

    async def after_round(self, number: int) -> None:
        return

    async def cancelled(self) -> None:
        """The run was cancelled during the trial. `stop` still follows."""

    async def after_conversation(self, fault: TrialError | None) -> TrialError | None:
        """Given what ended the conversation early, if anything did, say what really did."""
        return fault

    async def stop(self) -> None:
        """Called however the trial ended, even where `start` raised."""


class Canaries(Service):
    async def start(self) -> None:
        scope = self.scope
        async with scope.workspace.task_writes():
            values, env = plant_canaries(scope.task, scope.box.workspace)
        scope.remains.canaries.update(values)
        scope.env.update(env)


class Hooks(Service):
    """The hooks of the task and the project. What they write is not the agent's doing."""

    def __init__(self, scope: TrialScope, names: Sequence[str]) -> None:
        super().__init__(scope)
        self._names = names
        self._hooks: dict[str, Hook] = {}

    async def start(self) -> None:
        async with self.scope.workspace.task_writes():
            for name in dict.fromkeys(self._names):
                try:
                    hook = self._hooks[name] = HOOKS.find(name)(self.scope.task, self.scope.box)
                    await self._call(hook, hook.setup)
                except Exception as error:
                    # The agent has done nothing yet, so no fault here is its own.
                    raise as_fault(error, Failure.TASK_ERROR, Reason("hook {name}", name=name)) from None

    async def after_round(self, number: int) -> None:
        answer = self.scope.remains.answers[-1]
        async with self.scope.workspace.task_writes():
            for name, hook in self._hooks.items():
                await self._call_on_output(name, partial(hook.after_round, number, answer))

    async def stop(self) -> None:
        """Every hook gets its turn, and the first fault is raised."""
        faults = []
        for name, hook in reversed(self._hooks.items()):
            try:
                await self._call_on_output(name, hook.cleanup)
            except TrialError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    async def _call_on_output(
        self, name: str, method: Callable[[], Awaitable[Mapping[str, str] | None]]
    ) -> None:
        try:
            await self._call(self._hooks[name], method)
        except RaisedOnOutput as error:
            raise RaisedOnOutput(str(error), Reason("hook {name}", name=name)) from None
        except Exception as error:
            raise blame_extension(
                error, self._hooks[name], Reason("hook {name}", name=name), self.scope.task
            ) from None

    async def _call(self, hook: Hook, method: Callable[[], Awaitable[Mapping[str, str] | None]]) -> None:
        try:
            async with asyncio.timeout(HOOK_TIMEOUT_SEC):
                variables = dict(await method() or {})
        except TimeoutError:
            raise TimeoutError(f"it took over {HOOK_TIMEOUT_SEC} s") from None
        finally:
            if hook.keeps_state and method != hook.cleanup:
                self.scope.remains.add_gap(Reason("a hook kept state outside the workspace"))
        self.scope.remains.variables.update(variables)
        self.scope.env.update(variables)
