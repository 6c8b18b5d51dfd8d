"""Config settings that other packages use."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agentgauge.model.base import AnyCase, Seconds, Text, TextList, Written
from agentgauge.model.http import Mode

SandboxKind = Annotated[Literal["native", "container", "none"], AnyCase]
Language = Annotated[Literal["en", "zh"], AnyCase]
_OF_A_ROUND = re.compile(r"\{(prompt|prompt_file|task_dir|round|system_prompt)\}")


class Price(Written):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class JudgeSettings(Written):
    base_url: str = Field(min_length=1)
    model: Text = Field(min_length=1)
    api_key_env: str | None = None
    """The name of the variable that holds the key."""
    dialect: Literal["chat", "responses", "anthropic"] | None = None
    """The API to speak. By default, the one that serves the model best."""
    headers: dict[str, Text] = {}
    extra_body: dict[str, Any] = {}
    timeout_sec: Seconds = 120
    max_trace_chars: int = Field(default=60_000, ge=1000)
    """Longer traces are shortened to this."""


class GatewayEntry(Written):
    """Where the gateway sends an agent's requests, and with which key."""

    provider: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    """The name of the variable that holds the real key."""

    @model_validator(mode="after")
    def _names_a_provider(self) -> Self:
        if not (self.provider or self.base_url):
            raise ValueError("needs `provider` or `base_url`")
        return self


class ProgramSettings(Written):
    command: Text = Field(min_length=1)
    """A program on PATH, or its path, which may start from the project's root."""
    args: TextList = []
    cwd: Text = "{sandbox}"
    env: dict[str, Text] = {}
    """Beside these, only PATH, locale, proxy and CA variables reach the program."""


class ServerSettings(ProgramSettings):
    """How to start an agent that is a server. It is to listen on {port}, which PORT holds too."""

    ready: Text | None = None
    """A path that answers 2xx once it is ready. By default it is ready when the port accepts."""
    start_timeout_sec: Seconds = 60
    fresh: bool = False
    """Start a new copy for each trial."""

    @model_validator(mode="after")
    def _needs_no_prompt(self) -> Self:
        if found := _OF_A_ROUND.search(self.model_dump_json()):
            raise ValueError(f"a server starts before any prompt, so {found[0]} belongs in `params`")
        if "://" in (self.ready or ""):
            raise ValueError("`ready` is a path, such as /health")
        return self


class Confinement(Written):
    """The sandbox's permissions and resource limits."""

    read: TextList = []
    """More files and folders that may be read."""
    write: TextList = []
    """More folders that may be written."""
    deny: TextList = []
    """More files and folders to hide."""
    network: bool = True
    memory_mb: int = Field(default=4096, ge=16)
    file_size_mb: int = Field(default=1024, ge=1)
    cpus: float = Field(default=2, gt=0)
    """In a container only."""


@dataclass(frozen=True, slots=True)
class Agent:
    """An agent's entry, with variables and flags applied. `params` is its connector's `Params`."""

    name: str
    connector: str
    params: Any
    project_root: Path
    agent_id: str | None = None
    model: str | None = None
    provider: str | None = None
    timeout_sec: float | None = None
    bundled: bool = False
    digest: str = ""
    version: str | None = None  # as its entry states it
    gateway: Sequence[GatewayEntry] | None = None  # None where its entry does not say
    server: ServerSettings | None = None
    http: Mapping[str, Mode] | None = None  # by host. None where its own HTTP is left alone
    volatile: Sequence[str] = ()

    def uses(self, placeholder: str) -> bool:
        return any(placeholder in str(part.model_dump()) for part in (self.params, self.server) if part)
