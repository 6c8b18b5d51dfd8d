"""The `openai_compatible` connector: one model client for all trials, and a tool loop for each."""

import contextlib
from collections.abc import AsyncIterator, Iterable

from agentgauge.connectors.openai_compatible.conversation import ToolLoop
from agentgauge.connectors.openai_compatible.params import OpenAICompatibleParams
from agentgauge.llm.endpoint import Endpoint, default_endpoint, resolve_endpoint
from agentgauge.llm.providers import endpoint_variables
from agentgauge.model.connector import Connector, Fingerprint, Play, Session
from agentgauge.model.errors import UsageError
from agentgauge.model.process import Access, SandboxSettings
from agentgauge.model.settings import Agent
from agentgauge.support.product_variables import product_setting


def endpoint_and_model(agent: Agent) -> tuple[Endpoint, str]:
    if agent.bundled:
        if not (model := agent.model or product_setting("MODEL")):
            raise UsageError("no model is named; pass --model, or set AGENTGAUGE_MODEL")
        return default_endpoint(model, agent.provider), model
    if not agent.model:
        raise UsageError("no model is named; set `model_id`, or pass --model")
    params: OpenAICompatibleParams = agent.params
    endpoint = resolve_endpoint(
        model=agent.model,
        provider=params.provider,
        base_url=params.base_url,
        api_key_env=params.api_key_env,
        headers=params.headers,
        provider_flag=agent.provider,
    )
    return endpoint, agent.model


class OpenAICompatible(Connector):
    Params = OpenAICompatibleParams
    uses_tape = True

    def __init__(self, agent: Agent) -> None:
        from agentgauge.llm.client import ModelClient  # reading a config must not cost aiohttp's import

        super().__init__(agent)
        params: OpenAICompatibleParams = agent.params
        self._params = params
        try:
            self._endpoint, model = endpoint_and_model(agent)
            self._client = ModelClient(
                self._endpoint,
                model,
                dialect=params.dialect,
                extra_body=params.extra_body,
                stream=params.stream,
                timeout_sec=params.request_timeout_sec,
                retries=params.max_retries,
            )
        except UsageError as error:
            raise UsageError(f"agent {agent.name!r}: {error}") from None
        self._mcp = None
        if params.mcp_servers:  # the SDK is slow to load, so not while a round's clock runs
            from agentgauge.connectors.openai_compatible.mcp_tools import McpTools

            self._mcp = McpTools

    @property
    def model(self) -> str:
        return self._client.model

    @property
    def provider(self) -> str | None:
        return self._endpoint.provider.name if self._endpoint.provider else None

    def variable_names(self) -> Iterable[str]:
        return endpoint_variables()

    @property
    def gateway(self) -> tuple[()]:
        """None is needed, since agentgauge makes its requests itself."""
        return ()

    @classmethod
    def fingerprint(cls, agent: Agent, sandbox: SandboxSettings) -> Fingerprint:
        return Fingerprint({}, complete=False)  # a model can change behind its name

    def identity(self) -> str:
        return f"{self._client.address} {self.model}"

    def takes(self, part: str) -> bool:
        return True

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
            yield ToolLoop(self._client, self._params, session, mcp).play
        finally:
            if mcp:
                await mcp.close()

    async def close(self) -> None:
        await self._client.close()
