"""The checks that an expected cell stands for."""

import json
import re
from collections.abc import Iterable
from typing import Any

from agentgauge.answers import NoClearAnswer
from agentgauge.answers.choices import parse_letters, parse_yes_no
from agentgauge.answers.dates import parse_date
from agentgauge.answers.embedded_json import given_json
from agentgauge.answers.numerals import parse_number
from agentgauge.support.output import nearest

Entry = dict[str, Any]  # of ground_truth.json

MATCHES = {
    "contains": "包含",
    "equals": "等于",
    "number": "数字",
    "choice": "选择",
    "date": "日期",
    "matches": "正则",
    "json": "json",
    "judged": "评审",
}
_MATCH_NAMES = {spelling: name for name, chinese in MATCHES.items() for spelling in (name, chinese)}
_LOCAL_DATE = re.compile(
    r"[0-3]?[0-9]([-/.])[0-3]?[0-9]\1(?:[12][0-9]{3}|(?<!\.)[0-9]{2})(?: 0?0:00(?::00)?)?"
)
_DAY_NUMBER = re.compile("[1-5][0-9]{4}")  # a spreadsheet's days since 1900
_ASKS_A_DATE = re.compile(
    r"(?i)(?:^|[.?\n] ?)(?:when (?:was|is|did|does|will)|(?:on )?(?:what|which) (?:date|day))\b"
    r"|哪一?天|什么时候|几月几[日号]"
)
_LOCAL_NUMBER = re.compile(r"-?[0-9. ]+,[0-9]+ ?[%€]?|-?[1-9][0-9]{0,2}(?:\.[0-9]{3})+")
_SHORT_TRUTHS = (("Y", "N"), ("T", "F"), ("√", "×"), ("✓", "✗"))
SHORT_TRUTHS = frozenset(key for pair in _SHORT_TRUTHS for key in pair)
_LONGEST_VALUE = 100
# 007 and 4K are names.
_CODE = re.compile(r"0[0-9].*|.*[kK]")
_PLAIN_NUMBER = re.compile(r"-?[0-9][0-9,]*(?:\.[0-9]+)?")
_CHINESE = re.compile("[一-鿿]+")
_OPTIONS_IN_TEXT = re.compile(r"(?s)(?<![A-Za-z])A[.．)）、:：].{1,2000}?(?<![A-Za-z])B[.．)）、:：]")

# promptfoo's assertions. Outside its own column, "cost: 5" and "python: a snake" are ordinary text.
_ASSERTION = re.compile(r"(?s)([a-z][a-z0-9-]*)(?:\([0-9.]+\))?(?::\s*(.*))?")
_FOREIGN = re.compile(
    r"(?:not-)?(?:i?contains(?:-\w+)?|equals|regex|starts-with|is-(?:json|xml|sql|html|refusal|valid-.*)|"
    r"llm-rubric|model-graded-.*|g-eval|javascript|similar|levenshtein|factuality|rouge-n|answer-relevance|"
    r"context-(?:recall|relevance|faithfulness))"
)
_UNDERSTOOD: dict[str, Entry] = {
    "equals": {"type": "answer_equals"},
    "contains": {"type": "answer_contains"},
    "icontains": {"type": "answer_contains", "ignore_case": True},
    "not-contains": {"type": "answer_not_contains"},
    "not-icontains": {"type": "answer_not_contains", "ignore_case": True},
    "regex": {"type": "answer_matches"},
    "llm-rubric": {"type": "answer_judged"},
    "grade": {"type": "answer_judged"},
}
_AGREES = (
    "The test expects the following of the answer. If it is a reference answer, the answer must reach the "
    "same result, in any words, without contradicting it or offering others. If it is a requirement, the "
    "answer must meet it.\nExpected: "
)


def match_named(cell: str) -> str:
    if cell.lower() not in _MATCH_NAMES:
        raise ValueError(f"unknown way to match {cell!r}; {nearest(cell, _MATCH_NAMES)}")
    return _MATCH_NAMES[cell.lower()]


