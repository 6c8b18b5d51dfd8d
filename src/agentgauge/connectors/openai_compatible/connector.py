"""What the trials of a model agent share."""

import contextlib
from collections.abc import AsyncIterator, Iterable

from agentgauge.connectors.openai_compatible.conversation import ToolLoop, as_functions
from agentgauge.connectors.openai_compatible.endpoint import endpoint_of
from agentgauge.connectors.openai_compatible.params import OpenAICompatibleParams
from agentgauge.connectors.workspace_tools import definitions
from agentgauge.llm.providers import endpoint_variables
from agentgauge.model.connector import Connector, Play, Session
from agentgauge.model.errors import UsageError
from agentgauge.model.process import Access
from agentgauge.model.settings import Agent


class OpenAICompatible(Connector):
    Params = OpenAICompatibleParams

    def __init__(self, agent: Agent) -> None:
        from agentgauge.llm.chat import ChatClient  # reading a config must not cost aiohttp's import

        super().__init__(agent)
        params: OpenAICompatibleParams = agent.params
        self._params = params
        try:
            self._endpoint = endpoint_of(agent)
            self._client = ChatClient(
                self._endpoint.base_url,
                self._endpoint.model,
                api_key=self._endpoint.key,
                headers=self._endpoint.headers,
                extra_body=params.extra_body,
                stream=params.stream,
                timeout_sec=params.request_timeout_sec,
                retries=params.max_retries,
            )
        except UsageError as error:
            raise UsageError(f"agent {agent.name!r}: {error}") from None
        # OpenAI's newer models refuse the field that everyone else expects.
        cap = "max_completion_tokens" if self.provider == "openai" else "max_tokens"
        self._fields = {
            "tools": as_functions(definitions(params.tools)),
            "temperature": params.temperature,
            cap: params.max_tokens,
        }
        self._mcp = None
        if params.mcp_servers:  # the SDK is slow to load, so not while a round's clock runs
            from agentgauge.connectors.openai_compatible.mcp_tools import McpTools

            self._mcp = McpTools

    @property
    def model(self) -> str:
        return self._endpoint.model

    @property
    def provider(self) -> str | None:
        return self._endpoint.provider.name if self._endpoint.provider else None

    def variable_names(self) -> Iterable[str]:
        return endpoint_variables()

    def identity(self) -> str:
        return f"{self._client.endpoint} {self.model}"

    def access(self) -> Access:
        wanted = [server.access(self.agent.project_root) for server in self._params.mcp_servers.values()]
        return Access(
            programs=[program for access in wanted for program in access.programs],
            files=[file for access in wanted for file in access.files],
            search_path=":".join(access.search_path for access in wanted if access.search_path) or None,
        )

    def secrets(self) -> Iterable[str]:
        return self._client.secrets.union(*(server.secrets() for server in self._params.mcp_servers.values()))

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        mcp = self._mcp(self._params.mcp_servers, session) if self._mcp else None
        try:
            yield ToolLoop(self._client, self._params, self._fields, session, mcp).play
        finally:
            if mcp:
                await mcp.close()

    async def close(self) -> None:
        await self._client.close()
