"""What differs between two trials in which nothing changed: folders, the clock, fresh ids and timings.

A rule that is too narrow costs a live request. One that is too wide answers a changed request from the
record, so whatever no rule explains is a change.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import quote

from agentgauge.model.recording import Recording, Variation
from agentgauge.replay import moments
from agentgauge.replay.variation import could_be_id, embedded_json

Place = Literal["opening", "model", "later", "bookkeeping", "request"]
"""`opening` is what the agent says before the model's first reply, and `model` is what the model said.
`request` is a tool's HTTP request."""

_OF_TOOLS = ("later", "request")
_TOKEN = re.compile(rf"\\+[nrt]|(?P<moment>{moments.MOMENT})|(?P<word>[A-Za-z0-9_-]+)")
_SESSION_LABEL = re.compile(
    r"(?i)(session|conversation|request|trace|run|thread)([ _-]?id( is)?\W|\W?[:=])\W{0,5}$"
)
_ATTEMPT_LABEL = re.compile(r"(?i)(idempotency[_-]?(key|token)|x-(\w+-)*(request|correlation)-id)\W{1,8}$")
_IDEMPOTENCY_KEY = re.compile(r"""(?i)idempotency[_-]?(?:key|token)\W{1,8}([^\s"'\\&]+)""")
_SHORTEST_SESSION_ID = 16
_FEWEST_RANDOM_CHARACTERS = 4
_VOLATILE_ID = re.compile(r"[A-Za-z0-9_-]{12,}")  # such a value is renamed, since the model may quote it
_VALUE = r"""\\"[^"]*"|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s,;&"'\\{}\[\]()]+"""
# What the CLIs say of their machine.
_MACHINE = re.compile(r"(?:OS Version: \w+ |<timezone>|<system_information>\s*Linux )([^<\n]+)")

# By a word that it must hold, which is quick to look for: a pattern whose groups are noise.
_TIMINGS = [
    (word, re.compile(pattern))
    for word, pattern in (
        (  # pytest, whose rule of `=` is as long as the line leaves room for
            " in ",
            r"(=+ )?(?:no tests ran|\d+ (?:passed|failed|errors?|skipped|deselected|x\w+|tests? collected)"
            r"(?:, \d+ [a-z ]{1,20})*) in (\d+\.\d\ds(?: \([\d:]+\))?(?: =+)?)",
        ),
        ("Ran ", r"Ran \d+ tests? in ([\d.]+)s"),  # unittest
        ("Time:  ", r"Time: {8}([\d.]+ s(?:, estimated \d+ s)?)"),  # Jest
        (" ms)", r"[✓✕] [^\n]{1,200}?( \(\d+ ms\))"),
        ("duration_ms", r"[#ℹ] duration_ms ([\d.]+)"),  # node --test
        ("finished in", r"filtered out; finished in ([\d.]+)s"),  # cargo
        ("--- ", r"--- (?:PASS|FAIL|SKIP): \S+ \(([\d.]+)s\)"),  # go
        ("\t", r"(?m)^(?:ok  |FAIL)\t\S+\t([\d.]+s|\(cached\))$"),
        (" at 0x", r" at (0x[0-9a-f]{8,16})>"),  # a Python object
        (  # ls -l
            "rw",
            r"[-dl][-r][-w][-xsS][-r][-w][-xsS][-r][-w][-xtT][.+@]? +\d+ \S+ +\S+ +[\d.]+[KMG]? "
            r"([A-Z][a-z]{2} +\d\d? \d\d:\d\d) ",
        ),
        ("Chunk ID: ", r"Chunk ID: (\w+)\nWall time: ([\d.]+) seconds"),  # Codex
        ("Wall time", r"(?m)\A(?:Exit code: -?\d+\n|Script \w+\n)?Wall time:? ([\d.]+) seconds$"),
        ("Original token count", r"(?m)^Original token count: (\d+)\nOutput:"),
        ("wall_time_seconds", r'"chunk_id":"(\w+)","wall_time_seconds":([\d.e-]+)'),
        ("original_token_count", r'"original_token_count":(\d+),"output"'),
        ("duration_seconds", r'"metadata":\{"exit_code":-?\d+,"duration_seconds":([\d.]+)\}'),
        ("PGID", r"Process Group PGID: (\d+)"),  # Gemini CLI and Qwen Code
    )
]
_SHORT_VALUE = 16


def _spellings(value: str) -> Iterator[str]:
    yield value
    if value.startswith("/"):  # as agents name a folder of their own after it
        yield (dashed := re.sub(r"[^A-Za-z0-9]", "-", value))
        yield dashed.lower()
        yield value.replace("/", "-")
        digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()
        yield from (digest, digest[:16])
        yield f"{dashed[:120]}-{digest[:16]}"  # Qwen Code cuts a long one
        yield quote(value, errors="replace")
        yield json.dumps(value)[1:-1]


@lru_cache(maxsize=64)
def _finder(texts: frozenset[str]) -> re.Pattern[str]:
    """Longest first, so that a folder is found before the one that holds it."""
    ordered = sorted(texts, key=len, reverse=True)
    options = [
        re.escape(text) + (rf"(?<![\w.].{{{len(text)}}})" if len(text) < _SHORT_VALUE else "")
        for text in ordered
    ]
    return re.compile(f"(?:{'|'.join(options)})(?![A-Za-z0-9])")


