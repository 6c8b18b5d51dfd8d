"""The address of an agent that is a service, and the rules for `server` and `gateway` in its entry."""

from dataclasses import replace
from urllib.parse import urlsplit

from agentgauge.connectors.programs import Program
from agentgauge.model.connector import Connector
from agentgauge.model.errors import UsageError
from agentgauge.model.process import Access
from agentgauge.model.reason import Reason
from agentgauge.sandbox.relay import loopback_ports

PORT = "{port}"
GATEWAY_ADVICE = Reason(
    "add `server` so that agentgauge starts it, or send {gateway_url} and {gateway_key} in `headers` "
    "and have the service use them for its model client"
)


def without_port(address: str) -> str:
    """An address that parses, before any copy has a port."""
    return address.replace(f":{PORT}", ":0")


def access_with_server(connector: Connector) -> Access:
    own, agent = connector.access(), connector.agent
    if not agent.server:
        return own
    access = Program.of(agent.server).access(agent.project_root)
    return replace(access, programs=[*access.programs, *own.programs], files=[*access.files, *own.files])


def require_reachable(connector: Connector) -> None:
    """Raises `UsageError` where the entry's `server`, `gateway` and address cannot work together."""
    agent, address = connector.agent, connector.address
    if agent.server and not address:
        problem = "`server` is for generic_http, openai_compatible with `base_url`, and mcp with `url`"
    elif agent.server and not loopback_ports(urlsplit(without_port(address)).netloc):
        problem = f"with `server`, its address must start like http://127.0.0.1:{PORT}"
    elif not agent.server and PORT in address:
        problem = f"its address holds {PORT}, which needs a `server` for agentgauge to start"
    elif connector.is_remote and connector.gateway and not agent.uses("{gateway_"):
        problem = f"`gateway` has no effect on a service that is already running; {GATEWAY_ADVICE}"
    else:
        return
    raise UsageError(f"agent {agent.name!r}: {problem}")
