"""Ollama's own chat API, which is Chat Completions in another envelope."""

import re
from collections.abc import Iterable
from typing import Any

from agentgauge.llm.dialects.base import Dialect, Draft, Message
from agentgauge.llm.dialects.chat import ChatCompletions, ChatDraft
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.loose_json import objects

OLLAMA_PORT = 11434
# No tokenizer makes fewer tokens of a text than it has of these.
_TOKEN_AT_LEAST = re.compile(r"[A-Za-z]+|\d+|[\u4e00-\u9fff]{1,4}")


def cut_prompt(sent: Iterable[Step], read: int, at_least: int = 0) -> TrialError | None:
    """Ollama drops what does not fit its context, and only its count of input tokens shows that."""
    texts = (step.content for step in sent if step.kind is not StepKind.REASONING)
    if not read or read >= max(at_least, sum(len(_TOKEN_AT_LEAST.findall(text)) for text in texts)):
        return None
    message = Reason(
        "Ollama cut the prompt to {read} tokens; start it with a larger OLLAMA_CONTEXT_LENGTH",
        read=f"{read:,}",
    )
    return TrialError(Failure.INFRA_ERROR, message)


class _OllamaDraft(ChatDraft):
    def add(self, data: dict[str, Any]) -> None:
        message = data.get("message") or {}
        usage = {"prompt_tokens": data.get("prompt_eval_count"), "completion_tokens": data.get("eval_count")}
        self.note(None, data.get("model"), usage)
        self.add_message(message | {"reasoning": message.get("thinking")}, whole=True)
        if data.get("done"):
            self.ended, self.finish_reason = True, data.get("done_reason") or "stop"

    def missing_id(self) -> None:
        return None  # here a result names its tool


class OllamaChat(Dialect):
    name = "ollama"
    streams_lines = True

    def serves(self, path: str) -> bool:
        return path.rstrip("/") == "/api/chat"

    def error_body(self, status: int, message: str) -> Message:
        return {"error": message}

    def is_streamed(self, path: str, body: Message) -> bool:
        return body.get("stream") is not False

    def draft(self) -> Draft:
        return _OllamaDraft()

    def messages(self, body: Message) -> list[Message]:
        return objects(body, "messages")

    def steps(self, message: Message) -> list[Step]:
        return ChatCompletions().steps({"name": message.get("tool_name")} | message)

    def probe_body(self, model: str) -> Message:
        messages = [{"role": "user", "content": "Say OK."}]
        return {"model": model, "messages": messages, "stream": False, "options": {"num_predict": 16}}
