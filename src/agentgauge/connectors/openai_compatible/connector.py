"""The connector, and the tool loop of one trial."""

import contextlib
import importlib
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING, Any

from agentgauge.connectors.openai_compatible.endpoint import endpoint_of
from agentgauge.connectors.openai_compatible.params import OpenAICompatibleParams
from agentgauge.connectors.workspace_tools import Result, WorkspaceTools, definitions, refusal
from agentgauge.llm.chat import ChatClient, Message, Reply
from agentgauge.llm.reply import ToolCall
from agentgauge.model.connector import Connector, Play, Session, Turn
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Access
from agentgauge.model.settings import Agent
from agentgauge.model.trace import Step, StepKind

if TYPE_CHECKING:
    from agentgauge.connectors.openai_compatible.mcp_tools import McpTools

_CUT_OFF = ("length", "max_tokens", "model_length")


class OpenAICompatible(Connector):
    Params = OpenAICompatibleParams

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        params: OpenAICompatibleParams = agent.params
        self._params = params
        try:
            self._endpoint = endpoint_of(agent)
            self._client = ChatClient(
                self._endpoint.base_url,
                self._endpoint.model,
                api_key=self._endpoint.key,
                headers=self._endpoint.headers,
                extra_body=params.extra_body,
                stream=params.stream,
                timeout_sec=params.request_timeout_sec,
                retries=params.max_retries,
            )
        except UsageError as error:
            raise UsageError(f"agent {agent.name!r}: {error}") from None
        # OpenAI's newer models refuse the field that everyone else expects.
        cap = "max_completion_tokens" if self.provider == "openai" else "max_tokens"
        self._fields = {
            "tools": _as_functions(definitions(params.tools)),
            "temperature": params.temperature,
            cap: params.max_tokens,
        }
        # The MCP SDK is slow to load: only where it is needed, and before any round's clock runs.
        self._mcp = importlib.import_module(f"{__package__}.mcp_tools") if params.mcp_servers else None

    @property
    def model(self) -> str:
        return self._endpoint.model

    @property
    def provider(self) -> str | None:
        return self._endpoint.provider.name if self._endpoint.provider else None

    def identity(self) -> str:
        return f"{self._client.endpoint} {self.model}"

    def access(self) -> Access:
        wanted = [server.access(self.agent.project_root) for server in self._params.mcp_servers.values()]
        return Access(
            programs=[program for access in wanted for program in access.programs],
            files=[file for access in wanted for file in access.files],
            search_path=":".join(access.search_path for access in wanted if access.search_path) or None,
        )

    def secrets(self) -> Iterable[str]:
        return self._client.secrets.union(*(server.secrets() for server in self._params.mcp_servers.values()))

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        mcp = self._mcp.McpTools(self._params.mcp_servers, session) if self._mcp else None
        try:
            yield _Conversation(self._client, self._params, self._fields, session, mcp).play
        finally:
            if mcp:
                await mcp.close()

    async def close(self) -> None:
        await self._client.close()


def _as_functions(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "function", "function": tool} for tool in tools]


class _Conversation:
    """Lasts through all the rounds of a trial."""

    def __init__(
        self,
        client: ChatClient,
        params: OpenAICompatibleParams,
        fields: dict[str, Any],
        session: Session,
        mcp: "McpTools | None",
    ) -> None:
        self._client = client
        self._params = params
        self._fields = dict(fields)
        self._recorder = session.recorder
        self._workspace = WorkspaceTools(session, params)
        self._mcp = mcp
        self._offered: list[str] = list(params.tools)
        self._messages: list[Message] = []
        self._tokens = 0

    async def play(self, turn: Turn) -> None:
        if not self._messages:
            await self._begin(turn)
        self._messages.append({"role": "user", "content": turn.prompt})
        for _ in range(self._params.max_turns):
            reply = await self._client.complete(self._messages, excuse=self._recorder.excuse, **self._fields)
            self._messages.append(reply.message)
            for step in _steps(reply):
                self._recorder.emit(step)
            self._require_within_limits(reply)
            if not reply.tool_calls:
                return
            for call in reply.tool_calls:
                await self._answer(call)
        raise TrialError(Failure.LIMIT, f"no answer within {self._params.max_turns} turns (`max_turns`)")

    async def _begin(self, turn: Turn) -> None:
        if self._params.system_prompt:
            self._messages.append({"role": "system", "content": turn.fill(self._params.system_prompt)})
        more = await self._mcp.start(turn, self._offered) if self._mcp else []
        self._offered += [tool["name"] for tool in more]
        self._fields["tools"] = self._fields["tools"] + _as_functions(more) or None

    def _require_within_limits(self, reply: Reply) -> None:
        if reply.finish_reason in _CUT_OFF:
            raise TrialError(Failure.LIMIT, "the reply was cut off by a cap on tokens")
        if reply.finish_reason == "content_filter":
            raise TrialError(Failure.AGENT_ERROR, "the provider's content filter ended the reply")
        if (cap := self._params.max_total_tokens) is None:
            return
        if reply.usage is None:
            message = "the endpoint reports no token counts, so `max_total_tokens` cannot be kept"
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=True)
        self._tokens += reply.usage.tokens
        if self._tokens > cap:
            raise TrialError(Failure.LIMIT, f"used more than {cap:,} tokens (`max_total_tokens`)")

    async def _answer(self, call: ToolCall) -> None:
        text, is_error = refusal(call.name, call.arguments, self._offered) or await self._call(call)
        self._recorder.emit(
            Step(
                kind=StepKind.TOOL_RESULT,
                tool=call.name,
                call_id=call.id,
                content=text,
                error=is_error or None,
            )
        )
        # Some providers refuse an empty message.
        self._messages.append({"role": "tool", "tool_call_id": call.id, "content": text or "[No output.]"})

    async def _call(self, call: ToolCall) -> Result:
        tools = self._mcp if self._mcp and call.name not in self._params.tools else self._workspace
        return await tools.call(call.name, call.arguments or {})


def _steps(reply: Reply) -> list[Step]:
    steps = [Step(kind=StepKind.REASONING, content=reply.reasoning)] if reply.reasoning.strip() else []
    # An empty last reply is an empty answer, not the remark that came before it.
    if reply.content.strip() or not reply.tool_calls:
        steps.append(Step(kind=StepKind.OUTPUT, content=reply.content))
    for call in reply.tool_calls:
        arguments = call.text if call.arguments is None else call.arguments
        steps.append(Step(kind=StepKind.TOOL_CALL, tool=call.name, call_id=call.id, input=arguments))
    steps[-1].usage = reply.usage
    return steps
