"""The `acp` connector: one process and one session a trial."""

import contextlib
from collections.abc import AsyncIterator

from agentgauge.connectors.programs import Program, ProgramConnector
from agentgauge.model.base import Seconds, Text
from agentgauge.model.connector import Play, Session
from agentgauge.model.settings import Agent


class AcpParams(Program):
    cwd: Text = "{workspace}"
    auth_method: Text | None = None
    """The id of one of the agent's ways to authenticate, where it asks for one to be chosen."""
    start_timeout_sec: Seconds = 60


class AcpAgent(ProgramConnector):
    Params = AcpParams

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._params: AcpParams = agent.params
        from agentgauge.connectors.acp_agent.dialogue import Dialogue  # the SDK is slow to load

        self._dialogue = Dialogue

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        async with contextlib.aclosing(self._dialogue(self._params, self.model, session)) as dialogue:
            yield dialogue.play
