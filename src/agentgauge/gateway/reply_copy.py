"""The gateway's copy of a reply that passes through it."""

import re
from functools import cached_property

from agentgauge.gateway.endpoints import Traffic
from agentgauge.gateway.request import AgentRequest
from agentgauge.llm.dialects.base import call_step
from agentgauge.llm.faults import Transient
from agentgauge.llm.metering import metered_usage
from agentgauge.llm.reply import Reply
from agentgauge.llm.reply_reader import ReplyReader, cut_usage
from agentgauge.model.errors import TrialError
from agentgauge.model.trace import Step, Usage
from agentgauge.support.loose_json import DECODER

MAX_KEPT_BYTES = 8 << 20
_END_BYTES = 4096
_USAGE = re.compile(r'"(\w*usage\w*)"\s*:\s*(?=\{)', re.IGNORECASE)
_OLLAMA_USAGE = re.compile(r'"prompt_eval_count"\s*:\s*(\d{1,12})')
_MODEL = re.compile(r'"model"\s*:\s*"([^"\\]{1,200})"')
_TIER = re.compile(r'"service_tier"\s*:\s*"(\w+)"')
_STILL_RUNNING = ("queued", "in_progress")


class ReplyCopy:
    """Reads a good reply in bounded memory. Of one in no dialect, such as embeddings, only its usage."""

    def __init__(self, request: AgentRequest) -> None:
        self.has_ended = False
        self._request = request
        self._reader = ReplyReader(request.dialect, request.tier) if request.dialect else None
        self._fault: Transient | TrialError | None = None
        self._whole: Reply | None = None
        self._kept: list[bytes] = []
        self._size = 0
        self._head = self._tail = b""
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
            room = _END_BYTES - len(self._head)
            self._head += chunk[:room]
            self._tail = (self._tail + chunk[room:][-_END_BYTES:])[-_END_BYTES:]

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
                is_stored = self._request.traffic is Traffic.STORED_REPLY
                if not (is_stored and self._reader.so_far().finish_reason == "cancelled"):  # by the agent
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
        if self._reply:
            return self._reply.model
        return found[1] if (found := _MODEL.search(self._ends)) else None

    @property
    def id(self) -> str | None:
        return self._reply.id if self._reply else None

    @property
    def is_pending(self) -> bool:
        """Whether the provider is still writing the reply, which the agent is to fetch later."""
        return self._reply is not None and self._reply.finish_reason in _STILL_RUNNING

    @property
    def unread(self) -> tuple[str, ...]:
        return self._reply.unread if self._reply else ()

    @property
    def _ends(self) -> str:
        return (self._head + self._tail).decode(errors="replace")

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
        if self._reader and self.fault:
            return self._reader.failed_usage()
        if self._reply:
            return self._reply.usage
        if self._request.traffic is not Traffic.METERED:
            return None
        if self.fault and self._size:
            return cut_usage()
        text = self._ends
        found = list(_USAGE.finditer(text))
        if not found and (by_ollama := _OLLAMA_USAGE.search(text)):
            return metered_usage({"prompt_tokens": int(by_ollama[1])}, self.model)
        # A cache's usage is its size, while it is billed by the hour.
        if len(found) != 1 or self._request.path.endswith("/cachedContents"):
            return None
        try:
            counts = DECODER.raw_decode(text, found[0].end())[0]
        except (ValueError, RecursionError):
            return None
        tier = named[1] if (named := _TIER.search(text)) else self._request.tier
        return metered_usage({"service_tier": tier} | counts, self.model)

    def set_usage(self, priced: Usage, asked: AgentRequest) -> None:
        self._priced = priced
        if self._reply:
            step = self._reply.steps[-1]
            step.usage = priced
            assert step.model_extra is not None
            step.model_extra.update(model=self.model or asked.model, provider=asked.provider)
            if asked.agents_model != step.model_extra["model"]:
                step.model_extra["requested_model"] = asked.agents_model
