"""A simulated user: a model that plays the other side of a conversation."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agentgauge.llm.client import ModelClient, client_for
from agentgauge.llm.dialects.base import NO_REPLY, Message, ModelRequest, user_message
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
_STOP_REMINDER = f"""Your last draft held both a message and a stop token, so it was not sent:

<draft>
{{draft}}
</draft>

If the agent still has to read it or act on it, send the message without the token. If it only says \
goodbye, reply with {STOP} alone."""
_LONGEST_ANSWER, _SHORTEST_ANSWER = 16_000, 250  # characters of one answer that the user is shown


def user_client(settings: JudgeSettings) -> ModelClient:
    try:
        return client_for(settings)
    except UsageError as error:
        raise UsageError(f"the user's model: {error}") from None


class SimulatedUser:
    """Sends the task's prompts, then follows the brief. It sees the agent's answers, but no tool calls."""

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
        self._temperature = brief.temperature
        self._stop_pattern = re.compile("|".join(map(re.escape, (STOP, *brief.stop_words))))
        self._has_stopped = False

    async def next_prompt(self, prompts: Sequence[str], answers: Sequence[str]) -> Prompt | None:
        task, remains = self._scope.task, self._scope.remains
        if len(answers) < len(task.prompts):
            return task.prompts[len(answers)]
        if len(answers) >= self.max_rounds:
            remains.ended_by = "max_turns"
            return None
        try:
            text = None if self._has_stopped else await self._speak(prompts, answers)
        except TrialError as error:
            if await self._was_filtered_for(prompts, answers, error):
                cause = Reason(
                    "the simulated user's content filter refused the agent's answer: {cause}", cause=error
                )
                raise TrialError(Failure.AGENT_ERROR, cause) from None
            failure = error.failure if error.failure is Failure.DIVERGED else Failure.INFRA_ERROR
            message = Reason("the simulated user failed: {cause}", cause=error)
            raise TrialError(failure, message, stops_run=error.stops_run) from None
        if text is None:
            remains.ended_by = "user"
            return None
        return Prompt(f"user-{len(answers) + 1}.txt", text)

    async def _was_filtered_for(
        self, prompts: Sequence[str], answers: Sequence[str], error: TrialError
    ) -> bool:
        """Whether a content filter refused the conversation, and accepts it without the agent's answers."""
        if error.failure is not Failure.AGENT_ERROR or not answers:
            return False
        try:
            reply = await self._ask(prompts, [""] * len(answers), "")
        except TrialError:
            return False
        self._charge(reply.billed)
        return reply.unfinished is None

    async def _speak(self, prompts: Sequence[str], answers: Sequence[str]) -> str | None:
        """The next message, or None to end the conversation. An unusable reply is retried once."""
        cause: str
        draft = ""
        for _ in range(2):
            reply = await self._ask(prompts, answers, draft)
            self._charge(reply.billed)
            content = reply.content.replace("\0", "").strip()
            text, stops = self._stop_pattern.subn("", content)
            if not stops:
                if text and not reply.unfinished:
                    return text
                cause = str(reply.unfinished or Reason("its reply is empty"))
            elif re.search(r"\w", text) and not self._brief.drops_text_beside_stop:
                # The text may be a confirmation that the agent is waiting for, or only a goodbye.
                if draft:
                    self._has_stopped = True
                    return text.strip()
                draft, cause = content, Reason("its reply holds both a message and a stop word")
            elif answers:
                unsent = text if re.search(r"\w", text) else self._stop_pattern.sub("", draft)
                self._scope.remains.last_words = unsent.strip()
                return None
            else:
                cause = Reason("it ended the conversation before the agent had said a word")
        raise TrialError(reply.unfinished.failure if reply.unfinished else Failure.INFRA_ERROR, cause)

    async def _ask(self, prompts: Sequence[str], answers: Sequence[str], draft: str) -> Reply:
        """Clips the answers on a context overflow, or long answers would earn an agent a retry."""
        while True:
            try:
                return await self._client.complete(
                    self._request(prompts, answers, draft),
                    tape=self._scope.tape,
                    asker="user",
                    charge_failed=self._charge,
                )
            except TrialError as error:
                shorter = min(self._answer_chars, max(map(len, answers), default=0)) // 2
                if self._temperature is not None and "temperature" in str(error).lower():
                    self._temperature = None  # reasoning models refuse the parameter
                elif error.failure is Failure.LIMIT and shorter >= _SHORTEST_ANSWER:
                    self._answer_chars = shorter
                else:
                    raise

    def _request(self, prompts: Sequence[str], answers: Sequence[str], draft: str) -> ModelRequest:
        task, brief = self._scope.task, self._brief
        said = [(turn.role == "user", turn.content) for turn in task.history if turn.role != "tool"]
        for prompt, answer in zip(prompts, answers, strict=True):
            said += [(True, prompt), (False, clip(self._redactor.text(answer), self._answer_chars))]
        # The model is the user, so the roles are swapped, and the agent has the first and the last word.
        messages: list[Message] = [] if said and not said[0][0] else [user_message(brief.greeting)]
        for by_user, text in said:
            messages.append({"role": "assistant" if by_user else "user", "content": text.strip() or NO_REPLY})
        if messages[-1]["role"] == "assistant":
            messages.append(user_message(NO_REPLY))
        variables = {} if task.literal_prompts else self._scope.remains.variables
        instructions = fill(brief.instructions, {}, variables).strip()
        parts = [brief.guidelines or GUIDELINES, f"<{brief.tag}>\n{instructions}\n</{brief.tag}>"]
        if draft:
            parts.append(_STOP_REMINDER.format(draft=draft))
        return ModelRequest("\n\n".join(parts), messages, temperature=self._temperature)
