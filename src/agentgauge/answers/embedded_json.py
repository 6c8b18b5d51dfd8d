"""Finds JSON in a model's reply, beside prose, code fences, LaTeX and stray braces."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from agentgauge.answers import NoClearAnswer
from agentgauge.answers.typography import without_reasoning
from agentgauge.model.reason import Reason

_MAX_FALSE_STARTS = 200  # each may be read to the end of the text
_START = re.compile(r"""\{\s*["}]|\[\s*(?:["\[\]{0-9-]|true|false|null)""")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]', re.DOTALL)
_FENCE = re.compile(r"```[ \t]*(?:json\w?)?[ \t]*\n?(.*?)```", re.DOTALL | re.IGNORECASE)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise NoClearAnswer(Reason("gives the same key twice"))
    return found


_STRICT = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for found in _STRING_OR_BRACKET.finditer(text, start):
        depth += (found[0] in "[{") - (found[0] in "]}")
        if not depth:
            return found.end()
    return len(text)


def json_values(text: str, decoder: json.JSONDecoder = _STRICT) -> Iterator[Any]:
    """Each outermost object or list. A part of a malformed one is not a value."""
    position, false_starts = 0, 0
    while (found := _START.search(text, position)) and false_starts < _MAX_FALSE_STARTS:
        try:
            value, position = decoder.raw_decode(text, found.start())
            yield value
        except (ValueError, RecursionError):
            # An interval such as [0, 1) never closes.
            is_prose = found[0][-1] not in '"{['
            position = found.end() if is_prose else _end_of_brackets(text, found.start())
            false_starts += 1
    if found:
        raise NoClearAnswer(Reason("holds too many brackets that are not JSON"))


def json_candidates(answer: str) -> list[Any]:
    """The whole answer, else what is fenced, else what stands in its prose. Raises `NoClearAnswer`."""
    text = without_reasoning(answer).removeprefix("\ufeff")
    values = _whole([text]) or _whole(_FENCE.findall(text))
    if not values:
        values = list(json_values(text))
        # Beside an object, [1] is a footnote.
        values = [value for value in values if not re.fullmatch(r"\[\d*\]", repr(value))] or values
    if not values:
        raise NoClearAnswer(Reason("holds no valid JSON"))
    return values


def given_json(text: str) -> Any:
    """The only JSON value in the text. Raises `NoClearAnswer`."""
    values = json_candidates(text)
    if any(value != values[0] for value in values):
        raise NoClearAnswer(Reason("holds several different JSON values"))
    return values[0]


def _whole(texts: list[str]) -> list[Any]:
    values = []
    for text in texts:
        with contextlib.suppress(ValueError, RecursionError):
            values.append(_STRICT.decode(text))
    return values
