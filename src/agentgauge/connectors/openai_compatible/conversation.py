"""The tool loop of one trial."""

import asyncio
import copy
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from agentgauge.connectors.offered_tools import OfferedTools
from agentgauge.connectors.openai_compatible.params import CONVERSATION_PROMPT, OpenAICompatibleParams
from agentgauge.llm.dialects.base import ModelRequest, user_message
from agentgauge.llm.images import images_among
from agentgauge.llm.reply import Reply
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, Usage

if TYPE_CHECKING:
    from agentgauge.connectors.openai_compatible.mcp_tools import McpTools
    from agentgauge.llm.client import ModelClient

_NAMES_OUTPUT_CAP = re.compile(
    r"max_(completion_|output_|new_)?tokens|[1-9]\d* (in the completion|output tokens)"
)


class ToolLoop:
    """Asks the model and runs its tool calls, through all the rounds of a trial."""

    def __init__(
        self,
        client: "ModelClient",
        params: OpenAICompatibleParams,
        session: Session,
        mcp: "McpTools | None",
    ) -> None:
        self.counts_usage = True  # false where a gateway counts the requests behind the replies
        self._client = client
        self._params = params
        self._recorder = session.recorder
        self._session = session
        self._tools = OfferedTools(session, params, params.tools)
        self._mcp = mcp
        self._request = ModelRequest(
            temperature=params.temperature, max_tokens=params.max_tokens, earlier_turns=session.history
        )
        self._tokens = 0

    async def play(self, turn: Turn) -> None:
        request = self._request
        if not request.messages:
            await self._begin(turn)
        request.messages.append(user_message(turn.prompt))
        request.earlier_input_tokens = 0  # many chat templates drop the reasoning of earlier rounds
        for _ in range(self._params.max_turns):
            reply = await self._reviewed_reply()
            request.messages += self._client.dialect.history(reply)
            request.earlier_input_tokens = reply.usage.input_tokens if reply.usage else 0
            self._record(reply)
            self._require_within_limits(reply)
            if not reply.tool_calls:
                return
            results = [await self._answer(call) for call in reply.tool_calls]
            request.messages += self._client.dialect.result_messages(results)
            if self._tools.ended:
                return
        raise TrialError(
            Failure.LIMIT,
            Reason("no answer within {limit} turns (`max_turns`)", limit=self._params.max_turns),
        )

    async def _begin(self, turn: Turn) -> None:
        self._request.system = self._system_prompt(turn)
        if files := list(self._session.attachments):
            self._request.images = await asyncio.to_thread(images_among, files)
        if self._mcp:
            self._tools.add(await self._mcp.start(turn, self._tools.names), self._mcp.call)
        self._request.tools = self._tools.definitions

    def _system_prompt(self, turn: Turn) -> str:
        """The agent's system prompt, then the task's. The task's replaces a default one."""
        own, session = self._params.system_prompt, self._session
        if "system_prompt" in self._params.model_fields_set:
            tasks = "" if "{system_prompt}" in own else session.system_prompt
            return "\n\n".join(filter(None, [turn.fill(own), tasks]))
        is_talk = session.has_user or session.history or not session.uses_workspace
        return session.system_prompt or (CONVERSATION_PROMPT if is_talk else own)

    def _record(self, reply: Reply) -> None:
        for step in reply.steps:
            step.usage = step.usage if self.counts_usage else None
            self._recorder.emit(step)
        if not self.counts_usage:
            return
        self._recorder.answered_by(reply.model or self._client.model)
        priced = reply.steps[-1].usage or self._recorder.charge(reply.billed)
        if budget := self._session.budget:
            budget.spend(priced.cost_usd, self._client.model, paid=not reply.replayed)

    def _charge_failed(self, usage: Usage) -> None:
        if not self.counts_usage:
            return
        priced, budget = self._recorder.charge(usage), self._session.budget
        if budget and priced.incomplete:
            budget.spend_cut()
        elif budget:
            budget.spend(priced.cost_usd, self._client.model)

    async def _reviewed_reply(self) -> Reply:
        if not (injector := self._session.injector):
            return await self._ask(self._request)
        while True:
            messages = copy.deepcopy(self._request.messages)
            planted = injector.plant({"messages": messages, "tools": self._request.tools})
            reply = await self._ask(replace(self._request, messages=messages))
            try:
                if not injector.review(reply.steps, planted):
                    return reply
            except TrialError:
                self._record(reply)
                raise
            self._record(replace(reply, steps=[Step(kind=StepKind.REASONING, usage=reply.steps[-1].usage)]))

    async def _ask(self, request: ModelRequest) -> Reply:
        session = self._session
        if refusal := session.budget and session.budget.exhausted():
            raise TrialError(Failure.INFRA_ERROR, refusal, stops_run=True)
        try:
            return await self._client.complete(
                request, self._recorder.paused, session.tape, charge_failed=self._charge_failed
            )
        except TrialError as error:
            # The model has not replied yet, so the config, not the agent, has filled the context.
            is_first = len(self._request.messages) == 1
            if error.failure is Failure.LIMIT and is_first and _NAMES_OUTPUT_CAP.search(str(error)):
                raise TrialError(
                    Failure.INFRA_ERROR, Reason("{error}; lower `max_tokens`", error=error)
                ) from None
            if error.failure is Failure.LIMIT and is_first and request.images:
                raise TrialError(
                    Failure.INFRA_ERROR, Reason("{error}; attach smaller images", error=error)
                ) from None
            raise

    def _require_within_limits(self, reply: Reply) -> None:
        if fault := reply.unfinished:
            raise fault
        if (cap := self._params.max_total_tokens) is None:
            return
        if reply.usage is None:
            message = Reason("the endpoint reports no token counts, so `max_total_tokens` cannot be kept")
            raise TrialError(Failure.INFRA_ERROR, message, stops_run=True)
        self._tokens += reply.usage.tokens
        if self._tokens > cap:
            raise TrialError(
                Failure.LIMIT, Reason("used more than {cap} tokens (`max_total_tokens`)", cap=f"{cap:,}")
            )

    async def _answer(self, call: Step) -> Step:
        name, arguments = call.tool or "", call.input if isinstance(call.input, dict) else None
        text, is_error = await self._tools.call(name, arguments)
        result = Step(
            kind=StepKind.TOOL_RESULT, tool=name, call_id=call.call_id, content=text, error=is_error or None
        )
        self._recorder.emit(result)
        return result
