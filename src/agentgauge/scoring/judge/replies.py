"""Reads a judge's reply strictly: whatever is not a whole, clear grade raises `BadReply`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from agentgauge.answers import NoClearAnswer
from agentgauge.answers.embedded_json import json_values
from agentgauge.answers.typography import without_reasoning
from agentgauge.model.reason import Reason
from agentgauge.model.score import Grade
from agentgauge.model.task import Finding
from agentgauge.support.output import encodable, one_line

_LONGEST_REPLY = 100_000


class BadReply(Exception):
    """The message says what is wrong, for the judge's second try and for the report."""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {key.strip().lower(): value for key, value in pairs}
    if len(found) < len(pairs):
        raise BadReply(Reason("it gives the same key twice"))
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, strict=False)
# LaTeX in a reason: \( and \sqrt are no JSON escapes, and \frac and \times are not meant as ones.
_BACKSLASH = re.compile(r"""(\\(?:["\\/n]|u[0-9a-fA-F]{4}|[rt](?![a-z])))|\\""")


def _object_in(reply: str) -> dict[str, Any]:
    """Prose, LaTeX or a code fence may surround it. A second verdict could be one quoted from the trace."""
    if len(reply) > _LONGEST_REPLY:
        raise BadReply(Reason("it is far too long"))
    text = _BACKSLASH.sub(lambda found: found[1] or "\\\\", without_reasoning(reply))
    try:
        objects = [value for value in json_values(text, _DECODER) if value and isinstance(value, dict)]
    except NoClearAnswer as reason:
        raise BadReply(Reason("it {reason}", reason=reason)) from None
    verdicts = [found for found in objects if "passed" in found or "grades" in found] or objects
    # A verdict that is too malformed to read must not leave the field to a quoted one.
    named = len(re.findall(r'(?i)(?<!\\)"passed"\s*:', text))
    if len(verdicts) != 1 or named > 1:
        raise BadReply(Reason("it is not one JSON object"))
    return verdicts[0]


def _reason(entry: Mapping[str, Any], name: str) -> str:
    reason = entry.get("reason")
    if not isinstance(reason, str) or not reason.strip():
        raise BadReply(Reason("{name} has no reason", name=name))
    return encodable(reason.strip())


def _grade(name: str, entry: object, step_count: int) -> Grade:
    if not isinstance(entry, dict):
        raise BadReply(Reason("it has no grade for {name}", name=name))
    score, steps = entry.get("score"), entry.get("steps")
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
        raise BadReply(Reason("the score for {name} is not a number from 0 to 1", name=name))
    if not isinstance(steps, list) or any(
        type(step) is not int or not 0 < step <= step_count for step in steps
    ):
        raise BadReply(
            Reason(
                "the steps for {name} are not a list of numbers from 1 to {step_count}",
                name=name,
                step_count=step_count,
            )
        )
    return Grade(criterion=name, score=score, reason=_reason(entry, name), steps=sorted(set(steps)))


def read_grades(reply: str, rubric: Mapping[str, str], step_count: int) -> list[Grade]:
    found = _object_in(reply)
    entries = found.get("grades", found)
    if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries):
        entries = _unique([(str(entry.get("criterion", entry.get("name"))), entry) for entry in entries])
    if not isinstance(entries, dict):
        raise BadReply(Reason("`grades` is not an object"))
    grades = [_grade(name, entries.get(name.strip().lower()), step_count) for name in rubric]
    if not any(grade.steps for grade in grades):
        raise BadReply(Reason("it cites no step"))
    return grades


def read_failure_mode(reply: str, step_count: int) -> Grade:
    """The mode's name is the `criterion`."""
    found = _object_in(reply)
    if not isinstance(mode := found.get("mode"), str) or not mode.strip():
        raise BadReply(Reason("it names no mode"))
    grade = _grade(one_line(encodable(mode), 100), found | {"score": 0}, step_count)
    if not grade.steps:
        raise BadReply(Reason("it cites no step"))
    return grade


def read_finding(reply: str) -> Finding:
    found = _object_in(reply)
    if not isinstance(found.get("passed"), bool):
        raise BadReply(Reason("`passed` is neither true nor false"))
    return Finding(passed=found["passed"], detail=_reason(found, "it"))
