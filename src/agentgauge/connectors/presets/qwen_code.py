"""Qwen Code, whose events have the shape of Claude Code's."""

import contextlib
import json
import os
import re
from typing import Any

from agentgauge.connectors.presets.claude_code import ClaudeReader
from agentgauge.connectors.presets.preset import HOME, Launch, Preset, option, task_server
from agentgauge.connectors.presets.reader import CliReader, Event
from agentgauge.llm.providers import DEFAULT_MODELS
from agentgauge.model.connector import Session, Turn
from agentgauge.model.trace import Usage
from agentgauge.support.loose_json import count
from agentgauge.support.untrusted_files import open_inside

_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}
_ENV = {
    "QWEN_HOME": f"{{sandbox}}/{HOME}/.qwen",
    "QWEN_DEBUG_LOG_FILE": "1",
    "QWEN_CODE_SUPPRESS_YOLO_WARNING": "1",
}
_LOG_BYTES_A_POLL = 1 << 20


class QwenReader(ClaudeReader):
    retry_line = re.compile(r"\[OPENAI_ERROR\] OpenAI (?P<cause>API Error: .*?)(?: \{)?$")

    def __init__(self, session: Session, earlier: CliReader | None) -> None:
        super().__init__(session, earlier)
        self._log_read: int = earlier._log_read if isinstance(earlier, QwenReader) else 0

    def feed(self, chunk: bytes) -> None:
        self._read_log()  # first, or an earlier fault would be recorded after this reply
        super().feed(chunk)

    async def poll(self) -> None:
        self._read_log()

    def _read_log(self) -> None:
        """Retries appear only in its debug log."""
        path = f"{HOME}/.qwen/debug/{self.conversation}.txt"
        with contextlib.suppress(OSError), open_inside(self.session.box.root, path) as log:
            if chunk := os.pread(log.fileno(), _LOG_BYTES_A_POLL, self._log_read):
                self._log_read += len(chunk)
                self.feed_log(chunk)

    def is_endpoint_error(self, event: Event, text: str) -> bool:
        return self.outage is not None and text.startswith("[API Error: ")

    def usage(self, counts: Any) -> Usage:
        """Its counts have Anthropic's names, but with the cached tokens within the input."""
        return Usage(
            input_tokens=count(counts, "input_tokens"),
            cached_tokens=count(counts, "cache_read_input_tokens"),
            output_tokens=count(counts, "output_tokens"),
        )


class QwenCode(Preset):
    program = "qwen"
    package = ("npm", "@qwen-code/qwen-code")
    reader = QwenReader
    usual_providers = ("dashscope", "openai")

    def credentials(self) -> dict[str, str]:
        chosen = self.chosen
        self.require_key(*chosen.provider.key_variables)
        # Always with its endpoint: without one, Qwen Code would send any provider's key to DashScope.
        return {"OPENAI_API_KEY": chosen.endpoint.key or "none", "OPENAI_BASE_URL": chosen.endpoint.base_url}

    @property
    def model(self) -> str | None:
        chosen = self.chosen
        default = None if self.has_custom_address else DEFAULT_MODELS.get(chosen.provider.name)
        return chosen.model or self.variables.get("OPENAI_MODEL") or default

    def launch(self, session: Session, turn: Turn, reader: CliReader) -> Launch:
        servers = task_server(session, turn, "httpUrl", trust=True, alwaysLoadTools=True)
        return Launch(
            ["--auth-type=openai", "--output-format=stream-json", "--yolo", *option("--model", self.model)],
            option("--resume", reader.conversation),
            env=_ENV,
            files={".qwen/settings.json": json.dumps(_SETTINGS | {"mcpServers": servers})},
        )
