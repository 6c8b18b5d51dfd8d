"""Token counts, in the many shapes that agents report them."""

from typing import Any

from agentgauge.connectors.loose_json import count, number
from agentgauge.model.trace import Usage

_COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


def usage_of(data: Any) -> Usage | None:
    """In our own, OpenAI's or Anthropic's names. Only Anthropic leaves cached tokens out of the input."""
    read, written = count(data, "cache_read_input_tokens"), count(data, "cache_creation_input_tokens")
    cached = count(
        data,
        "cached_tokens",
        "cached_input_tokens",
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
    )
    usage = Usage(
        input_tokens=count(data, "prompt_tokens") or count(data, "input_tokens") + read + written,
        cached_tokens=read or cached,
        cache_write_tokens=written or count(data, "cache_write_tokens", "cache_write_input_tokens"),
        output_tokens=count(data, "output_tokens", "completion_tokens"),
        reasoning_tokens=count(
            data,
            "reasoning_tokens",
            "reasoning_output_tokens",
            "completion_tokens_details.reasoning_tokens",
            "output_tokens_details.reasoning_tokens",
        ),
        cost_usd=number(data, "cost_usd"),
    )
    return usage if usage.tokens or usage.cost_usd is not None else None


def since(total: Usage, before: Usage) -> Usage:
    """What a running total has gained."""
    gains: dict[str, Any] = {name: max(0, getattr(total, name) - getattr(before, name)) for name in _COUNTS}
    if total.cost_usd is not None and (before.cost_usd is not None or not before.tokens):
        gains["cost_usd"] = max(0.0, total.cost_usd - (before.cost_usd or 0.0))
    return Usage(**gains)
