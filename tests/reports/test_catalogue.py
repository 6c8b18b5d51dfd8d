"""The Chinese catalogue is compiled when it is used, so only its entries can fall behind the code."""

import ast
import re
from functools import cache
from pathlib import Path

import jinja2
import polib
from jinja2.ext import extract_from_ast

import agentgauge
from agentgauge.reports.codes import CODES, RULES
from agentgauge.reports.words import LOCALES, Words
from agentgauge.sandbox.protections import DESCRIPTIONS
from agentgauge.security.rules import BUILT_IN_IDS

PACKAGE = Path(agentgauge.__file__).parent
# By the name of the function: how many of its arguments are messages.
MARKERS = {"_": 1, "plural": 2, "Refused": 1, "NotFound": 1, "Reason": 1, "reason": 1}
# By the name of the function: which of its arguments is a sentence that a run stores.
STORED = dict.fromkeys(["Finding", "TrialError", "JudgeError"], 1) | dict.fromkeys(
    ["RaisedOnOutput", "Transient", "BadReply", "NoClearAnswer", "add_gap", "blamed", "with_stderr"], 0
)
STORED["as_fault"] = 2


@cache
def calls():
    """Each call in the source, with its file and the name of its function."""
    files = (
        file for file in sorted(PACKAGE.rglob("*.py")) if "suites" not in file.relative_to(PACKAGE).parts
    )
    return [
        (file, getattr(node.func, "id", None) or getattr(node.func, "attr", None), node)
        for file in files
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
    ]


def marked_calls():
    for _, name, call in calls():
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
    return set(re.findall(r"\{(\w+)\}", message))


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


def test_a_reason_has_a_place_for_each_of_its_values():
    reasons = [call for _, name, call in calls() if name in ("Reason", "reason") and call.args]
    for call in (call for call in reasons if isinstance(call.args[0], ast.Constant)):
        assert {value.arg for value in call.keywords if value.arg} <= fields(call.args[0].value), ast.unparse(
            call
        )


def test_no_stored_sentence_is_written_as_plain_text():
    def is_sentence(node):
        if isinstance(node, ast.IfExp | ast.BoolOp | ast.BinOp):
            return any(map(is_sentence, ast.iter_child_nodes(node)))
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        return any(isinstance(part, ast.Constant) and re.search("[a-z]", str(part.value)) for part in parts)

    plain = [
        f"{file.relative_to(PACKAGE)}:{call.lineno}"
        for file, name, call in calls()
        if name in STORED and any(map(is_sentence, call.args[STORED[name] :][:1]))
    ]
    assert plain == [], "write these as Reason(...), or they cannot be translated"
