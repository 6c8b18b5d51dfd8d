"""One trial's requests to an ACP agent, and the classification of its errors."""

import asyncio
import contextlib
import logging
import re
from typing import Any

import acp
from acp import AGENT_METHODS, CLIENT_METHODS, RequestError, schema
from acp.connection import Connection
from acp.utils import serialize_params

from agentgauge.connectors.acp_agent.params import AcpParams
from agentgauge.connectors.acp_agent.requests import Requests
from agentgauge.connectors.acp_agent.updates import Updates
from agentgauge.connectors.json_lines import Peer
from agentgauge.connectors.programs import stopped_at_cap
from agentgauge.llm.faults import StatusKind, is_turned_away, status_kind
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.text import clip
from agentgauge.support.loose_json import at, objects, text_of
from agentgauge.support.output import nearest

_REFUSED, _THROTTLED = 401, 429
_CODE_STATUSES = {
    RequestError.auth_required().code: _REFUSED,
    RequestError.quota_exceeded().code: _REFUSED,
    RequestError.overloaded().code: _THROTTLED,
}
_NAMED_STATUS = re.compile(r"(?i)\b(?:status\W{0,3}(?:code)?|http|code|error)\W{0,4}(4\d\d)\b")
# Only where a clause opens with a provider's own wording: an agent's error may be about its task.
_PROVIDER_WORDS = {
    _REFUSED: re.compile(
        r'(?i)(^|: |")(unauthorized($|[".:])|(invalid|incorrect) api.key|api key not valid)'
    ),
    _THROTTLED: re.compile(r'(?i)(^|: |")(rate.limit.(exceeded|reached|error)|too many requests)'),
}
# These agents report the tokens of a round's last request only, so their usage is dropped.
_MISCOUNTING = ("opencode",)
_CAPS = ("max_tokens", "max_turn_requests")
_BRIDGE = """
import sys, urllib.request as http
post = http.build_opener(http.ProxyHandler({})).open
for line in sys.stdin.buffer:
    if line.strip() and (reply := post(sys.argv[1], line).read()):
        print(reply.decode(), flush=True)
"""

# Its faults become the trial's error; left alone, it would also print each with a traceback.
logging.getLogger("acp").addHandler(logging.NullHandler())


class _Transport:
    """Reads updates before the SDK does, since it drops those that fail its version of the schema."""

    def __init__(self, peer: Peer, updates: Updates) -> None:
        self._peer, self._updates = peer, updates
        self.send, self.close = peer.send, peer.close

    async def receive(self) -> dict[str, Any] | None:
        while (message := await self._peer.receive()) is not None:
            if message.get("method") != CLIENT_METHODS["session_update"]:
                return message
            try:
                self._updates.take(message.get("params"))
            except TrialError as error:
                self._peer.fault = error
                break
        return None


