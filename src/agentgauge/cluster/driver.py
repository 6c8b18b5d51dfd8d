"""Hands trials to the least busy node, and sends each node a task's files when it first needs them."""

import asyncio
import contextlib
import itertools
import logging
import os
import pickle
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from agentgauge import __version__
from agentgauge.cluster.node import Handshake, Node
from agentgauge.cluster.shipping import pack, pack_project, pack_task, pickle_portable
from agentgauge.cluster.spending import share_budget
from agentgauge.cluster.worker import cancellation
from agentgauge.model.budget import TrialName
from agentgauge.model.errors import AgentgaugeError, TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.redaction import Redactor
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.model.trial import TrialRecord
from agentgauge.support.plugins import CONNECTORS
from agentgauge.trial.records import lost, unplayed
from agentgauge.trial.setup import RunSetup

_DISCOVERY_SEC = 5  # how often to look for new nodes
_OPEN_SEC = 120
_CLOSE_SEC = 15
_MAX_CALLS = 20_000


@dataclass
class _Worker:
    actor: Any
    cpus: float
    protections: Sequence[str]
    busy: int = 0
    sent: dict[str, asyncio.Future[Any]] = field(default_factory=dict)

    async def once(self, name: str, send: Callable[[], Awaitable[Any]]) -> None:
        if name not in self.sent:
            self.sent[name] = asyncio.ensure_future(send())
        await asyncio.shield(self.sent[name])


def _connect(address: str) -> bool:
    """Whether the connection is ours to close; a Python caller may have one already."""
    if ray.is_initialized():
        return False
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, RayError) as error:
        raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from None
    return True


