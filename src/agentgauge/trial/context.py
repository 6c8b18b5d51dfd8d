"""What the trials of a run share on one machine: the sandbox, the gateway, the judge and the fixtures."""

import contextlib
import os
import re
from collections.abc import AsyncIterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agentgauge.llm.pacing import set_limits
from agentgauge.llm.prices import Prices
from agentgauge.model.evidence import Judge
from agentgauge.model.process import Box, Sandbox
from agentgauge.model.redaction import Redactor
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.task import Task
from agentgauge.replay.patience import Patience
from agentgauge.sandbox.create import create_sandbox
from agentgauge.sandbox.workspace.fixtures import FixtureCache
from agentgauge.sandbox.workspace.removal import FolderRemover, remove_trees
from agentgauge.sandbox.workspace.spares import WorkspacePool
from agentgauge.sandbox.workspace.tracking import Workspace
from agentgauge.support.plugins import EVALUATORS
from agentgauge.support.temporary import OWNER, abandoned, claim
from agentgauge.trial.setup import RunSetup, ScoringSetup

if TYPE_CHECKING:
    from agentgauge.proxy.trial import Proxy
    from agentgauge.trial.tools.hosts import ToolHosts

_UNSAFE_IN_A_NAME = re.compile(r"[^\w.-]")


class ScoringContext:
    """The judge, evaluators and sandboxes of a run. `agent` names the folder that holds the sandboxes."""

    def __init__(self, setup: ScoringSetup, agent: str, run_id: str) -> None:
        self.setup = setup
        set_limits(setup.requests_per_minute)
        self.judge: Judge | None = None
        if setup.judge:
            from agentgauge.scoring.judge.model_judge import create_judge  # its HTTP client is slow to import

            self.judge = create_judge(setup.judge)
        self.redactor = Redactor(setup.secrets)
        self.prices = Prices(setup.prices)
        self.evaluators = [
            EVALUATORS.find(name)() for name in ("rules", "checks", "judge", *setup.evaluators)
        ]
        self.folder = setup.sandbox.work_dir / agent / run_id
        self._fixtures = FixtureCache()
        self._remover = FolderRemover()
        self._spares = WorkspacePool(self.folder, self._remover)
        self._claim: int | None = None
        self._has_folder = False

    def _make_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.setup.keep:
            (self.folder / OWNER).unlink(missing_ok=True)
        elif self._claim is None:
            self._claim = claim(self.folder)
        self._has_folder = True

    @cached_property
    def sandbox(self) -> Sandbox:
        """Made on first use, since recorded traces can be scored on a system that has none."""
        return create_sandbox(self.setup.sandbox)

    @cached_property
    def tool_hosts(self) -> "ToolHosts":
        from agentgauge.trial.tools.hosts import ToolHosts

        return ToolHosts(self.sandbox, self.folder)

    def _make_root(self, request: TrialRequest) -> Path:
        name = f"{_UNSAFE_IN_A_NAME.sub('_', request.task.id)[:40]}-{request.repeat}"
        root, copies = self.folder / name, 1
        if not self._has_folder:
            self._make_folder()
        while True:
            try:
                os.mkdir(root, 0o700)
            except FileNotFoundError:
                self._make_folder()
            except FileExistsError:
                copies += 1
                root = self.folder / f"{name}.{copies}"
            else:
                return root

    @contextlib.asynccontextmanager
    async def stage(self, request: TrialRequest, task: Task) -> AsyncIterator[tuple[Workspace, Box]]:
        """A fresh workspace and its sandbox, of which nothing is left afterwards unless it is to be kept."""
        fixtures = await self._fixtures.get(task.fixtures)
        root = self._make_root(request)
        try:
            workspace = Workspace(await self._spares.lay_out(fixtures, root / "workspace"), self._spares)
            box = await self.sandbox.open(root, task)
            box.fixtures = workspace
            try:
                yield workspace, box
            finally:
                await box.close()
            if not self.setup.keep:
                await self._spares.keep(workspace.layout)
        finally:
            if not self.setup.keep:
                await self._remover.discard(root)

    async def close(self) -> None:
        if "tool_hosts" in vars(self):
            await self.tool_hosts.close()
        if "sandbox" in vars(self):
            await self.sandbox.close()
        if self.judge:
            await self.judge.close()
        await self._spares.close()
        if not self.setup.keep:
            self._remover.forget()
        await self._remover.finish()
        if self._claim is not None:
            os.close(self._claim)
            self._claim = None
        # With its own folder go those of killed commands.
        own = [] if self.setup.keep or not self.folder.exists() else [self.folder]
        work_dir = self.setup.sandbox.work_dir
        await remove_trees(*{*own, *abandoned(work_dir, "*"), *abandoned(work_dir, "*/*")})


class RunContext(ScoringContext):
    """Adds what running an agent needs: the gateway and the simulated user."""

    setup: RunSetup

    def __init__(self, setup: RunSetup, run_id: str, address: str = "") -> None:
        """`address` is that of an agent that is a service."""
        super().__init__(setup, setup.agent.name, run_id)
        self.sandbox = create_sandbox(setup.sandbox)  # at once, so that a fault shows before any trial
        self.patience = Patience()
        self.idempotency_keys: dict[str, str] = {}  # see `Noise`
        self.user_client = self.gateway = self.servers = None
        if setup.user:
            from agentgauge.trial.simulated_user import user_client

            self.user_client = user_client(setup.user)
        if setup.gateway:
            from agentgauge.gateway.server import Gateway

            self.gateway = Gateway(setup.gateway)
        if setup.agent.server:
            from agentgauge.trial.servers.pool import ServerPool

            self.servers = ServerPool(self, setup.agent.server, address)
        # The conversation placeholders that the agent's entry uses. `{messages}` must be a whole value.
        spellings = ("{tools_url}", "{system_prompt}", "'{messages}'")
        self.placeholders = {spelling.strip("'{}") for spelling in spellings if setup.agent.uses(spelling)}

    @cached_property
    def proxy(self) -> "Proxy":
        from agentgauge.proxy.routing import Router  # cryptography is slow to import
        from agentgauge.proxy.trial import Proxy

        return Proxy(Router(self.setup.agent.http or {}, self.setup.gateway), self.gateway)

    async def close(self) -> None:
        if self.servers:
            await self.servers.close()
        if "proxy" in vars(self):
            await self.proxy.connections.close()
        await super().close()
        if self.user_client:
            await self.user_client.close()
        if self.gateway:
            await self.gateway.close()
