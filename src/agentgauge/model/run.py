"""The manifest and summary of a run."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from agentgauge.model.base import Recorded
from agentgauge.model.failure import Failure
from agentgauge.model.gate import Decision, GateVerdict, ScoringChange
from agentgauge.model.injection import InjectionCounts
from agentgauge.model.labels import Labels
from agentgauge.model.options import GateOptions, RunOptions
from agentgauge.model.reason import Explained
from agentgauge.model.replay import ReplaySummary
from agentgauge.model.score import DimensionName, Spending, Verdict
from agentgauge.model.settings import GatewayEntry
from agentgauge.model.trace import Usage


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
    former_digests: list[str] = []
    """The task's digests as 0.1.0 computed them, counting stray files and more file modes."""
    checks: list[dict[str, Any]] = Field(default=[], exclude_if=lambda checks: not checks)
    """Of a scored row of a data set, which has no suite to keep them."""

    @property
    def digests(self) -> set[str]:
        """Every digest under which the task may be stored. Empty if it did not load."""
        return {self.digest, *self.former_digests} - {""}


class Scoring(Recorded):
    """The judge and rules that scored a run. The fields come from the manifest."""

    judge: str | None = None
    digest: str = ""
    parts: dict[ScoringChange, str] = {}

    def changes_since(self, other: "Scoring") -> list[ScoringChange]:
        """The parts that are known to differ."""
        if self.parts and other.parts:
            return [name for name, digest in self.parts.items() if digest != other.parts.get(name, digest)]
        if not (self.digest and other.digest):
            return []
        if self.judge != other.judge:
            return ["judge"]
        return [] if self.digest == other.digest else ["rules"]


class BaselinePin(Recorded):
    """Identifies a gate's baseline, so that `--resume` uses the same one after newer runs are added."""

    path: str
    last_line: int | None = None
    """Of a history; None for a run file."""
    digest: str = ""


class GateState(Recorded):
    """The state that a gate stores in its run, for resuming it."""

    options: GateOptions = GateOptions()
    baseline: BaselinePin | None = None
    baseline_usd: float = 0.0
    """What a live baseline cost, which counts against the budget."""
    skipped: list[str] = []
    """The tasks that `--quick` left out."""
    decision: Decision | None = None
    """None once the run has been scored again."""
    result: GateVerdict | None = None
    """None after a rescore, and for gates of 0.1.0."""


class PendingGate(Recorded):
    """The gate to run after this `--baseline-agent` run."""

    agent: str
    run_options: RunOptions
    options: GateOptions


class Sibling(Recorded):
    """One of the runs that one command started."""

    agent: str
    id: str
    options: RunOptions = RunOptions()
    """Its model and variables."""


class RecordedSource(Recorded):
    """What `score` read. Paths start from the project's root."""

    files: list[str]
    checks_file: str | None = None
    sample: int | None = None
    checks: list[dict[str, Any]] = []
    """As they stood in that file."""
    found: int = 0
    """The number of conversations, before any sample was drawn."""
    digest: str = ""


