import genai_prices
import pytest

from agentgauge.llm.prices import Prices
from agentgauge.llm.providers import infer_provider
from agentgauge.model.settings import Price
from agentgauge.model.trace import Usage

LISTED = Prices({})


@pytest.mark.parametrize("input_tokens", [10_000, 300_000])
@pytest.mark.parametrize(
    ("model", "provider", "seller"),
    [
        ("gpt-4o-mini", None, "openai"),
        ("claude-sonnet-4-5", None, "anthropic"),
        ("gemini-2.5-pro", "google", "google"),
        ("anthropic/claude-sonnet-4.5", "openrouter", "openrouter"),
    ],
)
def test_one_request_costs_what_genai_prices_says(model, provider, seller, input_tokens):
    counts = {"input_tokens": input_tokens, "cache_write_tokens": 500, "output_tokens": 700}
    expected = genai_prices.calc_price(
        genai_prices.Usage(**counts, cache_read_tokens=4000), model, provider_id=seller
    )
    usage = Usage(**counts, cached_tokens=4000, one_request=True)
    assert LISTED.priced(usage, model, provider).cost_usd == pytest.approx(float(expected.total_price))


def test_a_total_that_may_hold_a_long_request_has_no_price():
    small, large = (Usage(input_tokens=n, output_tokens=10, one_request=True) for n in (50_000, 150_000))
    one, both = (LISTED.priced(usage, "claude-sonnet-4-5").cost_usd for usage in (small, small + small))
    assert both == pytest.approx(2 * one)
    assert LISTED.priced(large + large, "claude-sonnet-4-5").cost_usd is None
    assert LISTED.priced(large + large, "gpt-4o-mini").cost_usd == pytest.approx(0.045012)


@pytest.mark.parametrize(
    ("model", "provider"), [("my-model", None), ("gpt-0-none", None), ("deepseek-r1", "ollama"), (None, None)]
)
def test_an_unknown_price_is_not_zero(model, provider):
    assert not LISTED.knows(model, provider)
    assert LISTED.priced(Usage(input_tokens=5), model, provider).cost_usd is None


def test_a_users_price_outranks_the_list_but_not_a_reported_cost():
    prices = Prices({"GPT-4o": Price(input=2, output=10, cached_input=1), "local": Price(input=0, output=0)})
    usage = Usage(
        input_tokens=1_000_000, cached_tokens=400_000, cache_write_tokens=100_000, output_tokens=100_000
    )
    assert prices.priced(usage, "gpt-4o").cost_usd == pytest.approx(2.6)
    assert prices.priced(usage, "local").cost_usd == 0
    assert prices.priced(Usage(input_tokens=5, cost_usd=9), "gpt-4o").cost_usd == 9


def test_infers_only_the_makers_own_names():
    names = ["o3-mini", "Claude-Sonnet-5", "qwen-plus", "kimi-k2", "qwen3:8b", "gpt-oss-20b", "openai/gpt-5"]
    assert list(map(infer_provider, names)) == [
        "openai",
        "anthropic",
        "dashscope",
        "moonshot",
        None,
        None,
        None,
    ]
