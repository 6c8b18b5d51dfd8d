"""What the baseline's own trials show to vary, and to matter. Noise is shown here, not guessed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from agentgauge.model.recording import ClockUse, Exchange, Recording, Variation
from agentgauge.replay import moments
from agentgauge.replay.replies import texts_in

_WORD = re.compile(rb"\\+[nrt]|([\w-]+)")
_CACHED_BYTES = 100_000
_SHORTEST_ID, _LONGEST_NAME = 4, 15
_RANDOM = re.compile(r"(?=.{6})(?=.*\d).*[A-Za-z]|tmp\w{8}")
_PREFIX = re.compile(r"^([A-Za-z]+[_-])?.*")
_ID_LABEL = re.compile(r"(?i)(id|ref|reference|number|no)$")
_MOMENT = re.compile(rf"\\+[nrt]|(?<![A-Za-z0-9])({moments.MOMENT})")
_MENTION = re.compile(rf"(?<![A-Za-z0-9])(?:{moments.MOMENT}|{moments.DAY_WITHOUT_YEAR})")


def variation_in(repeats: Sequence[Recording]) -> Variation:
    """Of all the recordings of one task."""
    is_whole = all(each.replayable for recording in repeats for each in recording.exchanges)
    if len(repeats) < 2:
        return Variation(is_whole=is_whole)
    counts = Counter(part for recording in repeats for part in recording.parts)
    own = [[part for part in recording.parts if counts[part] == 1] for recording in repeats]
    shared = b"\n".join(part for part, count in counts.items() if count > 1)
    fresh, stable = _ids(own, shared)
    orders = defaultdict(set)
    for keys in (keys for parts in own for part in parts for keys in _key_orders(from_json(part))):
        orders[frozenset(keys)].add(keys)
    if orders:  # one repeat may differ from all of the others
        for keys in (keys for part in counts if counts[part] > 1 for keys in _key_orders(from_json(part))):
            orders[frozenset(keys)].add(keys)
    unordered = frozenset(keys for keys, seen in orders.items() if len(seen) > 1)
    return Variation(fresh, stable, unordered, is_whole)


def _ids(own: list[list[bytes]], shared: bytes) -> tuple[dict[str, str], frozenset[str]]:
    """An id is fresh if one repeat alone has it, and another has an id of its own after the same word."""
    found = [{each for part in parts for each in _labelled_words(part)} for parts in own]
    repeats = Counter(word for pairs in found for word in {word for _, word in pairs})
    repeats.update({word for _, word in _labelled_words(shared)})
    by_label: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for repeat, pairs in enumerate(found):
        for label, word in pairs:
            if repeats[word] == 1:
                by_label[label][repeat].append(word)
    fresh: dict[str, str] = {}
    for label, by_repeat in by_label.items():
        words = [word for each in by_repeat.values() for word in each]
        if len(by_repeat) > 1 and (_ID_LABEL.search(label) or any(map(_RANDOM.match, words))):
            prefixes = {_PREFIX.sub(r"\1", word) for word in words}
            fresh |= dict.fromkeys(words, prefixes.pop() if len(prefixes) == 1 else "")
    return fresh, frozenset(word for word, count in repeats.items() if count > 1)


def _labelled_words(part: bytes) -> Iterator[tuple[str, str]]:
    """Each word that could be an id, after the last word before it that could not."""
    label = ""
    for word in map(bytes.decode, filter(None, _WORD.findall(part))):
        if could_be_id(word):
            yield label, word
        else:
            label = word


def could_be_id(word: str) -> bool:
    if len(word) < _SHORTEST_ID:
        return False
    is_name = word.replace("_", "").replace("-", "").isalpha()
    return (
        not is_name
        or (word.startswith("tmp") and len(word) > 10)
        or (len(word) > _LONGEST_NAME and not word.islower() and "_" not in word[5:])
    )


def _key_orders(value: Any) -> Iterator[tuple[str, ...]]:
    """The keys of each JSON object that a text in the value holds."""
    waiting = [(value, False)]
    while waiting:
        value, in_text = waiting.pop()
        if isinstance(value, dict | list):
            if in_text and isinstance(value, dict):
                yield tuple(value)
            waiting += [(item, in_text) for item in (value.values() if isinstance(value, dict) else value)]
        elif (inner := embedded_json(value)) is not None:
            waiting.append((inner, True))


def embedded_json(value: Any) -> Any:
    """The object or list that a text consists of, or None."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return from_json(value)
        except ValueError:
            return None
    return None


def own_moments(recording: Recording) -> set[ClockUse]:
    """Whether its requests give the date, and the time, at which it ran."""
    given: set[ClockUse] = set()
    for moment in _moments_in(recording.parts):
        day = moments.day_in(moment)
        if day and moments.is_on(day, recording.period):
            given.add("date")
        if day != moment and "own" in moments.time_zones(moment, recording.period):
            given |= {"time", "date"} if moments.is_epoch(moment) else {"time"}
    return given


def clock_use(recording: Recording) -> set[ClockUse]:
    """Whether the model, once given the date or time, named a day or time that it had not been given.

    One that it only quotes can be brought up to date. One that it worked out cannot.
    """
    if not (given := own_moments(recording)):
        return set()
    years = {str(int(day[:4]) + step) for day in recording.period.days for step in (-1, 0, 1)}
    quotable: set[str] = set()
    read: set[bytes] = set()
    used: set[ClockUse] = set()
    for exchange in recording.exchanges:
        request = recording.request(exchange)
        new = {*request.settings, *request.messages} - read
        read |= new
        quotable |= {text for moment in _moments_in(new) for text in (moment, moments.day_in(moment))}
        said = _said(recording, exchange)
        for moment in {found[0] for found in _MENTION.finditer(said)} - quotable:
            day, year = moments.day_in(moment), re.search(r"\d{4}", moments.day_in(moment))
            if day and day not in quotable and (not year or year[0] in years):
                used.add("date")
            if day != moment and exchange.asker != "tool":
                used |= {"time", "date"} if moments.is_epoch(moment) else {"time"}
    return used & given


def _said(recording: Recording, exchange: Exchange) -> str:
    """An API's reply counts only where it was asked about today, as for a forecast."""
    if not exchange.reply:
        return ""
    if exchange.asker != "tool":
        return "\n".join(texts_in(exchange.reply.body))
    asked = _moments_in(recording.request(exchange).settings)
    is_about_today = any(moments.day_in(it) == it and moments.is_on(it, recording.period) for it in asked)
    return exchange.reply.body.decode(errors="replace") if is_about_today else ""


def _moments_in(parts: Sequence[bytes] | set[bytes]) -> set[str]:
    return {it for part in parts for it in (_in_common_part if len(part) < _CACHED_BYTES else _in_part)(part)}


def _in_part(part: bytes) -> list[str]:
    return [found[1] for found in _MOMENT.finditer(part.decode()) if found[1]]


_in_common_part = lru_cache(maxsize=128)(_in_part)  # all trials repeat the system prompt and the tools
