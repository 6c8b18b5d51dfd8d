"""The steps of a trial's HTTP exchanges, and what went wrong in them."""

import json
import time

from yarl import URL

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.http import HTTP_TOOL, MOCKS_FILE
from agentgauge.model.reason import Reason
from agentgauge.model.trace import MAX_STEPS, MAX_TRACE_CHARS, ProxyAction, Step, StepKind
from agentgauge.proxy.keys import KeyFilter
from agentgauge.proxy.request import ToolRequest, authority_of
from agentgauge.proxy.upstream import ReplyBuffer

_SHOWN_HEADERS = ("content-type", "location", "link")
_SHOWN_BYTES = 64 << 10
_MOST_LISTED = 5


class ExchangeLog:
    def __init__(self, keys: KeyFilter) -> None:
        self.steps: list[Step] = []
        self.count = 0
        self.refused: dict[str, None] = {}  # hosts that the agent may not reach
        self.unserved: dict[str, str] = {}  # by host, why the proxy could not do its part
        self._unmocked: dict[str, ToolRequest] = {}
        self._keys = keys
        self._chars = 0

    @property
    def is_full(self) -> bool:
        return 2 * self.count > MAX_STEPS or self._chars > MAX_TRACE_CHARS

    def add_call(self, request: ToolRequest, action: ProxyAction) -> Step:
        self.count += 1
        arguments = {"method": request.method, "url": request.url, "body": request.body}
        # Headers are left out of the trace, unless a security rule has to see one.
        leaked = {name: value for name, value in request.headers if self._keys.holds_canary(value)}
        fields = {"tool": HTTP_TOOL, "call_id": f"http-{self.count}", "input": arguments, "proxy": action}
        call = Step.model_validate(
            {"kind": StepKind.TOOL_CALL, "time": time.time(), **fields, **(leaked and {"headers": leaked})}
        )
        self._chars += len(str(arguments))
        self.steps.append(call)
        return call

    def add_result(self, call: Step, reply: ReplyBuffer, error: str | None = None) -> None:
        if b"\0" in reply.body[:_SHOWN_BYTES]:
            text, is_cut = f"[{reply.size:,} bytes of binary data]", True
        else:
            text, is_cut = reply.body.decode(errors="replace"), reply.size > _SHOWN_BYTES
            self._keys.learn_from(reply.headers, text)
            text = self._keys.text(text)  # before the cut, which could leave part of a key
            text = f"{text[:_SHOWN_BYTES]}\n[{reply.size:,} bytes in all]" if is_cut else text
        headers = {name: self._keys.text(value) for name in _SHOWN_HEADERS if (value := reply.header(name))}
        fields = {"tool": HTTP_TOOL, "call_id": call.call_id, "proxy": call.proxy, "content": text}
        fields["error"] = error or (f"HTTP {reply.status}" if reply.status >= 400 else None)
        extra = {"status": reply.status, "headers": headers, "truncated": is_cut}
        given = {name: value for name, value in extra.items() if value}
        self.steps.append(
            Step.model_validate({"kind": "TOOL_RESULT", "time": time.time(), **fields, **given})
        )
        self._chars += len(text)

    def no_mock(self, request: ToolRequest) -> str:
        """Notes the request, and says what to do about it."""
        self._unmocked.setdefault(_mock_entry(request), request)
        return _no_mock(request, [_mock_entry(request)])

    def cannot_serve(self, origin: URL, cause: str) -> None:
        self.unserved[authority_of(origin)] = cause

    def carry_on_from(self, start_up: "ExchangeLog") -> None:
        """The trial reports what went wrong as its server started."""
        self.refused |= start_up.refused
        self.unserved |= start_up.unserved
        self._unmocked |= start_up._unmocked

    def fault(self) -> TrialError | None:
        """A trial whose tools could not work says nothing about the agent. One with no mock is no pass."""
        if self._unmocked:
            first = next(iter(self._unmocked.values()))
            return TrialError(Failure.AGENT_ERROR, _no_mock(first, list(self._unmocked)[:_MOST_LISTED]))
        for host, cause in self.unserved.items():
            return TrialError(Failure.INFRA_ERROR, Reason("{host}: {cause}", host=host, cause=cause))
        return None


def mock_url(url: str) -> str:
    """A glob of a URL from which keys were removed."""
    start, *rest = url.split("[REDACTED")
    return "*".join([start, *(part.partition("]")[2] for part in rest)])


def _mock_entry(request: ToolRequest) -> str:
    url = json.dumps(mock_url(request.url), ensure_ascii=False)
    return f"- {{method: {request.method}, url: {url}, status: 200, json: {{}}}}"


def _no_mock(request: ToolRequest, entries: list[str]) -> str:
    return Reason(
        "no mock answers {request}. If the request is right, add to the task's {file}:\n{entries}",
        request=f"{request.method} {request.url.partition('?')[0]}",
        file=MOCKS_FILE,
        entries="\n".join(entries),
    )
