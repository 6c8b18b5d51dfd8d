"""What differs between two trials in which nothing changed: folders, the date and how long things took.

Each rule is tied to the exact words around it. A rule that is too narrow costs a live request; one that is
too wide answers a changed request from the record.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Literal
from urllib.parse import quote

from agentgauge.model.recording import Recording

Place = Literal["system", "opening", "later"]  # `opening` is what a user says before the model's first reply

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d| [A-Z]{2,4}T\b| UTC)?"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[/.]\d\d?[/.]\d{{4}}"
    rf"|{_MONTH} +\d\d?(?:st|nd|rd|th)?,? (?:{_TIME} )?\d{{4}}|\d\d?(?:st|nd|rd|th)? {_MONTH},? \d{{4}}"
    rf"|\d{{4}} ?年 ?\d\d? ?月 ?\d\d? ?日)"
    rf"(?:[ ,，(（]{{0,2}}(?:{_WEEKDAY}|星期.|周.)[)）]?)?(?:(?:T|,? | at ){_TIME})?"
)
_BETWEEN = r"(?: is|是|为)?[\s:：=>\"'*`(]{0,6}"
_NOW = (
    r"(?i:today(?:['’]s date)?|current[ _](?:date(?:(?: and |/| & )?time)?|time(?:stamp)?|day)|it is now"
    r"|今天(?:的?日期)?|当前的?(?:日期|时间)|现在(?:时间)?)"
)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}"
# Before the model's first reply no tool has spoken, so this is what the agent says of its surroundings.
_SURROUNDINGS = [
    re.compile(rf"{_NOW}{_BETWEEN}({_DATE})"),
    re.compile(rf"(?i:current[ _]time|it is now|当前的?时间|现在(?:时间)?){_BETWEEN}({_TIME})"),
    re.compile(rf"(?i:session|conversation|request|trace|run|thread)(?i:[ _-]?id)?{_BETWEEN}({_UUID})"),
    re.compile(r"OS Version: \w+ (\S+)"),
    re.compile(r"<timezone>([^<]+)</timezone>"),
    re.compile(r"<system_information>\s*Linux ([^<\n]+)"),
]
_DATE_REMINDER = re.compile(rf"\A<system-reminder>\nToday's date is ({_DATE})")  # Qwen Code, in later rounds
_ANY_DATE = re.compile(_DATE)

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
            rf"[-dl][-r][-w][-xsS][-r][-w][-xsS][-r][-w][-xtT][.+@]? +\d+ \S+ +\S+ +[\d.]+[KMG]? "
            rf"({_MONTH} +\d\d? \d\d:\d\d) ",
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
        yield re.sub(r"[^A-Za-z0-9]", "-", value)
        yield re.sub(r"[^A-Za-z0-9]", "-", value).lower()
        yield value.replace("/", "-")
        digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()
        yield from (digest, digest[:16])
        yield quote(value, errors="replace")
        yield json.dumps(value)[1:-1]


def _finder(texts: Mapping[str, str]) -> re.Pattern[str]:
    """Longest first, so that a folder is found before the one that holds it."""
    ordered = sorted(texts, key=len, reverse=True)
    options = [
        re.escape(text) + (rf"(?<![\w.].{{{len(text)}}})" if len(text) < _SHORT_VALUE else "")
        for text in ordered
    ]
    return re.compile(f"(?:{'|'.join(options)})(?![A-Za-z0-9])" if options else "(?!)")


class Noise:
    """The noise between a recorded trial and this one, whose `Recording.values` are `now`.

    `prompts` are the task's own words, in which nothing is noise.
    """

    def __init__(
        self, recording: Recording, now: Mapping[str, str], today: Sequence[str], prompts: str = ""
    ) -> None:
        then = recording.values
        self.today = set(today)
        self._names: dict[str, str] = {}
        self._new_values: dict[str, str] = {}  # by its recorded spelling, each value of this trial
        for name in sorted(then.keys() & now.keys()):
            if then[name] and now[name] and then[name] != now[name]:
                for old, new in zip(_spellings(then[name]), _spellings(now[name]), strict=True):
                    self._new_values.setdefault(old, new)
                    self._names = {old: f"{{{name}}}", new: f"{{{name}}}"} | self._names
        self._any_value, self._old_value = _finder(self._names), _finder(self._new_values)
        self._days = list(map(date.fromisoformat, {*recording.days, *today}))
        self._prompts = prompts

    def updated(self, text: str) -> str:
        """A recorded text with this trial's folders and other values in it."""
        return self._old_value.sub(lambda match: self._new_values[match[0]], text)

    def removed(self, text: str, place: Place, surroundings: set[str]) -> str:
        """The text without noise. The dates and ids that were taken out are added to `surroundings`."""

        def hide(match: re.Match[str]) -> str:
            if match[0] in self._prompts:
                return match[0]
            surroundings.add(match[match.lastindex or 0])
            return _without_groups(match)

        text = self._any_value.sub(lambda match: self._names[match[0]], text)
        for pattern in [_DATE_REMINDER] if place == "later" else _SURROUNDINGS:
            text = pattern.sub(hide, text)
        if place == "system" and any(str(day.year) in text for day in self._days):
            text = _ANY_DATE.sub(lambda match: hide(match) if self._is_today(match[0]) else match[0], text)
        for word, pattern in _TIMINGS:
            if word in text:
                text = pattern.sub(_without_groups, text)
        return text

    def _is_today(self, text: str) -> bool:
        numbers = sorted(map(int, re.findall(r"\d+", re.sub(_TIME, "", text))))
        return any(
            numbers == sorted((day.year, day.month, day.day))
            or (numbers == [day.day, day.year] and day.ctime().split()[1] in text)
            for day in self._days
        )


def _without_groups(match: re.Match[str]) -> str:
    """The match with `…` for each of its groups, or for all of it where it has none."""
    spans = [match.span(n) for n in range(1, match.re.groups + 1) if match[n] is not None] or [match.span()]
    kept, position = [], match.start()
    for start, end in spans:
        kept.append(match.string[position:start])
        position = end
    return "…".join([*kept, match.string[position : match.end()]])
