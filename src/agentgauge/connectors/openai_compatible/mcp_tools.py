"""The tools of a trial's MCP servers, as a model is offered them."""

from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from typing import Any

from agentgauge.connectors.mcp_client.connection import McpConnection
from agentgauge.connectors.mcp_client.settings import McpServer
from agentgauge.connectors.workspace_tools import MAX_RESULT_CHARS
from agentgauge.llm.dialects.base import allowed_name
from agentgauge.model.connector import Session, Turn
from agentgauge.model.text import clip
from agentgauge.model.tools import ToolResult


class McpTools:
    def __init__(self, servers: Mapping[str, McpServer], session: Session, cleanup: AsyncExitStack) -> None:
        self._servers = servers
        self._session = session
        self._cleanup = cleanup
        self._routes: dict[str, tuple[McpConnection, str]] = {}

    async def start(self, turn: Turn, taken: Collection[str]) -> list[dict[str, Any]]:
        """Start the servers, and give the definitions of their tools."""
        definitions = []
        for server, settings in self._servers.items():
            connection = await self._cleanup.enter_async_context(McpConnection(settings, self._session))
            await connection.start(turn)
            for tool in connection.tools:
                name = _free_name(tool.name, server, {*taken, *self._routes})
                self._routes[name] = (connection, tool.name)
                schema = {"properties": {}, **tool.input_schema}
                schema.pop("$schema", None)  # which some providers refuse
                definitions.append(
                    {"name": name, "description": tool.description or "", "parameters": schema}
                )
        return definitions

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        connection, own_name = self._routes[name]
        reply = await connection.call(own_name, arguments)
        return ToolResult(clip(reply.text, MAX_RESULT_CHARS), reply.is_error)


def _free_name(tool: str, server: str, taken: set[str]) -> str:
    """The name to offer the model: the tool's own, unless that is taken."""
    names = [tool, f"{server}__{tool}", *(f"tool{number}__{tool}" for number in range(len(taken)))]
    return next(name for name in map(allowed_name, names) if name not in taken)
