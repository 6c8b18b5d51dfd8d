"""The `params` of an `openai_compatible` agent."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from agentgauge.connectors.mcp_client.settings import McpServer
from agentgauge.connectors.workspace_tools import ToolParams
from agentgauge.llm.providers import Address, ProviderName
from agentgauge.llm.retries import DEFAULT_RETRIES
from agentgauge.model.base import AnyCase, Seconds, Text

SYSTEM_PROMPT = (
    "You are an agent working in a folder, the workspace. Do the task with your tools; paths are relative "
    "to the workspace. Nobody can answer questions while you work. When you are done, reply with your "
    "final answer and no tool call."
)
CONVERSATION_PROMPT = (
    "You are an assistant in a conversation with a user. Use your tools to help them, and ask for what you "
    "need to know. A reply without a tool call goes to the user."
)


class OpenAICompatibleParams(ToolParams):
    base_url: Address | None = None
    """With or without /v1."""
    provider: ProviderName | None = None
    """Stands for its `base_url` and `api_key_env`."""
    api_key_env: str | None = None
    """The name of the variable that holds the key."""
    dialect: Annotated[Literal["chat", "responses", "anthropic"] | None, AnyCase] = None
    """The API to speak. By default, the one that serves the provider's model best."""
    system_prompt: Text = SYSTEM_PROMPT
    stream: bool = False
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    """Output tokens in one reply."""
    max_total_tokens: int | None = Field(default=None, ge=1)
    """Input and output tokens in one trial."""
    headers: dict[str, Text] = {}
    extra_body: dict[str, JsonValue] = {}
    """More fields for each request. A null removes a field."""
    mcp_servers: dict[str, McpServer] = {}
    max_retries: int = Field(default=DEFAULT_RETRIES, ge=0, le=100)
    request_timeout_sec: Seconds = 300
    """An endpoint that stays silent for longer counts as faulty."""
