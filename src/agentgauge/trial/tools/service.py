"""A task's tools during one trial."""

import asyncio
import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

from agentgauge.model.errors import RaisedOnOutput, TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.tools import ToolResult
from agentgauge.model.trace import MAX_STEPS, MAX_TRACE_CHARS, Step, StepKind, trace_too_long
from agentgauge.sandbox.rpc import RpcError
from agentgauge.trial.services import Service, TrialScope
from agentgauge.trial.tools.hosts import TIMEOUT_SEC, ToolHost, ToolHosts
from agentgauge.trial.tools.merging import CALL_PREFIX, Received, with_received

URL_VARIABLE = "AGENTGAUGE_TOOLS_URL"
_ENDED = ToolResult("Error: the conversation has ended", is_error=True)


class TrialTools(Service):
    """The `TaskTools` of a trial. Calls run one at a time, and are recorded out of the agent's reach."""

    def __init__(self, scope: TrialScope, hosts: ToolHosts, *, served: bool) -> None:
        super().__init__(scope)
        self.definitions: Sequence[dict[str, Any]] = ()
        self.ended = False
        self._hosts, self._served = hosts, served
        self._host: ToolHost | None = None
        self._serving = contextlib.ExitStack()
        self._lock = asyncio.Lock()
        self._running: set[asyncio.Task[ToolResult]] = set()
        self._calls = self._errors = self._answers = self._chars = 0
        self._received: list[Received] = []
        self._fault: TrialError | None = None

    async def start(self) -> None:
        scope = self.scope
        if scope.task.tools:
            self._host = await self._hosts.lease(scope.task)
            self.definitions = self._host.definitions
        if self._served:
            from agentgauge.gateway.environment import without_proxy  # few trials need an address

            server = await self._hosts.server()
            url = await scope.link.reach(
                self._serving.enter_context(server.serving(self, scope.link.tools_token))
            )
            scope.placeholders["tools_url"] = scope.env[URL_VARIABLE] = url
            scope.env.update(without_proxy())

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        # A separate task, so that cancelling the caller does not leave a request half done.
        running = asyncio.create_task(self._call_locked(name, dict(arguments)))
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        return await asyncio.shield(running)

    async def _call_locked(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        async with self._lock:
            if self.ended or self._host is None:
                return _ENDED if self.ended else ToolResult("Error: this task has no tools", is_error=True)
            try:
                return await self._call(self._host, name, arguments)
            except RpcError as error:
                self._fail(
                    RaisedOnOutput(Reason("the tool {tool} failed: {cause}", tool=name, cause=error), name)
                )
                await self._discard()
            return _ENDED

    async def _call(self, host: ToolHost, name: str, arguments: dict[str, Any]) -> ToolResult:
        tools = self.scope.task.tools
        assert tools
        self._calls += 1
        names: dict[str, Any] = {
            "tool": name,
            "call_id": f"{CALL_PREFIX}{self._calls}",
            "task_call": self._calls,
        }
        call, answer = Step(kind=StepKind.TOOL_CALL, input=arguments, time=time.time(), **names), None
        try:
            result = await host.call(name, arguments)
            error = result.is_error or None
            answer = Step(
                kind=StepKind.TOOL_RESULT, content=result.text, error=error, time=time.time(), **names
            )
        finally:
            self._received.append((call, answer))
        self._chars += len(result.text) + len(str(arguments))
        self._errors += result.is_error
        if name in tools.final:
            self.ended, self.scope.remains.ended_by = True, "tool"
        elif tools.max_errors and self._errors >= tools.max_errors:
            self._fail(TrialError(Failure.LIMIT, Reason("{n} calls of tools failed", n=self._errors)))
        elif 2 * self._calls > MAX_STEPS or self._chars > MAX_TRACE_CHARS:
            self._fail(trace_too_long())
        elif fault := self._out_of_steps():
            self._fail(fault)
        return result

    def _fail(self, fault: TrialError) -> None:
        """End the conversation. The error is raised after the round, since the caller may be the agent."""
        self._fault, self.ended = self._fault or fault, True

    def _out_of_steps(self) -> TrialError | None:
        most = self.scope.task.tools and self.scope.task.tools.max_steps
        if not most or self._calls + self._answers < most:
            return None
        return TrialError(Failure.LIMIT, Reason("the conversation did not end within {n} steps", n=most))

    async def before_round(self) -> None:
        if fault := self._out_of_steps():
            raise fault

    async def after_round(self, number: int) -> None:
        self._answers = number
        self._record()
        if self._fault:
            raise self._fault

    def bypassed(self) -> list[str]:
        """The task's tools that the trace shows calls of, where the task's own received none."""
        names = self.scope.task.tools.names if self.scope.task.tools and not self._calls else ()
        calls = (step for step in self.scope.recorder.steps if step.kind is StepKind.TOOL_CALL)
        return sorted(
            {step.tool for step in calls if step.tool and not step.proxy_action}.intersection(names)
        )

    def _record(self) -> None:
        received, self._received = self._received, []
        if received and self.scope.remains.answers:
            self.scope.recorder.rewrite_round(lambda steps: with_received(steps, received))

    async def after_conversation(self, fault: TrialError | None) -> TrialError | None:
        """Store the state's changes. An error of the tools came first, so it outranks `fault`."""
        self.ended = True
        self._serving.close()
        try:
            # A call that is still running may be what the agent ran out of time in.
            if not (fault and self._running):
                await self._keep_state()
            await self.stop()
            self._record()
        except TrialError as error:
            fault = fault or error
        return self._fault or fault

    async def _keep_state(self) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_SEC), self._lock:
                if self._host:
                    self.scope.remains.state_changes = await self._host.end()
                    self._hosts.release(self._host)
                    self._host = None
        except (RpcError, TimeoutError, ValueError) as error:
            cause = str(error) or Reason("it took over {seconds} s", seconds=TIMEOUT_SEC)
            self._fail(
                RaisedOnOutput(Reason("the final state cannot be read: {cause}", cause=cause), "tools")
            )

    async def stop(self) -> None:
        self._serving.close()
        for running in self._running:
            running.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._discard()

    async def _discard(self) -> None:
        host, self._host = self._host, None
        if host:
            await self._hosts.discard(host)
