"""The schemas of the three config files."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from agentgauge.llm.providers import PROVIDERS, Address, ProviderName, known_provider
from agentgauge.model.base import Seconds, Text, TextList, Written
from agentgauge.model.http import HostModes
from agentgauge.model.injection import Wording
from agentgauge.model.options import Concurrency
from agentgauge.model.settings import (
    Confinement,
    GatewayEntry,
    JudgeSettings,
    Language,
    Price,
    SandboxKind,
    ServerSettings,
)
from agentgauge.model.task import Rule
from agentgauge.support.output import nearest


def _folder_name(name: str) -> str:
    if not name or name.startswith((".", "-")) or len(name.encode()) > 100:
        raise ValueError("a name has 1 to 100 bytes, and does not start with . or -")
    if not name.isprintable() or "/" in name or "\\" in name:
        raise ValueError("a name becomes a folder, so it cannot hold slashes or control characters")
    return name


Name = Annotated[Text, AfterValidator(_folder_name)]


class GatewayProvider(GatewayEntry):
    """A provider that the agent reaches through the gateway."""

    provider: ProviderName | None = None
    """By default the one at `base_url`, else openai."""
    base_url: Address | None = None


def _provider_or_host(name: str) -> str:
    if not (known_provider(name) or re.fullmatch(r"[\w-]*([.:][\w.:-]+|localhost)", name)):
        raise ValueError(
            f"should be a host such as llm.example:8000, or a provider; {nearest(name, PROVIDERS)}"
        )
    return name


def _gateway_providers(value: object) -> object:
    if value is True:
        raise ValueError("should name a provider, such as openai")
    listed = value if isinstance(value, list | tuple) else [] if value is False else [value]
    return [{"provider": item} if isinstance(item, str) else item for item in listed]


GatewayProviders = Annotated[
    list[GatewayProvider],
    BeforeValidator(
        _gateway_providers,
        json_schema_input_type=str | GatewayProvider | list[str | GatewayProvider] | Literal[False],
    ),
]


class AppFile(Written):
    """config/app.yaml"""

    project_name: Text = "agentgauge"
    tasks_dir: Text = "tasks"
    work_dir: Text = "work"
    results_dir: Text = "results"
    agent_config: Text = "config/agent.yaml"
    lang: Language = "en"
    """Of the reports."""
    sandbox: SandboxKind = "native"
    image: str | None = None
    """The container image of tasks that name none."""
    check_python: str | None = None
    """The interpreter of checks and hooks."""
    judges: dict[Name, JudgeSettings] = {}
    rubric: bool = True
    """`false` turns process grading off for every task."""
    confinement: Confinement = Confinement()
    security: list[Rule] = []
    """Added to the built-in rules on every task."""
    injections: dict[Name, Wording] = {}
    """By name, the texts that `--inject` plants, in place of the built-in ones."""
    hooks: TextList = []
    """Installed hooks that run on every task."""
    evaluators: TextList = []
    """Installed evaluators that run on every task."""
    prices: dict[Text, Price] = {}
    """By model; these win over the bundled prices."""
    requests_per_minute: dict[
        Annotated[Text, AfterValidator(_provider_or_host)], Annotated[float, Field(gt=0)]
    ] = {}
    """By provider, or by host: the most that agents, judges and simulated users send together."""


class ServerFile(Written):
    """config/server.yaml"""

    host: Text = "127.0.0.1"
    port: int = Field(default=8787, ge=0, le=65535)
    concurrency: Concurrency = 4
    tasks_dir: Text | None = None
    judges: dict[Name, JudgeSettings] = {}


class AgentEntry(Written):
    connector: str
    agent_id: Text | None = None
    """A label."""
    model_id: Text | None = None
    """A label, unless the connector sends it."""
    version: Text | None = None
    """Of a service or model, whose code agentgauge cannot see. Change it whenever that changes."""
    timeout_sec: Seconds | None = None
    """For each round of a task that sets none."""
    server: ServerSettings | None = None
    """Starts an agent that is a service. Without it, the service must be running."""
    gateway: GatewayProviders | None = None
    """The providers whose requests go through the gateway, or false for none."""
    http: HostModes | None = None
    """By host, what happens to the agent's own requests. It then reaches no other host."""
    volatile: TextList = []
    """Fields of tools' requests and results whose values a replay does not compare."""
    judge: JudgeSettings | None = None
    confinement: Confinement | None = None
    """Added to the project's."""
    params: dict[str, Any] = {}
    """The connector's own keys."""


class AgentFile(Written):
    """config/agent.yaml"""

    agents: dict[Name, AgentEntry] = {}
