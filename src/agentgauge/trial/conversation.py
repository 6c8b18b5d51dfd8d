"""Plays a task's rounds with the agent, between the start and the stop of the trial's services."""

import asyncio
import socket
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from agentgauge.connectors.opening import opening_messages, preamble
from agentgauge.model.budget import TrialBudget
from agentgauge.model.connector import Connector, Play, Session
from agentgauge.model.errors import TrialError, as_fault
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box
from agentgauge.model.reason import Reason
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.score import Spending
from agentgauge.model.task import Task
from agentgauge.model.trace import Usage
from agentgauge.model.trial import CancelledTrial, TrialArtifacts
from agentgauge.sandbox.workspace.tracking import Workspace
from agentgauge.security.cut_text import CutTextScanner
from agentgauge.security.inspection import Inspection
from agentgauge.trial.clock import RoundClock
from agentgauge.trial.context import RunContext
from agentgauge.trial.recorder import TraceRecorder
from agentgauge.trial.recording import Taping
from agentgauge.trial.services import AgentLink, Canaries, Hooks, Service, TrialScope
from agentgauge.trial.turns import PromptList, Round, Speaker, TaskView, stand_in_for_user

if TYPE_CHECKING:
    from agentgauge.trial.tools.service import TrialTools

DEFAULT_TIMEOUT_SEC = 120


