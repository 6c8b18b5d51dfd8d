"""What tokens cost: the user's own prices, else the list prices bundled with genai-prices."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from agentgauge.llm.providers import infer_provider, known_provider
from agentgauge.model.settings import Price
from agentgauge.model.trace import Usage

_DATE_SUFFIX = re.compile(r"-\d{4}-?\d\d-?\d\d$")


@cache
def _listing(model: str, provider: str | None) -> Any:
    """The model's entry in genai-prices, which is slow to import and so is asked only about known sellers."""
    model = model.removeprefix("models/")  # as Google writes it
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
    prices = found.model_price
    listed = prices.input_mtok is not None and (prices.output_mtok is not None or "embed" in model)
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
    """Puts a cost on usage."""

    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {model.lower(): price for model, price in overrides.items()}

    def knows(self, model: str | None, provider: str | None = None) -> bool:
        return bool(model and (self._own_price(model) or _listing(model, provider)))

    def _own_price(self, model: str) -> Price | None:
        """The user's price for the model, which a reply may name with the date of its version."""
        name = model.lower()
        return self._overrides.get(name) or self._overrides.get(_DATE_SUFFIX.sub("", name))

    def priced(self, usage: Usage, model: str | None, provider: str | None = None) -> Usage:
        """The usage with its cost, by its own model if it names one. A cost that is already there stays."""
        if usage.model and usage.model != model:
            seller = known_provider(provider or "")
            # A maker that was named for another model says nothing of this one; a host of many still does.
            model, provider = usage.model, provider if seller and not seller.models else None
        if usage.cost_usd is not None or not model or not usage.tokens:
            return usage
        if own := self._own_price(model):
            cost = _cost(usage, own.input, own.output, own.cached_input, own.cache_write)
        elif listing := _listing(model, provider):
            cost = _list_cost(usage, listing)
        else:
            return usage
        return usage.model_copy(update={"cost_usd": cost})
