"""How an MCP server is named in config."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from agentgauge.connectors.programs import Program
from agentgauge.model.base import Seconds, Text
from agentgauge.model.process import Access
from agentgauge.model.redaction import secrets_in


class McpServer(Program):
    command: Text = ""
    """The program of a stdio server, which is started in each trial's sandbox."""
    url: str | None = Field(default=None, pattern=r"(?i)^https?://\S+$")
    """The endpoint of a streamable HTTP server."""
    headers: dict[str, Text] = {}
    start_timeout_sec: Seconds = 20

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`")
        if self.url and (self.args or self.env):
            raise ValueError("`args` and `env` go with `command`, not with `url`")
        if self.command and self.headers:
            raise ValueError("`headers` go with `url`, not with `command`")
        return self

    def access(self, project_root: Path) -> Access:
        return super().access(project_root) if self.command else Access()

    def secrets(self) -> set[str]:
        return super().secrets() | secrets_in(self.headers) | secrets_in({"url": self.url or ""})
