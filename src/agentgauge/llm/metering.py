"""What a provider bills for one reply. A usage field that is not listed here makes the cost unknown."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentgauge.llm.usage import COUNTED_FIELDS, usage_of
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Meter, Usage
from agentgauge.support.loose_json import count, number, objects, text_of

# Objects that split a count by modality or purpose, with the count that they split.
_BREAKDOWNS = {
    **dict.fromkeys(("prompt_tokens_details", "input_tokens_details", "input_token_details"), "input"),
    **dict.fromkeys(("promptTokensDetails", "input_tokens_by_modality"), "input"),
    **dict.fromkeys(("toolUsePromptTokensDetails", "tool_use_tokens_by_modality"), "input"),
    **dict.fromkeys(("completion_tokens_details", "output_tokens_details"), "output"),
    **dict.fromkeys(("candidatesTokensDetails", "output_tokens_by_modality"), "output"),
    **dict.fromkeys(("cacheTokensDetails", "cached_tokens_by_modality"), "cache"),
}
# Fields with a rate of their own, and their units in genai-prices. Dialects write those under `hosted`.
_UNITS = {
    **{f"input.{kind}_tokens": f"input_{kind}_tokens" for kind in ("audio", "image", "video")},
    **{f"output.{kind}_tokens": f"output_{kind}_tokens" for kind in ("audio", "image", "video")},
    **{f"cache.{kind}_tokens": f"cache_{kind}_read_tokens" for kind in ("audio", "image", "video")},
    "cache_creation.ephemeral_1h_input_tokens": "cache_write_1h_tokens",
    "server_tool_use.web_search_requests": "web_searches",
    "hosted.web_search": "web_searches",
    "hosted.file_search": "storage_searches",
    "seconds": "input_audio_seconds",
}
# Fields that only repeat or split what is counted already, or that cost nothing.
_INCLUDED = COUNTED_FIELDS | {
    *(f"{side}.{kind}_tokens" for side in ("input", "cache") for kind in ("text", "document")),
    *("output.text_tokens", "output.accepted_prediction_tokens", "output.rejected_prediction_tokens"),
    *("cache_creation.ephemeral_5m_input_tokens", "input.cache_write_tokens_details.ttl_30m_tokens"),
    *("input.cache_creation_tokens", "input.cache_creation_token_details.ephemeral_5m_input_tokens"),
    *("server_tool_use.web_fetch_requests", "prompt_cache_miss_tokens", "initial_input_tokens"),
    *("queue_time", "prompt_time", "completion_time", "total_time", "cost_in_usd_ticks", "type", "model"),
}
# Fields that choose a price list, and the values that stand for the usual one.
_TIERS = {
    **dict.fromkeys(("service_tier", "serviceTier", "trafficType"), "service_tier"),
    "speed": "speed",
    "inference_geo": "inference_geo",
}
_USUAL_TIERS = frozenset(
    ("default", "standard", "auto", "on_demand", "unspecified", "global", "not_available")
)
_ITERATIONS = ("message", "compaction", "advisor_message")


def metered_usage(data: dict[str, Any], model: str | None) -> Usage | None:
    """The usage in a provider's reply, which `model` wrote. None where it reports none."""
    # Anthropic's own counts leave out compaction and advisors, which are only among the iterations.
    iterations = objects(data, "iterations")
    whole = {name: value for name, value in data.items() if name != "iterations"}
    if any(part.get("type") == "message" for part in iterations):
        whole = {name: value for name, value in whole.items() if name in (*_TIERS, "server_tool_use")} | {
            name: value for name, value in whole.items() if _unknown_field({name: value})
        }
    tiers = {name: value for name, value in whole.items() if name in _TIERS}
    parts = [(whole, model), *((tiers | part, text_of(part.get("model")) or model) for part in iterations)]
    counted = [usage_of(part, one_request=True) or Usage() for part, _ in parts]
    usage = sum(counted[1:], counted[0])
    if usage.cost_usd is not None:  # the provider has said what it charged
        return usage
    meters = tuple(_meter(part, name, counts) for (part, name), counts in zip(parts, counted, strict=True))
    if odd := next((part for part in iterations if part.get("type") not in _ITERATIONS), None):
        meters = (meters[0]._replace(unknown=_not_known(f"iterations.{odd.get('type')}")), *meters[1:])
    if not usage.tokens and "input_audio_seconds" not in meters[0].units:
        return None
    usage.__dict__["meters"] = meters  # it is frozen, but nobody else has it yet
    return usage


def _meter(data: dict[str, Any], model: str | None, counts: Usage) -> Meter:
    units: Counter[str] = Counter()
    tiers: dict[str, str] = {}
    for path, value in _fields(data):
        if path in _UNITS:
            units[_UNITS[path]] += value
        elif path in _TIERS:
            tiers[_TIERS[path]] = str(value).lower()
    unknown = _unknown_field(data)
    if data.get("type") == "tokens" and not data.get("input_token_details"):
        unknown = Reason("the reply does not say how many of its tokens are audio")
    splits_output = any(_BREAKDOWNS.get(name) == "output" and value for name, value in data.items())
    chosen = {name: tier for name, tier in tiers.items() if tier not in _USUAL_TIERS}
    return Meter(
        model, counts, dict(units), chosen, splits_output, unknown, data.get("type") == "advisor_message"
    )


def _unknown_field(data: dict[str, Any]) -> str | None:
    for path, value in _fields(data):
        is_unit = path in _UNITS and number({"value": value}, "value") == value
        if not (is_unit or path in _TIERS or path in _KNOWN):
            return _not_known(path)
    return None


def _not_known(path: str) -> str:
    return Reason("a reply's usage holds {field}, whose price is not known", field=path[:100])


def _fields(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is not zero or empty, by its dotted path."""
    for name, value in data.items():
        path = prefix + name if prefix else _BREAKDOWNS.get(name, name)
        if not value or name == "latency_checkpoint":  # Azure's timings
            continue
        if isinstance(value, dict) and path.count(".") < 4:
            yield from _fields(value, f"{path}.")
        elif isinstance(value, list) and name in _BREAKDOWNS:  # Google's: [{modality, tokenCount}]
            for entry in objects(data, name):
                if tokens := count(entry, "tokenCount", "tokens"):
                    yield f"{path}.{text_of(entry.get('modality')).lower()}_tokens", tokens
        else:
            yield path, value


def _shortened(path: str) -> str:
    first, dot, rest = path.partition(".")
    return _BREAKDOWNS.get(first, first) + dot + rest


_KNOWN = frozenset(map(_shortened, _INCLUDED))
