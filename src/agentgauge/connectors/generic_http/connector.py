"""The `generic_http` connector: an agent behind an HTTP address."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from functools import partial
from pathlib import Path

from agentgauge.connectors.generic_http.params import GenericHttpParams
from agentgauge.llm.images import needs_sight
from agentgauge.model.connector import Connector, Play, Session
from agentgauge.model.errors import UsageError
from agentgauge.model.settings import Agent


class GenericHttp(Connector):
    Params = GenericHttpParams
    sends_model = False

    def __init__(self, agent: Agent) -> None:
        # Reading a config must not cost aiohttp's import.
        from agentgauge.connectors.generic_http.conversation import HttpConversation, HttpService

        super().__init__(agent)
        try:
            self._service = HttpService(agent.params, is_ours=agent.server is not None)
        except UsageError as error:
            raise UsageError(f"agent {agent.name!r}: {error}") from None
        self._conversation = partial(HttpConversation, self._service, agent.params)

    @property
    def address(self) -> str:
        return str(self.agent.params.base_url)

    def identity(self) -> str:
        return self._service.endpoint

    def takes(self, part: str) -> bool:
        params: GenericHttpParams = self.agent.params
        if part == "history" and "{ui_messages}" in str(params.request):
            return True
        return params.runs_client_tools if part == "tools" else params.speaks_ag_ui

    def can_read(self, attachment: Path) -> bool:
        params: GenericHttpParams = self.agent.params
        has_tool = params.runs_client_tools and not {"read_file", "shell"}.isdisjoint(params.tools)
        return super().can_read(attachment) or (has_tool and not needs_sight(attachment))

    def secrets(self) -> Iterable[str]:
        return self._service.secrets

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        yield self._conversation(session).play

    async def close(self) -> None:
        await self._service.transport.close()
