"""The tool loop of one trial."""

from typing import TYPE_CHECKING, Any

from agentgauge.connectors.openai_compatible.params import OpenAICompatibleParams
from agentgauge.connectors.workspace_tools import Result, WorkspaceTools, definitions, refusal, usable_tools
from agentgauge.llm.reply import Message, Reply, ToolCall
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.trace import Step, StepKind

if TYPE_CHECKING:
    from agentgauge.connectors.openai_compatible.mcp_tools import McpTools
    from agentgauge.llm.chat import ChatClient

_CUT_OFF = ("length", "max_tokens", "model_length")


def as_functions(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "function", "function": tool} for tool in tools]


class ToolLoop:
    """Lasts through all the rounds of a trial."""

    def __init__(
        self,
        client: "ChatClient",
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
        self._offered = usable_tools(params.tools, session)
        if self._offered != params.tools:
            self._fields["tools"] = as_functions(definitions(self._offered))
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
        self._fields["tools"] = self._fields["tools"] + as_functions(more) or None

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
