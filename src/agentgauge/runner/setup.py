"""Everything that the trials of one run share, as plain data that can travel to another machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from agentgauge.model.process import SandboxSettings
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.settings import Agent, JudgeSettings, Price
from agentgauge.model.task import Rule
from agentgauge.model.trial import TrialRecord


@dataclass(frozen=True, slots=True)
class RunSetup:
    agent: Agent
    sandbox: SandboxSettings
    judge: JudgeSettings | None = None
    timeout_sec: float | None = None
    keep: bool = False
    rules: Sequence[Rule] = ()
    hooks: Sequence[str] = ()
    evaluators: Sequence[str] = ()
    prices: Mapping[str, Price] = field(default_factory=dict)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)

    def run_folder(self, run_id: str) -> Path:
        """Holds the sandboxes of one run."""
        return self.sandbox.work_dir / self.agent.name / run_id


class Executor(Protocol):
    """Where trials run: in this process, or on a cluster."""

    @property
    def protections(self) -> Sequence[str]: ...

    async def run(self, request: TrialRequest) -> TrialRecord: ...

    async def close(self) -> None: ...
