"""The cost of replies with more than plain tokens, against sums worked out from the price lists."""

import pytest

from agentgauge.llm.metering import metered_usage
from agentgauge.llm.prices import Prices
from agentgauge.model.settings import Price

PLAIN = {"input_tokens": 100_000, "output_tokens": 10_000}
AUDIO = {"prompt_tokens": 1000, "completion_tokens": 1000}
AUDIO |= {f"{side}_tokens_details": {"audio_tokens": 1000} for side in ("prompt", "completion")}
IMAGE = {"promptTokenCount": 10, "candidatesTokenCount": 1290}
HOUR = {"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
COMPACTED = [{"type": "compaction", "input_tokens": 180_000}, {"type": "message", **PLAIN}]
SPOKEN = {"type": "tokens", "input_tokens": 1000, "output_tokens": 100}


def cost(usage, answered, asked=None, provider=None, own=None):
    prices = Prices(own or {})
    priced = prices.priced(metered_usage(usage, answered), asked or answered, provider)
    assert prices.priced(priced, asked or answered, provider) == priced
    return priced.cost_usd


@pytest.mark.parametrize(
    ("model", "usage", "expected"),
    [
        ("claude-sonnet-4-6", PLAIN | {"iterations": COMPACTED}, 0.99),
        ("claude-sonnet-4-6", PLAIN | {"iterations": [{"type": "fallback_message", **PLAIN}]}, None),
        ("claude-sonnet-4-6", HOUR, 0.6),
        ("claude-sonnet-4-6", PLAIN | {"server_tool_use": {"web_search_requests": 5}}, 0.5),
        ("claude-sonnet-4-6", PLAIN | {"inference_geo": "not_available", "service_tier": "standard"}, 0.45),
        ("claude-sonnet-4-6", PLAIN | {"inference_geo": "us"}, None),
        ("gpt-5.4", PLAIN | {"service_tier": "priority"}, 0.8),
        ("gpt-5.4", PLAIN | {"service_tier": "flex"}, 0.2),
        ("gpt-5.4", PLAIN | {"novel_tokens": 0, "other": None}, 0.4),
        ("gpt-5.4", PLAIN | {"novel_tokens": 1}, None),
        ("gpt-5.4", PLAIN | {"latency_checkpoint": {"engine_ttft_ms": 28}}, 0.4),
        ("gpt-5.4", AUDIO, None),
        ("gpt-audio", AUDIO, 0.096),
        ("gpt-4o-search-preview", PLAIN, None),
        ("gpt-4o-mini-search-preview", PLAIN, None),
        ("gpt-4o-transcribe", SPOKEN | {"input_token_details": {"audio_tokens": 1000}}, 0.007),
        ("gpt-4o-transcribe", SPOKEN, None),
        ("whisper-1", {"type": "duration", "seconds": 600}, 0.06),
        ("gemini-2.5-flash-image", IMAGE, None),
        (
            "gemini-2.5-flash-image",
            IMAGE | {"candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1290}]},
            0.038703,
        ),
    ],
)
def test_list_prices(model, usage, expected):
    provider = "openai" if model.startswith(("whisper", "gpt")) else None
    assert cost(usage, model, provider=provider) == (expected and pytest.approx(expected))


def test_the_model_that_answered_sets_the_price():
    assert cost(PLAIN, "gpt-5.4-2026-03-05", "gpt-4o-mini", "azure") == pytest.approx(0.4)
    assert cost(PLAIN, "deepseek-flash", "claude-sonnet-4-6", "anthropic") < 0.05
    assert cost(PLAIN, "our-own-model", "gpt-4o-mini", "openai") is None
    assert cost(PLAIN, "gpt-5.4", "prod", own={"prod": Price(input=1, output=0)}) == pytest.approx(0.1)


def test_a_users_price_covers_only_tokens_unless_the_model_is_free():
    assert cost(AUDIO, "m", own={"m": Price(input=1, output=1)}) is None
    assert cost(AUDIO | {"novel": 1}, "m", own={"m": Price(input=0, output=0)}) == 0
