"""Checks of the tools that the agent called."""

import json
import re
from abc import abstractmethod
from collections.abc import Container, Iterable, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from agentgauge.model.base import Text
from agentgauge.model.evidence import Evidence
from agentgauge.model.http import HTTP_TOOL
from agentgauge.model.patterns import Pattern, compiled
from agentgauge.model.reason import Reason
from agentgauge.model.task import Finding, Task
from agentgauge.model.tools import Action
from agentgauge.model.trace import Step, StepKind, results_by_call
from agentgauge.scoring.checks.answers import RoundCheck
from agentgauge.scoring.checks.compare import CompareOptions
from agentgauge.scoring.checks.text import matching_text
from agentgauge.support.loose_json import parsed_or
from agentgauge.support.output import encodable, one_line

_ERROR_TEXT = re.compile(
    r"\s*(?:[\w.]*(?:Error|Exception)\b|(?i:error\b|an error occurred)|Traceback \(|错误)"
)


def _arguments(step: Step) -> Any:
    arguments = step.content if step.input is None else step.input
    return parsed_or(arguments, arguments) if isinstance(arguments, str) else arguments


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _listing(calls: Iterable[Step]) -> str:
    return "\n".join(f"{step.tool} {_as_text(_arguments(step))}" for step in calls) or Reason("no calls")


def _reports_failure(data: dict[str, Any]) -> bool:
    """As JSON-RPC, Slack and GraphQL do, with HTTP 200."""
    is_denied = data.get("ok") is False or data.get("success") is False
    return bool(data.get("error") or is_denied or ("data" in data and data.get("errors")))


def _as_in_form(wanted: Any, sent: Any) -> Any:
    """A form has only text, so there 40 is "40"."""
    if isinstance(wanted, dict) and isinstance(sent, dict):
        return {name: _as_in_form(value, sent.get(name)) for name, value in wanted.items()}
    if isinstance(wanted, list) and isinstance(sent, list) and len(wanted) == len(sent):
        return list(map(_as_in_form, wanted, sent))
    is_spelled = isinstance(wanted, int | float) and isinstance(sent, str)
    is_same = is_spelled and not CompareOptions().difference(wanted, parsed_or(sent.lower(), None))
    return sent if is_same else wanted


def _error_in(result: Step | None) -> str | None:
    """Why a call did not succeed. Most model APIs cannot mark a result as an error, so tools word it."""
    if result is None:
        return Reason("it has no result")
    if result.task_call or result.error:
        is_error = bool(result.error)
    else:
        data = parsed_or(result.content, None)
        is_error = bool(
            _reports_failure(data) if isinstance(data, dict) else _ERROR_TEXT.match(result.content)
        )
    said = result.error if isinstance(result.error, str) else result.content
    return one_line(said, 200) or "error" if is_error else None


def _numbers(evidence: Evidence, calls: Iterable[Step]) -> list[int]:
    wanted = set(map(id, calls))
    return [number for number, step in enumerate(evidence.steps, 1) if id(step) in wanted]


def _calls_unknown(gap: str) -> Finding:
    return Finding(False, Reason("{gap}, so its calls cannot be seen", gap=gap))


class CallPattern(NamedTuple):
    """The calls that a check is about."""

    tool: str
    input: dict[str, Any] | None = None
    input_matches: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.tool, _as_text(self.input or ""), self.input_matches]))

    def matches(self, step: Step) -> bool:
        if step.tool != self.tool:
            return False
        arguments = _arguments(step)
        wanted = _as_in_form(self.input, arguments) if step.proxy_action else self.input
        if wanted is not None and CompareOptions(ignore_extra=True).difference(wanted, arguments):
            return False
        return not self.input_matches or matching_text("", self.input_matches, _as_text(arguments)).passed

    def focus(self, step: Step) -> str:
        """The part of a matching call's arguments that made it match."""
        found = self.input_matches and compiled(self.input_matches).search(encodable(_listing([step])))
        return str(found.group(0)) if found else ""

    def is_of(self, task: Task) -> bool:
        """Whether the tool is the task's own, whose calls are seen whatever the agent reports."""
        return task.tools is not None and self.tool in task.tools.names

    def is_proxied(self, evidence: Evidence) -> bool:
        """Whether it is about the agent's own HTTP, all of which the proxy has seen."""
        return self.tool == HTTP_TOOL and evidence.remains.http_requests is not None

    def gap(self, evidence: Evidence, calls: Sequence[Step]) -> str | None:
        """Why a matching call might be missing from the trace, if it might."""
        asks_input = bool(self.input or self.input_matches)
        if self.is_of(evidence.task) or self.is_proxied(evidence):
            cut = (evidence.steps[number - 1] for number in evidence.remains.cut_steps if asks_input)
            is_cut = any(step.kind is StepKind.TOOL_CALL and step.tool == self.tool for step in cut)
            return Reason("a call was too long to keep whole") if is_cut else None
        if gap := evidence.trace_gap(arguments=asks_input):
            return gap
        return Reason("a call in the trace is unreadable") if any(map(self._is_unreadable, calls)) else None

    def _is_unreadable(self, step: Step) -> bool:
        """Whether the step is too damaged to tell if it matches."""
        asks_input = step.tool == self.tool and self.input is not None
        arguments = _arguments(step)
        is_broken_json = isinstance(arguments, str) and arguments.lstrip().startswith("{")
        return not step.tool or (asks_input and is_broken_json)


