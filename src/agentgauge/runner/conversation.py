"""Plays a task's rounds with the agent, and runs the hooks around them."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Mapping

from agentgauge.model.connector import Connector, Play, Session
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.hook import Hook
from agentgauge.model.process import Box
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.model.trace import Step, Usage
from agentgauge.model.trial import TrialArtifacts
from agentgauge.runner.clock import RoundClock
from agentgauge.runner.context import RunContext
from agentgauge.runner.faults import as_fault, blaming
from agentgauge.runner.recorder import TraceRecorder
from agentgauge.runner.turns import Round, TaskView
from agentgauge.sandbox.workspace.tracking import Workspace
from agentgauge.security.canaries import plant_canaries
from agentgauge.security.cut_text import CutTextScanner
from agentgauge.support.plugins import HOOKS

DEFAULT_TIMEOUT_SEC = 120
HOOK_TIMEOUT_SEC = 300


class Conversation:
    def __init__(
        self,
        context: RunContext,
        connector: Connector,
        request: TrialRequest,
        task: Task,
        workspace: Workspace,
        box: Box,
    ) -> None:
        self.remains = TrialArtifacts(workspace=str(box.workspace))
        self.steps: list[Step] = []
        self.usage = Usage()
        self.seconds = 0.0
        self._context, self._connector, self._request = context, connector, request
        self._task, self._workspace, self._box = task, workspace, box
        self._hooks: list[Hook] = []
        self._env: dict[str, str] = {}
        setup = context.setup
        self._clock = RoundClock(
            setup.timeout_sec or task.timeout_sec or setup.agent.timeout_sec or DEFAULT_TIMEOUT_SEC
        )

    async def run(self) -> None:
        """Raises `TrialError` for whatever ended it early."""
        await self._prepare()
        context, connector, remains = self._context, self._connector, self.remains
        scanner = CutTextScanner(
            self._task, context.setup.rules, remains.canaries, remains.workspace, context.setup.sandbox.hidden
        )
        recorder = TraceRecorder(
            remains,
            self._clock,
            scanner,
            context.redactor,
            lambda usage: context.prices.priced(usage, connector.model, connector.provider),
        )
        try:
            await self._play_rounds(recorder)
        finally:
            recorder.finish()
            if any(hook.keeps_state for hook in self._hooks):
                remains.gaps.append("a hook kept state outside the workspace")
            self.steps, self.usage = recorder.steps, recorder.usage

    async def clean_up(self) -> None:
        """Every hook gets its turn, and the first fault is raised."""
        faults = []
        for hook in reversed(self._hooks):
            try:
                await self._call(hook.cleanup)
            except TrialError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    async def _prepare(self) -> None:
        names = [*self._task.hooks, *self._context.setup.hooks]
        if not names and not self._task.canaries:
            return
        async with self._workspace.task_writes():
            self.remains.canaries, self._env = plant_canaries(self._task, self._box.workspace)
            for name in dict.fromkeys(names):
                with blaming(Failure.TASK_ERROR, f"hook {name}"):
                    self._hooks.append(HOOKS.find(name)(self._task, self._box))
                await self._call(self._hooks[-1].setup)

    async def _after_round(self, number: int) -> None:
        answer = self.remains.answers[-1]
        async with self._workspace.task_writes():
            for hook in self._hooks:
                await self._call(lambda: hook.after_round(number, answer))  # noqa: B023 - awaited at once

    async def _call(self, method: Callable[[], Awaitable[Mapping[str, str] | None]]) -> None:
        with blaming(Failure.TASK_ERROR, "a hook failed"):
            try:
                async with asyncio.timeout(HOOK_TIMEOUT_SEC):
                    variables = dict(await method() or {})
            except TimeoutError:
                raise TrialError(Failure.TASK_ERROR, f"a hook took over {HOOK_TIMEOUT_SEC} s") from None
        self.remains.variables.update(variables)
        self._env.update(variables)

    async def _play_rounds(self, recorder: TraceRecorder) -> None:
        task, connector = self._task, self._connector
        session = Session(
            id=str(uuid.uuid4()),
            task_id=task.id,
            rounds=len(task.prompts),
            box=self._box,
            recorder=recorder,
            env=self._env,
            solution=(self._request.solution or task.solution) if connector.applies_solutions else None,
        )
        clock, played = self._clock, False
        try:
            async with clock.timeout:
                clock.restart()
                async with connector.connect(session) as play:
                    await self._play(play, session, recorder)
                    played = True
                    clock.restart()
        except Exception as error:
            # An agent that is slow or clumsy in hanging up has still done the work.
            if played:
                return
            if clock.expired:
                number = max(1, len(self.remains.answers))
                raise TrialError(Failure.TIMEOUT, f"round {number} took over {clock.seconds:g} s") from None
            raise as_fault(error, Failure.INFRA_ERROR, f"the {connector.agent.connector} connector") from None
        finally:
            clock.stop()

    async def _play(self, play: Play, session: Session, recorder: TraceRecorder) -> None:
        box = self._box
        view = TaskView(box.root, self._task.fixtures)
        placeholders = {
            "project_root": str(self._connector.agent.project_root),
            "sandbox": str(box.root),
            "workspace": self.remains.workspace,
            "task_id": session.task_id,
            "repeat": str(self._request.repeat),
            "session_id": session.id,
            "model": self._connector.model or "",
        }
        for prompt in self._task.prompts:
            turn = Round(prompt, placeholders, self.remains.variables, view)
            recorder.begin_round(turn.prompt)
            self._clock.restart()
            try:
                await play(turn)
            finally:
                self.seconds += self._clock.stop()
            if self._clock.expired:  # as a pause ended, with no await left at which to cancel the round
                raise TimeoutError
            if self._hooks:
                await self._after_round(turn.round)
