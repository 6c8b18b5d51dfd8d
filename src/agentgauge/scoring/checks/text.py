"""Text comparison, shared by the checks of files, answers and commands."""

import difflib
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from agentgauge.model.base import Text
from agentgauge.model.patterns import compiled
from agentgauge.model.reason import Reason
from agentgauge.model.task import Check, Finding
from agentgauge.support.output import encodable, listed

_DIFF_LINES = 400  # difflib is quadratic, so it gets only the stretch from the first difference on
_CONTEXT_LINES = 3
_NUMBER = re.compile(r"-?[0-9,]+(?:\.[0-9]+)?")
_WORD = "A-Za-z0-9_À-ÖØ-öø-ӿ"  # scripts that put spaces between their words


def _no_empty_text(texts: list[str]) -> list[str]:
    if "" in texts:
        raise ValueError("empty text is found everywhere, so it checks nothing")
    return texts


def as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


Texts = Annotated[
    list[Text],
    BeforeValidator(as_list, json_schema_input_type=list[Text] | Text),
    AfterValidator(_no_empty_text),
]


def _plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain(text: str) -> str:
    """Without a BOM and final newlines, and with plain line ends."""
    return _plain_lines(text.removeprefix("\ufeff")).rstrip("\n")


def diff(expected: str, actual: str) -> str | None:
    """None for single lines, which are easier to read side by side."""
    wanted, found = expected.split("\n"), actual.split("\n")
    if len(wanted) == len(found) == 1:
        return None
    pairs = enumerate(zip(wanted, found, strict=False))
    first = next((index for index, (a, b) in pairs if a != b), min(len(wanted), len(found)))
    start = max(0, first - _CONTEXT_LINES)
    stretch = slice(start, start + _DIFF_LINES)
    lines = difflib.unified_diff(wanted[stretch], found[stretch], "expected", "actual", lineterm="")

    def renumber(line: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)

    return "\n".join(renumber(line) if line.startswith("@@") else line for line in lines)


def equal_text(subject: str, expected: str, actual: str, *, exact: bool) -> Finding:
    if not exact:
        expected, actual = plain(expected), plain(actual)
    if expected == actual:
        return Finding(True)
    if expected.split() == actual.split():
        detail = Reason("{subject} differs in white space", subject=subject)
        return Finding(False, detail, repr(expected), repr(actual))
    detail = Reason("{subject} is not as expected", subject=subject)
    return Finding(False, detail, expected, actual, diff(expected, actual))


def matching_text(subject: str, pattern: str, actual: str) -> Finding:
    if compiled(pattern).search(encodable(plain(actual))):
        return Finding(True)
    return Finding(False, Reason("{subject} does not match the pattern", subject=subject), pattern, actual)


def _finder(wanted: str, whole_word: bool, whole_numbers: bool) -> re.Pattern[str]:
    """A literal with fixed-width lookarounds, so `re` runs in linear time."""
    before = after = ""
    if whole_numbers and re.match("[0-9]", wanted):
        # Not the tail of 25, 2.5, 1,005 or -5. The hyphen in 3-5 or ID-5 is no sign.
        before = rf"(?<![0-9])(?<![0-9]\.)(?<!(?<![{_WORD}-])[-−])"
        if re.match("[0-9]{3}(?![0-9])", wanted):
            before += "(?<![0-9],)"
    if whole_numbers and re.match("[0-9]", wanted[-1]):
        after = r"(?![0-9])(?!\.0{0,30}[1-9])(?!,[0-9]{3}(?![0-9]))"
        if "." in wanted and _NUMBER.fullmatch(wanted):  # 2.5 is in 2.50, but v2.1 is not in v2.10
            after = rf"0{{0,30}}{after}"
    if whole_word and re.match(f"[{_WORD}]", wanted):
        before += f"(?<![{_WORD}])"
    if whole_word and re.match(f"[{_WORD}]", wanted[-1]):
        after += f"(?![{_WORD}])"
    return re.compile(before + re.escape(wanted) + after)


def found_in(
    text: str,
    wanted: Sequence[str],
    *,
    exact: bool = False,
    ignore_case: bool = False,
    whole_word: bool = False,
    unwanted: bool = False,
) -> list[str]:
    """Those of the texts that occur.

    Doubt counts against the agent: an `unwanted` lib==2 is found in lib==2.1.
    """

    def prepared(text: str) -> str:
        text = text if exact else _plain_lines(text)
        return text.casefold() if ignore_case else text

    haystack = prepared(text) if exact else prepared(text) + "\n"

    def occurs(needle: str) -> bool:
        whole_numbers = not unwanted or bool(_NUMBER.fullmatch(needle))
        return needle in haystack and (
            exact or bool(_finder(needle, whole_word, whole_numbers).search(haystack))
        )

    return [item for item in wanted if occurs(prepared(item))]


def first_failure(findings: Iterable[Finding]) -> Finding:
    return next((finding for finding in findings if not finding.passed), Finding(True))


def all_found(subject: str, wanted: Sequence[str], found: Sequence[str], actual: str) -> Finding:
    if missing := [item for item in wanted if item not in found]:
        detail = Reason("{subject} lacks {missing}", subject=subject, missing=listed(missing))
        return Finding(False, detail, "\n".join(wanted), actual)
    return Finding(True)


class TextSearch(Check):
    """The keys of the checks that look for text."""

    value: Texts = Field(min_length=1)
    ignore_case: bool = False
    whole_word: bool = False
    exact: bool = False
    """Look for the plain substring, even inside a number."""

    def _found(self, text: str, *, unwanted: bool = False) -> list[str]:
        return self._search(text, self.value, unwanted)

    def _search(self, text: str, wanted: Sequence[str], unwanted: bool) -> list[str]:
        return found_in(
            text,
            wanted,
            exact=self.exact,
            ignore_case=self.ignore_case,
            whole_word=self.whole_word,
            unwanted=unwanted,
        )

    def present(self, subject: str, text: str) -> Finding:
        return all_found(subject, self.value, self._found(text), text)

    def absent(self, subject: str, text: str) -> Finding:
        if found := self._found(text, unwanted=True):
            return Finding(
                False,
                Reason("{subject} contains {found}", subject=subject, found=listed(found)),
                Reason("none of {texts}", texts=listed(self.value)),
                text,
                focus=self._first_place(found[0], text),
            )
        return Finding(True)

    def _first_place(self, item: str, text: str) -> str:
        """The first place that holds the item, with enough around it to tell it from a near miss."""
        flags = re.IGNORECASE if self.ignore_case else 0
        for match in islice(re.finditer(re.escape(item.strip().partition("\n")[0]), text, flags), 1000):
            around = text[max(0, match.start() - 40) : match.end() + len(item) + 40]
            if self._search(around, [item], True):
                return around
        return ""
