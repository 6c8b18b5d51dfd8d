"""The actor that runs a share of the trials on one node."""

import asyncio
import os
import pickle
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from agentgauge import __version__
from agentgauge.cluster.shipping import unpack, unpickle_portable
from agentgauge.cluster.worker import Worker
from agentgauge.model.budget import Budget, TrialName
from agentgauge.model.errors import UsageError
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import BrokenTask, Task
from agentgauge.sandbox.workspace.removal import remove_trees
from agentgauge.store.liveness import WriterLock, is_live
from agentgauge.trial.setup import RunSetup

_PREFIX = "agentgauge-node-"


class Handshake(NamedTuple):
    refusal: str | None = None
    version: str = __version__
    identity: str = ""
    protections: tuple[str, ...] = ()


class Node:
    """Keys are passed to `open`, because Ray stores a constructor's arguments but not a method's."""

    def __init__(self) -> None:
        self._root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._lock = WriterLock(self._root / "node")
        self._worker: Worker | None = None
        self._budget: Budget | None = None
        self._tasks: dict[str, Task | BrokenTask] = {}

    async def open(
        self, setup: bytes, run_id: str, variables: Mapping[str, str], project: bytes
    ) -> Handshake:
        await self._clear_abandoned()
        await asyncio.to_thread(unpack, project, self._root / "project")
        os.environ.update(variables)
        try:
            self._worker = Worker(self._with_local_paths(pickle.loads(setup)), run_id)
        except UsageError as error:
            return Handshake(refusal=str(error))
        executor = self._worker.executor
        return Handshake(identity=executor.connector.identity(), protections=tuple(executor.protections))

    async def _clear_abandoned(self) -> None:
        """Remove the folders left by actors whose driver died."""
        for lock in self._root.parent.glob(f"{_PREFIX}*/node.lock"):
            if os.access(lock, os.W_OK) and not is_live(lock) and (lock.parent / "project").exists():
                await remove_trees(lock.parent)

    def _with_local_paths(self, setup: RunSetup) -> RunSetup:
        old, new = setup.sandbox.project_root, self._root / "project"

        def moved(path: str | Path) -> Path:
            return new / Path(path).relative_to(old) if Path(path).is_relative_to(old) else Path(path)

        sandbox, access = setup.sandbox, setup.sandbox.access
        grants = {"read": [str(moved(path)) for path in sandbox.confinement.read]}
        sandbox = replace(
            sandbox,
            project_root=new,
            work_dir=self._root / "work",
            # The driver's paths stay hidden too, for a node that does share its disk.
            hidden=[*sandbox.hidden, self._root / "tasks"],
            confinement=sandbox.confinement.model_copy(update=grants),
            access=replace(
                access,
                files=list(map(moved, access.files)),
                programs=[str(moved(name)) if name.startswith("/") else name for name in access.programs],
            ),
        )
        return replace(setup, agent=replace(setup.agent, project_root=new), sandbox=sandbox)

    async def receive(self, place: str, archive: bytes) -> None:
        await asyncio.to_thread(unpack, archive, self._root / place)

    async def add_task(self, name: str, task: bytes) -> None:
        self._tasks[name] = unpickle_portable(task, self._root)

    async def run(self, number: int, task: str, solution: str | None, fields: Mapping[str, Any]) -> bytes:
        assert self._worker
        request = TrialRequest(
            self._tasks[task], solution=self._root / solution if solution else None, **fields
        )
        if request.budget:  # one for the node's trials, which `settle` keeps up to date
            self._budget = self._budget or request.budget
            request = replace(request, budget=self._budget)
        return pickle.dumps(await self._worker.start(number, request))

    async def cancel(self, number: int) -> None:
        assert self._worker
        self._worker.cancel(number)

    async def settle(self, spent_usd: float, unpriced: str | None) -> dict[TrialName, float]:
        """Receive the run's total spending, and return what this node has spent since the last call."""
        if (budget := self._budget) is None:
            return {}
        news, budget.running = budget.running, {}
        budget.spent_usd, budget.unpriced = spent_usd + sum(news.values()), budget.unpriced or unpriced
        return news

    async def close(self) -> None:
        keep = False
        if self._worker:
            keep = self._worker.executor.context.setup.keep
            await self._worker.close()
        self._lock.release()
        await remove_trees(self._root / "tasks" if keep else self._root)
