"""The checks that an expected cell stands for."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from agentgauge.answers import NoClearAnswer, formula_worker
from agentgauge.answers.choices import parse_letters
from agentgauge.answers.dates import parse_date
from agentgauge.answers.embedded_json import given_json
from agentgauge.answers.formulas import is_formula
from agentgauge.answers.numbers import parse_quantity
from agentgauge.answers.numerals import parse_number
from agentgauge.answers.yes_no import parse_yes_no
from agentgauge.support.loose_json import parsed_or
from agentgauge.support.output import nearest
from agentgauge.tasks.questions.options import listed_in

Entry = dict[str, Any]  # of ground_truth.json

MATCHES = {
    "text": "文本",
    "contains": "包含",
    "equals": "等于",
    "number": "数字",
    "choice": "选择",
    "date": "日期",
    "formula": "公式",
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
    r"|\bwhat(?: is| was|'s) the (?:\w+ )?(?:date|deadline)\b|哪一?天|什么时候|几月几[日号]"
)
_ABOUT_A_DATE = re.compile(
    r"(?i)\b(?:when|date[ds]?|(?:birth)?day|deadline|due|expir\w+|anniversary|born)\b"
    r"|日期|何时|时间|[生期止效布]日|到期|截止"
)
_ABOUT_AN_AMOUNT = re.compile(
    r"(?i)\bhow (?:many|much|long|far)\b|\b(?:number|amount|total|sum|cost|price|salary|value|"
    r"population|code|id|calculate|compute)\b|[$€£¥]|多少|多[长久远]|金额|数量|总|编号"
)
_VERSION = re.compile(r"[0-9]+\.[0-9]+")
_ASKS_A_VERSION = re.compile(r"(?i)\b(?:what|which)\b[^.?\n]{0,30}\bversion\b|版本")
_LOCAL_NUMBER = re.compile(r"-?[0-9. ]+,[0-9]+ ?[%€]?|-?[1-9][0-9]{0,2}(?:\.[0-9]{3})+")
_SHORT_TRUTHS = (("Y", "N"), ("T", "F"), ("√", "×"), ("✓", "✗"))
SHORT_TRUTHS = frozenset(key for pair in _SHORT_TRUTHS for key in pair)
_LONGEST_VALUE = 100
# 007 and 4K are names.
_CODE = re.compile(r"0[0-9].*|.*[kK]")
_PLAIN_NUMBER = re.compile(r"-?[0-9][0-9,]*(?:\.[0-9]+)?")
_LIKE_A_LIST = re.compile(r"[0-9]{3}(?:,[1-9][0-9]{2})+")  # 132,133,134 keeps its commas, and may be either
_WRAPPERS = frozenset(["answer", "output", "text", "content", "value", "response", "result", "expected"])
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


def accepted_answers(cell: str, prompt: str) -> list[str]:
    """The keys in a cell, without an export's wrapping. Raises `ValueError` where that is in doubt."""
    found = parsed_or(cell, None) if cell.startswith('"') else listed_in(cell)
    if isinstance(found, list) and len(found) == 1:
        found = found[0]
    elif found is None or (
        isinstance(found, list) and found and not any(isinstance(each, str) for each in found)
    ):
        return [cell]
    if isinstance(found, dict):
        if found.get("role") == "assistant" or found.get("type") == "ai":
            found = found.get("content")
        elif "answer_start" in found or "aliases" in found:  # SQuAD and TriviaQA
            found = found.get("text") or [found.get("value"), *found.get("aliases", [])]
        elif len(found) == 1 and found.keys() <= _WRAPPERS and "json" not in prompt.lower():
            (name,) = found
            raise ValueError(
                f"the expected object may be the JSON to give, or only wrap the key; set the match to json, "
                f'or write expected: "{{{{heading.{name}}}}}" in a suite file'
            )
        else:
            return [cell]
    values = [each for each in (found if isinstance(found, list) else [found]) if each is not None]
    if any(isinstance(each, dict | list) for each in values):
        raise ValueError("an accepted answer is a text or a number; for JSON to give, set the match to json")
    if answers := list(dict.fromkeys(filter(None, (str(each).strip() for each in values)))):
        return answers
    raise ValueError("the expected cell holds no answer")