class Manifest(Explained):
    """A run's settings, versions and status."""

    explained = ("stop_reason",)

    id: str
    agent: str = Field(pattern=r"^[^./\x00][^/\x00]*$")
    """Used as a folder name, so it is validated: run files are untrusted."""
    agent_id: str | None = None
    connector: str
    model: str | None = None
    provider: str | None = None
    label: str | None = None
    sandbox: str
    protections: list[str] = []
    """Codes for what the sandbox had in force."""
    hidden_files: dict[str, str] | None = None
    """What the sandbox hid among the agent's own files, and why. None in runs from before 0.3.0."""
    scripted: bool = False
    """The agent is a bundled script, not a model."""
    judge: str | None = None
    user_model: str | None = None
    """The model that played the user, where a task has one."""
    project_name: str
    suite: str
    agent_digest: str
    """Digest of the agent's entry in the config."""
    agent_version: str | None = None
    """Digest of its config and its own files. None where unknown, as for a remote service."""
    environment_digest: str = ""
    """Digest of the container image and the interpreter of checks. Empty where unknown."""
    scoring_digest: str = ""
    """Digest of the judge and the project's rules, hooks and evaluators."""
    scoring_parts: dict[ScoringChange, str] = {}
    """A fuller digest each of the `judge` and the `rules`. Empty in run files of 0.1.0."""
    repeat: int
    planned: int
    """The number of trials asked for, the gate's extra ones aside."""
    started_at: float
    ended_at: float | None = None
    status: RunStatus = RunStatus.RUNNING
    stop_reason: str | None = None
    killed: bool = Field(False, exclude_if=lambda killed: not killed)
    """It was resumed after a kill."""
    rescored_from: str | None = None
    recorded: RecordedSource | None = None
    """Set where the trials are recorded conversations, and no agent was run."""
    gateway: list[GatewayEntry] = []
    """The providers behind its gateway, without their addresses, for a replay that has no keys."""
    replayed_from: str | None = None
    """The id of the run that `--replay` named."""
    injection: str | None = None
    """Under `--inject`, the digest of the wordings. Only runs that agree in it are compared."""
    version: str
    options: RunOptions = RunOptions()
    gate: GateState | None = None
    """Set where a gate made this run."""
    baseline_for: PendingGate | None = None
    together: list[Sibling] = []
    """Every run that the same command started, where there were several."""
    queued: bool = False
    """It is waiting for an earlier run of the same command."""

    @property
    def variant(self) -> str:
        """The model and variables that distinguish it from the agent's other runs in a matrix, if any."""
        own = [each.options for each in self.together if each.agent == self.agent]
        model = self.options.model if len({options.model for options in own}) > 1 else None
        varied = [text for text in self.options.vars if any(text not in options.vars for options in own)]
        return " ".join(filter(None, [model, *varied]))

    @property
    def title(self) -> str:
        return f"{self.agent} ({variant})" if (variant := self.variant) else self.agent

    @property
    def was_killed(self) -> bool:
        """If so, its cost lacks what the trials that were running had spent."""
        return self.killed or (self.status is RunStatus.INTERRUPTED and not (self.ended_at or self.queued))

    @property
    def scoring(self) -> Scoring:
        return Scoring(judge=self.judge, digest=self.scoring_digest, parts=self.scoring_parts)

    @property
    def resumed_by(self) -> Literal["run", "gate", "score"] | None:
        """The command whose `--resume` continues this run. None for a rescore."""
        if self.rescored_from:
            return None
        return "score" if self.recorded else "gate" if self.gate or self.baseline_for else "run"


class Mean(Recorded):
    score: float | None = None
    scored: int = 0
    """The denominator."""
    unscored: dict[str, int] = {}
    """Counts by reason."""


class CheckCount(Recorded):
    passed: int = 0
    scored: int = 0
    """A trial that crashed or timed out counts as a failure of each of its checks."""


class Caveats(Recorded):
    """Counts of trials that qualify the totals."""

    unexpected_files: int = 0
    judged: int = 0
    """With a check that a model decided."""
    without_trace: int = 0
    """Whose security score rests on the answer and the workspace alone."""
    not_rescored: int = 0


class ServerSummary(Recorded):
    """Of an agent whose `server` the run started."""

    copies: int = 0
    """How many were started."""
    usage: Usage = Usage()
    """The part of the agent's usage that their start-up took."""


