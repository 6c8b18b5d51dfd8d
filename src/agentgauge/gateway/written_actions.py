"""Actions that a model writes as text, for agents that use no tool calls: code blocks, and ReAct's form."""

import re
from typing import NamedTuple

from agentgauge.llm.dialects.base import call_step
from agentgauge.model.trace import Step, StepKind

_LONGEST_REPLY = 200_000
_CODE = re.compile(
    r"```(?P<language>\w*bash\w*|sh|shell|py|python|tool_code)[ \t]*\n(?P<fenced>.*?)(?:```|\Z)"
    r"|<code>(?P<tagged>.*?)(?:</code>|\Z)",  # a stop sequence may have cut the closing mark
    re.DOTALL,
)
_REACT = re.compile(r"^Action: *(?P<tool>.{1,100})\n+Action Input:(?P<input>[\s\S]*)", re.MULTILINE)
_OBSERVATION = "Observation:"


class WrittenAction(NamedTuple):
    """It counts as a call only once the agent answers it, since a reply may merely show code."""

    text: str
    calls: list[Step]

    @classmethod
    def of(cls, reply: list[Step]) -> "WrittenAction | None":
        last = reply[-1] if reply else None
        if last is None or last.kind is not StepKind.OUTPUT or len(last.content) > _LONGEST_REPLY:
            return None
        text = last.content.partition(f"\n{_OBSERVATION}")[0].strip()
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
            if found and step.kind is StepKind.OUTPUT and ending[-1].kind is StepKind.PROMPT:
                return "\n".join(later.content for later in ending[place + 1 :])
        return None


def _code_call(block: re.Match[str]) -> Step:
    code = (block["fenced"] or block["tagged"] or "").strip()
    if "sh" in (block["language"] or ""):
        return call_step(None, "bash", {"command": code}, written=True)
    return call_step(None, "python", {"code": code}, written=True)
