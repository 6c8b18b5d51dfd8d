"""A pool of the processes that run tasks' tools. Each has its own sandbox, and serves one trial at a time."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentgauge.model.errors import InvalidFileError, TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box, Sandbox
from agentgauge.model.reason import Reason
from agentgauge.model.task import Task
from agentgauge.model.tools import Action, StateChange, ToolResult, Toolset
from agentgauge.sandbox.rpc import RpcClient, RpcError
from agentgauge.sandbox.workspace.removal import remove_trees
from agentgauge.support.documents import read_text
from agentgauge.support.loose_json import storable
from agentgauge.support.output import encodable, nearest

if TYPE_CHECKING:
    from agentgauge.trial.tools.server import ToolServer

TIMEOUT_SEC = 120  # for all but the agent's own calls, which run on the round's clock
_SPARE_HOSTS = 4  # idle hosts of other tool sets that are kept
_SANDBOXED = "agentgauge.trial.tools.sandboxed"


def _key(task: Task) -> Hashable:
    """Tasks with the same key can share a process."""
    assert task.tools
    return task.tools.script, task.image, task.dockerfile


class ToolHost:
    """One process. After any error, and after a cancelled request, it must be closed."""

    definitions: list[dict[str, Any]]
    _rpc: RpcClient

    def __init__(self, box: Box, key: Hashable) -> None:
        self.key = key
        self.loaded: tuple[Path | None] | None = None
        self._box = box

    async def start(self, tools: Toolset) -> None:
        adapter = tools.adapter or f"{_SANDBOXED}.functions"
        self._rpc = await RpcClient.start(
            self._box, f"{_SANDBOXED}.host", tools.script, tools.read, [adapter]
        )
        reply = await self._rpc.call("definitions", adapter=adapter, names=tools.names)
        self.definitions = reply["definitions"]

    async def load(self, state: Path | None) -> None:
        if self.loaded != (state,):
            await self._rpc.call("load", text=state and await asyncio.to_thread(read_text, state))
            self.loaded = (state,)

    async def first_state(self) -> Any:
        return (await self._rpc.call("state"))["state"]

    async def begin(self, task_id: str) -> None:
        await self._rpc.call("begin", task_id=task_id)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        if name not in (names := [definition["name"] for definition in self.definitions]):
            return ToolResult(f"Error: there is no tool {name!r}; {nearest(name, names)}", is_error=True)
        reply = await self._rpc.call("call", name=name, arguments=arguments)
        return ToolResult(encodable(reply["text"]), reply["is_error"])

    async def end(self) -> list[StateChange]:
        return [StateChange(**storable(change)) for change in (await self._rpc.call("end"))["changes"]]

    async def close(self) -> None:
        await self._box.close()
        await remove_trees(self._box.root)


@contextlib.asynccontextmanager
async def _as_task_error() -> AsyncIterator[None]:
    """Turns a failure or timeout into a `task_error`, for work that the agent has no part in."""
    try:
        async with asyncio.timeout(TIMEOUT_SEC):
            yield
    except (RpcError, InvalidFileError, TimeoutError) as error:
        cause = str(error) or Reason("it took over {seconds} s", seconds=TIMEOUT_SEC)
        raise TrialError(
            Failure.TASK_ERROR, Reason("the task's tools failed: {cause}", cause=cause)
        ) from None


class _Memo:
    """An LRU cache of asynchronous results."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: dict[Hashable, Any] = {}

    async def get(self, key: Hashable, find: Callable[[], Awaitable[Any]]) -> Any:
        result = self._results[key] = self._results.pop(key) if key in self._results else await find()
        if len(self._results) > self._size:
            del self._results[next(iter(self._results))]
        return result


class ToolHosts:
    """The hosts of a run on one machine. There are about as many as trials at once."""

    def __init__(self, sandbox: Sandbox, folder: Path) -> None:
        self._sandbox, self._folder = sandbox, folder
        self._server: ToolServer | None = None
        self._starting = asyncio.Lock()
        self._idle: list[ToolHost] = []
        self._open: set[ToolHost] = set()
        self.first_states, self.outcomes = _Memo(size=4), _Memo(size=1024)

    async def lease(self, task: Task, *, begin: bool = True) -> ToolHost:
        """A host with the task's first state. Give it to `release` or to `discard`."""
        assert task.tools
        fitting = [host for host in self._idle if host.key == _key(task)]
        if is_warm := bool(fitting):
            host = max(fitting, key=lambda host: host.loaded == (task.tools and task.tools.state,))
            self._idle.remove(host)
        else:
            host = await self._new(task)
        try:
            async with _as_task_error():
                if not is_warm:
                    await host.start(task.tools)
                await host.load(task.tools.state)
                if begin:
                    await host.begin(task.id)
        except BaseException as error:
            await self.discard(host)
            if not (is_warm and isinstance(error, TrialError)):
                raise
            return await self.lease(task, begin=begin)  # it died while idle, so this task is not to blame
        return host

    async def _new(self, task: Task) -> ToolHost:
        while len(self._idle) > _SPARE_HOSTS:
            await self.discard(self._idle.pop(0))
        self._folder.mkdir(parents=True, exist_ok=True)
        root = Path(tempfile.mkdtemp(prefix="tools.", dir=self._folder))
        (root / "workspace").mkdir()
        host = ToolHost(await self._sandbox.open(root, task), _key(task))
        self._open.add(host)
        return host

    def release(self, host: ToolHost) -> None:
        self._idle.append(host)

    async def discard(self, host: ToolHost) -> None:
        await host.close()
        self._open.discard(host)

    async def ask(self, task: Task, work: Callable[[ToolHost], Awaitable[Any]]) -> Any:
        host = await self.lease(task, begin=False)
        try:
            async with _as_task_error():
                answer = await work(host)
        except BaseException:
            await self.discard(host)
            raise
        self.release(host)
        return answer

    def states(self, task: Task) -> "TaskStates":
        return TaskStates(self, task)

    async def server(self) -> "ToolServer":
        """The server that gives trials' tools an address, which starts when first needed."""
        from agentgauge.trial.tools.server import ToolServer  # aiohttp is slow to import

        async with self._starting:
            if self._server is None:
                server = ToolServer()
                await server.start()
                self._server = server
        return self._server

    async def close(self) -> None:
        if self._server:
            await self._server.close()
        await asyncio.gather(*map(self.discard, list(self._open)))


@dataclass(frozen=True, slots=True)
class TaskStates:
    """The `StateSource` of one task."""

    hosts: ToolHosts
    task: Task

    async def first_state(self) -> Any:
        hosts, task = self.hosts, self.task
        return await hosts.first_states.get(task.tools, lambda: hosts.ask(task, ToolHost.first_state))

    async def changes_after(self, actions: Sequence[Action], *, afresh: bool = False) -> list[StateChange]:
        task = self.task

        async def play(host: ToolHost) -> list[StateChange]:
            await host.begin(task.id)
            for action in actions:
                result = await host.call(action.tool, action.input)
                # Otherwise a typo in the actions would make doing nothing the right answer.
                if result.is_error and task.tools and not task.tools.lenient:
                    cause = Reason(
                        "the action {tool} fails: {error}", tool=action.tool, error=result.text[:500]
                    )
                    raise TrialError(Failure.TASK_ERROR, cause)
            return await host.end()

        def find() -> Awaitable[Any]:
            return self.hosts.ask(task, play)

        key = task.id, task.tools, repr(actions)
        found: list[StateChange] = await (find() if afresh else self.hosts.outcomes.get(key, find))
        return found
