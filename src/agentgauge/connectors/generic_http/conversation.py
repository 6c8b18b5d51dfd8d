"""The requests of one trial."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import aiohttp
from yarl import URL

from agentgauge.connectors.generic_http.ag_ui import Thread, new_id
from agentgauge.connectors.generic_http.known_streams import KnownStreams
from agentgauge.connectors.generic_http.mapped import MappedReader
from agentgauge.connectors.generic_http.params import GenericHttpParams
from agentgauge.connectors.generic_http.reading import EventReader, Part, ReplyStream, blamed
from agentgauge.connectors.generic_http.template import Template
from agentgauge.connectors.generic_http.vercel import ui_parts
from agentgauge.connectors.offered_tools import OfferedTools
from agentgauge.connectors.opening import opening_messages
from agentgauge.connectors.served import without_port
from agentgauge.llm import http
from agentgauge.llm.dialects.base import parse_arguments
from agentgauge.llm.faults import (
    LONGEST_WAIT,
    StatusKind,
    Transient,
    asked_wait,
    describe_status,
    is_turned_away,
    status_kind,
)
from agentgauge.llm.retries import Retries
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import StepKind

_ACCEPTED = "text/event-stream, application/x-ndjson, application/json, */*;q=0.1"
_WEB_PAGE = re.compile(rb"(?i)\s*<(!doctype html|html)")
_UNPROCESSABLE = 422


def _ui_message(role: str, content: str) -> dict[str, Any]:
    return {"id": new_id(), "role": role, "parts": [{"type": "text", "text": content}]}


class HttpService:
    """An agent behind an HTTP address, and what its trials share."""

    def __init__(self, params: GenericHttpParams, *, is_ours: bool) -> None:
        self.is_ours = is_ours  # agentgauge has started it, so a refused connection is its crash
        url = http.web_address(without_port(params.base_url))
        accepted = _ACCEPTED if params.events else "text/event-stream"
        usual = {"accept": accepted} | (
            {} if params.method == "get" else {"content-type": "application/json"}
        )
        self.headers = http.checked_headers(usual | params.headers, url)
        self.endpoint = http.shown(url).replace(":0/", ":{port}/", 1)
        self.secrets = http.secrets_of(url, self.headers)
        # An idle connection that the service has just closed would look like its crash.
        self.transport = http.Transport(url, keep_alive=False)
        self.retries = Retries(self.endpoint, params.max_retries)
        self._has_answered = False

    async def read(self, response: aiohttp.ClientResponse, reader: EventReader) -> None:
        if response.status >= 300:
            raise self._fault(response, await http.error_text(response))
        stream = ReplyStream(response.headers.get("Content-Type", ""), reader)
        may_be_page = response.content_type == "text/html" and not self._has_answered
        async for chunk in http.chunks(response):
            if may_be_page and _WEB_PAGE.match(chunk):
                raise self._set_up_fault("the reply is a web page")
            may_be_page = may_be_page and not chunk.strip()
            self._has_answered |= not may_be_page
            stream.feed(chunk)
            if reader.done:
                break
        stream.finish()

    def _fault(self, response: aiohttp.ClientResponse, body: str) -> Exception:
        message = describe_status(response.status, body)
        kind, wait = status_kind(response.status), asked_wait(response.headers)
        if kind is StatusKind.THROTTLED and (wait or 0) <= LONGEST_WAIT:
            return Transient(message, wait=wait, throttled=True)
        if is_turned_away(response.status):
            return TrialError(
                Failure.INFRA_ERROR, Reason("access was refused ({said})", said=message), stops_run=True
            )
        if kind is StatusKind.REDIRECT:
            return self._set_up_fault(
                Reason(
                    "HTTP {status}: a redirect, which is not followed; set base_url to its target",
                    status=response.status,
                )
            )
        if kind is StatusKind.WRONG_PATH or response.status == _UNPROCESSABLE:
            return self._set_up_fault(message)
        self._has_answered = True
        return blamed(message)

    def _set_up_fault(self, said: str) -> TrialError:
        """Until the service has answered in any other way, the address is the likely cause."""
        if self._has_answered:
            return blamed(said)
        return TrialError(
            Failure.INFRA_ERROR, Reason("{said}; check `base_url`, `method` and `request`", said=said)
        )


class HttpConversation:
    """The exchanges with a service through all the rounds of a trial."""

    def __init__(self, service: HttpService, params: GenericHttpParams, session: Session) -> None:
        self._service = service
        self._params = params
        self._recorder = session.recorder
        self._tools = OfferedTools(session, params, params.tools) if params.runs_client_tools else None
        self._thread = Thread(session.id, None)
        self._dialogue = opening_messages(session.system_prompt, session.history)
        self._ui_messages = [_ui_message(**each) for each in opening_messages("", session.history)]
        self._conversation_id = ""
        self._cookies: dict[str, str] = {}

    async def play(self, turn: Turn) -> None:
        self._dialogue.append({"role": "user", "content": turn.prompt})
        self._ui_messages.append(_ui_message("user", turn.prompt))
        template = Template(turn, self._dialogue, self._ui_messages, self._conversation_id)
        if not self._thread.messages:
            self._thread.state = template.json(self._params.state)
            for message in self._dialogue[:-1]:
                self._thread.add(message["role"], message["content"])
        self._thread.add("user", turn.prompt)
        if self._params.events:
            if not self._params.events.tool_call:
                self._recorder.calls_unseen(Reason("the service's entry has no `events.tool_call`"))
            reader = MappedReader(self._params.events)
            await self._exchange(template, reader)
            answer = reader.answer or ""
            self._thread.add("assistant", answer)
            self._conversation_id = reader.conversation_id or self._conversation_id
        else:
            answer = await self._run_until_done(template)
        self._dialogue.append({"role": "assistant", "content": answer})

    async def _run_until_done(self, template: Template) -> str:
        """A run that calls a client-side tool ends there, and the next one is sent the result."""
        answer = ""
        for _ in range(self._params.max_turns):
            reader = KnownStreams(self._thread)
            await self._exchange(template, reader)
            answer = reader.answer or answer
            if not (tools := self._tools):
                return answer
            calls = reader.ag_ui.unanswered_calls() if reader.ag_ui.understood else []
            ours = [
                call for call in calls if call.tool in tools.names or call.id in reader.ag_ui.named_pending
            ]
            for call in ours:
                await self._answer(tools, call)
            if not ours or tools.ended:
                return answer
        raise TrialError(
            Failure.LIMIT, Reason("no answer within {limit} runs (`max_turns`)", limit=self._params.max_turns)
        )

    async def _answer(self, tools: OfferedTools, call: Part) -> None:
        name = call.tool or ""
        text, failed = await tools.call(name, parse_arguments(call.text))
        self._recorder.emit(Part(StepKind.TOOL_RESULT, call.id, name, [text], failed).step())
        self._thread.add("tool", text, toolCallId=call.id, **({"error": text} if failed else {}))

    def _body(self, template: Template) -> Any:
        if not self._params.speaks_ag_ui:
            return template.json(self._params.request)
        offered = self._tools.definitions if self._tools else []
        return self._thread.run_input(offered, template.json(self._params.forwarded_props))

    async def _exchange(self, template: Template, reader: EventReader) -> None:
        service = self._service
        url = URL(template.url(self._params.base_url))
        headers = {name: template.header(value) for name, value in service.headers.items()}
        if self._cookies:
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *self._cookies.values()]))
        body = None if self._params.method == "get" else json.dumps(self._body(template)).encode()
        try:
            await service.retries.run(
                partial(self._attempt, url, headers, body, reader), self._recorder.paused
            )
        except TrialError as error:
            raise http.reported(error, service.endpoint, service.secrets) from None
        else:
            self._ui_messages.append({"id": new_id(), "role": "assistant", "parts": ui_parts(reader.parts)})
        finally:
            for step in reader.steps():
                self._recorder.emit(step)
            for usage in reader.usage_by_key.values():
                self._recorder.charge(usage)

    async def _attempt(
        self, url: URL, headers: Mapping[str, str], body: bytes | None, reader: EventReader
    ) -> None:
        send = self._service.transport.send
        try:
            async with await send(self._params.method, url, headers, body, self._recorder.paused) as response:
                self._cookies |= {
                    name: f"{name}={kept.coded_value}" for name, kept in response.cookies.items()
                }
                await self._service.read(response, reader)
        except http.NO_CONNECTION as error:
            if self._service.is_ours:
                raise blamed(http.describe(error)) from None
            raise Transient(http.describe(error), reached=False) from None
        except http.NETWORK_ERRORS as error:
            raise blamed(http.describe(error)) from None