def foreign_check(expected: str, *, is_promptfoo: bool) -> Entry | None:
    """The check for a cell in promptfoo's syntax. Raises `ValueError` for one that has no counterpart."""
    found = _ASSERTION.fullmatch(expected)
    name, value = found.groups() if found else ("", None)
    is_foreign = _FOREIGN.fullmatch(name) and (value is not None or "-" in name)
    if is_promptfoo and value is not None:
        is_foreign = True
    if not is_foreign and not expected.startswith("file://"):
        return None
    if name not in _UNDERSTOOD or not value:
        known = ", ".join(_UNDERSTOOD)
        advice = "give the row a match, such as contains, to take it as text"
        raise ValueError(f"{name!r} is an assertion of promptfoo that is not among {known}; {advice}")
    return _UNDERSTOOD[name] | {"value": value}


def short_truths(keys: Iterable[str]) -> dict[str, str]:
    """What Y and N or T and F stand for in a table that has both. One alone is more likely a symbol."""
    found = SHORT_TRUTHS.intersection(key.upper() for key in keys)
    pairs = [pair for pair in _SHORT_TRUTHS if found.issuperset(pair)]
    return {key: word for pair in pairs for key, word in zip(pair, ("yes", "no"), strict=True)}


def implied_match(expected: str, prompt: str, *, decimal_comma: bool) -> str:
    """How a key is compared where nobody has said. Raises `ValueError` where that is in doubt."""
    is_date = bool(parse_date(expected))
    if (_LOCAL_DATE.fullmatch(expected) and not is_date) or (
        decimal_comma and _LOCAL_NUMBER.fullmatch(expected)
    ):
        advice = "write 1234.5 or 2024-01-31, or set the match to contains to take it as written"
        raise ValueError(f"{expected} reads differently from country to country; {advice}")
    if is_date:
        return "date"
    if _DAY_NUMBER.fullmatch(expected) and _ASKS_A_DATE.search(prompt):
        advice = "format the cell as a date, or set the match to number"
        raise ValueError(f"{expected} may be a date that the spreadsheet saved as a number; {advice}")
    if _is_number(expected):
        return "number"
    if _is_choice(expected) or (parse_letters(expected) and _OPTIONS_IN_TEXT.search(prompt)):
        return "choice"
    if expected.startswith(("{", "[")) and _is_json(expected):
        if expected.startswith("["):
            raise ValueError(
                "a list may be the JSON to give, or answers of which one will do; set the match to json, "
                "or to matches with a pattern such as one|another"
            )
        return "json"
    return "contains"


def _is_number(expected: str) -> bool:
    is_short = len(expected) <= _LONGEST_VALUE and any(map(str.isdigit, expected))
    return is_short and not _CODE.fullmatch(expected) and parse_number(expected) is not None


def _is_choice(expected: str) -> bool:
    is_letter = len(expected.strip("()（）.")) == 1 and not expected.islower() and parse_letters(expected)
    return bool(is_letter or parse_yes_no(expected))


def _is_json(expected: str) -> bool:
    try:
        json.loads(expected)
    except (ValueError, RecursionError):
        return False
    return True


def criterion_for(expected: str) -> str:
    """What the judge decides, where the sheet gives only the key."""
    return _AGREES + expected


def checks_for(expected: str, match: str) -> list[Entry]:
    check: Entry = {"type": f"answer_{match}", "value": expected}
    if match == "number":
        is_plain = "," in expected and _PLAIN_NUMBER.fullmatch(expected) and parse_number(expected)
        return [check | {"value": expected.replace(",", "")} if is_plain else check]
    if match == "choice":
        return [check | {"value": parse_letters(expected) or expected}]
    if match == "date":
        return [check | {"value": str(parse_date(expected) or expected)}]
    if match == "json":
        try:
            return [check | {"value": given_json(expected)}]
        except NoClearAnswer as reason:
            raise ValueError(f"the expected cell {reason}") from None
    if match != "contains":
        return [check | {"ignore_case": True} if match == "equals" else check]
    if _is_number(expected):
        return [checks_for(expected, "number")[0] | {"pick": "any"}]
    # A spreadsheet respells a date as it pleases, and a letter or a yes turns up in wrong answers too.
    if parse_date(expected) or _is_choice(expected):
        return checks_for(expected, "choice" if _is_choice(expected) else "date")
    checks = [check | {"whole_word": True, "ignore_case": len(expected) > 1}]
    # 支持 is also found in 不支持.
    if _CHINESE.fullmatch(expected):
        denials = [denial + expected for denial in ("不", "不是", "没有", "未", "非")]
        checks.append({"type": "answer_not_contains", "value": denials, "guard": True})
    return checks
