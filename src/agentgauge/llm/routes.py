"""In which dialect, and at which path, an endpoint is asked for a model's reply."""

import re
from typing import NamedTuple

from yarl import URL

from agentgauge.llm.dialects import ANTHROPIC, CHAT, CLIENT_DIALECTS, RESPONSES
from agentgauge.llm.dialects.base import ClientDialect

# On Chat Completions OpenAI's reasoning models forget their reasoning, and the newer ones refuse tools.
_REASONS = re.compile(r"gpt-([5-9]|[12]\d)|o\d(-|$)")
_NEEDS_RESPONSES = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9]|[12]\d|5.*-(codex|pro))")


class Route(NamedTuple):
    dialect: ClientDialect
    url: URL


def routes(base_url: URL, model: str, provider: str | None, dialect: str | None = None) -> list[Route]:
    """The routes to try, the likeliest first. A server in between may have only Chat Completions."""
    path = base_url.path.rstrip("/")
    named = next((known for known in CLIENT_DIALECTS.values() if known.serves(path)), None)
    if chosen := CLIENT_DIALECTS[dialect] if dialect else named:
        dialects = [chosen]
    elif provider == "anthropic":  # its chat layer has no prompt caching
        dialects = [ANTHROPIC, CHAT]
    elif (_REASONS if provider == "openai" else _NEEDS_RESPONSES).match(model):
        dialects = [RESPONSES, CHAT]
    else:
        dialects = [CHAT]
    if named:
        prefixes = [path.removesuffix(f"/{named.path}")]
    elif re.search(r"/v\d\w*(/openai)?$|/openai/deployments/[^/]+$", path):
        prefixes = [path]
    else:
        prefixes = [f"{path}/v1", path, *([f"{path}/v1beta/openai"] if provider == "gemini" else [])]
    return [
        Route(each, base_url.with_path(f"{prefix}/{each.path}", keep_query=True))
        for each in dialects
        for prefix in prefixes
    ]
