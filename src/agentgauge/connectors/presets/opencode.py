"""opencode."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from agentgauge.connectors.presets.preset import Launch, Preset, option, task_server
from agentgauge.connectors.presets.reader import CliReader, Event, endpoint_fault
from agentgauge.llm.endpoint import ChosenModel
from agentgauge.llm.providers import infer_provider
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.settings import GatewayEntry
from agentgauge.model.trace import StepKind, Usage
from agentgauge.support.loose_json import at, count, number, text_of

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_CONFIG_FILES = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")
_PROVIDER_IDS = {
    "gemini": "google",
    "dashscope": "alibaba-cn",
    "moonshot": "moonshotai-cn",
    "zhipu": "zhipuai",
}
# The providers' own SDKs add this suffix to an endpoint; opencode expects it in the address.
_VERSIONS = {"anthropic": "/v1", "gemini": "/v1beta"}
_LIMITS = ("MessageOutputLengthError", "ContextOverflowError")


class OpencodeReader(CliReader):
    retry_line = re.compile(r'message="stream error".* small=false .*error\.error="?(?P<cause>.*?)"?$')

    def take(self, event: Event) -> None:
        self.conversation = text_of(event.get("sessionID")) or self.conversation
        kind, part = event.get("type"), event.get("part")
        if kind == "step_start":
            self.outage, self.fault, self.done = None, None, False
        elif kind in ("text", "reasoning"):
            self.say(at(part, "text"), StepKind.OUTPUT if kind == "text" else StepKind.REASONING)
        elif kind == "tool_use":
            self.call(at(part, "callID"), at(part, "tool"), at(part, "state.input"))
            output = at(part, "state.output") or at(part, "state.error")
            failed = at(part, "state.status") == "error" or at(part, "state.metadata.exit")
            self.result(at(part, "callID"), output, failed)
        elif kind == "step_finish":
            self.done = True  # there is no final event
            self.spend(_usage(part))
            if at(part, "reason") == "length":
                self.fault = TrialError(Failure.LIMIT, Reason("the model's reply was cut at its token cap"))
        elif kind == "error":
            self.fault = self.fault or _fault(event.get("error"))


def _usage(part: Any) -> Usage:
    read, written = count(part, "tokens.cache.read"), count(part, "tokens.cache.write")
    reasoning = count(part, "tokens.reasoning")
    return Usage(
        input_tokens=count(part, "tokens.input") + read + written,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=count(part, "tokens.output") + reasoning,
        reasoning_tokens=reasoning,
        cost_usd=number(part, "cost") or None,  # it gives 0 for a model that it does not know
    )


def _fault(error: Any) -> TrialError:
    name = text_of(at(error, "name"))
    said = f"{name}: {text_of(at(error, 'data.responseBody') or at(error, 'data.message'))}"
    if name in _LIMITS:
        return TrialError(Failure.LIMIT, said[:2000])
    return endpoint_fault(
        said, 401 if name == "ProviderAuthError" else count(error, "data.statusCode") or None
    )


class Opencode(Preset):
    program = "opencode"
    package = ("npm", "opencode-ai")
    reader = OpencodeReader

    @cached_property
    def _chosen(self) -> ChosenModel | None:
        """None where the user's own opencode config says which providers there are."""
        if _CONFIG in self.variables or any(name in self.agent.params.env for name in _CONFIG_FILES):
            return None
        return self.chosen

    @property
    def gateway(self) -> Sequence[GatewayEntry]:
        return super().gateway if self._chosen else self.agent.gateway or ()

    def credentials(self) -> dict[str, str]:
        if (chosen := self._chosen) is None:
            named = re.findall(r"\{env:(\w+)\}", self.variables.get(_CONFIG, ""))
            return self.pick(_CONFIG, *named, *self.chosen.provider.key_variables)
        provider = chosen.provider
        self.require_key(*provider.key_variables)
        settings: dict[str, Any] = {"options": {"apiKey": "{env:PROVIDER_API_KEY}"}}
        if chosen.model:
            settings["models"] = {chosen.model: {}}
        if base_url := chosen.endpoint.custom_url or (provider.name == "ollama" and provider.base_url):
            version = _VERSIONS.get(provider.name, "")
            settings["options"]["baseURL"] = base_url.rstrip("/").removesuffix(version) + version
        if (name := self._provider_id(chosen)) == "gateway":
            settings["npm"] = "@ai-sdk/openai-compatible"
        # With no other provider enabled, it cannot fall back on its maker's free models.
        config = {"provider": {name: settings}, "enabled_providers": [name], "share": "disabled"}
        return {_CONFIG: json.dumps(config), "PROVIDER_API_KEY": chosen.endpoint.key or "none"}

    def _provider_id(self, chosen: ChosenModel) -> str:
        """For OpenAI it uses the Responses API, which few servers of other models have."""
        name = chosen.provider.name
        foreign = self.has_custom_address and chosen.model and infer_provider(chosen.model) != "openai"
        return (
            "gateway" if name == "ollama" or (name == "openai" and foreign) else _PROVIDER_IDS.get(name, name)
        )

    def launch(self, session: Session, turn: Turn, reader: CliReader) -> Launch:
        chosen, model = self._chosen, self.model
        if chosen and chosen.model:
            model = f"{self._provider_id(chosen)}/{chosen.model}"
        args = ["run", "--pure", "--format=json", "--auto", "--thinking", "--title=agentgauge"]
        servers = task_server(session, turn, "url", type="remote", oauth=False)
        switched_off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
        return Launch(
            [*args, "--print-logs", "--log-level=ERROR", *option("--model", model)],
            option("--session", reader.conversation),
            env={f"OPENCODE_DISABLE_{name}": "1" for name in switched_off},
            files={".config/opencode/opencode.json": json.dumps({"mcp": servers})} if servers else {},
        )
