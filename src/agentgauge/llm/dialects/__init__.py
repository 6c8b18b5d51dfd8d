"""The dialects of model APIs, each of which turns its requests and replies into steps."""

from agentgauge.llm.dialects.anthropic import AnthropicMessages
from agentgauge.llm.dialects.base import ClientDialect, Dialect
from agentgauge.llm.dialects.chat import ChatCompletions
from agentgauge.llm.dialects.gemini import Gemini
from agentgauge.llm.dialects.interactions import Interactions
from agentgauge.llm.dialects.ollama import OllamaChat
from agentgauge.llm.dialects.responses import Responses

CHAT, RESPONSES, ANTHROPIC, GEMINI = ChatCompletions(), Responses(), AnthropicMessages(), Gemini()
INTERACTIONS, OLLAMA = Interactions(), OllamaChat()
CLIENT_DIALECTS: dict[str, ClientDialect] = {each.name: each for each in (CHAT, RESPONSES, ANTHROPIC)}
DIALECTS: dict[str, Dialect] = {
    **CLIENT_DIALECTS,
    **{each.name: each for each in (GEMINI, INTERACTIONS, OLLAMA)},
}


def dialect_at(path: str) -> Dialect | None:
    """The dialect of a POST to this path. None for one that asks for no reply, such as embeddings."""
    return next((dialect for dialect in DIALECTS.values() if dialect.serves(path)), None)
