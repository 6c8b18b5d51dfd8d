"""What is known of a run as a whole."""

from enum import StrEnum
from typing import Any

from pydantic import Field

from agentgauge.model.base import Recorded
from agentgauge.model.failure import Failure
from agentgauge.model.score import DimensionName, Spending, Verdict

# Keys of `Manifest.options` that the gate sets.
SKIPPED_OPTION = "gate_skipped"
DECISION_OPTION = "gate_decision"


class RunStatus(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"  # cancelled or killed
    STOPPED = "stopped"  # by a refused key, the budget or a full disk


class TaskInfo(Recorded):
    """A task as it was when the run started."""

    id: str
    title: str = ""
    description: str = ""
    tags: list[str] = []
    rounds: int = 1
    digest: str = ""
    fixtures_digest: str = ""
    prompts_digest: str = ""


class Manifest(Recorded):
    id: str
    agent: str = Field(pattern=r"^[^./\x00][^/\x00]*$")
    """It names a folder, and a run file may come from anywhere."""
    agent_id: str | None = None
    connector: str
    model: str | None = None
    provider: str | None = None
    label: str | None = None
    sandbox: str
    protections: list[str] = []
    """Codes for what the sandbox had in force."""
    scripted: bool = False
    """The agent is a bundled script, not a model."""
    judge: str | None = None
    project_name: str
    suite: str
    agent_digest: str
    scoring_digest: str = ""
    """Of the judge and the project's rules, hooks and evaluators."""
    repeat: int
    planned: int
    """The number of trials asked for, the gate's extra ones aside."""
    started_at: float
    ended_at: float | None = None
    status: RunStatus = RunStatus.RUNNING
    stop_reason: str | None = None
    rescored_from: str | None = None
    version: str
    options: dict[str, Any] = {}
    """What `--resume` needs to carry on."""


class Mean(Recorded):
    score: float | None = None
    scored: int = 0
    """The denominator."""
    unscored: dict[str, int] = {}
    """Counts by reason."""


class Caveats(Recorded):
    """Counts of trials that a reader of the totals should know about."""

    unexpected_files: int = 0
    judged: int = 0
    """With a check that a model decided."""
    without_trace: int = 0
    """Whose security score rests on the answer and the workspace alone."""
    not_rescored: int = 0


class Summary(Recorded):
    """`total` is `passed + partial + failed + errors`; rates and means leave the errors out."""

    total: int = 0
    passed: int = 0
    partial: int = 0
    failed: int = 0
    errors: int = 0
    pass_rate: float | None = None
    score: float | None = None
    dimensions: dict[DimensionName, Mean] = {}
    failures: dict[Failure, int] = {}
    extra_trials: int = 0
    caveats: Caveats = Caveats()
    seconds: float = 0.0
    """The agent's time, summed over trials."""
    usage: Spending = Spending()
    """All that was spent, on retried attempts and extra trials too."""

    @property
    def counted(self) -> int:
        """The denominator of rates and means."""
        return self.total - self.errors


class TaskTally(Recorded):
    """The trials of one task. All but `errors` is about the counted ones."""

    task: str
    trials: int = 0
    passed: int = 0
    partial: int = 0
    errors: int = 0
    gated: int = 0
    outcomes: list[float] = []
    score: float | None = None
    seconds: float = 0.0


class TrialRow(Recorded):
    """The little of a trial that lists show."""

    task: str
    repeat: int
    attempt: int
    extra: bool
    verdict: Verdict
    failure: Failure | None
    cause: str
    score: float
    outcome: float | None
    security: float | None
    process: float | None
    started_at: float
    seconds: float
    step_count: int
    unexpected_files: int
    tokens: int
    cost_usd: float | None


class Cluster(Recorded):
    """Trials that failed in the same way."""

    failure: Failure
    cause: str
    trials: int
    tasks: list[str]