class Dialogue:
    _peer: Peer

    def __init__(self, params: AcpParams, model: str | None, session: Session) -> None:
        self._params, self._model, self._session = params, model, session
        self._updates = Updates(session.recorder)
        self._connection: Connection | None = None
        self._miscounts = False

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.close()

    async def play(self, turn: Turn) -> None:
        if not self._connection:
            await self._start(turn)
        prompt = schema.TextContentBlock(type="text", text=turn.prompt)
        request = schema.PromptRequest(session_id=self._updates.session_id, prompt=[prompt])
        try:
            reply = await self._ask("session_prompt", request)
        except BaseException:
            with contextlib.suppress(TrialError):
                self._updates.end_round(None)
            raise
        self._updates.end_round(None if self._miscounts else at(reply, "usage"))
        reason = at(reply, "stopReason")
        if reason in _CAPS:
            raise stopped_at_cap(reason)
        if reason not in ("end_turn", "refusal"):
            raise TrialError(
                Failure.AGENT_ERROR,
                Reason("the agent did not finish its turn: {reason}", reason=text_of(reason)),
            )

    async def _start(self, turn: Turn) -> None:
        box, seconds = self._session.box, self._params.start_timeout_sec
        self._peer = Peer(await box.start(self._params.command_for(self._session, turn)), box)
        requests = Requests(box.workspace if box.has_workspace else None, self._updates)
        self._connection = Connection(requests.answer, _Transport(self._peer, self._updates))
        try:
            with self._session.recorder.paused():
                async with asyncio.timeout(seconds):
                    await self._open_session(turn)
        except TimeoutError:
            message = Reason(
                "the ACP agent did not start within {seconds} s (`start_timeout_sec`)", seconds=f"{seconds:g}"
            )
            raise TrialError(Failure.INFRA_ERROR, self._peer.describe(message), stops_run=True) from None

    async def _open_session(self, turn: Turn) -> None:
        box = self._session.box
        files = schema.FileSystemCapabilities(
            read_text_file=box.has_workspace, write_text_file=box.has_workspace
        )
        hello = schema.InitializeRequest(
            protocol_version=acp.PROTOCOL_VERSION, client_capabilities=schema.ClientCapabilities(fs=files)
        )
        greeting = await self._ask("initialize", hello)
        name = text_of(at(greeting, "agentInfo.name"))
        self._miscounts = name.lower() in _MISCOUNTING
        if method := self._params.auth_method:
            await self._ask("authenticate", schema.AuthenticateRequest(method_id=method))
        servers = [self._task_server(turn, greeting)] if self._session.tools else []
        request = schema.NewSessionRequest(cwd=box.working_folder, mcp_servers=servers)
        opened = await self._ask("session_new", request)
        session_id = text_of(at(opened, "sessionId"))
        if self._model:
            await self._choose_model(self._model, session_id, opened)
        self._updates.session_id = session_id

    def _task_server(self, turn: Turn, greeting: Any) -> Any:
        """Every ACP agent takes a server on standard input and output, and only some take one over HTTP."""
        url = turn.fill("{tools_url}")
        if at(greeting, "agentCapabilities.mcpCapabilities.http"):
            return schema.HttpMcpServer(type="http", name="task", url=url, headers=[])
        arguments = ["-I", "-c", _BRIDGE, url]
        return schema.McpServerStdio(name="task", command=self._session.box.python, args=arguments, env=[])

    async def _choose_model(self, model: str, session_id: str, opened: Any) -> None:
        """Select the run's model if the agent offers a choice, so that the report names the right one."""
        for option in objects(opened, "configOptions"):
            if "model" in (option.get("category"), option.get("id")):
                groups = objects(option, "options")
                offers = [text_of(at(o, "value")) for g in groups for o in objects(g, "options") or [g]]
                request = schema.SetSessionConfigOptionSelectRequest(
                    session_id=session_id, config_id=text_of(option.get("id")), value=_offered(model, offers)
                )
                await self._ask("session_set_config_option", request)
                return
        if offers := [text_of(offer.get("modelId")) for offer in objects(opened, "models.availableModels")]:
            # The earlier way, which the SDK no longer has.
            await self._send(
                "session/set_model", {"sessionId": session_id, "modelId": _offered(model, offers)}
            )

    async def _ask(self, method: str, request: Any) -> Any:
        return await self._send(AGENT_METHODS[method], serialize_params(request))

    async def _send(self, method: str, params: dict[str, Any]) -> Any:
        assert self._connection
        blame = Failure.AGENT_ERROR if self._updates.session_id else Failure.INFRA_ERROR
        try:
            return await self._connection.send_request(method, params)
        except ConnectionError:
            message = self._peer.describe(Reason("the ACP agent hung up during {method}", method=method))
            blame = Failure.INFRA_ERROR if self._peer.reported_outage else blame
            raise self._peer.fault or TrialError(blame, message) from None
        except RequestError as error:
            said = clip(f"{error} {text_of(error.data)}".strip(), 2000)
            status = _provider_status(error.code, said)
            refused = status is not None and status_kind(status) is StatusKind.REFUSED
            blame = Failure.INFRA_ERROR if status else blame
            raise TrialError(
                blame,
                Reason("the ACP agent failed in {method}: {said}", method=method, said=said),
                stops_run=refused,
            ) from None


def _provider_status(code: int, said: str) -> int | None:
    """The provider's HTTP error status, if the agent's error message quotes one."""
    named = [int(status) for status in _NAMED_STATUS.findall(said)]
    worded = [status for status, words in _PROVIDER_WORDS.items() if words.search(said)]
    return next(filter(is_turned_away, [_CODE_STATUSES.get(code, code), *named, *worded]), None)


def _offered(model: str, offers: list[str]) -> str:
    matches = [model] if model in offers else [offer for offer in offers if offer.endswith(f"/{model}")]
    if len(matches) != 1:
        message = Reason(
            "the ACP agent does not offer the model {model}; {advice}",
            model=repr(model),
            advice=nearest(model, matches or offers),
        )
        raise TrialError(Failure.INFRA_ERROR, message, stops_run=True)
    return matches[0]
