"""An agent that is a Python function. It runs in agentgauge's own process, and is not confined."""

import asyncio
import contextlib
import copy
import inspect
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import field_serializer
from pydantic_core import to_jsonable_python

from agentgauge.connectors.opening import opening_messages
from agentgauge.model.base import Written
from agentgauge.model.connector import Connector, Fingerprint, Play, Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Finished, SandboxSettings
from agentgauge.model.reason import Reason
from agentgauge.model.settings import Agent
from agentgauge.model.tools import TaskTools
from agentgauge.model.trace import Step, StepKind


class ToolText(str):
    """A tool's result, or its error, as a model would be shown it."""

    is_error = False

    def __await__(self) -> Generator[None, None, "ToolText"]:
        """Lets an agent that runs its own event loop await a tool's call."""
        yield from ()
        return self


class TaskTool:
    """One of the task's tools. Call it with keywords; in an async function, await the call."""

    def __init__(self, definition: dict[str, Any], tools: TaskTools) -> None:
        self.name: str = definition["name"]
        self.description: str = definition["description"]
        self.parameters: dict[str, Any] = copy.deepcopy(definition["parameters"])
        self._tools, self._loop = tools, asyncio.get_running_loop()
        self._thread = threading.current_thread()

    def __call__(self, /, **arguments: Any) -> Any:
        # Through JSON, as any other agent's arguments come.
        called = asyncio.run_coroutine_threadsafe(self._call(to_jsonable_python(arguments)), self._loop)
        return asyncio.wrap_future(called) if threading.current_thread() is self._thread else called.result()

    async def _call(self, arguments: dict[str, Any]) -> ToolText:
        result = await self._tools.call(self.name, arguments)
        text = ToolText(result.text)
        text.is_error = result.is_error
        return text


@dataclass(frozen=True)
class AgentCall:
    """One round, as a function agent is given it."""

    prompt: str
    workspace: Path
    task_id: str
    round: int
    session_id: str
    env: dict[str, str]  # from the gateway, hooks and canaries
    memory: dict[str, Any]  # the agent's own, kept from round to round of one trial
    steps: list[Step] = field(default_factory=list, repr=False)
    system_prompt: str = ""  # the task's
    messages: list[dict[str, Any]] = field(default_factory=list)  # all that was said, `prompt` last
    tools: dict[str, TaskTool] = field(default_factory=dict)

    def trace(self, kind: str, content: str = "", **fields: Any) -> None:
        """Add a step, with the fields of a trace line."""
        self.steps.append(
            Step.model_validate({"kind": kind.upper(), "content": content, "time": time.time(), **fields})
        )


AgentFunction = Callable[[AgentCall], str | Awaitable[str | None] | None]


def name_of(function: object) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


class FunctionParams(Written):
    function: Callable[..., Any]

    @field_serializer("function")
    def _by_name(self, function: object) -> str:
        return name_of(function)


class FunctionAgent(Connector):
    sends_model = False
    Params = FunctionParams

    @classmethod
    def fingerprint(cls, agent: Agent, sandbox: SandboxSettings) -> Fingerprint:
        from agentgauge.connectors.function_source import FunctionSource

        return FunctionSource(sandbox).fingerprint(agent.params.function)

    def takes(self, part: str) -> bool:
        return True

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        yield partial(self._play, session, {}, _opening(session))

    async def _play(
        self, session: Session, memory: dict[str, Any], messages: list[dict[str, Any]], turn: Turn
    ) -> None:
        messages.append({"role": "user", "content": turn.prompt})
        tools = session.tools
        call = AgentCall(
            turn.prompt,
            session.box.workspace,
            session.task_id,
            turn.round,
            session.id,
            dict(session.env),
            memory,
            system_prompt=session.system_prompt,
            messages=list(messages),
            tools={tool["name"]: TaskTool(tool, tools) for tool in tools.definitions} if tools else {},
        )
        function = self.agent.params.function
        try:
            answer = (
                function(call)
                if inspect.iscoroutinefunction(function)
                else await _in_own_thread(function, call)
            )
            if inspect.isawaitable(answer):
                answer = await (_on_agent_loop(answer) if self.gateway else answer)
        except TrialError:
            raise
        except (Exception, SystemExit) as error:
            raise TrialError(
                Failure.AGENT_ERROR,
                Reason("the function raised {name}: {error}", name=type(error).__name__, error=error),
            ) from None
        finally:
            for step in list(call.steps):
                session.recorder.emit(step)
        messages.append({"role": "assistant", "content": "" if answer is None else str(answer)})
        if answer is not None and call.steps:
            session.recorder.emit(Step(kind=StepKind.OUTPUT, content=str(answer)))
        elif answer is not None:
            session.recorder.process_ended(Finished(0, str(answer), ""))


def _opening(session: Session) -> list[dict[str, Any]]:
    """The system prompt and the earlier turns with their calls, as Chat Completions takes them."""
    messages: list[dict[str, Any]] = [*opening_messages(session.system_prompt, ())]
    if session.history:
        from agentgauge.llm.dialects import CHAT
        from agentgauge.llm.dialects.base import ModelRequest

        messages += CHAT.conversation(ModelRequest(earlier_turns=session.history))
    return messages


@cache
def _agents_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _on_agent_loop(work: Awaitable[Any]) -> Awaitable[Any]:
    """Run `work` on a separate loop: a blocking client on the gateway's loop would deadlock."""

    async def wait() -> Any:
        try:
            return await work
        except SystemExit as error:
            raise RuntimeError(repr(error)) from None

    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(wait(), _agents_loop()))


def _in_own_thread(function: Callable[[AgentCall], Any], call: AgentCall) -> Awaitable[Any]:
    """Use a daemon thread, not a pool: a hung call must block neither other trials nor the exit."""
    result: Future[Any] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(function(call))
        except (SystemExit, StopIteration) as error:
            result.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(result)
