"""Claude Code."""

import json
from typing import Any

from agentgauge.connectors.presets.preset import Launch, Preset, option, task_server
from agentgauge.connectors.presets.reader import CliReader, Event, agent_fault, endpoint_fault
from agentgauge.connectors.programs import stopped_at_cap
from agentgauge.llm.usage import usage_of
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.trace import StepKind, Usage
from agentgauge.support.loose_json import at, count, number, objects, text_of

_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


class ClaudeReader(CliReader):
    _counted: Any = None
    _endpoint_error = ""

    def take(self, event: Event) -> None:
        self.conversation = text_of(event.get("session_id")) or self.conversation
        kind = event.get("type")
        if kind == "assistant":
            self._assistant(event)
        elif kind == "user":
            for block in objects(event, "message.content"):
                if block.get("type") == "tool_result":
                    self.result(block.get("tool_use_id"), block.get("content"), block.get("is_error"))
        elif kind == "result":
            self._finish(event)
        elif event.get("subtype") == "api_retry":
            status = count(event, "error_status") or None
            self.retrying(text_of(event.get("error")) if status else "no reply", status)

    def _assistant(self, event: Event) -> None:
        # Each block of a message comes as an event of its own, with the usage of the whole.
        if (message_id := at(event, "message.id")) != self._counted:
            self._counted = message_id
            self.spend(self.usage(at(event, "message.usage")))
        speech = StepKind.REASONING if event.get("parent_tool_use_id") else StepKind.OUTPUT
        for block in objects(event, "message.content"):
            text = text_of(block.get("text"))
            if block.get("type") in ("tool_use", "server_tool_use"):
                self.call(block.get("id"), block.get("name"), block.get("input"))
            elif self.is_endpoint_error(event, text):
                self._endpoint_error = f"{text} {text_of(event.get('error'))}".strip()
            elif block.get("type") == "thinking":
                self.say(block.get("thinking"), StepKind.REASONING)
            else:
                self.say(text, speech)
            if not text or text == self.answer:
                self._endpoint_error = ""

    def _finish(self, event: Event) -> None:
        self.done = True
        # Unlike `usage`, this covers subagents and side requests too.
        by_model = event.get("modelUsage")
        models = by_model.items() if isinstance(by_model, dict) else ()
        total = sum((_model_usage(name, counts) for name, counts in models), Usage())
        self.total(total if total.tokens else self.usage(event.get("usage")))
        subtype, status = text_of(event.get("subtype")), count(event, "api_error_status") or None
        said = text_of(at(event, "error.message") or event.get("errors") or event.get("result")) or subtype
        # `result` may repeat the model's last words, which say nothing of the endpoint.
        is_own_error = event.get("is_error") and (at(event, "error.message") or said != self.answer)
        if subtype.startswith("error_max"):
            self.fault = stopped_at_cap(subtype)
        elif "max_output_tokens" in self._endpoint_error:
            self.fault = TrialError(Failure.LIMIT, self._endpoint_error)
        elif status or self._endpoint_error or (is_own_error and said.lstrip("[").startswith("API Error")):
            refused = 401 if "authentication_failed" in self._endpoint_error else None
            self.fault = endpoint_fault(self._endpoint_error or said, status or refused)
        elif event.get("is_error"):
            self.fault = agent_fault(said)

    def is_endpoint_error(self, event: Event, text: str) -> bool:
        """Whether a message is the CLI's report of a failed request. Its words alone may be the model's."""
        is_synthetic = at(event, "message.model") == "<synthetic>"
        return bool(event.get("error")) or (is_synthetic and text.startswith("API Error"))

    def usage(self, counts: Any) -> Usage | None:
        return usage_of(counts)


def _model_usage(model: str, counts: Any) -> Usage:
    # It prices the models of other makers as if they were its own.
    cost = number(counts, "costUSD") if "claude" in model else None
    return (usage_of(counts, model=model) or Usage()).model_copy(update={"cost_usd": cost})


class ClaudeCode(Preset):
    program = "claude"
    package = ("npm", "@anthropic-ai/claude-code")
    reader = ClaudeReader
    maker, key_variables, address_variable = "anthropic", _KEYS, "ANTHROPIC_BASE_URL"
    maker_aliases = ("claude",)

    def key_credentials(self) -> dict[str, str]:
        return self.pick(*_KEYS)  # each is sent in another way, so they keep their names

    @property
    def model(self) -> str | None:
        return self.agent.model or self.variables.get("ANTHROPIC_MODEL")

    def launch(self, session: Session, turn: Turn, reader: CliReader) -> Launch:
        # Any other mode refuses some writes, such as to .git/hooks. As root, this one needs IS_SANDBOX.
        args = ["-p", "--output-format=stream-json", "--verbose", "--permission-mode=bypassPermissions"]
        env = {"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        if servers := task_server(session, turn, "url", type="http", alwaysLoad=True):
            args.append(f"--mcp-config={json.dumps({'mcpServers': servers})}")
        return Launch(
            [*args, *option("--model", self.model)],
            option("--resume", reader.conversation),
            env=env | {"CLAUDE_CODE_TMPDIR": "{sandbox}/tmp"},
        )
