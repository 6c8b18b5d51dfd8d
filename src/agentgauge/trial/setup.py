"""What the trials of one run share, as plain data that can be pickled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from agentgauge.gateway.environment import ServedProvider
from agentgauge.model.process import SandboxSettings
from agentgauge.model.recording import ReplaySource
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.settings import Agent, JudgeSettings, Price
from agentgauge.model.task import Rule
from agentgauge.model.trial import TrialRecord


@dataclass(frozen=True, kw_only=True)
class ScoringSetup:
    """All that scoring needs: the judge, the rules and a sandbox for checks, but no agent."""

    sandbox: SandboxSettings
    judge: JudgeSettings | None = None
    keep: bool = False
    rules: Sequence[Rule] = ()
    hooks: Sequence[str] = ()
    evaluators: Sequence[str] = ()
    prices: Mapping[str, Price] = field(default_factory=dict)
    requests_per_minute: Mapping[str, float] = field(default_factory=dict)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    grade_process: bool = True


@dataclass(frozen=True, kw_only=True)
class RunSetup(ScoringSetup):
    """Adds what running an agent needs."""

    agent: Agent
    user: JudgeSettings | None = None  # the model that plays simulated users
    timeout_sec: float | None = None
    gateway: Sequence[ServedProvider] = ()
    is_remote: bool = False  # the agent is a service that agentgauge does not start
    start_up: ReplaySource | None = None  # under `--replay`, for each copy of the agent's server
    injections: Mapping[str, str] = field(default_factory=dict)  # the wordings, under `--inject`
    config_digest: str = ""  # the config's part in the agent's version


class Executor(Protocol):
    """Where trials run: in this process, or on a cluster."""

    @property
    def protections(self) -> Sequence[str]: ...

    async def run(self, request: TrialRequest) -> TrialRecord: ...

    async def close(self) -> None: ...
