"""Reads the JSON that agents and models write, in which any value may be missing or of another type."""

import json
import math
import re
from collections.abc import Callable, Container, Iterator
from typing import Any

from agentgauge.support.output import encodable

MAX_DEPTH = 100
DECODER = json.JSONDecoder(strict=False)

_LARGEST_NUMBER = 10**12
_NUMBER = re.compile(r"\d+(\.\d+)?")  # protobuf's JSON writes long integers as text


def storable(value: Any, depth: int = 0) -> Any:
    """Replace what a run file cannot hold: lone surrogates, NaN and infinity. `ValueError` if too deep."""
    if depth > MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, dict):
        return {storable(key): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def parse(text: str) -> Any:
    """Raises `ValueError`, whose message is the cause."""
    try:
        return storable(DECODER.decode(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None


def parsed_or(text: str | bytes, otherwise: Any) -> Any:
    """The value of a text that may be JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return otherwise


def leaves(data: Any) -> Iterator[Any]:
    """Each value in the data that is neither an object, a list nor null."""
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from leaves(item)
    elif data is not None:
        yield data


def map_texts(
    data: Any, change: Callable[[str], str], spared: Container[str] = (), depth: int = MAX_DEPTH
) -> Any:
    """A copy with each text changed, except under the `spared` keys. Keys stay as they are."""
    if isinstance(data, dict) and depth:
        return {
            key: item if key in spared else map_texts(item, change, spared, depth - 1)
            for key, item in data.items()
        }
    if isinstance(data, list) and depth:
        return [map_texts(item, change, spared, depth - 1) for item in data]
    return change(data) if isinstance(data, str) else data


def text_of(value: Any) -> str:
    """Text blocks, as model APIs write them, become their text. Any other structure stays JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and value and all(map(_is_text_block, value)):
        return "\n".join(block["text"] for block in value)
    return json.dumps(value, ensure_ascii=False)


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(block.get("text"), str)
        and block.keys() <= {"type", "text", "cache_control"}
    )


def at(data: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for name in path.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data


def objects(data: Any, path: str) -> list[dict[str, Any]]:
    """The objects that a list or mapping at the path holds."""
    found = at(data, path)
    items = found.values() if isinstance(found, dict) else found if isinstance(found, list) else ()
    return [item for item in items if isinstance(item, dict)]


def number(data: Any, *paths: str) -> float | None:
    """The first valid, non-negative number at any of the paths."""
    for path in paths:
        value = at(data, path)
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _LARGEST_NUMBER:
            return value
    return None


def count(data: Any, *paths: str) -> int:
    return int(number(data, *paths) or 0)
