"""Actions that a model writes as text, for agents that use no tool calls: code blocks, tags, ReAct."""

import re
from typing import NamedTuple

from agentgauge.llm.dialects.base import call_step, parse_arguments
from agentgauge.model.trace import Step, StepKind

_LONGEST_REPLY = 200_000
_CODE = re.compile(
    r"```(?P<language>\w*bash\w*|sh|shell|py|python|tool_code)[ \t]*\n(?P<fenced>.*?)(?:```|\Z)"
    r"|<code>(?P<tagged>.*?)(?:</code>|\Z)",  # a stop sequence may have cut the closing mark
    re.DOTALL,
)
_REACT = re.compile(r"^Action: *(?P<tool>.{1,100})\n+Action Input:(?P<input>[\s\S]*)", re.MULTILINE)
# Open models write these where their server has no parser for them, whether or not tools are offered.
_TAGGED = re.compile(
    r"<tool_call>.*?(?:</tool_call>|\Z)|<(?:function=|invoke name=).*?(?:</function>|</invoke>|\Z)", re.DOTALL
)
_FUNCTION = re.compile(
    r'<(?:function=|invoke name=)"?([^<>"]{1,100})"?>(.*?)(?=</function>|</invoke>|\Z)', re.DOTALL
)
_PARAMETER = re.compile(
    r'<parameter(?:=| name=)"?([^<>"]{1,100})[^<>]{0,100}>(.*?)(?:</parameter>|\Z)', re.DOTALL
)
_OBSERVATION = "Observation:"


class WrittenAction(NamedTuple):
    """It counts as a call only once the agent answers it, since a reply may merely show code."""

    text: str
    calls: list[Step]
    is_tagged: bool = False

    @classmethod
    def of(cls, reply: list[Step]) -> "WrittenAction | None":
        last = reply[-1] if reply else None
        if last is None or last.kind is not StepKind.OUTPUT or len(last.content) > _LONGEST_REPLY:
            return None
        text = last.content.partition(f"\n{_OBSERVATION}")[0].strip()
        if tagged := _tagged_calls(text):
            return cls(text, tagged, is_tagged=True)
        if found := _REACT.search(text):
            return cls(text, [call_step(None, found["tool"].strip(), found["input"].strip(), written=True)])
        calls = list(map(_code_call, _CODE.finditer(text)))
        return cls(text, calls) if calls else None

    def result_in(self, ending: list[Step]) -> str | None:
        """What the agent says came of it, in the last steps of a request."""
        for place, step in reversed(list(enumerate(ending))):
            _, found, rest = step.content.rpartition(self.text)
            if found and rest.strip().startswith(_OBSERVATION):
                return rest.strip().removeprefix(_OBSERVATION).strip()
            is_resent = (found and step.kind is StepKind.OUTPUT) or self._is_rewritten_as(step)
            if is_resent and ending[-1].kind in (StepKind.PROMPT, StepKind.TOOL_RESULT):
                return "\n".join(later.content for later in ending[place + 1 :])
        return None

    def _is_rewritten_as(self, step: Step) -> bool:
        """An agent may send tagged calls back in its own layout, or as calls of the API."""
        if not self.is_tagged:
            return False
        calls = _tagged_calls(step.content) if step.kind is StepKind.OUTPUT else [step]
        tools = {call.tool for call in calls if call.kind is StepKind.TOOL_CALL}
        return bool(tools) and any(call.tool is None or call.tool in tools for call in self.calls)


def _tagged_calls(text: str) -> list[Step]:
    calls = []
    for tagged in _TAGGED.findall(text):
        body = tagged.removeprefix("<tool_call>").removesuffix("</tool_call>").strip()
        call = parse_arguments(body) or {}
        if isinstance(call.get("name"), str):
            arguments = call.get("arguments", call.get("parameters"))
            rest = {key: value for key, value in call.items() if key != "name"}
            calls.append(
                call_step(None, call["name"], rest if arguments is None else arguments, written=True)
            )
        elif functions := _FUNCTION.findall(body):
            for tool, inner in functions:
                arguments = {name: value.strip() for name, value in _PARAMETER.findall(inner)}
                calls.append(call_step(None, tool, arguments or inner.strip() or None, written=True))
        else:
            calls.append(
                call_step(None, None, body, written=True, unreadable="the call is in an unknown form")
            )
    return calls


def _code_call(block: re.Match[str]) -> Step:
    code = (block["fenced"] or block["tagged"] or "").strip()
    if "sh" in (block["language"] or ""):
        return call_step(None, "bash", {"command": code}, written=True)
    return call_step(None, "python", {"code": code}, written=True)
