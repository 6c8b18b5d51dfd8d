"""OpenAI's Codex CLI."""

import json
import re

from agentgauge.connectors.presets.preset import Launch, Preset, option
from agentgauge.connectors.presets.reader import CliReader, Event, endpoint_fault
from agentgauge.llm.usage import usage_of
from agentgauge.model.connector import Session, Turn
from agentgauge.model.trace import StepKind
from agentgauge.support.loose_json import at, objects, text_of

_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_SPEECH = {"agent_message": StepKind.OUTPUT, "reasoning": StepKind.REASONING}
_OUTCOME_FIELDS = ("id", "type", "status", "aggregated_output", "exit_code", "result", "error")
# Only over HTTP: where a proxy refuses WebSockets, Codex falls back to it.
_REFUSED = re.compile(r"status (40[13])\b.*url: http")


class CodexReader(CliReader):
    def take(self, event: Event) -> None:
        kind = event.get("type")
        if kind == "thread.started":
            self.conversation = text_of(event.get("thread_id"))
        elif kind in ("item.started", "item.completed") and isinstance(event.get("item"), dict):
            self._item(event["item"], ended=kind == "item.completed")
        elif kind == "turn.completed":
            self.done = True
            self.total(usage_of(event.get("usage")))
        elif kind == "turn.failed":
            self.fault = endpoint_fault(text_of(at(event, "error.message")))
        elif kind == "error":
            refused = _REFUSED.search(message := text_of(event.get("message")))
            self.retrying(message, int(refused[1]) if refused else None)

    def _item(self, item: Event, *, ended: bool) -> None:
        kind, item_id = text_of(item.get("type")), item.get("id")
        if kind in _SPEECH:
            if ended:
                self.say(item.get("text"), _SPEECH[kind])
        elif kind == "todo_list":
            self.say("\n".join(text_of(t.get("text")) for t in objects(item, "items")), StepKind.REASONING)
        elif kind != "error":  # a warning, in fact
            # The query of a search is known only at its end.
            if not self.is_open(item_id) and (ended or kind != "web_search"):
                arguments = {key: value for key, value in item.items() if key not in _OUTCOME_FIELDS}
                self.call(item_id, item.get("tool") or kind, item.get("arguments") or arguments)
            if ended:
                output = item.get("aggregated_output") or at(item, "result.content") or item.get("error")
                self.result(item_id, output, item.get("status") in ("failed", "declined"))


class Codex(Preset):
    program = "codex"
    package = ("npm", "@openai/codex")
    reader = CodexReader
    maker, key_variables, address_variable = "openai", _KEYS, "OPENAI_BASE_URL"

    def launch(self, session: Session, turn: Turn, reader: CliReader) -> Launch:
        settings, box = ["approval_policy=never", "analytics.enabled=false"], session.box
        if box.confined:  # inside ours, its own sandbox fails silently
            settings.append("sandbox_mode=danger-full-access")
        else:  # by default, it would refuse a commit and the network
            writable = json.dumps([str(box.root), f"{box.workspace}/.git"], ensure_ascii=False)
            own = f"sandbox_workspace_write={{writable_roots={writable},network_access=true}}"
            settings += ["sandbox_mode=workspace-write", own]
        if base_url := self.passed.get("OPENAI_BASE_URL"):
            provider = f'name="gateway",base_url={json.dumps(base_url)},env_key="CODEX_API_KEY"'
            settings += ["model_provider=gateway", f"model_providers.gateway={{{provider}}}"]
        if session.tools:
            server = 'url="{tools_url}",required=true,default_tools_approval_mode="approve"'
            settings.append(f"mcp_servers.task={{{server}}}")
        args = ["exec", "--json", "--skip-git-repo-check", *option("--model", self.model)]
        args += [word for setting in settings for word in ("-c", setting)]
        return Launch(args, [*option("resume", reader.conversation), "-"])