class Noise:
    """The noise between a recorded trial and this one, which began at `began` and has these `values`."""

    def __init__(
        self,
        recording: Recording,
        variation: Variation,
        values: Mapping[str, str],
        began: float,
        volatile: Collection[str] = (),
        idempotency_keys: dict[str, str] | None = None,
    ) -> None:
        """`volatile` names the fields of tools' requests and results whose values do not count.

        Trials share `idempotency_keys`: for each that was taken as fresh, the recorded one it stood for.
        """
        self._idempotency_keys = {} if idempotency_keys is None else idempotency_keys
        self.is_other_date = False
        self.given_by_tools: list[str] = []  # the recorded replies to tools that were replayed so far
        self._volatile = {name.lower() for name in volatile}
        label = rf"""(?<![\w-])(?:{"|".join(map(re.escape, volatile))})[\\"']*\s?[:=]\s?"""
        self._volatile_field = re.compile(f"({label})({_VALUE})", re.I) if volatile else None
        self._volatile_label = re.compile(rf"""{label}[\\"']*$""", re.I) if volatile else None
        self._recording, self._variation, self._began = recording, variation, began
        self._names: dict[str, str] = {}
        self._replacements: dict[str, str] = {}  # for each recorded text, this trial's
        self._renamed: dict[str, str] = {}  # the ids and dates among them, which pair off one to one
        self._accepted: set[tuple[str, str]] = set()
        then = recording.values
        for name in sorted(then.keys() & values.keys()):
            if then[name] and values[name] and then[name] != values[name]:
                for old, new in zip(_spellings(then[name]), _spellings(values[name]), strict=True):
                    self._replacements.setdefault(old, new)
                    self._names.setdefault(old, f"{{{name}}}")
                    self._names.setdefault(new, f"{{{name}}}")

    def updated(self, text: str) -> str:
        """A recorded text with this trial's folders, ids and dates in it."""
        return _replaced(text, self._replacements)

    def echoed(self, text: str, request: str, earlier: Sequence[str]) -> str:
        """As `updated`, for an API's reply to the recorded `request`. The API's own ids and times stay."""
        table = {
            old: new
            for old, new in self._replacements.items()
            if old in text and _stands_in(old, [request] if _is_moment(old) else [request, *earlier])
        }
        return _replaced(text, table)

    def is_volatile(self, name: str, value: Any, place: Place) -> bool:
        """Whether the user has named the field, and its value is not to be compared at all."""
        is_named = name.lower() in self._volatile and place in _OF_TOOLS
        return is_named and not isinstance(value, dict | list) and not _is_volatile_id(json.dumps(value))

    def removed(self, text: str, place: Place) -> str:
        """The text without the noise that shows in one request alone."""
        text = _replaced(text, self._names)
        if place == "opening":
            text = _MACHINE.sub(_without_groups, text)
        for word, pattern in _TIMINGS:
            if word in text:
                text = pattern.sub(_without_groups, text)
        if self._volatile_field and place in _OF_TOOLS:
            text = self._volatile_field.sub(lambda it: it[0] if _is_volatile_id(it[2]) else f"{it[1]}0", text)
        if self._variation.unordered and (value := embedded_json(text)) is not None:
            seen: list[bool] = []
            value = self._sorted(value, seen)
            if any(seen):
                return json.dumps(value, ensure_ascii=False)
        return text

    def rename(self, old: str, new: str) -> None:
        """From now on, the recorded id `old` is `new`."""
        self._renamed[old] = self._replacements[old] = new

    def accept(self, texts: Sequence[tuple[str, str, Place]], model_ids: Collection[str]) -> bool:
        """Whether each recorded text differs from today's by noise alone. If so, that noise is remembered."""
        renamed, times = dict(self._renamed), dict[str, str]()
        unlike = [each for each in texts if each[0] != each[1] and each[:2] not in self._accepted]
        if not all(self._explains(*each, renamed, times) for each in unlike):
            return False
        for old in renamed.keys() - self._renamed.keys():
            if _stands_in(old, self.given_by_tools):
                if _is_moment(old):  # the API's date stays as it was recorded, beside the agent's own
                    continue
                return False
            # A value that also stands unchanged, or that had another meaning before, was not just renamed.
            others = (each for each in texts if each[2] != "model")
            if old in model_ids or any(old in now or renamed[old] in then for then, now, _ in others):
                return False
        # A date that stays as it was, in a later message, is a fact that replies must not have replaced.
        dates = [old for old in self._renamed if _is_moment(old) and not _stands_in(old, self.given_by_tools)]
        if any(_stands_in(old, [now]) for old in dates for _, now, place in texts if place != "model"):
            return False
        sent = " ".join(
            key for _, now, at in unlike if at == "request" for key in _IDEMPOTENCY_KEY.findall(now)
        )
        self._idempotency_keys |= {new: old for old, new in renamed.items() if new in sent}
        self.is_other_date |= any(map(_is_moment, renamed))
        self._renamed = renamed
        self._replacements |= renamed | times
        self._accepted.update(each[:2] for each in unlike)
        return True

    def is_same(self, then: str, now: str, place: Place) -> bool:
        """Whether two texts, taken by themselves, differ by noise alone."""
        return then == now or self._explains(then, now, place, dict(self._renamed), {})

    def _explains(
        self, then: str, now: str, place: Place, renamed: dict[str, str], times: dict[str, str]
    ) -> bool:
        """Compares word by word, and adds the pairs that it takes for noise to `renamed` and `times`."""
        then_end = now_end = 0
        for a, b in zip(_TOKEN.finditer(then), _TOKEN.finditer(now), strict=False):
            if then[then_end : a.start()] != now[now_end : b.start()]:
                return False
            then_end, now_end, old, new = a.end(), b.end(), a[0], b[0]
            if old == new or renamed.get(old) == new:
                continue
            if a["moment"] and b["moment"] and self._is_the_clock(old, new, place):
                times[old] = new
                old, new = moments.day_in(old), moments.day_in(new)
            elif not self._is_fresh_id(old, new, place, then[max(0, a.start() - 60) : a.start()]):
                return False
            if old != new and renamed.get(old) != new:
                if old in renamed or new in renamed.values():
                    return False
                renamed[old] = new
        return then[then_end:] == now[now_end:]

    def _is_the_clock(self, old: str, new: str, place: Place) -> bool:
        """Whether each is the date or time at which its own trial ran, and the model made no use of it."""
        then, now, used = self._recording.period, moments.period_since(self._began), self._variation.clock_use
        if place == "bookkeeping":  # which the model does not read
            used = frozenset()
        days = moments.day_in(old), moments.day_in(new)
        if days[0] != days[1]:
            is_own = moments.is_on(days[0], then) and moments.is_on(days[1], now)
            if "date" in used or then.days == now.days or not is_own or _layout(days[0]) != _layout(days[1]):
                return False
        if days == (old, new):
            return True
        if moments.is_epoch(old) or moments.is_epoch(new):
            is_same_unit = len(old.partition(".")[0]) == len(new.partition(".")[0])
            if not is_same_unit or ("date" in used and then.days != now.days):
                return False
        zones = moments.time_zones(old, then) & moments.time_zones(new, now)
        # In a tool's result, a time that needs another zone to be the present is more likely a fact.
        return "time" not in used and ("own" in zones or (bool(zones) and place not in _OF_TOOLS))

    def _is_fresh_id(self, old: str, new: str, place: Place, before: str) -> bool:
        fresh = self._variation.fresh_ids
        if self._volatile_label and place in _OF_TOOLS and self._volatile_label.search(before):
            return True
        if self._idempotency_keys.get(new, old) != old:  # the API would repeat its reply to the other trial
            return False
        if abs(len(old) - len(new)) > 2 or (len(new) > 8 and len(set(new[3:])) < _FEWEST_RANDOM_CHARACTERS):
            return False
        if old in fresh:
            return new.startswith(fresh[old]) and new not in fresh and new not in self._variation.stable_ids
        label = {"opening": _SESSION_LABEL, "request": _ATTEMPT_LABEL}.get(place)
        is_labelled = place == "bookkeeping" or (
            label and label.search(before) and old not in self._variation.stable_ids
        )
        return (
            bool(is_labelled) and len(old) >= _SHORTEST_SESSION_ID and could_be_id(old) and could_be_id(new)
        )

    def _sorted(self, value: Any, seen: list[bool]) -> Any:
        """With the keys sorted wherever the baseline shows their order to vary, which `seen` notes."""
        if isinstance(value, list):
            return [self._sorted(item, seen) for item in value]
        if not isinstance(value, dict):
            return value
        seen.append(frozenset(value) in self._variation.unordered)
        return {key: self._sorted(value[key], seen) for key in (sorted(value) if seen[-1] else value)}


def _replaced(text: str, table: Mapping[str, str]) -> str:
    found = frozenset(each for each in table if each in text)
    return _finder(found).sub(lambda match: table[match[0]], text) if found else text


def _stands_in(word: str, texts: Iterable[str]) -> bool:
    return any(word in text and _finder(frozenset([word])).search(text) for text in texts)


def _is_volatile_id(value: str) -> bool:
    """Of a value with its quotes. A number is a time or a count."""
    return _VOLATILE_ID.fullmatch(word := value.strip("\\\"'")) is not None and not word.isdecimal()


def _is_moment(text: str) -> bool:
    return re.fullmatch(moments.MOMENT, text) is not None


def _layout(day: str) -> str:
    return re.sub(r"\w+ *", "x", day)


def _without_groups(match: re.Match[str]) -> str:
    """The match with `…` for each of its groups, or for all of it where it has none."""
    spans = [match.span(n) for n in range(1, match.re.groups + 1) if match[n] is not None] or [match.span()]
    kept, position = [], match.start()
    for start, end in spans:
        kept.append(match.string[position:start])
        position = end
    return "…".join([*kept, match.string[position : match.end()]])
