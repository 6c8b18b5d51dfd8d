"""mini-swe-agent, which has no event stream and no sessions, but saves its trajectory after every step."""

import json
import re

import yaml

from agentgauge.connectors.presets.preset import HOME, Launch, Preset
from agentgauge.connectors.presets.reader import CliReader, Event, endpoint_fault
from agentgauge.connectors.programs import stopped_at_cap
from agentgauge.connectors.traces.trace_file import MAX_DOCUMENT_BYTES
from agentgauge.llm.providers import DEFAULT_MODELS
from agentgauge.llm.usage import usage_of
from agentgauge.model.connector import Session, Turn
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import StepKind
from agentgauge.support.loose_json import at, number, objects, parse, text_of
from agentgauge.support.pacing import in_thread
from agentgauge.support.untrusted_files import read_inside, stat_inside

_LIMITS = ("LimitsExceeded", "TimeExceeded", "ContextWindowExceededError")
_STATUSES = {"AuthenticationError": 401, "PermissionDeniedError": 403, "NotFoundError": 404}
# LiteLLM's names for the providers whose address it takes to be the international one, which has other keys.
_ELSEWHERE_IN_LITELLM = {"zhipu": "zai", "moonshot": "moonshot", "dashscope": "dashscope"}
_ENV = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "MSWEA_SILENT_STARTUP": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


def _tools_note(session: Session) -> str:
    """It has no MCP client, and so calls a task's tools from its shell."""
    if session.tools is None:
        return ""
    listing = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in session.tools.definitions)
    usage = """Call one with: curl -s "$AGENTGAUGE_TOOLS_URL/NAME" -d 'ARGUMENTS AS JSON'"""
    return f"<tools>\n{listing}\n</tools>\n{usage}\n\n"


class MiniReader(CliReader):
    retry_line = re.compile(r"^Retrying \S+ in \S+ seconds as it raised (?P<cause>.*)")

    def __init__(self, session: Session, earlier: CliReader | None) -> None:
        super().__init__(session, earlier)
        self.prompt = ""
        self.history: list[tuple[str, str]] = []
        if isinstance(earlier, MiniReader):
            self.history = [*earlier.history, (earlier.prompt, earlier.answer)]
        self.trajectory = f"{HOME}/trajectory-{len(self.history) + 1}.json"
        self._size = 0
        self._taken = 0

    def feed(self, chunk: bytes) -> None:
        self.stray.feed(chunk)

    async def poll(self) -> None:
        root = self.session.box.root
        try:
            if (size := stat_inside(root, self.trajectory).st_size) == self._size:
                return
            saved = await in_thread(
                lambda: parse(read_inside(root, self.trajectory, MAX_DOCUMENT_BYTES).decode())
            )
        except (FileNotFoundError, ValueError):  # not there yet, or half written
            return
        except OSError as error:
            raise TrialError(
                Failure.AGENT_ERROR, Reason("the trajectory cannot be read: {error}", error=error)
            ) from None
        self._size, self.has_events = size, True
        for message in objects(saved, "messages")[self._taken :]:
            self._taken += 1
            self.take(message)

    def take(self, event: Event) -> None:
        if usage := usage_of(at(event, "extra.response.usage")):
            self.spend(usage.model_copy(update={"cost_usd": number(event, "extra.cost") or None}))
        role = event.get("role")
        if role == "assistant":
            self.say(event.get("reasoning_content"), StepKind.REASONING)
            self.say(event.get("content"))
            for action in objects(event, "extra.actions"):
                self.call(action.get("tool_call_id"), "bash", {"command": action.get("command")})
        elif role == "exit":
            self._finish(text_of(at(event, "extra.exit_status")), text_of(event.get("content")))
        elif at(event, "extra.returncode") is not None:
            self.result(
                event.get("tool_call_id"), at(event, "extra.raw_output"), at(event, "extra.returncode")
            )
        elif at(event, "extra.response"):  # a reply that it could not use
            self.say(at(next(iter(objects(event, "extra.response.choices")), None), "message.content"))
            self.result(None, event.get("content"), True)

    def _finish(self, status: str, text: str) -> None:
        self.done = True
        if status == "Submitted":
            self.say(text)
        elif status in _LIMITS:
            self.fault = stopped_at_cap(text)
        elif text.startswith("litellm."):
            self.fault = endpoint_fault(text.partition(" You can permanently")[0], _STATUSES.get(status))
        else:
            self.fault = TrialError(
                Failure.AGENT_ERROR, Reason("the agent gave up: {text}", text=text[:2000] or status)
            )


class MiniSweAgent(Preset):
    program = "mini"
    package = ("pip", "mini-swe-agent")
    reader = MiniReader

    def credentials(self) -> dict[str, str]:
        chosen = self.chosen
        prefix = self._litellm_provider.upper()
        self.require_key(*chosen.provider.key_variables)
        if not self.model:
            raise UsageError(f"agent {self.agent.name!r} needs a model: give --model")
        variables = {f"{prefix}_API_KEY": chosen.endpoint.key} if chosen.endpoint.key else {}
        if chosen.endpoint.custom_url or (variables and chosen.provider.name in _ELSEWHERE_IN_LITELLM):
            variables[f"{prefix}_API_BASE"] = chosen.endpoint.base_url
        return variables

    @property
    def _litellm_provider(self) -> str:
        name = self.chosen.provider.name
        return _ELSEWHERE_IN_LITELLM.get(name, name)

    @property
    def model(self) -> str | None:
        return self.agent.model or DEFAULT_MODELS.get(self.chosen.provider.name)

    def launch(self, session: Session, turn: Turn, reader: CliReader) -> Launch:
        assert isinstance(reader, MiniReader)
        reader.prompt, chosen = turn.prompt, self.chosen
        model = chosen.model or self.model
        # Without a known provider's key, the name is left for LiteLLM to make sense of.
        if chosen.endpoint.key or not chosen.provider.key_variables:
            model = f"{self._litellm_provider}/{model}"
        earlier = "".join(
            f"<earlier_request>\n{prompt}\n</earlier_request>\n<your_reply>\n{answer}\n</your_reply>\n\n"
            for prompt, answer in reader.history
        )
        # A path that holds "=" would be taken for a setting, and the trial's folder may.
        task = f"../{HOME}/task.yaml" if "=" in str(session.box.root) else f"{{sandbox}}/{HOME}/task.yaml"
        args = ["--yolo", "--agent-class=default", f"--model={model}", "-c", "mini.yaml", "-c", task]
        return Launch(
            [*args, f"--output={{sandbox}}/{reader.trajectory}"],
            env=_ENV,
            files={
                "task.yaml": yaml.safe_dump({"run": {"task": _tools_note(session) + earlier + turn.prompt}})
            },
            sends_prompt=False,
        )
