"""The gateway's copy of a reply that passes through it."""

import re
from functools import cached_property

from agentgauge.gateway.request import AgentRequest
from agentgauge.llm.dialects.base import call_step
from agentgauge.llm.faults import Transient
from agentgauge.llm.reply import Reply
from agentgauge.llm.reply_reader import ReplyReader
from agentgauge.llm.usage import usage_of
from agentgauge.model.errors import TrialError
from agentgauge.model.trace import Step, Usage
from agentgauge.support.loose_json import DECODER

MAX_KEPT_BYTES = 8 << 20
_TAIL_BYTES = 2048
_USAGE = re.compile(r'"usage(?:Metadata)?"\s*:\s*(?=\{)')


class ReplyCopy:
    """Reads a good reply in bounded memory. Of one in no dialect, such as embeddings, only its usage."""

    def __init__(self, request: AgentRequest) -> None:
        self.has_ended = False
        self._asked_model = request.model
        self._reader = ReplyReader(request.dialect) if request.dialect else None
        self._fault: Transient | TrialError | None = None
        self._whole: Reply | None = None
        self._kept: list[bytes] = []
        self._size = 0
        self._tail = b""
        self._priced: Usage | None = None

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size <= MAX_KEPT_BYTES:
            self._kept.append(chunk)
        else:
            self._kept.clear()
        if self._reader:
            self._reader.feed(chunk)
        else:
            self._tail = (self._tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    @property
    def done(self) -> bool:
        """Whether the reply has said that it is over, or has reported a fault."""
        return self._reader is not None and self._reader.done and not self._reader.overflowed

    @property
    def fault(self) -> Transient | TrialError | None:
        reader = self._reader
        return self._fault or (reader.fault if reader and not reader.overflowed else None)

    def finish(self) -> None:
        if self._reader and not self.has_ended and not self._reader.overflowed:
            try:
                self._whole = self._reader.finish()
            except (Transient, TrialError) as fault:
                self._fault = fault
        self.has_ended = True

    def cut(self, fault: Transient) -> None:
        if not self.has_ended:
            self._fault, self.has_ended = fault, True

    @property
    def body(self) -> bytes | None:
        return b"".join(self._kept) if self.has_ended and self._size <= MAX_KEPT_BYTES else None

    @cached_property
    def _reply(self) -> Reply | None:
        return self._whole or (self._reader.so_far() if self._reader else None)

    @property
    def model(self) -> str | None:
        return self._reply.model if self._reply else None

    @cached_property
    def steps(self) -> list[Step]:
        steps = self._reply.steps if self._reply else []
        # So that no guard passes for a call that was not read to its end.
        if self._reply and self._reply.clipped:
            for call in self._reply.tool_calls:
                call.unreadable = "the reply is too long to keep"  # type: ignore[attr-defined]
        if self._reader and self._reader.overflowed:
            return [*steps, call_step(None, None, None, unreadable=str(self._reader.fault))]
        return steps

    def usage(self) -> Usage | None:
        if self._priced:
            return self._priced
        if self._reply:
            return self._reply.usage
        text = self._tail.decode(errors="replace")
        # Without a model in the request, it is the usage of something earlier that is being looked up.
        for found in reversed(list(_USAGE.finditer(text))) if self._asked_model else ():
            try:
                return usage_of(DECODER.raw_decode(text, found.end())[0], one_request=True)
            except (ValueError, RecursionError):
                continue
        return None

    def set_usage(self, priced: Usage) -> None:
        self._priced = priced
        if self._reply:
            self._reply.steps[-1].usage = priced
