"""Makes one conversation of the spans of a trace, or of the traces of a session."""

import bisect
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentgauge.gateway.steps import StepCollector
from agentgauge.llm.dialects.base import call_step, result_step
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, Usage, results_by_call
from agentgauge.recorded.content import CUT, arguments, is_cut, question_in, result_text, steps_of
from agentgauge.recorded.conventions import add_content
from agentgauge.recorded.conversation import Transcript, incomplete
from agentgauge.recorded.ending import ending
from agentgauge.recorded.requests import TracedRequest, ancestors, lookup_usages, model_requests
from agentgauge.recorded.spans import Span
from agentgauge.support.loose_json import at

_RECENT_REQUESTS = 8  # among which a request's earlier messages are looked for


def assemble(spans: Iterable[Span]) -> Transcript:
    """Each trace is one round."""
    assembly = _Assembly()
    for turn in _turns(spans):
        assembly.add(turn)
    return assembly.conversation


@dataclass
class _Turn:
    """The spans of one trace, with those of any trace that it started and waited for."""

    spans: list[Span]  # the outermost first
    end: float
    by_id: dict[str, Span] = field(default_factory=dict)


def _turns(spans: Iterable[Span]) -> list[_Turn]:
    by_trace: dict[str, dict[str, Span]] = defaultdict(dict)
    events = []
    for span in spans:
        known = by_trace[span.trace].get(span.id)
        if span.kind == "content":
            events.append(span)
        elif known is None or (span.end, span.output is not None) > (known.end, known.output is not None):
            by_trace[span.trace][span.id] = span  # an export may hold a span both running and ended
    silent = {
        (each.trace, each.id) for trace in by_trace.values() for each in trace.values() if not each.input
    }
    for event in sorted(events, key=lambda event: event.start):
        if (event.trace, event.id) in silent:
            add_content(by_trace[event.trace][event.id], event.input, event.output, event.system)
    traces = [sorted(trace.values(), key=_order) for trace in by_trace.values() if trace]
    for row, *others in traces:
        if row.kind == "trace" and others:  # whose own times are when it was ingested, or are missing
            row.start, row.end = others[0].start, max(span.end for span in others)
    turns: list[_Turn] = []
    for trace in sorted(traces, key=lambda trace: trace[0].start):
        end = max(span.end for span in trace)
        if turns and turns[-1].spans[0].start < trace[0].start and end < turns[-1].end:
            turns[-1].spans = sorted(turns[-1].spans + trace, key=_order)
        else:
            turns.append(_Turn(trace, end))
        turns[-1].by_id |= {span.id: span for span in trace}
    return turns


def _order(span: Span) -> tuple[bool, float, bool, float]:
    return span.kind != "trace", span.start, span.parent is not None, -span.end


def _gist(call: Step) -> tuple[str | None, str]:
    return call.tool, json.dumps(call.input, sort_keys=True, default=str)


def _prompt(content: str, **fields: Any) -> Step:
    return Step(kind=StepKind.PROMPT, content=content, **fields)


