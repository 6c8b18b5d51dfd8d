"""The `params` of an `acp` agent."""

from agentgauge.connectors.programs import Program
from agentgauge.model.base import Seconds, Text


class AcpParams(Program):
    cwd: Text = "{workspace}"
    auth_method: Text | None = None
    """The id of one of the agent's ways to authenticate, where it asks for one to be chosen."""
    start_timeout_sec: Seconds = 60