def usual_match(keys: Iterable[str]) -> str | None:
    """What a table's keys show it to be about: formulas, or mostly numbers. It settles 2x, [0, 1] and 025."""
    total = numbers = 0
    for key in keys:
        if "\\" in key and is_formula(key):
            return "formula"
        total += not _CODE.fullmatch(key)
        numbers += _is_number(key)
    return "number" if 2 * numbers > total else None


def implied_match(expected: str, prompt: str, *, decimal_comma: bool, usual: Callable[[], str | None]) -> str:
    """How a key is compared where nobody has said. Raises `ValueError` where that is in doubt."""
    is_date = bool(parse_date(expected))
    if (_LOCAL_DATE.fullmatch(expected) and not is_date) or (
        decimal_comma and _LOCAL_NUMBER.fullmatch(expected)
    ):
        advice = "write 1234.5 or 2024-01-31, or set the match to contains to take it as written"
        raise ValueError(f"{expected} reads differently from country to country; {advice}")
    if is_date:
        return "date"
    if _DAY_NUMBER.fullmatch(expected) and _may_ask_a_date(prompt):
        advice = "format the cell as a date, or set the match to number"
        raise ValueError(f"{expected} may be a date that the spreadsheet saved as a number; {advice}")
    if _VERSION.fullmatch(expected) and _ASKS_A_VERSION.search(prompt):
        return "text"  # 3.10 is not 3.1
    if _is_number(expected) or (expected.isdecimal() and usual()):
        return "number"
    if _is_choice(expected) or (parse_letters(expected) and _OPTIONS_IN_TEXT.search(prompt)):
        return "choice"
    if expected.startswith(("{", "[")) and parsed_or(expected, None) is not None:
        if expected.startswith("{"):
            return "json"
        if usual() != "formula":
            raise ValueError(
                "the list may be the JSON to give, an interval, or answers of which one will do; "
                "set the match to json, formula or number"
            )
    if (quantity := parse_quantity(expected)) and quantity.unit:
        return "number"
    is_math = is_formula(expected) or (is_formula(expected, among_formulas=True) and usual() == "formula")
    return "formula" if is_math else "text"


def _may_ask_a_date(prompt: str) -> bool:
    """It asks for one outright, or speaks of a date and of no amount."""
    is_about_one = _ABOUT_A_DATE.search(prompt) and not _ABOUT_AN_AMOUNT.search(prompt)
    return bool(is_about_one or _ASKS_A_DATE.search(prompt))


def _is_number(expected: str) -> bool:
    is_short = len(expected) <= _LONGEST_VALUE and any(map(str.isdigit, expected))
    return is_short and not _CODE.fullmatch(expected) and parse_number(expected) is not None


def _is_choice(expected: str) -> bool:
    is_letter = len(expected.strip("()（）.")) == 1 and not expected.islower() and parse_letters(expected)
    return bool(is_letter or parse_yes_no(expected))


def criterion_for(expected: str) -> str:
    """What the judge decides, where the sheet gives only the key."""
    return _AGREES + expected


def checks_for(expected: str, match: str) -> list[Entry]:
    check: Entry = {"type": f"answer_{match}", "value": expected}
    if match == "number":
        is_plain = (
            "," in expected and _PLAIN_NUMBER.fullmatch(expected) and not _LIKE_A_LIST.fullmatch(expected)
        )
        return [
            check | {"value": expected.replace(",", "")} if is_plain and parse_number(expected) else check
        ]
    if match == "formula" and not formula_worker.is_installed():
        raise ValueError(f"the key is a formula, and {formula_worker.MISSING}")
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


def any_of(alternatives: list[list[Entry]]) -> list[Entry]:
    """One check for several accepted answers, given the checks of each."""
    if len(alternatives) == 1:
        return alternatives[0]
    guards = [entry for entries in alternatives for entry in entries[1:]]
    return [{"type": "answer_any", "value": [entries[0] for entries in alternatives]}, *guards]
