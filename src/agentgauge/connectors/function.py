"""An agent that is a Python function. It runs in agentgauge's own process, and is not confined."""

import asyncio
import contextlib
import inspect
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import field_serializer

from agentgauge.model.base import Written
from agentgauge.model.connector import Connector, Play, Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Finished
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind


@dataclass(frozen=True)
class AgentCall:
    """One round, as a function agent is given it."""

    prompt: str
    workspace: Path
    task_id: str
    round: int
    session_id: str
    env: dict[str, str]  # from hooks and canaries
    memory: dict[str, Any]  # the agent's own, kept from round to round of one trial
    steps: list[Step] = field(default_factory=list, repr=False)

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
    Params = FunctionParams

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        yield partial(self._play, session, {})

    async def _play(self, session: Session, memory: dict[str, Any], turn: Turn) -> None:
        call = AgentCall(
            turn.prompt,
            session.box.workspace,
            session.task_id,
            turn.round,
            session.id,
            dict(session.env),
            memory,
        )
        function = self.agent.params.function
        try:
            answer = (
                function(call)
                if inspect.iscoroutinefunction(function)
                else await _in_own_thread(function, call)
            )
            if inspect.isawaitable(answer):
                answer = await answer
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
        if answer is not None and call.steps:
            session.recorder.emit(Step(kind=StepKind.OUTPUT, content=str(answer)))
        elif answer is not None:
            session.recorder.process_ended(Finished(0, str(answer), ""))


def _in_own_thread(function: Callable[[AgentCall], Any], call: AgentCall) -> Awaitable[Any]:
    """Not a pool's: a thread cannot be stopped, and a hung one must hold up neither trials nor the exit."""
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
