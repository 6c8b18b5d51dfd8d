"""The base of each CLI's event reader: steps, tokens, and whether the CLI or its endpoint failed."""

import re
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from agentgauge.connectors.json_lines import LineSplitter
from agentgauge.connectors.traces.steps import step_of, unreadable
from agentgauge.llm.faults import StatusKind, asked_wait, classify, status_kind
from agentgauge.llm.usage import since
from agentgauge.model.connector import Session
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.text import ClippedStream, clip
from agentgauge.model.trace import StepKind, Usage
from agentgauge.support.loose_json import parse, text_of

_STATUS = re.compile(r'(?i)(?:status:?|API Error:|"code":)\s*([45]\d\d)\b')

Event = dict[str, Any]


def endpoint_fault(message: str, status: int | None = None) -> TrialError:
    if status is None and (named := _STATUS.search(message)):
        status = int(named[1])
    message = clip(message, 2000)
    fault = classify(status, message, asked_wait({}, message))
    if isinstance(fault, TrialError):
        return fault
    return TrialError(
        Failure.INFRA_ERROR, Reason("the model endpoint failed ({fault})", fault=fault if status else message)
    )


def agent_fault(message: str) -> TrialError:
    return TrialError(Failure.AGENT_ERROR, Reason("the agent failed: {error}", error=message[:2000]))


class Outage(NamedTuple):
    """Consecutive failed model requests."""

    began: float
    last_seen: float
    fault: TrialError


class CliReader(ABC):
    """Reads one round. `earlier` is the reader of the round before."""

    retry_line: ClassVar[re.Pattern[str] | None] = None  # how its log says that a model request failed

    def __init__(self, session: Session, earlier: "CliReader | None") -> None:
        self.session = session
        self.conversation: str | None = earlier.conversation if earlier else None
        self.spent: Usage = earlier.spent if earlier else Usage()
        self.answer = ""
        self.has_events = False
        self.has_steps = False
        self.done = False
        self.fault: TrialError | None = None  # how the CLI says that the round ended
        self.fatal: TrialError | None = None  # a reason not to wait for the CLI
        self.outage: Outage | None = None
        self.stray = ClippedStream()
        self._usage = Usage()
        self._stdout, self._log = LineSplitter(), LineSplitter()
        self._tools: dict[str, Any] = {}

    @abstractmethod
    def take(self, event: Event) -> None: ...

    async def poll(self) -> None:
        """Look at whatever the CLI writes to files. Called often, and once after it has ended."""
        return

    def end(self, exit_code: int | None) -> None:
        """The code is None where the CLI was stopped."""
        return

    def feed(self, chunk: bytes) -> None:
        try:
            for line in self._stdout.feed(chunk):
                self._take_line(line)
        except TrialError as error:
            self.fatal = self.fatal or error

    def _take_line(self, line: str) -> None:
        if not line.startswith("{"):
            self.stray.feed(f"{line}\n".encode())
            return
        try:
            event = parse(line)
        except ValueError as error:
            self.session.recorder.emit(unreadable(line, str(error)))
        else:
            self.has_events = True
            self.take(event)

    def feed_log(self, chunk: bytes) -> None:
        for line in self._log.feed(chunk):
            if self.retry_line and (found := self.retry_line.search(line)):
                self.retrying(found["cause"])

    def say(self, text: Any, kind: StepKind = StepKind.OUTPUT) -> None:
        if (text := text_of(text)).strip():
            self._emit(kind=kind, content=text)
            if kind is StepKind.OUTPUT:
                self.answer = text

    def call(self, call_id: Any, tool: Any, arguments: Any) -> None:
        self._tools[text_of(call_id)] = tool
        self._emit(kind=StepKind.TOOL_CALL, call_id=call_id, tool=tool, input=arguments)

    def result(self, call_id: Any, content: Any, failed: Any) -> None:
        tool, error = self._tools.pop(text_of(call_id), None), bool(failed) or None
        self._emit(kind=StepKind.TOOL_RESULT, call_id=call_id, tool=tool, content=content, error=error)

    def is_open(self, call_id: Any) -> bool:
        return text_of(call_id) in self._tools

    def _emit(self, **fields: Any) -> None:
        self.outage, self.has_steps = None, True
        self.session.recorder.emit(step_of(fields))

    def spend(self, usage: Usage | None) -> None:
        self._usage += usage or Usage()

    def total(self, usage: Usage | None) -> None:
        """Replace the round's count by the CLI's own sum, which in some versions includes earlier rounds."""
        if usage and usage.tokens:
            cumulative = usage.input_tokens >= self.spent.input_tokens + max(1, self._usage.input_tokens)
            self._usage = since(usage, self.spent) if cumulative else usage

    def settle(self) -> None:
        self.spent += self._usage
        self.session.recorder.charge(self._usage)

    def retrying(self, cause: str, status: int | None = None) -> None:
        """The CLI is about to ask its endpoint again."""
        now = time.monotonic()
        self.outage = Outage(self.outage.began if self.outage else now, now, endpoint_fault(cause, status))
        if status and status_kind(status) is StatusKind.REFUSED:
            self.fatal = self.fatal or self.outage.fault
