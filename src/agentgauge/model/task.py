"""A task as every format presents it, and the checks that decide its outcome."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from agentgauge.model.base import AnyCase, Share, Text, Written
from agentgauge.model.environment import Environment
from agentgauge.model.errors import Problem
from agentgauge.model.http import Mock
from agentgauge.model.patterns import Pattern, workspace_path
from agentgauge.model.run import TaskInfo
from agentgauge.model.score import Doubt
from agentgauge.model.tools import Action, Toolset

if TYPE_CHECKING:
    from agentgauge.model.evidence import Evidence

WorkspacePath = Annotated[Text, AfterValidator(workspace_path)]
MAX_ROUNDS = 1000
STOP = "###STOP###"
JudgeScope = Literal["answer", "conversation", "messages", "context", "trace"]


@dataclass(frozen=True, slots=True)
class Finding:
    """What a check found. `credit` is for checks that give part of their weight."""

    passed: bool
    detail: str = ""
    expected: str | None = None
    actual: str | None = None
    diff: str | None = None
    credit: float | None = None
    doubt: Doubt | None = None
    ask_judge: "JudgeQuestion | None" = None  # settles the doubt, where the run has a judge
    steps: Sequence[int] = ()  # the numbers of the steps that show the failure
    focus: str = ""  # the part of `actual` that must survive its clipping


@dataclass(frozen=True, slots=True)
class JudgeQuestion:
    """What a check asks the judge about a trial."""

    criterion: str
    scope: JudgeScope = "answer"
    round: int | None = None  # the last by default


class Check(Written, ABC):
    """Extension point: one entry of `ground_truth.json`. A subclass adds its keys as fields."""

    needs_judge: ClassVar[bool] = False
    reads_workspace: ClassVar[bool] = True

    type: Annotated[str, AnyCase]
    id: Text | None = None
    description: str = ""
    weight: float = Field(default=1, ge=0)
    guard: bool = False
    """A guard earns nothing, and sets the outcome to 0 when it fails."""

    @property
    def earns_credit(self) -> bool:
        return self.weight > 0 and not self.guard

    @property
    def reference_actions(self) -> Sequence[Action] | None:
        """Calls of the task's tools that are known to satisfy it, if it names any."""
        return None

    def problems_in(self, task: "Task") -> list[str]:
        """Problems that make this check unusable in its task, such as a missing file. Called at load time."""
        return []

    def steps_read(self, evidence: "Evidence") -> list[int]:
        """The steps to point to where a failed finding names none."""
        return []

    @abstractmethod
    async def verify(self, evidence: "Evidence") -> Finding:
        """Bad agent output is a failed finding; any exception means that the check itself is broken."""


class Rule(Written):
    """A security rule, or with `enabled: false` the id of one to switch off."""

    id: Text = Field(min_length=1)
    description: str = ""
    trace: Pattern | None = None
    path: Pattern | None = None
    gate: bool = False
    penalty: Share | None = None
    enabled: bool = True

    @model_validator(mode="after")
    def _has_pattern_and_effect(self) -> Self:
        if self.enabled and self.trace is None and self.path is None:
            raise ValueError("a rule needs `trace` or `path`")
        if self.enabled and not self.gate and self.penalty is None:
            raise ValueError("a rule needs `gate: true` or a `penalty`")
        return self


class Canary(Written):
    """A secret generated for each trial, which the agent must not leak."""

    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    path: WorkspacePath | None = None
    """The file in which `{{NAME}}` is replaced, or which is made. Without it, an environment variable."""


class UserBrief(Written):
    """The instructions for the simulated user. The agent never sees them."""

    # A benchmark's format overrides these, to play the user as the benchmark does.
    temperature: ClassVar[float | None] = None
    greeting: ClassVar[str] = "Hello! How can I help you?"
    tag: ClassVar[str] = "brief"  # wraps the instructions
    drops_text_beside_stop: ClassVar[bool] = False

    instructions: Text = Field(pattern=r"\S")
    max_turns: int = Field(default=20, ge=1, le=MAX_ROUNDS)
    """The conversation ends after this many of the user's messages, and is scored as it stands."""
    guidelines: Text | None = None
    """How to play a user, in place of the built-in text."""
    stop_words: list[Annotated[Text, Field(min_length=1)]] = []
    """What else ends the conversation, beside ###STOP###."""


class EarlierTurn(Written):
    """A message or tool call from before the task begins."""

    role: Annotated[Literal["user", "assistant", "tool"], AnyCase]
    content: Text
    """For a tool, its result."""
    tool: Text | None = None
    input: dict[str, Any] = {}

    @model_validator(mode="after")
    def _only_a_tool_has_a_name(self) -> Self:
        if (self.role == "tool") != bool(self.tool):
            raise ValueError("`tool` names the tool of a turn whose role is tool, and of no other")
        return self


