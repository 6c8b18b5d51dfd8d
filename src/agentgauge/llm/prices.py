"""What tokens cost: the user's own prices, else the list prices bundled with genai-prices."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from agentgauge.llm.providers import infer_provider, known_provider
from agentgauge.model.settings import Price
from agentgauge.model.trace import Usage


@cache
def _listing(model: str, provider: str | None) -> Any:
    """The model's entry in genai-prices, which is slow to import and so is asked only about known sellers."""
    if provider is None and "/" in model:
        provider, model = model.split("/", 1)
    seller = known_provider(provider or infer_provider(model) or "")
    if seller is None or seller.priced_as is None:
        return None
    from genai_prices import Usage as Counts
    from genai_prices import calc_price

    try:
        found = calc_price(Counts(), model, provider_id=seller.priced_as)
    except LookupError:
        return None
    # An entry without token prices is a gap in the data, not a free model.
    listed = found.model_price.input_mtok is not None and found.model_price.output_mtok is not None
    return found.model if listed else None


def _rate(listed: Any, request_tokens: int) -> float | None:
    if listed is None:
        return None
    reached = [tier.price for tier in getattr(listed, "tiers", ()) if request_tokens > tier.start]
    return float(reached[-1] if reached else getattr(listed, "base", listed))


def _cost(usage: Usage, fresh: float, output: float, cached: float | None, written: float | None) -> float:
    fresh_tokens = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
    return (
        fresh_tokens * fresh
        + usage.cached_tokens * (fresh if cached is None else cached)
        + usage.cache_write_tokens * (fresh if written is None else written)
        + usage.output_tokens * output
    ) / 1e6


def _list_cost(usage: Usage, listing: Any) -> float:
    now = listing.get_prices(datetime.now(UTC))
    # Tiers go by the size of one request, which a sum over many does not tell.
    size = usage.input_tokens if usage.one_request else 0
    return _cost(
        usage,
        _rate(now.input_mtok, size) or 0.0,
        _rate(now.output_mtok, size) or 0.0,
        _rate(now.cache_read_mtok, size),
        _rate(now.cache_write_mtok, size),
    )


class Prices:
    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {model.lower(): price for model, price in overrides.items()}

    def knows(self, model: str | None, provider: str | None = None) -> bool:
        return bool(model and (model.lower() in self._overrides or _listing(model, provider)))

    def priced(self, usage: Usage, model: str | None, provider: str | None = None) -> Usage:
        """Keeps a cost that is already there, and leaves None where the price is unknown."""
        if usage.cost_usd is not None or not model or not usage.tokens:
            return usage
        if own := self._overrides.get(model.lower()):
            cost = _cost(usage, own.input, own.output, own.cached_input, own.cache_write)
        elif listing := _listing(model, provider):
            cost = _list_cost(usage, listing)
        else:
            return usage
        return usage.model_copy(update={"cost_usd": cost})
