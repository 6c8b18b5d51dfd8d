"""An agent that is served as a tool of an MCP server."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, Any

from agentgauge.connectors.mcp_client.settings import McpServer
from agentgauge.connectors.programs import ProgramConnector
from agentgauge.connectors.traces.steps import kind_of, step_of
from agentgauge.llm.usage import usage_of
from agentgauge.model.base import Text
from agentgauge.model.connector import Play, Recorder, Session, Turn
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.settings import Agent
from agentgauge.model.text import clip
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.loose_json import at, map_texts, parse, storable, text_of
from agentgauge.support.output import nearest

if TYPE_CHECKING:
    from agentgauge.connectors.mcp_client.connection import McpConnection, McpResult

# By the argument's name, in lower case and without separators.
_PROMPT_NAMES = ("prompt", "message", "query", "question", "instruction", "instructions", "task", "input")
_CONTEXT = {
    **dict.fromkeys(("workspace", "cwd", "workdir", "workingdirectory", "workfolder"), "{workspace}"),
    "sessionid": "{session_id}",
    "taskid": "{task_id}",
}


class McpAgentParams(McpServer):
    tool: Text | None = None
    """The tool that is the agent. Not needed where the server has only one."""
    arguments: dict[str, Any] | None = None
    """The tool's arguments, with placeholders. By default they are worked out from their names."""


class McpAgent(ProgramConnector):
    Params = McpAgentParams
    sends_model = False
    _params: McpAgentParams

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        # Loaded now, so that the second it takes is not on the first trial's clock.
        from agentgauge.connectors.mcp_client.connection import McpConnection

        self._connection = partial(McpConnection, self._params, blame=Failure.AGENT_ERROR)

    @property
    def address(self) -> str:
        return self._params.url or ""

    @contextlib.asynccontextmanager
    async def connect(self, session: Session) -> AsyncIterator[Play]:
        tracer = _Tracer(session.recorder)
        async with self._connection(session, on_log=tracer.log) as server:
            yield partial(self._play, server, tracer)

    async def _play(self, server: "McpConnection", tracer: "_Tracer", turn: Turn) -> None:
        await server.start(turn)
        schemas = {tool.name: tool.input_schema for tool in server.tools}
        tool = self._choose(list(schemas))
        template = self._params.arguments
        if template is None:
            template = _arguments_for(tool, schemas[tool], turn)
        if missing := [name for name in schemas[tool].get("required", ()) if name not in template]:
            raise _misconfigured(
                Reason(
                    "the tool {tool} needs {missing}; set it under `arguments`",
                    tool=repr(tool),
                    missing=", ".join(missing),
                )
            )
        tracer.finish(await server.call(tool, map_texts(template, turn.fill), tracer.progress))

    def _choose(self, tools: list[str]) -> str:
        wanted = self._params.tool
        if wanted is None and len(tools) != 1:
            raise _misconfigured(
                Reason("set `tool` to the one that is the agent: {tools}", tools=", ".join(tools) or "none")
            )
        if wanted is not None and wanted not in tools:
            raise _misconfigured(
                Reason(
                    "the MCP server has no tool {wanted}; {advice}",
                    wanted=repr(wanted),
                    advice=nearest(wanted, tools),
                )
            )
        return wanted or tools[0]


def _misconfigured(message: str) -> TrialError:
    return TrialError(Failure.INFRA_ERROR, message, stops_run=True)


def _arguments_for(tool: str, schema: dict[str, Any], turn: Turn) -> dict[str, Any]:
    names = {name.lower().replace("_", "").replace("-", ""): name for name in schema.get("properties", ())}
    arguments: dict[str, Any] = {names[key]: value for key, value in _CONTEXT.items() if key in names}
    if "round" in names:
        as_text = at(schema["properties"][names["round"]], "type") == "string"
        arguments[names["round"]] = "{round}" if as_text else turn.round
    others = [name for name in schema.get("required") or names.values() if name not in arguments]
    prompts = [names[key] for key in _PROMPT_NAMES if key in names]
    if len(others) != 1 and not prompts:
        raise _misconfigured(
            Reason(
                'say under `arguments` which argument of the tool {tool} takes "{prompt}"', tool=repr(tool)
            )
        )
    return arguments | {(prompts or others)[0]: "{prompt}"}


class _Tracer:
    """MCP has no traces, so a server may send its steps as log messages or in its result."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._answered = self._has_steps = False
        self._fault: TrialError | None = None

    def log(self, data: Any) -> None:
        with contextlib.suppress(ValueError):
            data = parse(data) if isinstance(data, str) else storable(data)
            if kind_of(at(data, "kind")):
                self._has_steps = True
                self._emit(step_of(data))

    def progress(self, message: str) -> None:
        self._emit(Step(kind=StepKind.REASONING, content=message))

    def _emit(self, step: Step) -> None:
        self._answered |= step.kind is StepKind.OUTPUT
        try:
            self._recorder.emit(step)
        except TrialError as error:  # the SDK would swallow it
            self._fault = error

    def finish(self, reply: "McpResult") -> None:
        result = reply.structured
        if not isinstance(at(result, "steps"), list):
            with contextlib.suppress(ValueError):
                result = parse(reply.text)
        steps = at(result, "steps")
        # An answer may well be JSON with a key of that name.
        traced = isinstance(steps, list) and (
            any(kind_of(at(step, "kind")) for step in steps) or (not steps and "answer" in result)
        )
        if not (traced or self._has_steps):
            self._recorder.calls_unseen(Reason("the server reported no steps"))
        for step in steps if traced else ():
            self._emit(step_of(step))
        if traced and (usage := usage_of(result.get("usage"), model=result.get("model"))):
            self._recorder.charge(usage)
        if reply.is_error:
            raise TrialError(
                Failure.AGENT_ERROR, Reason("the agent's tool failed: {text}", text=clip(reply.text, 2000))
            )
        if traced and "answer" in result:
            self._emit(Step(kind=StepKind.OUTPUT, content=text_of(result["answer"])))
        elif not traced and not self._answered:
            self._emit(Step(kind=StepKind.OUTPUT, content=reply.text))
        self._answered = False
        if self._fault:
            raise self._fault
