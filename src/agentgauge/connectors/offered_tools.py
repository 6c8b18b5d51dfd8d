"""All the tools that a model, or a remote agent, is offered in one trial."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from agentgauge.connectors.workspace_tools import MAX_RESULT_CHARS, ToolParams, WorkspaceTools, definitions
from agentgauge.model.connector import Session
from agentgauge.model.text import clip
from agentgauge.model.tools import ToolResult
from agentgauge.support.output import nearest

Call = Callable[[str, dict[str, Any]], Awaitable[ToolResult]]


class OfferedTools:
    """The task's tools, and the workspace tools whose names do not clash with them."""

    def __init__(self, session: Session, params: ToolParams, wanted: Sequence[str]) -> None:
        self.definitions: list[dict[str, Any]] = []
        self._calls: dict[str, Call] = {}
        self._own = session.tools
        if self._own:
            self.add(self._own.definitions, self._call_own)
        if session.uses_workspace or "tools" in params.model_fields_set:
            # Without a workspace, the file tools would work on a folder that no check looks at.
            usable = [name for name in wanted if session.box.has_workspace or name == "shell"]
            self.add(definitions(usable), WorkspaceTools(session, params).call)

    @property
    def names(self) -> list[str]:
        return list(self._calls)

    @property
    def ended(self) -> bool:
        """Whether a call has ended the conversation."""
        return bool(self._own and self._own.ended)

    def add(self, tools: Iterable[dict[str, Any]], call: Call) -> None:
        for tool in tools:
            if tool["name"] not in self._calls:
                self._calls[tool["name"]] = call
                self.definitions.append(tool)

    async def call(self, name: str, arguments: dict[str, Any] | None) -> ToolResult:
        if name not in self._calls:
            return ToolResult(f"There is no tool {name!r}; {nearest(name[:100], self._calls)}", True)
        if arguments is None:
            return ToolResult("The arguments are not a valid JSON object.", True)
        return await self._calls[name](name, arguments)

    async def _call_own(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        assert self._own
        text, is_error = await self._own.call(name, arguments)
        return ToolResult(clip(text, MAX_RESULT_CHARS), is_error)
