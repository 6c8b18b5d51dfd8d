"""Joins the calls that a task's tools received with the reports of them in a round's trace."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from typing import Any

from agentgauge.model.trace import Step, StepKind, results_by_call
from agentgauge.trial.merging import with_inserted

CALL_PREFIX = "task-"  # of the id that a call has until a report takes it on
Received = tuple[Step, Step | None]  # a call, and its result if it has one


def is_untold(step: Step) -> bool:
    """Whether the task's tools received this call, and neither the model nor the agent told of it."""
    return step.task_call is not None and step.call_id == f"{CALL_PREFIX}{step.task_call}"


def has_unreceived(steps: Sequence[Step], names: Collection[str]) -> bool:
    """Whether the trace tells of a call of one of the task's tools that they have not received."""
    return bool(names and _reports(steps, set(names)))


def _spelled(arguments: Any) -> str:
    if isinstance(arguments, dict) and {"server", "tool"} <= arguments.keys():  # a whole MCP request
        arguments = arguments.get("arguments")
    # An agent in JavaScript sends the 1.0 that its model wrote as 1.
    return re.sub(r"(?<=\d)\.0\b", "", json.dumps(arguments or {}, sort_keys=True, default=str))


def _reports(steps: Sequence[Step], names: set[str]) -> dict[tuple[str, str], deque[int]]:
    """The places of the calls that may be of the task's tools, by the tool's own name and the arguments."""
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    # Agents add the server's name, as in mcp__task__refund and "refund (task MCP Server)".
    named = re.compile(rf"(?:.*?[\W_])??({longest_first})(?: \(.*\))?")
    places: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for place, step in enumerate(steps):
        if (
            step.kind is StepKind.TOOL_CALL
            and not step.task_call
            and (found := named.fullmatch(step.tool or ""))
        ):
            places[found[1], _spelled(step.input)].append(place)
    return places


def with_received(steps: Sequence[Step], received: Sequence[Received]) -> list[Step]:
    """The steps, in which a report takes on what really happened, and a call that none tells of is added."""
    reports = _reports(steps, {call.tool or "" for call, _ in received})
    results = results_by_call(steps)
    before: dict[int, list[Step]] = defaultdict(list)
    untold: list[Step] = []
    for call, result in received:
        name = call.tool or ""
        places = reports.get((name, _spelled(call.input))) or reports.get((name, "{}"))
        if not places:
            untold += filter(None, (call, result))
            continue
        place = places.popleft()
        before[place] += untold
        untold = []
        report = steps[place]
        report.tool, report.input, report.task_call = name, call.input, call.task_call
        if result and place in results:
            told = steps[results[place]]
            told.tool, told.task_call = name, call.task_call
            told.content, told.error = result.content, result.error
        elif result:
            result.call_id = report.call_id
            before[place + 1].append(result)
    before[len(steps) - (steps[-1].kind is StepKind.OUTPUT)] += untold
    return with_inserted(steps, before)
