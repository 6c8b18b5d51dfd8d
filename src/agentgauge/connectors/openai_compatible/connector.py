"""The `openai_compatible` connector: one model client for all trials, and a tool loop for each."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentgauge.connectors.openai_compatible.conversation import ToolLoop
from agentgauge.connectors.openai_compatible.params import OpenAICompatibleParams
from agentgauge.connectors.served import without_port
from agentgauge.llm.endpoint import Endpoint, default_endpoint, resolve_endpoint
from agentgauge.llm.images import image_type, needs_sight
from agentgauge.llm.providers import endpoint_variables
from agentgauge.model.connector import Connector, Fingerprint, Play, Session, Turn
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Access, SandboxSettings
from agentgauge.model.settings import Agent, GatewayEntry
from agentgauge.model.text import fill
from agentgauge.support.product_variables import product_setting

if TYPE_CHECKING:
    from agentgauge.connectors.openai_compatible.mcp_tools import McpTools
    from agentgauge.llm.client import ModelClient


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
        base_url=params.base_url and without_port(params.base_url),
        api_key_env=params.api_key_env,
        headers=params.headers,
        provider_flag=agent.provider,
    )
    return endpoint, agent.model


class OpenAICompatible(Connector):
    Params = OpenAICompatibleParams
    uses_tape = True

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        params: OpenAICompatibleParams = agent.params
        self._params = params
        try:
            self._endpoint, self._model = endpoint_and_model(agent)
            self._client = self._client_at(self._endpoint.base_url)
        except UsageError as error:
            raise UsageError(f"agent {agent.name!r}: {error}") from None
        self._mcp = None
        if params.mcp_servers:  # the SDK is slow to load, so not while a round's clock runs
            from agentgauge.connectors.openai_compatible.mcp_tools import McpTools

            self._mcp = McpTools

    def _client_at(self, base_url: str) -> "ModelClient":
        from agentgauge.llm.client import ModelClient  # reading a config must not cost aiohttp's import

        params = self._params
        return ModelClient(
            replace(self._endpoint, base_url=base_url),
            self._model,
            dialect=params.dialect,
            extra_body=params.extra_body,
            stream=params.stream,
            timeout_sec=params.request_timeout_sec,
            retries=0 if self.agent.server else params.max_retries,
        )

    @property
    def model(self) -> str:
        return self._model

    @property
    def address(self) -> str:
        return self._params.base_url or ""

    @property
    def provider(self) -> str | None:
        return self._endpoint.provider.name if self._endpoint.provider else None

    def variable_names(self) -> Iterable[str]:
        return endpoint_variables()

    @property
    def gateway(self) -> Sequence[GatewayEntry]:
        """Only a server needs one. Otherwise agentgauge makes the model requests itself."""
        return super().gateway if self.agent.server else ()

    @classmethod
    def fingerprint(cls, agent: Agent, sandbox: SandboxSettings) -> Fingerprint:
        return Fingerprint({}, complete=agent.server is not None)  # a model can change behind its name

    def identity(self) -> str:
        return f"{self._client.address} {self.model}"

    def takes(self, part: str) -> bool:
        return True

    def can_read(self, attachment: Path) -> bool:
        """An image is sent, in the formats that the APIs take. Any other file needs a tool."""
        has_tool = {"read_file", "shell"}.intersection(self._params.tools) or self._params.mcp_servers
        return bool(image_type(attachment) or (has_tool and not needs_sight(attachment)))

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
        async with contextlib.AsyncExitStack() as cleanup:
            mcp = self._mcp(self._params.mcp_servers, session, cleanup) if self._mcp else None
            if self.agent.server:
                client = self._client_at(fill(self.address, session.placeholders))
                cleanup.push_async_callback(client.close)
                yield self._with_server(client, session, mcp)
            else:
                yield ToolLoop(self._client, self._params, session, mcp).play

    def _with_server(self, client: "ModelClient", session: Session, mcp: "McpTools | None") -> Play:
        """The server is the agent, not a model, so its replies are not replayed and its errors count."""
        loop = ToolLoop(client, self._params, replace(session, tape=None), mcp)
        loop.counts_usage = not self.gateway

        async def play(turn: Turn) -> None:
            try:
                await loop.play(turn)
            except TrialError as error:
                if error.failure is Failure.INFRA_ERROR and not error.stops_run:
                    raise TrialError(Failure.AGENT_ERROR, str(error)) from None
                raise

        return play

    async def close(self) -> None:
        await self._client.close()
