"""The `acp` connector: one process and one session a trial."""

import contextlib
from collections.abc import AsyncIterator

from agentgauge.connectors.acp_agent.params import AcpParams
from agentgauge.connectors.programs import ProgramConnector
from agentgauge.model.connector import Play, Session
from agentgauge.model.settings import Agent


class AcpAgent(ProgramConnector):
    Params = AcpParams

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        from agentgauge.connectors.acp_agent.dialogue import Dialogue  # the SDK is slow to load

        self._dialogue = Dialogue

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        async with contextlib.aclosing(self._dialogue(self.agent.params, self.model, session)) as dialogue:
            yield dialogue.play
