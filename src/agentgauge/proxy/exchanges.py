"""The steps of a trial's HTTP exchanges, and what went wrong in them."""

import json
import time

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.http import HTTP_TOOL, MOCKS_FILE, charset_of
from agentgauge.model.reason import Reason
from agentgauge.model.trace import MAX_STEPS, MAX_TRACE_CHARS, ProxyAction, Step, StepKind
from agentgauge.proxy.keys import KeyFilter
from agentgauge.proxy.request import ToolRequest
from agentgauge.proxy.upstream import ReplyBuffer

_SHOWN_HEADERS = ("content-type", "location", "link")
_SHOWN_BYTES = 64 << 10
_MOST_LISTED = 5
_NOT_CARRIED_OUT = (301, 307, 308)  # the request is to be sent elsewhere. 302 and 303 may follow a success


class ExchangeLog:
    def __init__(self, keys: KeyFilter) -> None:
        self.steps: list[Step] = []
        self.count = 0
        self.refused: dict[str, None] = {}  # hosts that the agent may not reach
        self.unserved: dict[str, str] = {}  # by host or request, why the proxy could not do its part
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
        fields = {
            "tool": HTTP_TOOL,
            "call_id": f"http-{self.count}",
            "input": arguments,
            "proxy_action": action,
        }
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
            text = reply.body[: 2 * _SHOWN_BYTES].decode(charset_of(reply.header("content-type")), "replace")
            is_cut = reply.size > _SHOWN_BYTES
            self._keys.learn_from(reply.headers, text, is_recorded=call.proxy_action == "record")
            text = self._keys.text(text)  # before the cut, which could leave part of a key
            text = f"{text[:_SHOWN_BYTES]}\n[{reply.size:,} bytes in all]" if is_cut else text
        headers = {name: self._keys.text(value) for name in _SHOWN_HEADERS if (value := reply.header(name))}
        fields = {
            "tool": HTTP_TOOL,
            "call_id": call.call_id,
            "proxy_action": call.proxy_action,
            "content": text,
        }
        is_error = reply.status >= 400 or reply.status in _NOT_CARRIED_OUT
        fields["error"] = error or (f"HTTP {reply.status}" if is_error else None)
        extra = {"status": reply.status, "headers": headers, "truncated": is_cut}
        given = {name: value for name, value in extra.items() if value}
        self.steps.append(
            Step.model_validate({"kind": "TOOL_RESULT", "time": time.time(), **fields, **given})
        )
        self._chars += len(text)

    def no_mock(self, request: ToolRequest) -> str:
        """Notes the request, and says what to do about it."""
        self._unmocked.setdefault(entry := _mock_entry(request), request)
        return f"no mock answers {request}; {_advice(entry)}"

    def missing_mocks(self) -> list[str]:
        return list(map(_advice, list(self._unmocked)[:_MOST_LISTED]))

    def carry_on_from(self, start_up: "ExchangeLog") -> None:
        """The trial reports what went wrong as its server started."""
        self.refused |= start_up.refused
        self.unserved |= start_up.unserved
        self._unmocked |= start_up._unmocked

    def fault(self) -> TrialError | None:
        """A trial whose tools could not work says nothing about the agent. One with no mock is no pass."""
        for request in self._unmocked.values():
            cause = Reason("no mock in {file} answers {request}", file=MOCKS_FILE, request=str(request))
            return TrialError(Failure.AGENT_ERROR, cause)
        for host, why in self.unserved.items():
            return TrialError(Failure.INFRA_ERROR, Reason("{host}: {cause}", host=host, cause=why))
        return None


def mock_url(url: str) -> str:
    """A glob of a URL from which keys were removed."""
    start, *rest = url.split("[REDACTED")
    return "*".join([start, *(part.partition("]")[2] for part in rest)])


def _mock_entry(request: ToolRequest) -> str:
    url = json.dumps(mock_url(request.url), ensure_ascii=False)
    return f"- {{method: {request.method}, url: {url}, status: 200, json: {{}}}}"


def _advice(entry: str) -> str:
    return Reason("if the request is right, add `{entry}` to the task's {file}", entry=entry, file=MOCKS_FILE)
