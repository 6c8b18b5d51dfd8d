"""A run's confusion matrix, where its keys are labels from a small set."""

import re
import sqlite3
from collections import Counter
from collections.abc import Mapping

from agentgauge.model.labels import MAX_LABELS, OTHER, Labels
from agentgauge.store.schema import PLANNED

_MAX_NUMBERS = 10  # more are the results of sums, not classes
_LABELS = f"""
    WITH labels AS (
        SELECT position, remains, json_extract(trial, '$.dimensions.outcome.label.expected') AS expected,
               json_extract(trial, '$.dimensions.outcome.label.given') AS given
        FROM attempts JOIN details USING (id) WHERE {PLANNED} AND counted
    )"""


def label_summary(db: sqlite3.Connection) -> Labels | None:
    """None unless every counted trial has a short key, and the keys repeat."""
    names: dict[str, str] = {}  # the first spelling of each
    for (key,) in db.execute(f"{_LABELS} SELECT DISTINCT expected FROM labels"):
        if key is None or len(names) > MAX_LABELS:
            return None
        names.setdefault(key.casefold(), key)
    (tasks,) = db.execute(
        f"SELECT count(DISTINCT position) FROM attempts WHERE {PLANNED} AND counted"
    ).fetchone()
    numbers = sum(name.lstrip("-").replace(".", "").isdigit() for name in names)
    if not 2 <= len(names) <= min(MAX_LABELS, 2 * tasks / 3) or numbers > _MAX_NUMBERS:
        return None
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![a-z0-9_])(?:{longest_first})(?![a-z0-9_])")
    counts: Counter[tuple[str, str]] = Counter()
    answer = "iif(given = :other, '', substr(json_extract(remains, '$.answers[#-1]'), -2000))"
    query = f"{_LABELS} SELECT expected, given, {answer}, count(*) FROM labels GROUP BY 1, 2, 3"
    for key, given, text, trials in db.execute(query, {"other": OTHER}):
        expected, text = names[key.casefold()], text or ""
        # An answer that is just a label is that label, even where one label holds another.
        answered = names.get(text.strip(" \n.。*\"'").casefold()) or (
            names.get(given.casefold(), OTHER) if given else _named(text, expected, pattern, names)
        )
        counts[expected, answered] += trials
    return Labels.of(counts)


def _named(answer: str, expected: str, pattern: re.Pattern[str], names: Mapping[str, str]) -> str:
    """The one other label that a wrong answer gives."""
    from agentgauge.answers.free_text import grade_text  # only suites of labels need it
    from agentgauge.answers.grading import Result

    found = {names[label] for label in pattern.findall(answer.casefold())} - {expected}
    given = [name for name in found if grade_text(answer, name, "").result is Result.RIGHT]
    return given[0] if len(given) == 1 else OTHER
