"""Token counts, in the many shapes that providers, frameworks and agents report them."""

from typing import Any

from agentgauge.model.trace import Usage
from agentgauge.support.loose_json import at, count, number, text_of

_COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_PROMPT = ("prompt_tokens", "promptTokens", "promptTokenCount", "prompt_token_count", "total_input_tokens")
_TOOL_PROMPT = ("toolUsePromptTokenCount", "tool_use_prompt_token_count", "total_tool_use_tokens")
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens"),
    *("candidatesTokenCount", "candidates_token_count", "total_output_tokens"),
)
_TOTAL = ("total_tokens", "totalTokenCount", "total_token_count")
_CACHED = (
    *("cached_tokens", "cached_input_tokens", "cache_read_tokens", "prompt_cache_hit_tokens"),
    *("cachedInputTokens", "cachedContentTokenCount", "cached_content_token_count", "total_cached_tokens"),
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cache_read",
)
_WRITTEN = (
    *("cache_write_tokens", "cache_write_input_tokens"),
    "prompt_tokens_details.cache_write_tokens",
    "prompt_tokens_details.cache_creation_input_tokens",
    "input_tokens_details.cache_write_tokens",
    "input_token_details.cache_creation",
)
_REASONING = (
    *("reasoning_tokens", "reasoning_output_tokens", "reasoningTokens", "output_reasoning_tokens"),
    *("details.reasoning_tokens", "thinkingTokens"),
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
    "output_token_details.reasoning",
)
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count", "total_thought_tokens")
_INPUT = ("input_tokens", "inputTokens")
# Under these names, which are Anthropic's and Bedrock's, cached tokens are not part of the input.
_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITTEN_APART = ("cache_creation_input_tokens", "cacheCreationInputTokens", "cacheWriteInputTokens")
COUNTED_FIELDS = frozenset(
    (*_PROMPT, *_TOOL_PROMPT, *_INPUT, *_OUTPUT, *_TOTAL, *_REASONING, *_THOUGHTS)
) | frozenset((*_CACHED, *_WRITTEN, *_READ_APART, *_WRITTEN_APART))


def usage_of(data: Any, *, one_request: bool = False, model: Any = None) -> Usage | None:
    """The usage that a JSON object reports, or None if it reports none."""
    if not isinstance(data, dict):
        return None

    def first(*paths: str) -> int:
        for path in paths:
            if path.partition(".")[0] in data and (found := count(data, path)):
                return found
        return 0

    read, written = first(*_READ_APART), first(*_WRITTEN_APART)
    inputs = first(*_PROMPT) + first(*_TOOL_PROMPT) or first(*_INPUT) + read + written
    output = first(*_OUTPUT)
    # Gemini and xAI leave reasoning out of the output, but not out of the total.
    unlisted = first(*_THOUGHTS) or (max(0, first(*_TOTAL) - inputs - output) if inputs else 0)
    # OpenRouter says what it charged, unless the user's own key at the provider paid.
    charged = "cost" if at(data, "is_byok") is False else "cost_usd"
    usage = Usage(
        input_tokens=inputs,
        cached_tokens=read or first(*_CACHED),
        cache_write_tokens=written or first(*_WRITTEN),
        output_tokens=output + unlisted,
        reasoning_tokens=first(*_REASONING) or unlisted,
        cost_usd=number(data, charged),
        one_request=one_request,
        model=text_of(data.get("model") or model) or None,
    )
    return usage if usage.tokens or usage.cost_usd is not None else None


def since(total: Usage, before: Usage) -> Usage:
    """What a running total has gained."""
    gains: dict[str, Any] = {name: max(0, getattr(total, name) - getattr(before, name)) for name in _COUNTS}
    if total.cost_usd is not None and (before.cost_usd is not None or not before.tokens):
        gains["cost_usd"] = max(0.0, total.cost_usd - (before.cost_usd or 0.0))
    return Usage(**gains, model=total.model)
