"""Notices a server that carries work or memory from one trial into the next."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from agentgauge.model.reason import Reason

_SHORTEST_PROMPT = 12  # a shorter one occurs in other text by chance
_PROMPTS_KEPT = 200
_LATE = Reason("the server sent a model request after its trial had ended")
_CACHED = Reason("the server answered a repeated prompt with no model request")
_HISTORY = Reason("the server sent the model an earlier trial's conversation")


def _holds(body: bytes, text: str, *, whole: bool = False) -> bool:
    """Whether a JSON body holds the text: within a string, or as the `whole` of one."""
    spellings = (json.dumps(text.strip(), ensure_ascii=escaped) for escaped in (False, True))
    return any((each if whole else each[1:-1]).encode(errors="replace") in body for each in spellings)


class Leaks:
    """What is known of the server as a whole. Once there is a `cause`, no copy serves a second trial."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self.note: str | None = None
        self._needed_the_model: set[int] = set()  # hashes of prompts

    def found(self, cause: str) -> None:
        self.cause = self.cause or cause
        self.note = self.note or Reason(
            "{cause}, so each later trial got a new copy; set `fresh: true` under `server`", cause=cause
        )

    def answered(self, prompt: str, *, asked_model: bool, reused: bool) -> None:
        if asked_model:
            self._needed_the_model.add(hash(prompt))
        elif hash(prompt) in self._needed_the_model and reused:
            self.found(_CACHED)
        elif hash(prompt) in self._needed_the_model:
            self.note = Reason(
                "{cause}, even as a new copy. If it has a cache that `fresh: true` cannot clear, "
                "turn that off: repeats are not independent",
                cause=_CACHED,
            )


class CopyWatch:
    """Sees each model request of one copy. The key alone cannot tell a late request from the next trial's."""

    def __init__(self, leaks: Leaks) -> None:
        self._leaks = leaks
        self._prompts: Callable[[], Sequence[str]] | None = None  # the running trial's
        self._on_leak: Callable[[], None] = lambda: None
        self._earlier: deque[str] = deque(maxlen=_PROMPTS_KEPT)
        self._first_request: bytes | None = None
        self._last_answer = ""
        self._is_idle = False

    def begin(self, prompts: Callable[[], Sequence[str]], on_leak: Callable[[], None]) -> None:
        self._prompts, self._on_leak, self._first_request, self._is_idle = prompts, on_leak, None, False

    def end(self, prompts: Iterable[str], answer: str) -> None:
        """The trial has ended well, so the copy should be silent from now on."""
        self._earlier.extend(prompt for prompt in prompts if len(prompt) >= _SHORTEST_PROMPT)
        # An answer that was in the request already, as an example, proves nothing when it is there again.
        self._last_answer = "" if _holds(self._first_request or b"", answer, whole=True) else answer
        self._prompts, self._is_idle = None, True

    def see(self, body: bytes | None) -> None:
        """`body` is None for a request that was refused, since no trial held the key."""
        if self._is_idle:
            self._leaks.found(_LATE)
        elif body and self._prompts and (cause := self._cause(body, self._prompts())):
            self._leaks.found(cause)
            self._on_leak()

    def _cause(self, body: bytes, own: Sequence[str]) -> str | None:
        if is_first := self._first_request is None and b'"role"' in body:  # an embedding has no history
            self._first_request = body
        if not any(_holds(body, prompt) for prompt in own):
            return _LATE if any(_holds(body, prompt) for prompt in self._earlier) else None
        answer = self._last_answer.strip()
        is_new = is_first and answer and all(answer != text.strip() for text in own)
        return _HISTORY if is_new and _holds(body, answer, whole=True) else None
