"""Notes a trial's key and answer as labels, for the run's confusion matrix."""

from agentgauge.answers import LETTERS
from agentgauge.model.evidence import Evidence
from agentgauge.model.labels import OTHER, Labelling
from agentgauge.model.score import Dimension
from agentgauge.model.task import Check

_TYPES = ("answer_choice", "answer_text", "answer_equals", "answer_contains", "answer_number")
_LONGEST_LABEL = 60


def labelling(evidence: Evidence, outcome: Dimension) -> Labelling | None:
    """By the task's first check that has a short key."""
    check = next((each for each in evidence.task.checks if each.type in _TYPES and each.earns_credit), None)
    value = getattr(check, "value", None)
    key = str(value[0] if isinstance(value, list) and len(value) == 1 else value).strip()
    if check is None or len(key) > _LONGEST_LABEL or (isinstance(value, list) and len(value) > 1):
        return None
    from agentgauge.answers.choices import parse_letters  # slow to import, and only such tasks need it

    if check.type == "answer_choice":
        key = parse_letters(key) or key
    result = next((each for each in outcome.checks if each.type == check.type and not each.guard), None)
    is_denied = any(
        each.guard and each.type == "answer_not_contains" and not each.passed for each in outcome.checks
    )
    if result is None:
        return Labelling(expected=key, given=OTHER)
    if result.passed and not is_denied:
        return Labelling(expected=key, given=key)
    is_letter = check.type == "answer_choice" and parse_letters(key)
    return Labelling(expected=key, given=_letter_given(check, evidence) if is_letter else None)


def _letter_given(check: Check, evidence: Evidence) -> str:
    """An answer may name its choice by the option's text, which only its own task has."""
    from agentgauge.scoring.checks.values import AnswerChoice  # loaded already, since the task has one

    assert isinstance(check, AnswerChoice)
    answer, question = evidence.answer(check.round), "\n".join(each.text for each in evidence.task.prompts)
    for letter in LETTERS[: len(check.options) or None]:
        if check.model_copy(update={"value": letter}).examine(answer, question).passed:
            return letter
    return OTHER
