"""Makes the steps of a trial from its requests and replies."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.written_actions import WrittenAction
from agentgauge.model.trace import Step, StepKind

M = TypeVar("M")
_BY_THE_MODEL = (StepKind.REASONING, StepKind.OUTPUT, StepKind.TOOL_CALL)


class StepCollector:
    """A reply gives reasoning, calls and text. A call's result is known only from a later request.

    Requests repeat the conversation, so a result counts only while its call is open.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.chars = 0
        self._open: dict[str | None, list[Step]] = defaultdict(list)  # by the id that the provider gave
        self._answered: set[str | None] = set()
        self._early: dict[str | None, Step] = {}  # sent while their call's reply was still arriving
        self._done: set[int] = set()  # hashes of the calls that have their result
        self._written: deque[WrittenAction] = deque(maxlen=16)
        self._numbered = 0

    def take(self) -> list[Step]:
        steps, self.steps = self.steps, []
        self._written.clear()  # what follows the round's answer is the user's
        return steps

    def add_reply(self, steps: list[Step]) -> None:
        if action := WrittenAction.of(steps):
            self._written.append(action)
        for step in steps:
            self._add(step)
            if step.kind is not StepKind.TOOL_CALL or getattr(step, "hosted", False):
                continue
            if early := self._early.pop(step.call_id, None):
                self._answer(step, early)
                continue
            self._open[given := step.call_id].append(step)
            if given is None or given in self._answered or len(self._open[given]) > 1:
                self._number(step)

    def _number(self, call: Step) -> None:
        self._numbered += 1
        call.call_id = f"gateway-{self._numbered}"

    def _add_written(self, ending: list[Step], offers_tools: bool) -> None:
        for action in reversed(self._written):
            if offers_tools and not action.is_tagged:  # code in a reply is then only shown
                continue
            if (result := action.result_in(ending)) is not None:
                self._written.remove(action)
                for call in action.calls:
                    self._number(call)
                    self._add(call)
                self._answer(action.calls[-1], Step(kind=StepKind.TOOL_RESULT, content=result))
                return

    def withdraw(self, steps: list[Step]) -> None:
        """Drop a reply that was cut and asked for again, but for the calls that the agent has acted on."""
        dropped = {id(step) for step in steps if step.call_id not in self._answered or not step.call_id}
        self.steps = [step for step in self.steps if id(step) not in dropped]
        for call_id, calls in list(self._open.items()):
            calls[:] = [call for call in calls if id(call) not in dropped]
            if not calls:
                del self._open[call_id]

    def add_request(self, request: AgentRequest, *, others_in_flight: bool) -> None:
        if request.dialect:
            self.add_messages(request.messages, request.dialect.steps, request.offers_tools, others_in_flight)

    def add_messages(
        self,
        messages: Sequence[M],
        read: Callable[[M], list[Step]],
        offers_tools: bool,
        others_in_flight: bool,
    ) -> None:
        """Take the new results from the messages of a request, of which `read` gives the steps."""
        if self._written:
            self._add_written(_ending(messages, read), offers_tools)
        if not (self._open or others_in_flight):
            return
        results: deque[Step] = deque()
        calls: deque[Step] = deque()
        for message in reversed(messages):
            steps = read(message)
            found = [step for step in steps if step.kind is StepKind.TOOL_RESULT]
            # Before the last reply, only a result that is sure to be new counts: some servers reuse ids.
            if calls and any(
                each.call_id in self._answered or each.call_id not in self._open for each in found
            ):
                break
            if calls and not found and any(step.kind is StepKind.PROMPT for step in steps):
                break
            results.extendleft(reversed(found))
            calls.extendleft(step for step in reversed(steps) if step.kind in _BY_THE_MODEL)
        for result in results:
            if call := self._close(result, calls):
                self._answer(call, result)
            elif others_in_flight and result.call_id and result.call_id not in self._answered:
                self._early[result.call_id] = result

    def _close(self, result: Step, resent: deque[Step]) -> Step | None:
        """The open call that a result answers. `resent` holds the calls as the request repeats them."""
        key, same = result.call_id, list(self._open.get(result.call_id, ())) if result.call_id else []
        asked = next((call for call in resent if _is_call_of(call, result)), None)
        if asked:
            resent.remove(asked)
            if self._is_done(asked):
                return None
        if not same and (result.call_id is None or result.call_id not in self._answered):
            # The provider gave no id, or the agent has put in one of its own.
            tool = asked.tool if asked else result.tool
            for key, calls in self._open.items():
                if same := [call for call in calls if call.tool == tool]:
                    if key is None or (asked and same[0].input == asked.input):
                        break
                    same = []
        if not same:
            return None
        call = next((call for call in same if asked and call.input == asked.input), same[0])
        self._open[key] = [other for other in self._open[key] if other is not call]
        if not self._open[key]:
            del self._open[key]
        return call

    def _is_done(self, call: Step) -> bool:
        """Whether a call that a request repeats has its result, and no call just like it is open."""
        is_open = any(_gist(other) == _gist(call) for calls in self._open.values() for other in calls)
        return _gist(call) in self._done and not is_open

    def _answer(self, call: Step, result: Step) -> None:
        self._answered.update(filter(None, (call.call_id, result.call_id)))
        self._done.add(_gist(call))
        result.call_id, result.tool = call.call_id, call.tool
        self._add(result)

    def _add(self, step: Step) -> None:
        step.time = time.time()
        self.chars += len(step.content) + len(str(step.input))
        self.steps.append(step)


def _ending(messages: Sequence[M], read: Callable[[M], list[Step]]) -> list[Step]:
    """The steps of the last three messages, or from the model's last reply if many results follow it."""
    steps: deque[Step] = deque()
    has_reply = False
    for count, message in enumerate(reversed(messages), 1):
        steps.extendleft(reversed(found := read(message)))
        has_reply = has_reply or any(step.kind in _BY_THE_MODEL for step in found)
        if count >= 3 and has_reply:
            break
    return list(steps)


def _gist(call: Step) -> int:
    return hash((call.tool, json.dumps(call.input, sort_keys=True)))


def _is_call_of(call: Step, result: Step) -> bool:
    if call.kind is not StepKind.TOOL_CALL:
        return False
    return (
        call.call_id == result.call_id
        if call.call_id and result.call_id
        else result.tool in (None, call.tool)
    )
