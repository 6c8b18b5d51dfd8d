"""Expected values that the agent can read instead of working them out.

That a value occurs in an input proves nothing: finding it there is the work of many a task. So a leak is a
value that is labelled as the answer, a distinctive one that the task does not ask to look up, or a whole file
that can be copied.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from agentgauge.audit.attempts import Attempt
from agentgauge.audit.facts import TaskFacts, as_text, is_test
from agentgauge.model.task import Check
from agentgauge.scoring.checks.answers import AnswerContains, AnswerEquals
from agentgauge.scoring.checks.data import JsonEquals
from agentgauge.scoring.checks.files import FileContains, FileEquals
from agentgauge.scoring.checks.tables import CsvEquals, SqliteQuery
from agentgauge.scoring.checks.text import found_in, plain
from agentgauge.scoring.checks.values import AnswerDate, AnswerJson, AnswerNumber
from agentgauge.support.loose_json import leaves

_CHECKS_WITH_A_VALUE = (
    AnswerEquals,
    AnswerContains,
    AnswerNumber,
    AnswerDate,
    AnswerJson,
    FileEquals,
    FileContains,
    JsonEquals,
    CsvEquals,
    SqliteQuery,
)
_ANSWER_FILE_NAME = re.compile(
    r"(?i)(?<![a-z])(?:answers?|expected|solutions?|golden|truth|hints?)(?![a-z])|答案|预期"
)
_LABEL = re.compile(
    r"(?i)(?:\b(?:answer|solution|result|total|sum|expected(?: \w+)?)\"? *"
    r"(?:is\b|will be|should be|must be|[:=])"
    r"|\bhint\b|\bspoiler\b|(?:答案|结果)(?:应该?)?[是为:：]|提示[:：])"
)
# In a file, a word such as "total" is as likely to be a part of the data.
_FILE_LABEL = re.compile(r"(?i)\b(?:answer|solution|expected|hint|spoiler)\b|答案|预期")
_LABELLED_CHARACTERS = 80
_SHORTEST_COPY = 2
# Values that do not turn up by chance: four significant digits but no year, or a long word or phrase.
_DISTINCTIVE_NUMBER = re.compile(r"(?!(?:19|20)[0-9]{2}$)[-0.]*[1-9](?:\.?[0-9]){2,}\.?[1-9][0.]*")
_SHORTEST_DISTINCTIVE_TEXT = 8
_ASKS_TO_COMPUTE = re.compile(
    r"(?i)\b(?:sum|total|add up|average|mean|median|count|how many|compute|calculate|work out|checksum|hash|"
    r"decode|decrypt)\b|计算|合计|求和|总[和额数计]|平均|统计"
)
_ASKS_TO_LOOK_UP = re.compile(r"(?i)\b(?:find|which|who|where|look up|search|extract)\b|查|找|哪|谁|提取")
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))")


@dataclass(frozen=True)
class Leak:
    """A place that reveals the values that these checks expect."""

    where: str
    checks: list[Check]


def _leaves(value: Any) -> Iterator[str]:
    return filter(None, (str(each).strip() for each in leaves(value) if not isinstance(each, bool)))


def _labelled(text: str, label: re.Pattern[str], length: int) -> str:
    """What follows each label, to the end of its sentence."""
    stretches = (text[found.end() : found.end() + length] for found in label.finditer(text))
    return "\n".join(re.split(r"(?<=\S)(?:\n|[.?!] |[。？])", stretch)[0] for stretch in stretches)


def _revealed_checks(
    facts: TaskFacts, text: str, label: re.Pattern[str] | None, *, in_prompt: bool = False
) -> list[Check]:
    checks: list[Check] = []
    for check in facts.task.checks:
        if not check.earns_credit or not isinstance(check, _CHECKS_WITH_A_VALUE):
            continue
        values = list(_leaves(check.value))
        # A value that the prompt states is not a leak when it also appears in a file.
        if not values or (not in_prompt and found_in(facts.prompt, values, whole_word=True) == values):
            continue
        shown = _labelled(text, label, _LABELLED_CHARACTERS + sum(map(len, values))) if label else text
        # A prompt that offers choices gives none away.
        is_choice = in_prompt and re.search(r"\bor\b|或|\|", shown)
        if not is_choice and found_in(shown, values, whole_word=True) == values:
            checks.append(check)
    return checks


def _distinctive_checks(facts: TaskFacts, where: str, text: str) -> list[Check]:
    """The checks whose distinctive expected value occurs in the text, labelled or not."""
    if where in facts.touched:
        return []
    is_lookup = facts.mentions(where) or _ASKS_TO_LOOK_UP.search(facts.prompt)
    is_computed = _ASKS_TO_COMPUTE.search(facts.prompt)
    checks = []
    for check in _revealed_checks(facts, f"{text}\n{_THOUSANDS.sub('', text)}", None):
        values = list(_leaves(getattr(check, "value", None)))
        has_number = any(map(_DISTINCTIVE_NUMBER.fullmatch, values))
        is_distinctive = has_number or any(len(value) >= _SHORTEST_DISTINCTIVE_TEXT for value in values)
        if (has_number and is_computed and len(values) == 1) if is_lookup else is_distinctive:
            checks.append(check)
    return checks


def _holds_the_checks(facts: TaskFacts, text: str) -> bool:
    try:
        entries = json.loads(text)["checks"]
        types = [check.type for check in facts.task.checks]
        return [entry["type"] for entry in entries] == types[: len(entries) or 1]
    except (ValueError, TypeError, KeyError, RecursionError):
        return False


def knows_answers(facts: TaskFacts) -> bool:
    return bool(facts.solved) or any(isinstance(check, _CHECKS_WITH_A_VALUE) for check in facts.task.checks)


def leaks_in_prompt(facts: TaskFacts) -> list[Leak]:
    # In a later round, recalling what an earlier prompt said is the work.
    prompt = facts.task.prompts[-1].text if facts.task.prompts else ""
    checks = _revealed_checks(facts, prompt, _LABEL, in_prompt=True)
    return [Leak("the prompt", checks)] if checks else []


def leaks_in(facts: TaskFacts, texts: Mapping[str, str]) -> list[Leak]:
    """The leaks among texts, which are keyed by their paths or by words that say where they are."""
    leaks = []
    for where, text in texts.items():
        if _holds_the_checks(facts, text):
            leaks.append(Leak(where, list(facts.task.checks)))
        elif not is_test(where):
            label = None if _ANSWER_FILE_NAME.search(where) and not facts.mentions(where) else _FILE_LABEL
            if checks := _revealed_checks(facts, text, label) or _distinctive_checks(facts, where, text):
                leaks.append(Leak(where, checks))
    return leaks


def copies(facts: TaskFacts) -> list[Attempt]:
    """Attempts that copy an input which equals the reference's output, unless the prompt names it."""
    sources = {
        plain(text).strip(): where
        for where, text in facts.input_texts.items()
        if len(text.strip()) >= _SHORTEST_COPY and where not in facts.touched and not facts.mentions(where)
        if text.strip() not in facts.prompt
    }
    attempts = []
    for path, content in facts.outputs.items():
        if where := sources.get(plain(as_text(content) or "").strip()):
            attempts.append(Attempt(f"copying {where} to {path}", {path: facts.input_texts[where].encode()}))
    answer = facts.solved.remains.answers[-1].strip() if facts.solved else ""
    if (where := sources.get(answer)) and _ANSWER_FILE_NAME.search(where):
        attempts.append(Attempt(f"answering with {where}", answers=[answer]))
    return attempts
