"""The Chinese catalogue is compiled when it is used, so only its entries can fall behind the code."""

import ast
import re
import string
from pathlib import Path

import jinja2
import polib
from jinja2.ext import extract_from_ast

import agentgauge
from agentgauge.reports.codes import CODES, RULES
from agentgauge.reports.reasons import REASONS, recognise
from agentgauge.reports.words import LOCALES, Words
from agentgauge.sandbox.protections import DESCRIPTIONS
from agentgauge.security.rules import BUILT_IN_IDS

PACKAGE = Path(agentgauge.__file__).parent
# By the name of the function: how many of its arguments are messages.
MARKERS = {"_": 1, "plural": 2, "Refused": 1, "NotFound": 1}


def marked_calls():
    for package in ("reports", "web"):
        for file in sorted((PACKAGE / package).rglob("*.py")):
            for call in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
                if isinstance(call, ast.Call):
                    name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
                    yield name, [arg.value for arg in call.args if isinstance(arg, ast.Constant)]
    for file in sorted(PACKAGE.glob("*/templates/*.html")):
        tree = jinja2.Environment().parse(file.read_text(encoding="utf-8"))
        yield from (
            (name, texts) for _, name, texts in extract_from_ast(tree, list(MARKERS), babel_style=False)
        )


def messages_in_use():
    found = (tuple(texts[: MARKERS[name]]) for name, texts in marked_calls() if name in MARKERS and texts)
    return list(dict.fromkeys(texts if len(texts) > 1 else texts[0] for texts in found))


def entries():
    return {
        (entry.msgid, entry.msgid_plural) if entry.msgid_plural else entry.msgid: entry
        for entry in polib.pofile(str(LOCALES / "zh.po")).translated_entries()
    }


def fields(message):
    return {name for _, name, _, _ in string.Formatter().parse(message) if name}


def test_the_catalogue_holds_exactly_the_messages_in_use():
    assert set(entries()) == set(messages_in_use())


def test_a_translation_has_the_fields_of_its_message():
    for entry in entries().values():
        translated = entry.msgstr or entry.msgstr_plural[0]
        assert fields(translated) == fields(entry.msgid_plural or entry.msgid), entry.msgid


def test_plurals_follow_the_language():
    assert [Words("en").plural("{n} step", "{n} steps", n) for n in (1, 2000)] == ["1 step", "2,000 steps"]
    assert Words("zh").plural("{n} step", "{n} steps", 2) == "2 步"


def test_every_protection_has_words():
    assert set(DESCRIPTIONS) <= set(CODES)


def test_every_built_in_rule_is_described():
    assert set(RULES) == set(BUILT_IN_IDS)


def test_every_reason_is_still_worded_so_in_the_source():
    files = [
        file
        for file in PACKAGE.rglob("*.py")
        if not {"reports", "suites"} & set(file.relative_to(PACKAGE).parts)
    ]
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in files)
    sources = [
        "\n".join(str(n.value) for n in ast.walk(tree) if isinstance(n, ast.Constant)) for tree in trees
    ]

    def is_in(source, phrase):
        """Whole, or as two halves that the source joins."""
        words = phrase.split()
        halves = ((" ".join(words[:cut]), " ".join(words[cut:])) for cut in range(len(words) + 1))
        return any(start in source and end in source for start, end in halves)

    def is_written(reason):
        phrases = re.split(r"\{\w+\}|the answer|first|last", reason)  # the source fills these in too
        return any(all(is_in(source, phrase) for phrase in phrases) for source in sources)

    assert [reason for reason in REASONS if not is_written(reason)] == []


def test_no_reason_is_taken_for_another():
    for reason in REASONS:
        values = dict.fromkeys(fields(reason), "7") | ({"quoted": "'a'"} if "{quoted}" in reason else {})
        assert recognise(reason.format_map(values)) == (reason, values)


def test_a_reason_is_translated_and_what_it_quotes_is_not():
    reason = Words("zh").reason
    assert (
        reason("c1: the answer lacks 'x is empty' (and 2 more)") == "c1: 回答 缺少 'x is empty'（另有 2 项）"
    )
    crash = "the agent exited with code 1: a does not exist\nb does not exist"
    assert reason(crash) == "Agent 退出，退出码 1: a does not exist\nb does not exist"
    assert reason("c1: the total for March is empty") == "c1: the total for March is empty"
