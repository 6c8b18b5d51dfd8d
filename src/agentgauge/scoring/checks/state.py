"""Checks of the final state of a task's tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from agentgauge.model.errors import TrialError
from agentgauge.model.evidence import Evidence
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason, joined
from agentgauge.model.task import Check, Finding, Task
from agentgauge.model.tools import Action, StateChange
from agentgauge.scoring.checks.compare import CompareOptions
from agentgauge.scoring.checks.data import ABSENT, Query, matches_in, selected
from agentgauge.scoring.checks.text import as_list
from agentgauge.support.output import nearest
from agentgauge.support.states import applied, diff_lines

_NOT_KEPT = Finding(False, Reason("the final state was not kept"))


class StateCheck(Check, CompareOptions):
    reads_workspace = False
    allows_rounding = True  # the same calls in another order leave other last digits

    ignore: Annotated[list[Query], BeforeValidator(as_list, json_schema_input_type=list[str] | str)] = []
    """JSONPaths of what may differ, such as times and random ids."""

    def problems_in(self, task: Task) -> list[str]:
        if task.tools is None:
            return [f"{self.type} needs a tools.py, in the task's folder or in one above it"]
        return ["ignore: $ is the whole state, so the check can never fail"] if "$" in self.ignore else []

    def _without_ignored(self, state: Any) -> Any:
        paths = {match.parts for query in self.ignore for match in matches_in(state, query) if match.parts}
        # From the back, so that a deletion moves nothing that is still to be deleted.
        return applied(state, (StateChange(path=[*path], action="deleted") for path in sorted(paths)[::-1]))

    async def _difference(
        self, evidence: Evidence, expected: Sequence[StateChange], actual: Sequence[StateChange]
    ) -> str | None:
        """The first difference between the states to which these changes lead."""
        if _as_diff(expected) == _as_diff(actual) and not self.exact:
            return None
        assert evidence.states
        first = await evidence.states.first_state()
        return self.difference(
            self._without_ignored(applied(first, expected)), self._without_ignored(applied(first, actual))
        )


def _as_diff(changes: Sequence[StateChange]) -> str:
    return "\n".join(diff_lines(changes))


def _failure_detail(difference: str, evidence: Evidence) -> str:
    if any(step.task_call for step in evidence.steps):
        return difference
    return joined([difference, Reason("the agent called none of the task's tools")], "{first}; {second}")


class StateEquals(StateCheck):
    value: Any = None
    query: Query | None = None
    """A JSONPath. Without one, `value` is the whole state."""
    actions: list[Action] | None = None
    """Calls of the task's tools. The whole state must be as they would leave it."""

    @model_validator(mode="after")
    def _has_one_expectation(self) -> Self:
        if ("value" in self.model_fields_set) == (self.actions is not None):
            raise ValueError("needs either `value` or `actions`")
        if self.query and self.actions is not None:
            raise ValueError("`query` goes with `value`; to leave parts out of `actions`, use `ignore`")
        return self

    @property
    def reference_actions(self) -> Sequence[Action] | None:
        return self.actions

    def problems_in(self, task: Task) -> list[str]:
        names = task.tools.names if task.tools else ()
        unknown = [action.tool for action in self.actions or () if action.tool not in names]
        return super().problems_in(task) or [
            f"actions: the task has no tool {name!r}; {nearest(name, names)}" for name in unknown
        ]

    async def verify(self, evidence: Evidence) -> Finding:
        if (changes := evidence.remains.state_changes) is None or evidence.states is None:
            return _NOT_KEPT
        if self.actions is None:
            return self._compare_value(applied(await evidence.states.first_state(), changes), evidence)
        expected = await evidence.states.changes_after(self.actions)
        if (difference := await self._difference(evidence, expected, changes)) is None:
            return Finding(True)
        if not (evidence.task.tools and evidence.task.tools.lenient):
            again = await evidence.states.changes_after(self.actions, afresh=True)
            if varies := await self._difference(evidence, expected, again):
                cause = "the actions leave another state each time: {difference}; name such parts in `ignore`"
                raise TrialError(Failure.TASK_ERROR, Reason(cause, difference=varies))
        wanted, found = (_as_diff(each) or "(no change)" for each in (expected, changes))
        return Finding(False, _failure_detail(difference, evidence), wanted, found)

    def _compare_value(self, state: Any, evidence: Evidence) -> Finding:
        actual = self._without_ignored(state)
        if self.query and (actual := selected(actual, self.query)) is ABSENT:
            missing = Reason("the state has nothing at {query}", query=self.query)
            return Finding(False, _failure_detail(missing, evidence))
        expected = self.value if self.query else self._without_ignored(self.value)
        finding = self.compared(Reason("the state"), expected, actual, self.query or "$")
        return (
            finding if finding.passed else replace(finding, detail=_failure_detail(finding.detail, evidence))
        )


class StateUnchanged(StateCheck):
    guard: bool = True

    async def verify(self, evidence: Evidence) -> Finding:
        if (changes := evidence.remains.state_changes) is None or evidence.states is None:
            return _NOT_KEPT
        difference = await self._difference(evidence, [], changes)
        return Finding(False, difference, actual=_as_diff(changes)) if difference else Finding(True)