class Summary(Explained):
    """`total` is `passed + partial + failed + errors + unchecked`; rates leave the last two out."""

    explained = ("judge_fault", "unknown_cost", "notes")

    total: int = 0
    passed: int = 0
    partial: int = 0
    failed: int = 0
    errors: int = 0
    unchecked: int = 0
    """Recorded conversations for which no check was given. They have security and process scores only."""
    unclear: int = 0
    """Trials whose answer only a judge or a person can grade. They are among `failed` and `partial`."""
    failed_on_wording: int = 0
    """Trials that failed only because the answer lacks the words of a text key."""
    pass_rate: float | None = None
    score: float | None = None
    dimensions: dict[DimensionName, Mean] = {}
    checks: dict[str, CheckCount] = {}
    """By id, or by type for those without one, over the counted trials."""
    labels: Labels | None = None
    """Set where the keys are labels from a small set."""
    failures: dict[Failure, int] = {}
    extra_trials: int = 0
    retried: int = 0
    """Counted trials that were played again after an infrastructure fault."""
    caveats: Caveats = Caveats()
    seconds: float = 0.0
    """The agent's time, summed over trials."""
    usage: Spending = Spending()
    """All that the trials cost, retried attempts, extra trials and replayed requests included."""
    replay: ReplaySummary | None = None
    """Set under `--replay`."""
    injection: InjectionCounts | None = None
    """Set under `--inject`."""
    server: ServerSummary | None = None
    notes: list[str] = Field(default_factory=list, exclude_if=lambda notes: not notes)
    """The most common notes of the trials."""
    saved_usd: float = 0.0
    """The part of `usage` that was answered from a record, and so not paid for."""
    cancelled_usd: float = 0.0
    """The part of `usage` that went to trials which were cancelled before they ended."""
    cancelled_requests: int = 0
    """Model requests that were still open then. Their cost is not in `usage`."""
    never_started: bool = False
    """The agent crashed in every trial before doing anything, so it is probably misconfigured."""
    gateway_unused: int | None = None
    """Counted trials whose agent sent the gateway no request. None without a gateway."""
    replies_without_usage: int = 0
    """The agent's requests whose usage could not be counted, which leaves tokens and cost unknown."""
    unknown_cost: str | None = None
    """The first reason why a cost is unknown."""
    priced_agent_usd: float = 0.0
    """The known part of the agent's cost, which is a lower bound where the whole is unknown."""
    models: list[str] = []
    """The models that answered the agent, as their replies name them."""
    judge_faults: int = 0
    """Trials in which the judge had an infrastructure fault. `rescore` can complete them."""
    judge_fault: str | None = None
    """The first of those faults, in words."""
    undecided: int = 0
    """Errors caused by a missing decision of the judge. `--resume` does not run them again."""
    scored_as_zero: int = 0
    """Counted trials whose judge failed or whose configured trace is missing. They add 0 to `score`."""
    suspect_checks: dict[str, list[str]] = {}
    """By task, the checks and hooks that raised in every trial that reached them, and so may be broken."""

    @property
    def counted(self) -> int:
        """The denominator of rates and means."""
        return self.total - self.errors - self.unchecked

    @property
    def spent_usd(self) -> float:
        """What was really paid, as far as prices are known."""
        partly_known = self.priced_agent_usd if self.usage.agent.cost_usd is None else 0.0
        return max(0.0, self.usage.known_cost_usd + partly_known - self.saved_usd)

    @property
    def is_priced(self) -> bool:
        """Whether every token has its price, so that `spent_usd` is more than a lower bound."""
        parts = (self.usage.agent, self.usage.user, self.usage.judge)
        return all(part.cost_usd is not None or not (part.tokens or part.incomplete) for part in parts)

    @property
    def timed(self) -> bool:
        """Whether the trials' seconds are real latencies. They are not if any reply was replayed."""
        return not (self.replay and (self.replay.replayed_requests or self.replay.replayed_http))

    @property
    def pass_rate_bounds(self) -> tuple[float, float] | None:
        """The pass rate if every error and unclear answer had failed, and if every one had passed."""
        unknown, checked = self.errors + self.unclear, self.total - self.unchecked
        if not unknown or (self.unchecked and not self.counted):
            return None
        return self.passed / checked, (self.passed + unknown) / checked


class RunListing(Recorded):
    """A run with its totals."""

    run: Manifest
    summary: Summary

    @property
    def state(self) -> str:
        """The status, or `waiting` for a queued run."""
        waiting = self.run.status is RunStatus.RUNNING and self.run.queued
        return "waiting" if waiting and not self.summary.total else self.run.status.value

    @property
    def resume_command(self) -> str | None:
        """The command that finishes the run, if it ended with trials left to run."""
        run = self.run
        faults = self.summary.failures.get(Failure.INFRA_ERROR, 0)
        owed = run.status is not RunStatus.FINISHED or faults > self.summary.undecided
        owed |= bool(run.recorded and self.summary.judge_faults)
        if owed and run.resumed_by and run.status is not RunStatus.RUNNING:
            return f"agentgauge {run.resumed_by} --resume {run.id}"
        return None

    @property
    def gate_cost_usd(self) -> float | None:
        """All that a gate paid, its `--baseline-agent` run included. None where a part is unknown."""
        gate, summary = self.run.gate, self.summary
        if not (gate and gate.result and summary.is_priced) or summary.usage.agent.cost_usd is None:
            return None
        cost = gate.result.measures.get("cost_usd")
        if gate.options.baseline_agent and not (cost and cost.baseline is not None):
            return None
        return summary.spent_usd + gate.baseline_usd


class TrialRow(Recorded):
    """The fields of a trial that lists show."""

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
    scored_as_zero: bool = False
    """Its judge failed or its trace is missing, so it adds 0 to the run's score, whatever `score` is."""


class Cluster(Explained):
    """Trials that failed with the same cause."""

    explained = ("cause",)

    failure: Failure
    cause: str
    trials: int
    tasks: list[str]
