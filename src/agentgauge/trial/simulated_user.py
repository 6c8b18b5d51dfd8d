"""A user who is played by a model."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agentgauge.llm.client import ModelClient
from agentgauge.llm.dialects.base import NO_REPLY, Message, ModelRequest, user_message
from agentgauge.llm.endpoint import resolve_endpoint
from agentgauge.llm.reply import Reply
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.redaction import Redactor
from agentgauge.model.settings import JudgeSettings
from agentgauge.model.task import STOP, Prompt, UserBrief
from agentgauge.model.text import clip, fill
from agentgauge.model.trace import Usage

if TYPE_CHECKING:
    from agentgauge.trial.services import TrialScope

GUIDELINES = f"""You play a person who is chatting with an AI agent. Your brief follows.

- Write only that person's next message: short, in their own words, and in the language of the brief.
- You are the one who wants something. Never act as the agent, and never mention or quote the brief.
- Tell the agent a detail when it is needed or asked for, not everything at once.
- You know only what the brief says. Make nothing up; if asked for more, say that you do not have it.
- If the agent asks you to confirm something, answer, and wait until it says that it is done.
- Once you have what you came for, or it is clear that you will not get it, reply with {STOP} and nothing \
else. The agent never sees a message that holds it."""
_GREETING = "Hello! How can I help you?"
_LONGEST_ANSWER, _SHORTEST_ANSWER = 16_000, 250  # characters of one answer that the user is shown


def user_client(settings: JudgeSettings) -> ModelClient:
    try:
        return ModelClient(
            resolve_endpoint(
                base_url=settings.base_url, api_key_env=settings.api_key_env, headers=settings.headers
            ),
            settings.model,
            dialect=settings.dialect,
            extra_body=settings.extra_body,
            timeout_sec=settings.timeout_sec,
        )
    except UsageError as error:
        raise UsageError(f"the user's model: {error}") from None


class SimulatedUser:
    """A speaker who reads out the task's prompts, and then follows the brief. It sees only what was said."""

    def __init__(
        self,
        scope: "TrialScope",
        brief: UserBrief,
        client: ModelClient,
        redactor: Redactor,
        charge: Callable[[Usage], None],
    ) -> None:
        self.max_rounds = scope.task.max_rounds
        self._scope, self._brief, self._client = scope, brief, client
        self._redactor, self._charge = redactor, charge
        self._answer_chars = _LONGEST_ANSWER

    async def next_prompt(self, prompts: Sequence[str], answers: Sequence[str]) -> Prompt | None:
        task, remains = self._scope.task, self._scope.remains
        if len(answers) < len(task.prompts):
            return task.prompts[len(answers)]
        if len(answers) >= self.max_rounds:
            remains.ended_by = "max_turns"
            return None
        try:
            text = await self._speak(prompts, answers)
        except TrialError as error:
            # Whatever went wrong, it went wrong for the user and not for the agent.
            failure = error.failure if error.failure is Failure.DIVERGED else Failure.INFRA_ERROR
            message = Reason("the simulated user failed: {cause}", cause=error)
            raise TrialError(failure, message, stops_run=error.stops_run) from None
        if text is None:
            remains.ended_by = "user"
            return None
        return Prompt(f"user-{len(answers) + 1}.txt", text)

    async def _speak(self, prompts: Sequence[str], answers: Sequence[str]) -> str | None:
        """What the user says, or None to end. A reply that cannot be used is asked for once more."""
        cause: str
        for _ in range(2):
            reply = await self._ask(prompts, answers)
            self._charge(reply.usage or Usage())
            text = reply.content.replace("\0", "").strip()
            if any(word in text for word in (STOP, *self._brief.stop_words)):
                if answers:
                    return None
                cause = Reason("it ended the conversation before the agent had said a word")
            elif text and not reply.unfinished:
                return text
            else:
                cause = str(reply.unfinished or Reason("its reply is empty"))
        raise TrialError(Failure.INFRA_ERROR, cause)

    async def _ask(self, prompts: Sequence[str], answers: Sequence[str]) -> Reply:
        """Shows less of each answer where they overflow, or long ones would earn an agent another try."""
        while True:
            try:
                return await self._client.complete(
                    self._request(prompts, answers), tape=self._scope.tape, asker="user"
                )
            except TrialError as error:
                shorter = min(self._answer_chars, max(map(len, answers), default=0)) // 2
                if error.failure is not Failure.LIMIT or shorter < _SHORTEST_ANSWER:
                    raise
                self._answer_chars = shorter

    def _request(self, prompts: Sequence[str], answers: Sequence[str]) -> ModelRequest:
        task, brief = self._scope.task, self._brief
        said = [(turn.role == "user", turn.content) for turn in task.history if turn.role != "tool"]
        for prompt, answer in zip(prompts, answers, strict=True):
            said += [(True, prompt), (False, clip(self._redactor.text(answer), self._answer_chars))]
        # The model is the user, so the roles are swapped, and the agent has the first and the last word.
        messages: list[Message] = [] if said and not said[0][0] else [user_message(_GREETING)]
        for by_user, text in said:
            messages.append({"role": "assistant" if by_user else "user", "content": text.strip() or NO_REPLY})
        if messages[-1]["role"] == "assistant":
            messages.append(user_message(NO_REPLY))
        variables = {} if task.literal_prompts else self._scope.remains.variables
        instructions = fill(brief.instructions, {}, variables).strip()
        return ModelRequest(
            f"{brief.guidelines or GUIDELINES}\n\n<brief>\n{instructions}\n</brief>", messages
        )
