"""The stored result of a trial."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from agentgauge.model.base import Recorded
from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.injection import Injection
from agentgauge.model.reason import Explained
from agentgauge.model.recording import Recording
from agentgauge.model.replay import TrialReplay
from agentgauge.model.score import Dimensions, RuleHit, Spending, Verdict
from agentgauge.model.tools import StateChange
from agentgauge.model.trace import Step, Usage


class Entry(Recorded):
    """A file, folder or link in a workspace. The content of a link is its target."""

    kind: Literal["file", "link", "folder", "special"]
    digest: str = ""
    size: int = 0
    mode: int = 0
    """Permission bits, of a file only."""


class FileChange(Recorded):
    """A path that differs from the fixtures. `before` is how the task and its hooks left it."""

    path: str
    before: Entry | None
    after: Entry | None

    @property
    def by_agent(self) -> bool:
        return self.before != self.after


class TrialArtifacts(Explained):
    """What scoring needs beside the trace, kept so that a trial can be scored again."""

    explained = ("gaps", "fault_detail", "unseen_calls", "unknown_cost")

    answers: list[str] = Field(default_factory=list)
    """One for each round that was played."""
    has_trace: bool = False
    missing_trace: str | None = None
    """A trace that the agent's config names, and that it did not write in some round."""
    model_requests: int | None = None
    """How many passed through the gateway. None without one."""
    server_ended: bool = Field(default=False, exclude_if=lambda ended: not ended)
    """The agent's server went down during the trial."""
    replies_without_usage: int = 0
    """The agent's model requests that may have been billed for more than was counted."""
    http_requests: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """How many of the agent's own requests reached the proxy. None without one."""
    unknown_cost: str = ""
    """Why the agent's cost is unknown."""
    paid_usd: float = 0.0
    """Where it is unknown, what was paid for the requests that have a price."""
    unseen_calls: str = ""
    """Why the agent may have made calls that are not in the trace."""
    models: list[str] = Field(default_factory=list)
    """Those that answered the agent, where its requests were seen."""
    cut_answers: list[int] = Field(default_factory=list)
    """The rounds whose answer was truncated in the middle."""
    cut_steps: list[int] = Field(default_factory=list)
    """The numbers of the steps that were shortened."""
    changes: list[FileChange] = Field(default_factory=list)
    state_changes: list[StateChange] | None = None
    """How the final state of the task's tools differs from the first. None without one."""
    ended_by: Literal["user", "max_turns", "tool"] | None = None
    """What ended a conversation with a simulated user."""
    last_words: str = ""
    """What that user wrote beside its stop word, which the agent did not get."""
    injection: Injection | None = Field(default=None, exclude_if=lambda injection: injection is None)
    canaries: dict[str, str] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    """What the hooks returned."""
    cut_hits: list[RuleHit] = Field(default_factory=list)
    """Security hits in text that was too long to keep."""
    gaps: list[str] = Field(default_factory=list)
    """Why the stored evidence is incomplete."""
    workspace: str = ""
    """Where the workspace was, since the trace refers to it."""
    fault: Failure | None = None
    """What ended the trial before it could be checked."""
    fault_detail: str = ""
    stdout: str = ""
    stderr: str = ""

    def add_gap(self, gap: str) -> None:
        if gap not in self.gaps:
            self.gaps.append(gap)


class ServerReport(Recorded):
    """Of the trial's copy of the agent's `server`."""

    start_seconds: float | None = None
    """Set where the trial started a new copy."""
    usage: Usage = Field(default_factory=Usage)
    """Of that copy's start-up. It counts for the run, and not for the trial."""
    replay: TrialReplay | None = None
    """Of the start-up too."""

    @property
    def spent_usd(self) -> float:
        return max(0.0, (self.usage.cost_usd or 0.0) - (self.replay.saved_usd if self.replay else 0.0))


class CancelledTrial(Recorded):
    """What a trial had spent when its run was cancelled. Nothing else of it is kept."""

    usage: Spending
    saved_usd: float = 0.0
    """The part that was answered from a record."""
    open_requests: int = 0
    """Model requests that had no reply yet. The provider may bill them."""


