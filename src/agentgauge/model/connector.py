"""The extension point through which an agent is reached."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from agentgauge.model.base import Written
from agentgauge.model.budget import TrialBudget
from agentgauge.model.injection import Injector
from agentgauge.model.process import Access, Box, Finished, SandboxSettings
from agentgauge.model.recording import Tape
from agentgauge.model.settings import Agent, GatewayEntry
from agentgauge.model.task import EarlierTurn
from agentgauge.model.tools import Action, TaskTools
from agentgauge.model.trace import Step, Usage


@dataclass(slots=True)
class Pause:
    """A pause of the round's clock. Set `counts` before it ends to charge the time to the agent."""

    counts: bool = False
    seconds_left: float = math.inf  # of the round, as the pause began


class Recorder(Protocol):
    """Receives a connector's steps as they happen, so that a timeout keeps the trace."""

    def emit(self, step: Step) -> None:
        """Add a step. Its round, and its time if it has none, are set here, as is each PROMPT step."""

    def charge(self, usage: Usage) -> Usage:
        """Count tokens that belong to no step. Returns the usage with its cost, if that is known."""

    def answered_by(self, model: str) -> None:
        """Note the model that wrote a reply."""

    def paused(self) -> AbstractContextManager[Pause]:
        """Stop the round's clock for time that may not be the agent's doing, such as a provider's fault.

        Pauses may overlap. The round cannot time out during one, so the caller must bound its length.
        """

    def scan(self, chunk: bytes) -> None:
        """Run the security rules over a streamed answer, which may be too long to store."""

    def trace_missing(self, name: str) -> None:
        """Record that the agent did not write its configured trace, so steps may be missing."""

    def calls_unseen(self, cause: str) -> None:
        """Note that the connector has no view of the agent's tool calls, though it emits other steps."""

    def process_ended(self, finished: Finished) -> None:
        """Keep a process's output. Its standard output is the answer where the round has no steps."""


@dataclass(frozen=True, slots=True)
class Session:
    """One trial as its connector sees it. It does not include the checks."""

    id: str
    task_id: str
    rounds: int  # at most
    box: Box
    recorder: Recorder
    env: Mapping[str, str]  # from hooks and canaries, for the agent's processes
    solution: Path | None = None  # only for a connector that `applies_solutions`
    reference_answer: str | None = None  # likewise, for a task without a solution folder
    reference_actions: Sequence[Action] = ()  # likewise, for a solution that names no calls
    tools: TaskTools | None = None  # the task's own, which are also served at `{tools_url}`
    system_prompt: str = ""  # the task's
    history: Sequence[EarlierTurn] = ()
    has_user: bool = False  # whether someone will answer the agent's questions
    uses_workspace: bool = True
    attachments: Sequence[Path] = ()  # of the first prompt; the workspace has copies
    tape: Tape | None = None
    budget: TrialBudget | None = None  # for a connector that makes the model requests itself
    injector: Injector | None = None  # likewise, under `--inject`
    placeholders: Mapping[str, str] = field(default_factory=dict)  # those that all rounds share


class Turn(Protocol):
    """One round of a session."""

    @property
    def round(self) -> int: ...

    @property
    def prompt(self) -> str: ...

    def fill(self, text: str) -> str:
        """Replace the placeholders. `{task_dir}` and `{prompt_file}` are made on first use."""


Play = Callable[[Turn], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Digests, by name, that join those of the agent's config and own files in its version."""

    parts: dict[str, str]
    complete: bool  # false where the agent can change unseen, as a remote service can


class Connector(ABC):
    """One instance serves all trials of a run. The constructor raises `UsageError` for bad settings."""

    Params: ClassVar[type[Written]] = Written
    scripted: ClassVar[bool] = False
    applies_solutions: ClassVar[bool] = False
    uses_tape: ClassVar[bool] = False  # it puts its model requests on `Session.tape`, so can be replayed
    listens: ClassVar[bool] = True  # otherwise no model is needed to play its user
    sends_model: ClassVar[bool] = True  # otherwise only `{model}` tells the agent of `--model`
    picks_provider: ClassVar[bool] = False  # by the keys that are set, where its entry has no `gateway`

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    @property
    def model(self) -> str | None:
        return self.agent.model

    @property
    def applies_model(self) -> bool:
        """Whether the agent is told which model to use."""
        return (self.sends_model and not self.agent.server) or self.agent.uses("{model}")

    @property
    def provider(self) -> str | None:
        """Whose prices apply."""
        return self.agent.provider

    @property
    def gateway(self) -> Sequence[GatewayEntry]:
        """The providers that it reaches through the gateway."""
        return self.agent.gateway or ()

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that its config gives to the agent's program."""
        return self.agent.server.env if self.agent.server else {}

    @property
    def address(self) -> str:
        """The URL of an agent that is a service, as in its config. With a `server`, it may hold {port}."""
        return ""

    @property
    def is_remote(self) -> bool:
        """Whether it is a service that agentgauge does not start."""
        return bool(self.address and not self.agent.server)

    def with_program(self, change: Callable[[Any], Any]) -> Agent:
        """The agent, with `change` applied to the settings of its program."""
        return replace(self.agent, server=change(self.agent.server)) if self.agent.server else self.agent

    @classmethod
    def fingerprint(cls, agent: Agent, sandbox: SandboxSettings) -> Fingerprint:
        return Fingerprint({}, complete=cls.scripted or bool(sandbox.access.programs))

    def identity(self) -> str:
        """Settings outside the entry that affect the agent's digest, such as a URL from a variable."""
        return ""

    def takes(self, part: Literal["system_prompt", "history", "tools"]) -> bool:
        """Whether it hands that part of a session to the agent itself.

        Otherwise the system prompt and the history precede the first prompt, and the tools get an address.
        """
        return False

    def can_read(self, attachment: Path) -> bool:
        """Whether an attachment reaches the agent. A service can read it only if told where it is."""
        return not self.address or self.agent.uses("{workspace}") or self.agent.uses("{sandbox}")

    def access(self) -> Access:
        return Access()

    def secrets(self) -> Iterable[str]:
        """Keys to redact, besides those recognised by their variable's name."""
        return ()

    def variable_names(self) -> Iterable[str]:
        """The environment variables that it reads besides keys. Ray nodes are given them too."""
        return ()

    @abstractmethod
    def connect(self, session: Session) -> AbstractAsyncContextManager[Play]:
        """Yield the function that runs a round. It may raise `TrialError`, and is cancelled on timeout."""

    async def close(self) -> None:
        """Release what the trials shared."""
        return
