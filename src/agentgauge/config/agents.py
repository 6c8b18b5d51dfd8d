"""Agent entries: those that a project defines, and those that need no config."""

from dataclasses import dataclass
from typing import Any

from agentgauge.config.reading import ConfigFile, Deferred, take
from agentgauge.config.schemas import AgentEntry, AgentFile
from agentgauge.model.base import Written
from agentgauge.model.errors import UsageError
from agentgauge.model.settings import JudgeSettings
from agentgauge.support.plugins import CONNECTORS

_PRESETS = ("claude-code", "codex", "gemini-cli", "qwen-code", "opencode", "mini-swe-agent")
BUNDLED = {"demo-local": "demo", "reference": "reference", "noop": "noop", "api": "openai_compatible"}
READY_MADE = BUNDLED | {name: name for name in _PRESETS}
NOTES = {
    "demo-local": "a scripted example, not a model",
    "reference": "applies each task's solution",
    "noop": "does nothing",
    "api": "a model API, chosen by --provider and --model",
}


@dataclass(frozen=True)
class ConfiguredAgent:
    connector: str
    entry: Deferred[AgentEntry]
    params: Deferred[Written]
    judge: Deferred[JudgeSettings] | None = None
    from_caller: bool = False  # given to the Python API, and so in no config file

    @property
    def variable_names(self) -> set[str]:
        return {
            name for part in (self.entry, self.params, self.judge) if part for name in part.variable_names
        }


def ready_made(name: str) -> ConfiguredAgent:
    connector = READY_MADE[name]
    params = CONNECTORS.find(connector).Params()
    return ConfiguredAgent(connector, Deferred(AgentEntry(connector=connector)), Deferred(params))


def read_agents(file: ConfigFile) -> dict[str, ConfiguredAgent]:
    rest, section = take(file.document.data, "agents")
    file.settle(AgentFile, rest)
    found = {name: _read_agent(file, name, data) for name, data in file.named(section, "agents").items()}
    return {name: agent for name, agent in found.items() if agent}


def _read_agent(file: ConfigFile, name: str, data: Any) -> ConfiguredAgent | None:
    at = ("agents", name)
    data, judge_data = take(data, "judge")
    data, params = take(data, "params")
    entry = file.defer(AgentEntry, data, at)
    judge = None if judge_data is None else file.defer(JudgeSettings, judge_data, (*at, "judge"))
    connector = entry.value.connector if entry.value else take(data, "connector")[1]
    if not isinstance(connector, str):
        return None
    try:
        model = CONNECTORS.find(connector).Params
    except UsageError as error:
        file.report((*at, "connector"), str(error))
        return None
    return ConfiguredAgent(connector, entry, file.defer(model, params, (*at, "params")), judge)