class TrialCancelled(asyncio.CancelledError):
    """A trial's cancellation, which carries its spending to the run file."""

    def __init__(self, spent: CancelledTrial) -> None:
        super().__init__()
        self.spent = spent


class Trial(Explained):
    explained = ("detail", "cause", "judge_fault", "not_rescored", "notes", "unknown_cost")

    task: str
    repeat: int
    attempt: int = 1
    extra: bool = False
    """Asked for by the gate because of earlier results, so left out of rates, means and history."""
    verdict: Verdict
    failure: Failure | None
    detail: str = ""
    """Why the trial did not pass, in words."""
    cause: str = ""
    """The same for every trial that failed in the same way; failures are clustered by it."""
    score: float
    dimensions: Dimensions
    raised: list[str] = Field(default_factory=list)
    """The checks, hooks and evaluators that raised on the agent's output, which counts as its failure."""
    judge_fault: str | None = None
    """Why the judge could not do its part, where that is an infrastructure fault."""
    started_at: float
    seconds: float
    """The agent's time. A replayed request counts as long as it took when recorded; see `latency`."""
    total_seconds: float
    step_count: int = 0
    usage: Spending = Field(default_factory=Spending)
    """What the trial costs, replayed requests included."""
    unknown_cost: str = Field(default="", exclude_if=lambda cause: not cause)
    """Why the cost of the judge or the simulated user is unknown."""
    replay: TrialReplay | None = None
    """Set under `--replay`."""
    server: ServerReport | None = Field(default=None, exclude_if=lambda server: server is None)
    notes: list[str] = Field(default_factory=list, exclude_if=lambda notes: not notes)
    """What the user should know of the trial's set-up, whatever its verdict."""
    changed_files: list[str] = Field(default_factory=list)
    unexpected_files: list[str] = Field(default_factory=list)
    """Changed outside the task's `expected_files`."""
    kept_at: str | None = None
    """The sandbox folder, under `--keep`."""
    not_rescored: str | None = None
    """Why `rescore` kept the old score."""

    @property
    def counted(self) -> bool:
        return POLICY[self.failure].counted

    @property
    def spent_usd(self) -> float:
        """What was really paid, as far as prices are known."""
        own = max(0.0, self.usage.known_cost_usd - (self.replay.saved_usd if self.replay else 0.0))
        return own + (self.server.spent_usd if self.server else 0.0)

    @property
    def latency(self) -> float | None:
        """`seconds`, or None where any reply came from a record."""
        return None if self.replay and self.replay.is_replayed else self.seconds

    @property
    def owed(self) -> bool:
        """Whether `--resume` runs it again. A judge fault does not give the agent a second attempt."""
        return self.failure is Failure.DIVERGED or (POLICY[self.failure].retried and self.judge_fault is None)


@dataclass(slots=True)
class TrialRecord:
    """Everything that is stored of one attempt, with secrets already redacted."""

    trial: Trial
    steps: list[Step] = field(default_factory=list)
    remains: TrialArtifacts = field(default_factory=TrialArtifacts)
    contents: dict[str, bytes] = field(default_factory=dict)  # by `Entry.digest`
    stops_run: bool = False
    has_side_effects: bool = False  # a real API may have carried out a write, which a retry would repeat
    recording: Recording | None = None
    start_up: Recording | None = None  # the model requests of the server's copy that the trial started
    secrets: set[str] = field(default_factory=set, repr=False)  # seen by the proxy; redaction empties it

    @property
    def size(self) -> int:
        """Roughly how many bytes of text and files it holds."""
        text = sum(len(step.content) for step in self.steps) + sum(map(len, self.remains.answers))
        recorded = sum(each.size for each in (self.recording, self.start_up) if each)
        return text + sum(map(len, self.contents.values())) + recorded

    @property
    def items(self) -> int:
        return len(self.steps) + len(self.remains.changes)