class Conversation:
    """The agent's part of one trial."""

    def __init__(
        self,
        context: RunContext,
        connector: Connector,
        request: TrialRequest,
        task: Task,
        workspace: Workspace,
        box: Box,
    ) -> None:
        setup = context.setup
        self.seconds = 0.0
        self.remains = remains = TrialArtifacts(workspace=str(box.workspace))
        self._context, self._connector = context, connector
        self.user_usage = Usage()
        self._budget = TrialBudget(request.budget, (task.id, request.repeat))
        self._services: list[Service] = []
        self._clock = RoundClock(
            setup.timeout_sec or task.timeout_sec or setup.agent.timeout_sec or DEFAULT_TIMEOUT_SEC
        )
        inspection = Inspection(task, setup.rules, remains.canaries, remains.workspace, setup.sandbox.hidden)
        self.recorder = TraceRecorder(
            remains,
            self._clock,
            CutTextScanner(inspection),
            context.redactor.for_task(task.checks, remains.canaries),
            lambda usage: context.prices.priced(usage, connector.model, connector.provider),
        )
        placeholders = {
            "project_root": str(connector.agent.project_root),
            "sandbox": str(box.root),
            "workspace": remains.workspace,
            "task_id": task.id,
            "repeat": str(request.repeat),
            "session_id": str(uuid.uuid4()),
            "model": connector.model or "",
        }
        self.taping = Taping(context, request, task, box, self._clock, placeholders, remains)
        self._asked = [task.system_prompt]  # the task's own words, in which nothing is planted
        injector = None
        if setup.injections:
            from agentgauge.llm.injection import TrialInjector

            injector = TrialInjector(setup.injections, task.id, request.repeat, self._asked, remains)
        self._scope = TrialScope(
            task,
            workspace,
            box,
            remains,
            self.recorder,
            self._clock,
            request,
            placeholders,
            self.taping.tape,
            AgentLink(None if connector.is_remote else box),
            injector,
        )
        self.server = None
        if context.servers:
            from agentgauge.trial.servers.service import ServerService

            self.server = ServerService(self._scope, context, context.servers)
        self.proxy = None
        if setup.agent.http is not None or (task.machine and task.machine.allowed_hosts):
            from agentgauge.trial.proxy_service import ProxyService

            self.proxy = ProxyService(self._scope, context, self.taping.secrets)
        solution = (request.solution or task.solution) if connector.applies_solutions else None
        self._speaker = self._speaker_of(task, solution)
        self._tools = self._tools_of(task)
        is_reference = connector.applies_solutions and not request.solution
        self._session = Session(
            id=placeholders["session_id"],
            task_id=task.id,
            rounds=self._speaker.max_rounds,
            box=box,
            recorder=self.recorder,
            env=self._scope.env,
            tape=self.taping.tape,
            budget=self._budget,
            injector=None if context.gateway else injector,
            placeholders=placeholders,
            solution=solution,
            reference_answer=task.reference_answer if connector.applies_solutions else None,
            reference_actions=task.reference_actions if is_reference else (),
            tools=self._tools if task.tools else None,
            system_prompt=task.system_prompt,
            history=task.history,
            has_user=task.user is not None,
            uses_workspace=task.uses_workspace,
            attachments=task.attached_files,
        )

    def _speaker_of(self, task: Task, solution: Path | None) -> Speaker:
        if task.user is None:
            return PromptList(task.prompts)
        if (client := self._context.user_client) is None:
            return stand_in_for_user(task, solution)
        from agentgauge.trial.simulated_user import SimulatedUser  # its HTTP client is slow to import

        def charge(usage: Usage) -> None:
            self.user_usage += self._context.prices.priced(usage, client.model)

        return SimulatedUser(self._scope, task.user, client, self._context.redactor, charge)

    def _tools_of(self, task: Task) -> "TrialTools | None":
        """An agent that is set up to look for tools finds a server on every task, if only an empty one."""
        is_named = "tools_url" in self._context.placeholders
        if not (task.tools or is_named):
            return None
        from agentgauge.trial.tools.service import TrialTools

        is_named = is_named or any("{tools_url}" in prompt.text for prompt in task.prompts)
        served = is_named or not self._connector.takes("tools")
        return TrialTools(self._scope, self._context.tool_hosts, served=served)

    def _needed_services(self) -> list[Service]:
        """In the order in which they start."""
        scope, context = self._scope, self._context
        services: list[Service] = []
        if context.gateway:
            from agentgauge.trial.gateway_service import GatewayService  # aiohttp is slow to import

            services.append(GatewayService(scope, context.gateway, context.prices))
        if self._tools:  # after the gateway, whose steps report its calls too
            services.append(self._tools)
        if self.proxy:
            services.append(self.proxy)
        preparing: list[Service] = [Canaries(scope)] if scope.task.canaries else []
        if hooks := [*scope.task.hooks, *context.setup.hooks]:
            preparing.append(Hooks(scope, hooks))
        # Their variables decide which copy of a server the trial gets, and the copy decides the others' keys.
        return [*preparing, self.server, *services] if self.server else [*services, *preparing]

    async def run(self) -> None:
        """Raises `TrialError` for whatever ended it early."""
        for service in self._needed_services():
            self._services.append(service)
            await service.start()
        fault = None
        try:
            await self._connect_and_play()
        except TrialError as error:
            fault = error
        if self.recorder.usage.cost_usd is None:
            self.remains.paid_usd = self._budget.paid_usd
        for service in self._services:
            fault = await service.after_conversation(fault)
        if self.server:
            fault = self.server.after_trace(fault)
        self.recorder.finish()
        if fault := self.taping.fault or fault:
            raise fault

    async def spent_until_cancelled(self) -> CancelledTrial | None:
        """None where no model was asked."""
        for service in self._services:
            await service.cancelled()
        usage = Spending(agent=self.recorder.usage, user=self.user_usage)
        exchanges = self.taping.tape.recording.exchanges
        open_requests = sum(each.reply is None and each.asker != "tool" for each in exchanges)
        if not (open_requests or usage.agent.tokens or usage.user.tokens or usage.known_cost_usd):
            return None
        saved_usd = sum(self.taping.saved_usd(usage, self._connector.provider).values())
        return CancelledTrial(usage=usage, saved_usd=saved_usd, open_requests=open_requests)

    def notes(self, *, failed: bool) -> list[str]:
        """What the user should know of the trial's set-up, whatever its verdict."""
        notes = list(self.proxy.notes(failed=failed)) if self.proxy else []
        if self._scope.task.mocks and not (self.proxy or self._connector.scripted):
            notes.append(Reason("the task's http.yaml went unused, since the agent's entry has no `http`"))
        if names := self._tools and self._tools.bypassed():
            tools = ", ".join(names)
            notes.append(Reason("the task's tools went unused: the agent ran its own {tools}", tools=tools))
        return notes

    async def stop_services(self) -> TrialError | None:
        """Stop every service that was started, and return the first fault."""
        first = None
        for service in reversed(self._services):
            try:
                await service.stop()
            except TrialError as fault:
                first = first or fault
        return first

    async def _connect_and_play(self) -> None:
        clock, played = self._clock, False
        try:
            async with clock.timeout:
                clock.restart()
                async with self._connector.connect(self._session) as play:
                    clock.stop()
                    await self._play_rounds(play)
                    played = True
                    clock.restart()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A connector may let out the cancellation of a task of its own, which is no interrupt of the run.
            if (
                isinstance(error, asyncio.CancelledError)
                and (task := asyncio.current_task())
                and task.cancelling()
            ):
                raise
            # An agent that is slow or clumsy in hanging up has still done the work.
            if not played:
                raise self._fault(error) from None
        finally:
            clock.stop()

    def _fault(self, error: BaseException) -> TrialError:
        rounds = len(self.remains.answers)
        if self._clock.aborted_by:
            return self._clock.aborted_by
        if self._clock.expired:
            return TrialError(
                Failure.TIMEOUT,
                Reason(
                    "round {value} took over {seconds} s",
                    value=max(1, rounds),
                    seconds=f"{self._clock.seconds:g}",
                ),
            )
        # Once the agent has its prompt, whatever a connector did not foresee may follow from the reply.
        unreachable = (
            isinstance(error, ConnectionRefusedError | socket.gaierror) and not self.remains.has_trace
        )
        failure = Failure.AGENT_ERROR if rounds and not unreachable else Failure.INFRA_ERROR
        return as_fault(error, failure, Reason("the {name} connector", name=self._connector.agent.connector))

    async def _play_rounds(self, play: Play) -> None:
        scope, task, answers = self._scope, self._scope.task, self.remains.answers
        view = TaskView(scope.box.root, task.fixtures)
        prompts: list[str] = []
        messages = opening_messages(task.system_prompt, task.history)
        self.recorder.open_with(task.system_prompt, task.history)
        while prompt := await self._speaker.next_prompt(prompts, answers):
            for service in self._services:
                await service.before_round()
            turn = Round(
                prompt,
                scope.placeholders,
                self.remains.variables,
                view,
                literal=task.literal_prompts or len(prompts) >= len(task.prompts),
                preamble="" if prompts else self._preamble(),
                system_prompt=task.system_prompt,
                messages=messages,
            )
            prompts.append(turn.text)
            self._asked.append(turn.text)
            self.recorder.begin_round(turn.text, turn.prompt)
            self._clock.restart()
            try:
                await play(turn)
            finally:
                self.seconds += self._clock.stop()
            if self._clock.expired:  # as a pause ended, with no await left at which to cancel the round
                raise TimeoutError
            for service in self._services:
                await service.after_round(turn.round)
            if task.user or task.history:
                self.recorder.keep_answer()
            if self._tools and self._tools.ended:
                return
            messages += [
                {"role": "user", "content": turn.text},
                {"role": "assistant", "content": answers[-1]},
            ]

    def _preamble(self) -> str:
        """What the agent would not get otherwise of the task's system prompt and earlier turns."""
        task, takes, named = self._scope.task, self._connector.takes, self._context.placeholders
        if "messages" in named:
            return ""
        has_system_prompt = takes("system_prompt") or "system_prompt" in named
        return preamble(
            "" if has_system_prompt else task.system_prompt, () if takes("history") else task.history
        )
