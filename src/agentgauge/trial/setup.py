"""What the trials of one run share, as plain data that can be pickled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from agentgauge.gateway.environment import ServedProvider
from agentgauge.model.process import SandboxSettings
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.settings import Agent, JudgeSettings, Price
from agentgauge.model.task import Rule
from agentgauge.model.trial import TrialRecord


@dataclass(frozen=True, slots=True)
class RunSetup:
    """The agent, sandbox, judge and rules of a run."""

    agent: Agent
    sandbox: SandboxSettings
    judge: JudgeSettings | None = None
    user: JudgeSettings | None = None  # the model that plays simulated users
    timeout_sec: float | None = None
    keep: bool = False
    rules: Sequence[Rule] = ()
    hooks: Sequence[str] = ()
    evaluators: Sequence[str] = ()
    prices: Mapping[str, Price] = field(default_factory=dict)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    grade_process: bool = True
    gateway: Sequence[ServedProvider] = ()
    config_digest: str = ""  # the config's part in the agent's version

    def run_folder(self, run_id: str) -> Path:
        """The folder that holds the sandboxes of one run."""
        return self.sandbox.work_dir / self.agent.name / run_id


class Executor(Protocol):
    """Where trials run: in this process, or on a cluster."""

    @property
    def protections(self) -> Sequence[str]: ...

    async def run(self, request: TrialRequest) -> TrialRecord: ...

    async def close(self) -> None: ...