class _Assembly:
    """Each request repeats the conversation, so a message becomes a step only the first time."""

    def __init__(self) -> None:
        self.conversation = Transcript([])
        self._calls = StepCollector()
        self._recent: list[list[Any]] = []
        self._texts: set[str] = set()
        self._known_calls: set[object] = set()  # ids and gists
        self._has_failed = False  # the last turn ended in an error

    def add(self, turn: _Turn) -> None:
        conversation, spans = self.conversation, turn.spans
        requests = model_requests(spans, turn.by_id)
        question = self._question(turn)
        if not requests:
            self._emit(_prompt(question or ""), spans[0].start)
        for request in requests:
            self._add_request(request, question, opens_turn=request is requests[0])
        steps = self._calls.take()
        self._add_tool_spans(steps, turn)
        self._note_missing_spans(turn, requests)
        self._end_turn(steps, turn, requests)
        for step in steps:
            step.round = len(conversation.answers)
        conversation.steps += steps
        conversation.usages += lookup_usages(spans, turn.by_id)
        conversation.tags = tuple(dict.fromkeys([*conversation.tags, *spans[0].tags]))
        conversation.started_at = conversation.started_at or spans[0].start or None
        conversation.seconds += max(0.0, turn.end - spans[0].start)

    def _note_gap(self, gap: str) -> None:
        self.conversation.gap = self.conversation.gap or gap

    def _note_missing_spans(self, turn: _Turn, requests: Sequence[TracedRequest]) -> None:
        for span in turn.spans:
            for name in filter(None, (span.parent, *span.children)):
                if name not in turn.by_id:
                    self._note_gap(Reason("the span {id} is missing from the trace", id=name))
        if not requests and not any(span.kind == "tool" for span in turn.spans):
            self._note_gap(Reason("the trace has no span of a model or a tool"))

    def _emit(self, step: Step, time: float) -> None:
        self._calls.steps.append(step)
        self._stamp(-1, time)

    def _question(self, turn: _Turn) -> str | None:
        """The user's own words, where an outer span has them. The model may get them inside a template."""
        for span in turn.spans:
            if span.kind in ("model", "tool"):
                break
            if span.input and (found := question_in(span.input)):
                return found
        return None

    def _fresh(self, messages: list[Any]) -> list[Any]:
        """The messages after those with which a recent request began too."""
        starts = (
            each for each in self._recent if len(each) < len(messages) and messages[: len(each)] == each
        )
        shared = max(map(len, starts), default=0)
        self._recent = [*self._recent[-_RECENT_REQUESTS:], messages]
        return messages[shared:]

    def _add_request(self, request: TracedRequest, question: str | None, *, opens_turn: bool) -> None:
        span, calls = request.span, self._calls
        messages = [steps_of(message, "user") for message in self._fresh(request.messages)]
        given = [step for steps in messages for step in steps]
        _mend_ids(given)
        if not any(step.content for step in given) and not any(step.tool for step in given[-1:]):
            request.reply = request.reply if not request.messages else None  # placeholders for messages
            self._note_gap(_without_content(span))
        elif request.reply is None and not span.error:
            self._note_gap(_without_content(span))
        elif span.loss or is_cut(span):
            self._note_gap(span.loss or CUT)
        before = len(calls.steps)
        offers_tools = bool(at(span.input, "tools"))
        calls.add_messages(messages, lambda steps: steps, offers_tools, others_in_flight=False)
        self._stamp(before, span.start)
        paired = {id(step) for step in calls.steps[before:]}
        self._add_given([step for step in given if id(step) not in paired], question, request, opens_turn)
        reply = request.reply or []
        if request.usage:
            reply = reply or [Step(kind=StepKind.REASONING)]
            reply[-1].usage = request.usage
        elif not span.error:
            self.conversation.usages.append(Usage(incomplete=True))
        self._known_calls.update(step.call_id for step in reply if step.call_id)
        before = len(calls.steps)
        calls.add_reply(reply)
        self._stamp(before, span.end)

    def _stamp(self, start: int, time: float) -> None:
        """Give the steps from `start` on their recorded time, and remember them."""
        for step in self._calls.steps[start:]:
            step.time = time or None
            self._texts.add(step.content.strip())
            if step.kind is StepKind.TOOL_CALL:
                self._known_calls.add(_gist(step))

    def _add_given(
        self, given: list[Step], question: str | None, request: TracedRequest, opens_turn: bool
    ) -> None:
        """Add what the model was given that is not yet in the conversation."""
        time = request.span.start
        said = [n for n, step in enumerate(given) if step.kind is StepKind.PROMPT and not step.model_extra]
        asked = next((n for n in reversed(said) if question and question.strip() in given[n].content), None)
        if asked is None and said and not (question and request.by_subagent):
            question, asked = question if question and len(said) == 1 and opens_turn else None, said[-1]
        opening = asked if opens_turn and asked is not None else 0
        last_reply = max((n for n in range(opening) if given[n].kind is not StepKind.PROMPT), default=-1)
        results = {call: given[result] for call, result in results_by_call(given).items()}
        for number, step in enumerate(given or [_prompt("")]):
            if opens_turn and number == opening:
                self._emit(_prompt(question or (step.content if asked is not None else "")), time)
            if step.kind is StepKind.TOOL_CALL:
                self._add_unseen_call(step, results.get(number), time, is_earlier=number < opening)
            elif step.content.strip() and step.content.strip() not in self._texts:
                if step.kind is StepKind.PROMPT:
                    source = getattr(step, "source", "history" if number < last_reply else "context")
                    role = {"role": "user"} if source == "history" else {}
                    self._emit(_prompt(step.content, source=source, **role), time)
                elif step.kind is StepKind.OUTPUT and number < opening:
                    self._emit(_prompt(step.content, source="history", role="assistant"), time)
                elif step.kind is StepKind.TOOL_RESULT and all(step is not each for each in results.values()):
                    self._emit(step, time)
                    if step.call_id and step.call_id not in self._known_calls:
                        self._note_gap(Reason("the call that a result answers is not in the trace"))

    def _add_unseen_call(self, call: Step, result: Step | None, time: float, *, is_earlier: bool) -> None:
        """Add a call that a request repeats, where the reply that made it is not among the spans."""
        # Some agents give a call an id of their own. Its result has then been paired already.
        is_repeated = (is_earlier or not call.call_id or not result) and _gist(call) in self._known_calls
        if is_repeated or call.call_id in self._known_calls:
            return
        self._known_calls.update(filter(None, [call.call_id, _gist(call)]))
        if is_earlier and not hasattr(call, "unreadable"):
            fields: dict[str, Any] = {
                "tool": call.tool,
                "input": call.input,
                "source": "history",
                "role": "tool",
            }
            self._emit(
                Step(kind=StepKind.TOOL_RESULT, content=result.content if result else "", **fields), time
            )
            return
        self.conversation.usages.append(Usage(incomplete=True))
        self._emit(call, time)
        if result:
            result.tool = call.tool
            self._emit(result, time)

    def _add_tool_spans(self, steps: list[Step], turn: _Turn) -> None:
        """A tool's span adds what the messages lack: an error, a last result, or a call that code made."""
        spans = [span for span in turn.spans if span.kind == "tool"]
        if not spans:
            return
        results = {id(steps[call]): steps[result] for call, result in results_by_call(steps).items()}
        unclaimed: dict[str | None, list[Step]] = defaultdict(list)
        for step in steps:
            if step.kind is StepKind.TOOL_CALL:
                unclaimed[step.tool].append(step)
        by_id = {step.call_id: step for calls in unclaimed.values() for step in calls if step.call_id}
        for span in spans:
            outer = next((each for each in ancestors(span, turn.by_id) if each.kind != "other"), None)
            if outer and outer.kind == "tool" and outer.name == span.name:
                continue  # one call, traced by two libraries
            given = arguments(span.input)
            named = by_id.get(span.call_id or "")
            same = unclaimed[named.tool if named else span.name]
            call = next((each for each in same if each is named or (not named and each.input == given)), None)
            if call := call or next(iter(same), None):
                same[:] = [each for each in same if each is not call]
            else:
                call = call_step(span.call_id or span.id, span.name, given)
                _insert(steps, call, span.start)
                if given is None:
                    self._note_gap(_without_content(span))
            if result := results.get(id(call)):
                result.error = result.error or bool(span.error) or None
            elif span.output is not None or span.error:
                text = result_text(span.output) or span.error
                result = result_step(call.call_id, text, tool=call.tool, failed=span.error)
                _insert(steps, result, max(span.end, call.time or 0.0))

    def _end_turn(self, steps: list[Step], turn: _Turn, requests: Sequence[TracedRequest]) -> None:
        """Add its answer, and make the other texts reasoning. Without one, it failed or is not whole."""
        conversation, end = self.conversation, ending(turn.spans, turn.by_id, requests)
        for step in steps:
            if step.kind is StepKind.OUTPUT and step is not end.step:
                step.kind = StepKind.REASONING
        if end.answer and not end.step:
            steps.append(Step(kind=StepKind.OUTPUT, content=end.answer, time=turn.end or None))
        conversation.answers.append(end.answer)
        if self._has_failed:
            conversation.fault = None  # the user went on
        self._has_failed = bool(end.error and not conversation.fault)
        if conversation.fault:
            return
        if end.doubt:
            conversation.fault = incomplete(end.doubt)
        elif end.outage:
            cause = Reason(
                "the model's provider failed, so there is no answer to score: {error}", error=end.outage
            )
            conversation.fault = TrialError(Failure.TASK_ERROR, cause)
        elif end.error:
            conversation.fault = TrialError(Failure.AGENT_ERROR, end.error)
        elif conversation.gap and not end.answer:
            conversation.fault = incomplete(conversation.gap)


def _mend_ids(steps: list[Step]) -> None:
    """Where no result has the id of a call, the two are paired in order. OpenLLMetry records other ids."""
    calls, results = (
        [s for s in steps if s.kind is kind] for kind in (StepKind.TOOL_CALL, StepKind.TOOL_RESULT)
    )
    if len(calls) == len(results) and {s.call_id for s in calls}.isdisjoint(s.call_id for s in results):
        for call, result in zip(calls, results, strict=True):
            result.call_id = call.call_id


def _without_content(span: Span) -> str:
    return Reason("its spans have no content; set {setting}", setting=span.setting)


def _insert(steps: list[Step], step: Step, time: float) -> None:
    step.time = time or None
    steps.insert(bisect.bisect(steps, time, lo=min(1, len(steps)), key=lambda each: each.time or 0.0), step)