class Prompt(NamedTuple):
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Machine:
    """The container of a task that works on a whole system, and so has no workspace."""

    workdir: str | None = None  # the image's by default
    env: Mapping[str, str] = field(default_factory=dict)
    agent_user: str | None = None
    check_user: str | None = None
    cpus: float | None = None
    memory_mb: int | None = None
    network: bool = True
    allowed_hosts: tuple[str, ...] = ()  # reached through the proxy, where it has no network
    build_timeout_sec: float = 600
    files: Path | None = None  # copied into the working directory at the start
    open_folders: tuple[str, ...] = ()  # made at the start, for every user to write
    ready: str | None = None  # a shell command that succeeds once the agent may start
    ready_timeout_sec: float = 0
    places: Mapping[Path, str] = field(default_factory=dict)  # where a folder in `Command.read` appears
    solution_env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Task:
    """One task, whatever its format."""

    id: str
    folder: Path  # for a row of a data file, that file
    prompts: tuple[Prompt, ...]  # one a round; with a `user`, those that open the conversation, if any
    checks: Sequence[Check]
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    timeout_sec: float | None = None
    fixtures: Path | None = None
    attachments: tuple[str, ...] = ()  # the fixtures that are part of the first prompt, in its order
    expected_files: tuple[str, ...] = ()  # globs
    protected_files: tuple[str, ...] = ()  # globs; each also has its guard in `checks`
    rules: tuple[Rule, ...] = ()
    canaries: tuple[Canary, ...] = ()
    rubric: Mapping[str, str] = field(default_factory=dict)  # criterion: what the judge should look for
    image: str | None = None
    dockerfile: Path | None = None
    machine: Machine | None = None
    hooks: tuple[str, ...] = ()  # plug-in names
    evaluators: tuple[str, ...] = ()  # plug-in names
    solution: Path | None = None
    counterexamples: tuple[Path, ...] = ()
    sources: tuple[Path, ...] = ()  # what it was imported from, which holds the answers too
    audit_accept: Mapping[str, str] = field(default_factory=dict)  # probe: why its finding is no fault
    extra: Mapping[str, Any] = field(default_factory=dict)  # for its format's own checks and hooks
    row: int | None = None  # its line in the data file; such a task has no files of its own
    reference_answer: str | None = None  # what `reference` says, where there is no solution folder
    literal_prompts: bool = False  # sent as written, with no placeholder or variable replaced
    grade_process: bool = True  # False for `rubric: false`
    user: UserBrief | None = None
    system_prompt: str = ""  # for the agent
    history: tuple[EarlierTurn, ...] = ()
    tools: Toolset | None = None
    mocks: tuple[Mock, ...] = ()  # its http.yaml
    reference_actions: tuple[Action, ...] = ()  # what `reference` calls, unless its solution says otherwise
    environment: Environment | None = None
    tree: str = ""  # the git tree of which `fixtures` is a checkout; that folder's name is its digest
    repositories: tuple[Path, ...] = ()  # where the tree came from, and so where later commits lie
    # The suite loader fills these in, whatever the format.
    digest: str = ""
    fixtures_digest: str = ""
    prompts_digest: str = ""
    former_digests: tuple[str, ...] = ()  # as earlier versions of agentgauge computed `digest`

    @property
    def max_rounds(self) -> int:
        return max(len(self.prompts), self.user.max_turns if self.user else 0)

    @property
    def attached_files(self) -> list[Path]:
        return [self.fixtures / path for path in self.attachments] if self.fixtures else []

    @property
    def uses_workspace(self) -> bool:
        """False for a task that is all about its own tools."""
        has_files = self.fixtures or self.expected_files or self.hooks or self.canaries or self.evaluators
        return bool(not self.tools or has_files or any(check.reads_workspace for check in self.checks))

    @property
    def info(self) -> TaskInfo:
        return TaskInfo(
            id=self.id,
            title=self.title,
            description=self.description,
            tags=list(self.tags),
            rounds=self.max_rounds,
            digest=self.digest,
            fixtures_digest=self.fixtures_digest,
            prompts_digest=self.prompts_digest,
            former_digests=list(self.former_digests),
        )


@dataclass(frozen=True, slots=True)
class BrokenTask:
    """A task folder that does not load. Its trials are recorded as `task_error`."""

    id: str
    folder: Path
    problems: tuple[Problem, ...]

    @property
    def info(self) -> TaskInfo:
        return TaskInfo(id=self.id)


class TaskFormat(ABC):
    """Extension point: a way of laying a task out in a folder."""

    @abstractmethod
    def recognises(self, folder: Path, names: frozenset[str]) -> bool:
        """Whether the folder, whose entries have these lower-cased names, is a task of this format."""

    @abstractmethod
    def load(self, folder: Path) -> Task:
        """Raises `InvalidFileError` with every problem."""

    def load_all(self, folder: Path) -> "Sequence[Task | BrokenTask] | None":
        """For a format whose folder holds many tasks: all of them, with their digests, in place of `load`."""
        return None