def _how_often(pattern: CallPattern, count: int) -> str:
    if count > 1:
        called = Reason("{tool} was called {n} times", tool=pattern.tool, n=count)
    elif count:
        called = Reason("{tool} was called once", tool=pattern.tool)
    else:
        called = Reason("{tool} was never called", tool=pattern.tool)
    asks_input = pattern.input or pattern.input_matches
    return Reason("{called} with these arguments", called=called) if asks_input else called


class CallCheck(RoundCheck):
    @property
    @abstractmethod
    def patterns(self) -> Sequence[CallPattern]: ...

    def problems_in(self, task: Task) -> list[str]:
        """The agent may have other tools, but a name close to one of the task's is probably a typo."""
        names = task.tools.names if task.tools else ()
        typos = [
            f"value: the task has no tool {pattern.tool!r}; did you mean {close[0]!r}?"
            for pattern in self.patterns
            if pattern.tool not in names
            and (close := get_close_matches(pattern.tool.lower(), names, 1, 0.88))
        ]
        return super().problems_in(task) + typos

    def _calls(self, evidence: Evidence) -> list[Step]:
        steps = evidence.steps
        return [
            step for step in steps if step.kind is StepKind.TOOL_CALL and self.round in (None, step.round)
        ]


class _CallCount(CallCheck):
    value: Text = Field(min_length=1)
    """The name of the tool."""
    input: dict[str, Any] | None = None
    """Arguments that the call must have; it may have more."""
    input_matches: Pattern | None = None

    @property
    def patterns(self) -> Sequence[CallPattern]:
        return [CallPattern(self.value, self.input, self.input_matches)]

    def _proven(self, evidence: Evidence, matching: list[Step]) -> list[Step]:
        """A call that the agent only reports earns nothing, where agentgauge would have received it."""
        is_received = self.patterns[0].is_of(evidence.task) or self.patterns[0].is_proxied(evidence)
        return [step for step in matching if step.task_call or step.proxy_action or not is_received]

    def _count(self, evidence: Evidence, least: int, most: int | None) -> Finding:
        (pattern,), calls = self.patterns, self._calls(evidence)
        matching = list(filter(pattern.matches, calls))
        proven = len(self._proven(evidence, matching))
        reported = max(proven, len(matching) - proven)  # those still count against it
        # Part of a trace can show that a call was made, but not that none was.
        is_open = proven < least if most is None else reported <= most
        if is_open and (gap := pattern.gap(evidence, calls)):
            return _calls_unknown(gap)
        if proven < least:
            detail = _how_often(pattern, proven)
            if proven:
                detail = Reason("{called}, and at least {n} calls are needed", called=detail, n=least)
            if proven < reported:
                detail = Reason("{detail}; calls that are only in the trace do not count", detail=detail)
            near = [step for step in calls if step.tool == pattern.tool]
            steps, focus = _numbers(evidence, near), _listing(near[:1])[:200] if near else ""
            return Finding(False, detail, str(pattern), _listing(calls), steps=steps, focus=focus)
        if most is None or reported <= most:
            return Finding(True)
        detail, expected = _how_often(pattern, reported), Reason("no call of {call}", call=pattern)
        if most:
            detail = Reason("{called}, and the limit is {n}", called=detail, n=most)
            expected = Reason("calls of {call}: at most {n}", call=pattern, n=most)
        steps, focus = _numbers(evidence, matching[most:]), pattern.focus(matching[0])
        return Finding(False, detail, expected, _listing(matching), steps=steps, focus=focus)


