"""The one interface through which every agent, hook and check process starts."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

from agentgauge.model.settings import Confinement
from agentgauge.model.task import Task

MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit for one argument or variable


class Role(StrEnum):
    AGENT = "agent"
    CHECK = "check"
    HOOK = "hook"  # lives beside the agent, which can neither signal nor inspect it


@dataclass(frozen=True, slots=True)
class Command:
    argv: Sequence[str]
    role: Role
    cwd: Path | None = None  # the workspace by default
    env: Mapping[str, str] = field(default_factory=dict)  # added to the sandbox's own small environment
    stdin: bytes | None = None  # closed by default
    timeout_sec: float | None = None
    read: Sequence[Path] = ()  # granted to this command alone, even where otherwise hidden
    on_stdout: Callable[[bytes], None] | None = None  # gets the output before truncation
    on_stderr: Callable[[bytes], None] | None = None


@dataclass(frozen=True, slots=True)
class Finished:
    exit_code: int  # negative for a signal
    stdout: str  # head and tail, with any cut marked
    stderr: str
    timed_out: bool = False
    exceeded: str | None = None  # the resource limit that ended it
    stdout_cut: bool = False


class Process(ABC):
    """A process that is spoken to while it runs."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    @abstractmethod
    def stderr(self) -> str:
        """What it has written there so far, clipped."""

    @abstractmethod
    async def wait(self) -> int: ...

    @abstractmethod
    async def kill(self) -> None: ...


class FixtureSource(Protocol):
    """Speeds up copying a workspace, by supplying the files that are still unchanged fixtures."""

    def is_fixture(self, path: str, status: os.stat_result) -> bool: ...

    def copied(self, paths: Collection[str], target: Path) -> AbstractAsyncContextManager[None]:
        """Create `target` from those fixtures. No process may still use it when the block ends."""


class Loopback(Protocol):
    """The way from this machine to a server in a sandbox that has a loopback of its own."""

    async def listens(self, port: int) -> bool: ...

    async def expose(self, port: int) -> asyncio.Server:
        """Lead the same port of this machine there, until the result is closed."""

    async def way_in(self, port: int) -> int | None:
        """A port of this machine that leads where that one does inside. None where nothing listens."""


class Box(ABC):
    """The sandbox of one trial. Its paths are the same for agentgauge and for the processes in it."""

    root: Path
    workspace: Path
    python: str  # the interpreter of checks and hooks
    has_workspace: bool = True  # otherwise the task's files can be reached only by running commands
    environment: Path | None = None  # the folder of what the task declares
    fixtures: FixtureSource | None = None
    offline: bool = False  # the config has cut off a task that asks for the network
    confined: bool = True  # false under `--sandbox none`

    @abstractmethod
    async def run(self, command: Command) -> Finished:
        """Return once the process itself has ended, whatever it left in the background.

        Cancelling kills it. Raises `TrialError` where it cannot start.
        """

    @abstractmethod
    async def start(self, command: Command) -> Process:
        """As `run`, but with standard input and output left open to the caller."""

    @abstractmethod
    async def stop(self, role: Role) -> None:
        """End every process of the role, with all its descendants."""

    @abstractmethod
    async def close(self) -> None:
        """End every process. The folder stays."""

    @property
    def working_folder(self) -> str:
        """Where the task's files are, as the trial's processes see it."""
        return str(self.workspace)

    async def why_unreachable(self, urls: Sequence[str]) -> str | None:
        """Why a fresh box like this one reaches no server of the URLs, or without any, no network at all."""
        return None

    async def reach(self, url: str) -> str:
        """The address at which the trial's processes can reach a server on the host's loopback."""
        return url

    async def own_loopback(self) -> Loopback | None:
        """None where its processes listen on this machine's. Raises `TrialError` where they cannot listen."""
        return None

    async def way_in(self, port: int) -> int | None:
        """In a box without a network: this machine's port that leads where that port of its own does."""
        loopback = await self.own_loopback()
        return await loopback.way_in(port) if loopback else None

    def set_variables(self, variables: Mapping[str, str]) -> None:
        """Give these to every later command of a task's `machine`."""
        return

    def temporary_link(self, *, create: bool) -> str | None:
        """The agent's TMPDIR, if it is outside `root` and differs between trials."""
        return None

    def explain(self, stderr: str) -> str | None:
        """Where error output shows that the sandbox denied a path, say so and how to grant it."""
        return None


@dataclass(frozen=True, slots=True)
class Package:
    """The package that provides a program missing from a container image."""

    program: str  # as the agent's command names it
    installer: Literal["npm", "pip"]
    name: str


@dataclass(frozen=True, slots=True)
class Access:
    """The programs and files that an agent's config names, which it must be able to read."""

    programs: Sequence[str] = ()  # with the installs behind them
    files: Sequence[Path] = ()  # with their folders
    search_path: str | None = None  # where the config sets PATH
    variables: Sequence[str] = ()  # the names that the config's env sets
    package: Package | None = None
    urls: Sequence[str] = ()  # on loopback, which a container has its own of


@dataclass(frozen=True, slots=True)
class OwnFiles:
    """The result of scanning the agent's folders. Paths have their links resolved."""

    roots: list[str] = field(default_factory=list)  # the files and folders searched
    digests: dict[str, str] = field(default_factory=dict)  # of the files that make up the agent's version
    hidden: dict[str, str] = field(default_factory=dict)  # each with the reason
    keys: set[str] = field(default_factory=set, repr=False)  # found in any of them
    # The folders that are granted entry by entry, so that nothing that appears there later can be read.
    listings: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class SandboxSettings:
    kind: str
    project_root: Path
    work_dir: Path  # holds every trial's folder; each sees its own alone
    hidden: Sequence[Path]  # never readable: tasks, their sources, results, baselines, exports
    confinement: Confinement
    access: Access
    check_python: str | None = None
    image: str | None = None
    trusted: bool = False  # a bundled agent on a bundled suite
    originals: Sequence[Path] = ()  # hidden files and folders whose copies are hidden too
    other_suites: Sequence[Path] = ()  # files of the project's other data suites: hidden unless granted
    keys: frozenset[str] = field(default=frozenset(), repr=False)  # a file that holds one is hidden
    cache: Path | None = None  # avoids reading the agent's unchanged files again
    own_files: OwnFiles | None = field(default=None, repr=False)  # searched for when needed, if not given


class Sandbox(ABC):
    """Makes the boxes of one run."""

    protections: Sequence[str]  # codes for what is in force

    @abstractmethod
    async def open(self, root: Path, task: Task) -> Box:
        """Confine a trial to `root`, which exists and holds `workspace/`. Cheap until a process starts."""

    @abstractmethod
    async def close(self) -> None: ...