class RayExecutor:
    def __init__(self, setup: RunSetup, run_id: str) -> None:
        connector = CONNECTORS.find(setup.agent.connector)(setup.agent)
        # A node searches the files that it is sent, which lie under other paths.
        self._setup = replace(setup, sandbox=replace(setup.sandbox, own_files=None, originals=(), cache=None))
        self._run_id = run_id
        self._redactor = Redactor(setup.secrets)
        self._identity, self._is_free = connector.identity(), connector.scripted
        names = {
            *connector.variable_names(),
            *(model.api_key_env for model in (setup.judge, setup.user) if model),
        }
        keys = set(connector.secrets()) - {""}
        self._variables = {
            name: value for name, value in os.environ.items() if name in names or value.strip() in keys
        }
        self._workers: dict[str, _Worker] = {}
        self._places: dict[Path, str] = {}
        self._tasks: dict[int, tuple[str, object]] = {}
        self._numbers = itertools.count()
        self._discovering = asyncio.Lock()
        self._discovered_at = 0.0
        self._owns_connection = False
        self._running: set[TrialName] = set()
        self._sharing: asyncio.Task[None] | None = None
        self._project: Any = None
        self.protections: Sequence[str] = ()

    @classmethod
    async def open(cls, address: str, setup: RunSetup, run_id: str) -> Self:
        executor = cls(setup, run_id)
        project = await asyncio.to_thread(pack_project, setup)
        executor._owns_connection = await asyncio.to_thread(_connect, address)
        try:
            executor._project = ray.put(project)
            if refusals := await executor._discover_nodes():
                raise UsageError(refusals[0])
            if not executor._workers:
                raise UsageError(f"the Ray cluster at {address} has no node with a CPU")
        except BaseException:
            await executor.close()
            raise
        first, *others = (worker.protections for worker in executor._workers.values())
        executor.protections = [code for code in first if all(code in other for other in others)]
        return executor

    async def _discover_nodes(self) -> list[str]:
        """Put an actor on each node that has none. Returns why any node cannot take part."""
        self._discovered_at = time.monotonic()
        nodes = await asyncio.to_thread(ray.nodes)
        new = [
            node
            for node in nodes
            if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] not in self._workers
        ]
        refusals = await asyncio.gather(*map(self._start_actor, new))
        return [
            f"node {node['NodeManagerAddress']}: {why}"
            for node, why in zip(new, refusals, strict=True)
            if why
        ]

    async def _start_actor(self, node: dict[str, Any]) -> str | None:
        placement = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        remote: Any = ray.remote(Node)
        actor = remote.options(num_cpus=0, max_concurrency=_MAX_CALLS, scheduling_strategy=placement).remote()
        try:
            async with asyncio.timeout(_OPEN_SEC):
                handshake = await actor.open.remote(
                    pickle.dumps(self._setup), self._run_id, self._variables, self._project
                )
        except (RayError, TimeoutError) as error:
            handshake = Handshake(
                refusal=f"agentgauge {__version__} did not start; is it installed there? {_last_line(error)}"
            )
        if refusal := self._refusal(handshake):
            await _stop_actor(actor)
            return refusal
        self._workers[node["NodeID"]] = _Worker(actor, node["Resources"]["CPU"], handshake.protections)
        return None

    def _refusal(self, handshake: Handshake) -> str | None:
        if handshake.version != __version__:
            return f"it has agentgauge {handshake.version}, and the driver {__version__}"
        if not handshake.refusal and handshake.identity != self._identity:
            return "its own environment points the agent at another endpoint"
        if not handshake.refusal and not set(handshake.protections).issuperset(self.protections):
            return "its sandbox is weaker than the one that the run states"
        return handshake.refusal

    async def _least_busy(self) -> tuple[str, _Worker]:
        due = time.monotonic() - self._discovered_at > _DISCOVERY_SEC and not self._discovering.locked()
        if due or not self._workers:
            async with self._discovering:
                await self._discover_nodes()
        if not self._workers:
            raise TrialError(Failure.INFRA_ERROR, Reason("the Ray cluster has no node left"), stops_run=True)
        return min(self._workers.items(), key=lambda item: item[1].busy / item[1].cpus)

    async def run(self, request: TrialRequest) -> TrialRecord:
        try:
            node, worker = await self._least_busy()
        except TrialError as fault:
            return unplayed(request, fault, self._redactor)
        worker.busy += 1
        self._running.add(name := (request.task.id, request.repeat))
        if request.budget and not self._sharing:
            self._sharing = asyncio.create_task(share_budget(request.budget, self._actors, self._running))
        try:
            record: TrialRecord = pickle.loads(await self._run_on(worker, request))
            return record
        except (RayError, OSError, AgentgaugeError) as error:
            if self._workers.get(node) is worker and isinstance(error, RayError):
                del self._workers[node]
                ray.kill(worker.actor)
            cause = self._redactor.text(Reason("a Ray worker was lost: {error}", error=_last_line(error)))
            return lost(request, cause, self._redactor, is_free=self._is_free)
        finally:
            worker.busy -= 1
            self._running.discard(name)

    def _actors(self) -> list[Any]:
        return [worker.actor for worker in self._workers.values()]

    async def _run_on(self, worker: _Worker, request: TrialRequest) -> bytes:
        task = request.task
        # By identity, since an audit runs altered copies of a task under its id.
        name, _ = self._tasks.setdefault(id(task), (f"task-{len(self._tasks)}", task))

        async def send_task() -> None:
            has_folder = isinstance(task, Task) and task.row is None
            places = {task.folder: await self._send(worker, task.folder, pack_task)} if has_folder else {}
            if isinstance(task, Task) and task.fixtures and (task.tree or not has_folder):
                places[task.fixtures] = await self._send(worker, task.fixtures)
            if isinstance(task, Task) and task.tools:
                places |= {folder: await self._send(worker, folder) for folder in task.tools.read}
                if (state := task.tools.state) and not any(map(state.is_relative_to, places)):
                    places[state.parent] = await self._send(worker, state.parent)
            await worker.actor.add_task.remote(name, pickle_portable(task, places))

        await worker.once(name, send_task)
        solution = await self._send(worker, request.solution) if request.solution else None
        fields = {
            "repeat": request.repeat,
            "attempt": request.attempt,
            "extra": request.extra,
            "replay": request.replay,
            "budget": request.budget and replace(request.budget, running={}) if self._sharing else None,
        }
        number = next(self._numbers)
        ended = asyncio.ensure_future(worker.actor.run.remote(number, name, solution, fields))
        try:
            record: bytes = await asyncio.shield(ended)
        except asyncio.CancelledError:
            with contextlib.suppress(RayError, TimeoutError):
                worker.actor.cancel.remote(number)
                raise cancellation(pickle.loads(await asyncio.wait_for(ended, _CLOSE_SEC))) from None
            raise
        return record

    async def _send(self, worker: _Worker, folder: Path, packer: Callable[[Path], bytes] = pack) -> str:
        place = self._places.setdefault(folder, f"tasks/{len(self._places)}/{folder.name}")

        async def send() -> None:
            await worker.actor.receive.remote(place, await asyncio.to_thread(packer, folder))

        await worker.once(place, send)
        return place

    async def close(self) -> None:
        if self._sharing:
            self._sharing.cancel()
        await asyncio.gather(*map(_stop_actor, self._actors()))
        self._workers.clear()
        if self._owns_connection:
            await asyncio.to_thread(ray.shutdown)


async def _stop_actor(actor: Any) -> None:
    with contextlib.suppress(RayError, TimeoutError):
        async with asyncio.timeout(_CLOSE_SEC):
            await actor.close.remote()
    ray.kill(actor)


def _last_line(error: Exception) -> str:
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[-1]}"
