"""Notices a server that carries work or memory from one trial into the next.

A copy's key and addresses cannot tell late work from the next trial's. So what the copy sends must follow
from the running trial, and where that is in doubt, copies are no longer reused.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from urllib.parse import unquote_plus

from agentgauge.gateway.endpoints import Traffic, is_embedding
from agentgauge.gateway.request import AgentRequest
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, with_calls
from agentgauge.trial.tools.merging import is_untold

_SHORTEST_QUOTE = 12  # a shorter text occurs in another by chance
_PROMPTS_KEPT = 200
_LATE = Reason("the server sent a model request after its trial had ended")
_UNRELATED = Reason("the server sent a model request that quotes nothing of its trial")
_UNASKED = Reason("the server used a tool that the model had not asked for in that trial")
_CACHED = Reason("the server answered a repeated prompt with no model request")
_OLD_ANSWER = Reason("the server gave an earlier answer with no model request")
_HISTORY = Reason("the server sent the model a part of an earlier trial's conversation")


def _holds(body: bytes, text: str, *, whole: bool = False) -> bool:
    """Whether a JSON body holds the text: within a string, or as the `whole` of one."""
    spellings = {json.dumps(text.strip(), ensure_ascii=escaped) for escaped in (False, True)}
    return any((each if whole else each[1:-1]).encode(errors="replace") in body for each in spellings)


def _prompts(steps: Iterable[Step]) -> list[str]:
    """Without the system prompt and the history, which other tasks share."""
    return [step.content for step in steps if step.kind is StepKind.PROMPT and not step.model_extra]


def _quotes(steps: Sequence[Step]) -> Iterator[str]:
    """What shows a request to follow from these steps: a prompt, or a line or JSON string of any of them."""
    yield from _prompts(steps)
    for step in steps:
        if not getattr(step, "source", None):
            parts = re.split(r'["\n]', f"{step.content}\n{json.dumps(step.input, ensure_ascii=False)}")
            yield from (part for part in parts if len(part.strip()) >= _SHORTEST_QUOTE)


def _has_unasked_http(steps: Sequence[Step]) -> bool:
    """Whether a request to a mocked or recorded host came outside the model's calls, and quotes no prompt."""
    open_calls, prompts = set[int](), _prompts(steps)
    for place, (step, answered) in enumerate(with_calls(steps)):
        if step.kind is StepKind.PROMPT:
            open_calls.clear()
        elif step.kind is not StepKind.TOOL_CALL:
            open_calls -= {answered}
        elif not step.proxy_action:
            open_calls.add(place)
        elif step.proxy_action in ("mock", "record") and not open_calls:
            sent = unquote_plus(json.dumps(step.input, ensure_ascii=False)).encode(errors="replace")
            if not any(_holds(sent, unquote_plus(prompt)) for prompt in prompts):
                return True
    return False


class Leaks:
    """What is known of the server as a whole. Once there is a `cause`, no copy serves a second trial."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self.note: str | None = None
        self._needed_the_model: set[int] = set()  # hashes of conversations, and of their answers

    def found(self, cause: str) -> None:
        self.cause = self.cause or cause
        self.note = self.note or Reason(
            "{cause}, so each later trial got a new copy; set `fresh: true` under `server`", cause=cause
        )

    def answered(
        self, steps: Sequence[Step], answers: Sequence[str], *, asked_model: bool, reused: bool
    ) -> None:
        """A round has ended, with the last of the `answers`."""
        *earlier, answer = answers
        conversation = hash((*(step.content for step in steps if step.kind is StepKind.PROMPT), *earlier))
        if asked_model:
            self._needed_the_model |= {conversation, hash(answer)}
        elif conversation in self._needed_the_model and reused:
            self.found(_CACHED)
        elif conversation in self._needed_the_model:
            self.note = Reason(
                "{cause}, even as a new copy. If it has a cache that `fresh: true` cannot clear, "
                "turn that off: repeats are not independent",
                cause=_CACHED,
            )
        elif reused and hash(answer) in self._needed_the_model:  # from a cache of similar prompts
            self.found(_OLD_ANSWER)

    def see_calls(self, steps: Sequence[Step]) -> None:
        """Takes the whole trace of a trial on a copy that could be reused."""
        if any(map(is_untold, steps)) or _has_unasked_http(steps):
            self.found(_UNASKED)


class CopyWatch:
    """Sees each model request of one copy."""

    def __init__(self, leaks: Leaks) -> None:
        self.replies_asked = 0
        self._leaks = leaks
        self._steps: Callable[[], Sequence[Step]] | None = None  # the running trial's
        self._on_leak: Callable[[], None] = lambda: None
        self._earlier: deque[str] = deque(maxlen=_PROMPTS_KEPT)
        self._first_request = self._last_request = b""  # for a reply, in the running trial
        self._last_answer = ""
        self._is_reused = self._is_idle = False

    def begin(self, steps: Callable[[], Sequence[Step]], on_leak: Callable[[], None]) -> None:
        self._steps, self._on_leak, self._is_idle = steps, on_leak, False
        self._first_request = self._last_request = b""

    def end(self, answer: str) -> None:
        """The trial has ended well, so the copy should be silent from now on."""
        assert self._steps
        texts = _prompts(self._steps())
        # An answer that the model was given, as an example or by a tool, proves nothing when it comes again.
        texts += () if _holds(self._first_request + self._last_request, answer) else (answer,)
        self._earlier.extend({text for text in texts if len(text) >= _SHORTEST_QUOTE} - {*self._earlier})
        self._last_answer = "" if _holds(self._first_request, answer, whole=True) else answer.strip()
        self._steps, self._is_reused, self._is_idle = None, True, True

    def see(self, request: AgentRequest | None) -> None:
        """None stands for a request that was refused, since no trial held the key."""
        if self._is_idle:
            self._leaks.found(_LATE)
        elif request and self._steps and request.traffic is not Traffic.FREE:
            if self._is_reused and (cause := self._cause(request, self._steps())):
                self._leaks.found(cause)
                self._on_leak()
            if request.dialect:
                self.replies_asked += 1
                self._first_request, self._last_request = self._first_request or request.body, request.body

    def _cause(self, request: AgentRequest, steps: Sequence[Step]) -> str | None:
        body, answer = request.body, self._last_answer
        old = [text for text in self._earlier if _holds(body, text)]
        if answer and request.dialect and not self._first_request and _holds(body, answer, whole=True):
            old.append(answer)
        if any(all(text.strip() not in step.content for step in steps) for text in old):
            return _HISTORY if any(_holds(body, prompt) for prompt in _prompts(steps)) else _LATE
        # An embedding may be of tokens or of a keyword. It adds nothing to the trace.
        if is_embedding(request.path) or any(_holds(body, text) for text in _quotes(steps)):
            return None
        # Where the provider keeps the conversation, a request holds only the results of calls.
        is_result = any(step.call_id and _holds(body, step.call_id, whole=True) for step in steps)
        return None if is_result else _UNRELATED