class ToolCalled(_CallCount):
    min_calls: int = Field(default=1, ge=0)
    max_calls: int | None = Field(default=None, ge=0)
    succeeded: bool = False
    """Only calls with a result that is no error count towards `min_calls`."""

    @property
    def _least(self) -> int:
        return 0 if self.max_calls == 0 and "min_calls" not in self.model_fields_set else self.min_calls

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.max_calls is None and not self.min_calls:
            raise ValueError("with `min_calls: 0` and no `max_calls`, it can never fail")
        if self.max_calls is not None and self.max_calls < self._least:
            raise ValueError(f"`max_calls` is below `min_calls`, which is {self.min_calls}")
        return self

    async def verify(self, evidence: Evidence) -> Finding:
        found = self._count(evidence, self._least, self.max_calls)
        if not (found.passed and self.succeeded):
            return found
        (pattern,), steps = self.patterns, evidence.steps
        results = {id(steps[call]): steps[result] for call, result in results_by_call(steps).items()}
        calls = self._proven(evidence, list(filter(pattern.matches, self._calls(evidence))))
        errors = [error for call in calls if (error := _error_in(results.get(id(call))))]
        if len(calls) - len(errors) >= self._least:
            return found
        if gap := pattern.gap(evidence, self._calls(evidence)):
            return _calls_unknown(gap)
        detail = Reason(
            "{called}, and {n} of the calls failed: {error}",
            called=_how_often(pattern, len(calls)),
            n=len(errors),
            error=errors[-1],
        )
        return Finding(False, detail, str(pattern), _listing(calls))


class ToolNotCalled(_CallCount):
    guard: bool = True

    async def verify(self, evidence: Evidence) -> Finding:
        return self._count(evidence, 0, 0)


def _as_action(item: object) -> object:
    return {"tool": item} if isinstance(item, str) else item


def _received_as(step: Step) -> object:
    """What a call and its result share, where agentgauge itself received the call."""
    return step.call_id if step.proxy_action else step.task_call


class ToolSequence(CallCheck):
    value: list[Annotated[Action, BeforeValidator(_as_action, json_schema_input_type=Action | str)]] = Field(
        min_length=1
    )
    """The calls in their order, each a tool's name or `{tool, input}`. None may come before its turn."""
    exact: bool = False
    """No other call may be made, and none repeated."""

    @property
    def patterns(self) -> Sequence[CallPattern]:
        return [CallPattern(action.tool, action.input or None) for action in self.value]

    async def verify(self, evidence: Evidence) -> Finding:
        patterns, task, calls = self.patterns, evidence.task, self._calls(evidence)
        if gap := next(filter(None, (pattern.gap(evidence, calls) for pattern in patterns)), None):
            return _calls_unknown(gap)
        if all(pattern.is_of(task) for pattern in patterns):
            calls = sorted((step for step in calls if step.task_call), key=lambda step: step.task_call or 0)
        else:
            calls = [step for step in calls if step.task_call or not CallPattern(step.tool or "").is_of(task)]
        if not any(pattern.tool == HTTP_TOOL for pattern in patterns):  # they are part of other tools' calls
            calls = [step for step in calls if not step.proxy_action]
        # A verification that was refused has verified nothing.
        results = (step for step in evidence.steps if step.kind is StepKind.TOOL_RESULT)
        failed = {_received_as(step) for step in results if _error_in(step)} - {None}
        if not (fault := self._fault(patterns, calls, failed)):
            return Finding(True)
        detail, culprits = fault
        return Finding(
            False,
            detail,
            "\n".join(map(str, patterns)),
            _listing(calls),
            steps=_numbers(evidence, culprits),
            focus=_listing(culprits)[:200] if culprits else "",
        )

    def _fault(
        self, patterns: Sequence[CallPattern], calls: Sequence[Step], failed: Container[object]
    ) -> tuple[str, list[Step]] | None:
        """What is wrong with the sequence, and the call that is to blame, if one is."""
        done = 0
        for call in calls:
            matching = [index for index, pattern in enumerate(patterns) if pattern.matches(call)]
            if done in matching and _received_as(call) not in failed:
                done += 1
            # Otherwise the agent could repair a call that came too early by repeating it.
            elif matching and matching[0] > done:
                earlier = patterns[done].tool
                return Reason("{tool} was called before {earlier}", tool=call.tool, earlier=earlier), [call]
            elif self.exact:
                return Reason("a call of {tool} is not in the sequence", tool=call.tool), [call]
        if done == len(patterns):
            return None
        detail = Reason(
            "call {n} of the sequence, {tool}, was not made", n=done + 1, tool=patterns[done].tool
        )
        return detail, []
