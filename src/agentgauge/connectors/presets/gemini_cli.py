"""Google's Gemini CLI."""

import json
import re

from agentgauge.connectors.presets.preset import HOME, Launch, Preset, option, task_server
from agentgauge.connectors.presets.reader import CliReader, Event, agent_fault, endpoint_fault
from agentgauge.connectors.programs import stopped_at_cap
from agentgauge.llm.usage import usage_of
from agentgauge.model.connector import Session, Turn
from agentgauge.model.trace import Usage
from agentgauge.sandbox.environment import GIT_CONFIG
from agentgauge.support.loose_json import at, count, text_of

_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}
_NOT_AUTHENTICATED = 41
_TURN_LIMIT = 53


class GeminiReader(CliReader):
    retry_line = re.compile(r"^Attempt \d+ failed[:. ]*(?P<cause>.*)")

    def __init__(self, session: Session, earlier: CliReader | None) -> None:
        super().__init__(session, earlier)
        self._deltas: list[str] = []
        self._error = ""

    def take(self, event: Event) -> None:
        kind = event.get("type")
        if kind == "message" and event.get("role") == "assistant":
            self.outage = None
            self._deltas.append(text_of(event.get("content")))
            return
        self._end_message()
        if kind == "init":
            self.conversation = text_of(event.get("session_id"))
        elif kind == "tool_use":
            self.call(event.get("tool_id"), event.get("tool_name"), event.get("parameters"))
        elif kind == "tool_result":
            output = event.get("output") or at(event, "error.message")
            self.result(event.get("tool_id"), output, event.get("status") == "error")
        elif kind == "error" and event.get("severity") == "error":
            self._error = text_of(event.get("message"))
        elif kind == "result":
            self.done = True
            by_model = at(event, "stats.models")
            counts = by_model if by_model and isinstance(by_model, dict) else {None: event.get("stats")}
            for model, stats in counts.items():
                usage = usage_of(stats, model=model) or Usage()
                self.session.recorder.charge(
                    usage.model_copy(update={"cached_tokens": count(stats, "cached")})
                )
            failed = event.get("status") != "success"
            self._error = (text_of(at(event, "error.message")) or self._error or "error") if failed else ""

    def _end_message(self) -> None:
        text, self._deltas = "".join(self._deltas), []
        self.say(text)

    def end(self, exit_code: int | None) -> None:
        self._end_message()
        if exit_code == _NOT_AUTHENTICATED:
            self.fault = endpoint_fault(self._error or "not authenticated", 401)
        elif exit_code == _TURN_LIMIT:
            self.fault = stopped_at_cap(self._error)
        elif self._error.lstrip("[").startswith("API Error"):
            # It exits with the HTTP status, of which the system keeps the low byte.
            status = 256 + (exit_code or 0)
            self.fault = endpoint_fault(self._error, status if status >= 400 else None)
        elif self._error:
            self.fault = agent_fault(self._error)


class GeminiCli(Preset):
    program = "gemini"
    package = ("npm", "@google/gemini-cli")
    reader = GeminiReader
    maker, key_variables, address_variable = "gemini", _KEYS, "GOOGLE_GEMINI_BASE_URL"
    maker_aliases = ("google",)

    @property
    def model(self) -> str | None:
        return self.agent.model or self.variables.get("GEMINI_MODEL")

    def launch(self, session: Session, turn: Turn, reader: CliReader) -> Launch:
        servers = task_server(session, turn, "httpUrl", trust=True)
        files = {".gemini/settings.json": json.dumps(_SETTINGS | {"mcpServers": servers})}
        if turn.round == 1:  # it hides the system's git config, and so the identity that a commit needs
            files[".gitconfig"] = GIT_CONFIG.read_text()
        return Launch(
            ["--output-format=stream-json", "--yolo", "--skip-trust", *option("--model", self.model)],
            option("--resume", reader.conversation),
            env={"GEMINI_CLI_HOME": f"{{sandbox}}/{HOME}"},
            files=files,
        )
