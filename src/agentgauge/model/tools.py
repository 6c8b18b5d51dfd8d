"""A task's own tools, the state that they work on, and calls to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import Field

from agentgauge.model.base import Recorded, Text, Written


class Action(Written):
    """One call of a tool."""

    tool: Text = Field(min_length=1)
    input: dict[str, Any] = {}


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Toolset:
    """The location of a task's tools and initial state. Tasks that share one share its processes."""

    script: Path  # the tools.py, or what an adapter reads
    names: tuple[str, ...]
    state: Path | None = None
    read: tuple[Path, ...] = ()  # the folders that the tools may read
    adapter: str | None = None  # the name of a format's module whose `TOOLS` class runs the script
    final: tuple[str, ...] = ()  # the tools that end the conversation
    max_steps: int | None = None  # calls and answers together
    max_errors: int | None = None
    lenient: bool = False  # whether an action that a check expects may end in an error
    digest: str = ""


class StateChange(Recorded):
    """One difference between two states. Changes apply in order, as those of a JSON Patch do."""

    path: list[str | int]
    action: Literal["added", "modified", "deleted"]
    before: Any = None
    after: Any = None


class TaskTools(Protocol):
    """A task's tools as a connector sees them in one trial."""

    @property
    def definitions(self) -> Sequence[dict[str, Any]]:
        """Each with a name, a description, and its parameters as JSON Schema."""

    @property
    def ended(self) -> bool:
        """Whether a call has ended the conversation, so that the agent may as well stop."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a tool, and record the call and its result."""


class StateSource(Protocol):
    """The states that checks can query. Results are shared, and must not be modified."""

    async def first_state(self) -> Any: ...

    async def changes_after(self, actions: Sequence[Action], *, afresh: bool = False) -> list[StateChange]:
        """The changes that these calls make to the initial state. Cached for the run, unless `afresh`."""
