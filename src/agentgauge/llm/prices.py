"""What tokens cost: the user's own prices, else the list prices bundled with genai-prices."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from agentgauge.llm.providers import infer_provider, known_provider
from agentgauge.model.reason import Reason
from agentgauge.model.settings import Price
from agentgauge.model.trace import Meter, Usage

_DATE_SUFFIX = re.compile(r"-\d{4}-?\d\d-?\d\d$")
_VERSION = re.compile(r"[-@][\d-]{3,}")
# The rate that a unit needs. Any other, such as an image in a prompt, may be billed as plain tokens.
_OWN_RATES = {
    "input_audio_tokens": "input_audio_mtok",
    "output_audio_tokens": "output_audio_mtok",
    "output_image_tokens": "output_image_mtok",
    "output_video_tokens": "output_video_mtok",
    "cache_write_1h_tokens": "cache_write_1h_mtok",
    "input_audio_seconds": "input_audio_hours",
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
}


class _Unpriced(Exception):
    """The cost is unknown, for this reason."""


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
        return calc_price(Counts(), model, provider_id=seller.priced_as).model
    except LookupError:
        return None


def _has_token_rates(listing: Any, rates: Any) -> bool:
    """An entry without them is a gap in the data, not a free model."""
    return rates.input_mtok is not None and (rates.output_mtok is not None or "embed" in listing.id)


def _token_listing(model: str, provider: str | None) -> Any:
    listing = _listing(model, provider)
    return listing if listing and _has_token_rates(listing, listing.get_prices(datetime.now(UTC))) else None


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


def _list_cost(usage: Usage, now: Any) -> float:
    size = usage.input_tokens
    return _cost(
        usage,
        _rate(now.input_mtok, size) or 0.0,
        _rate(now.output_mtok, size) or 0.0,
        _rate(now.cache_read_mtok, size),
        _rate(now.cache_write_mtok, size),
    )


def _no_rate(name: str, model: str) -> _Unpriced:
    return _Unpriced(Reason("the price of {what} is not known for {model}", what=name, model=model))


def _metered_cost(meter: Meter, listing: Any) -> float:
    now, counts, units = datetime.now(UTC), meter.counts, dict(meter.units)
    usual = listing.get_prices(now)
    for name, tier in meter.tiers.items():
        if listing.get_prices(now, {name: tier}) == usual:
            raise _no_rate(f"{name}={tier}", listing.id)
    rates = listing.get_prices(now, meter.tiers) if meter.tiers else usual
    if counts.tokens and not _has_token_rates(listing, rates):
        raise _no_rate("tokens", listing.id)
    if "-search" in listing.id:  # each request searches, and its usage does not say so
        units.setdefault("web_searches", 1)
    if listing.id.startswith("gemini-2") and "web_searches" in units:  # billed by the prompt, not the query
        units["web_searches"] = 1
    for unit in units.keys() & _OWN_RATES.keys():
        is_as_text = unit == "input_audio_tokens" and listing.id.startswith("gemini-")
        if getattr(rates, _OWN_RATES[unit]) is None and not is_as_text:
            raise _no_rate(unit, listing.id)
    if (rates.output_image_mtok or rates.output_audio_mtok) and not meter.splits_output:
        raise _no_rate("output_tokens", listing.id)
    if not units:
        return _list_cost(counts, rates)
    from genai_prices import Usage as Counts

    tokens = {"cache_read_tokens": counts.cached_tokens, "cache_write_tokens": counts.cache_write_tokens}
    tokens |= {"input_tokens": counts.input_tokens, "output_tokens": counts.output_tokens}
    if seconds := units.get("input_audio_seconds"):
        units["audio_seconds"] = seconds
    try:
        return float(rates.calc_price(Counts(**tokens, **units))["total_price"])
    except ValueError:  # parts that overlap, or that exceed their whole
        raise _no_rate(", ".join(units), listing.id) from None


class Prices:
    """Puts a cost on usage."""

    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {model.lower(): price for model, price in overrides.items()}

    def knows(self, model: str | None, provider: str | None = None) -> bool:
        return bool(model and (self._own_price(model) or _token_listing(model, provider)))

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
        if usage.cost_usd is not None or usage.unpriced or usage.incomplete:
            return usage
        if usage.meters:
            try:
                cost = sum(self._meter_cost(meter, model, provider) for meter in usage.meters)
            except _Unpriced as cause:
                return usage.model_copy(update={"meters": (), "unpriced": cause.args[0]})
            return usage.model_copy(update={"meters": (), "cost_usd": cost})
        if not model or not usage.tokens:
            return usage
        if own := self._own_price(model):
            cost = _cost(usage, own.input, own.output, own.cached_input, own.cache_write)
        elif listing := _token_listing(model, provider):
            rates = listing.get_prices(datetime.now(UTC))
            # Tiers go by the size of one request, which a sum over many does not tell.
            if not usage.one_request and _rate(rates.input_mtok, usage.input_tokens) != _rate(
                rates.input_mtok, 0
            ):
                why = Reason(
                    "{model} costs more for long requests, and only a total was reported", model=model
                )
                return usage.model_copy(update={"unpriced": why})
            cost = _list_cost(usage, rates)
        else:
            return usage
        return usage.model_copy(update={"cost_usd": cost})

    def _meter_cost(self, meter: Meter, asked: str | None, provider: str | None) -> float:
        """At the price of the model that answered, since the name that was asked for may be an alias."""
        answered = meter.model or asked or ""
        own = self._own_price(answered) or (None if meter.is_advisor else self._own_price(asked or ""))
        if own and not (own.input or own.output):
            return 0.0
        if meter.unknown:
            raise _Unpriced(meter.unknown)
        if own:
            if unit := next((unit for unit in meter.units if unit in _OWN_RATES), None):
                raise _no_rate(unit, answered)
            return _cost(meter.counts, own.input, own.output, own.cached_input, own.cache_write)
        # Under a maker's name there may be a proxy, which has other makers' models too.
        seller = known_provider(provider or "")
        sellers = (provider, None) if seller and seller.models else (provider,)
        is_version = asked and _VERSION.fullmatch(answered.removeprefix(asked))
        for name in (answered, asked) if asked and is_version else (answered,):
            for each in sellers:
                # A search model may be listed as its base model, which has no fee for each request.
                if (listing := _listing(name, each)) and ("-search" in listing.id or "-search" not in name):
                    return _metered_cost(meter, listing)
        raise _Unpriced(Reason("the price of {model} is not known", model=repr(answered)))
