"""A recorded conversation, and how one is read from chat messages or ATIF."""

from dataclasses import dataclass, field
from typing import Any

from agentgauge.connectors.traces import atif, messages
from agentgauge.connectors.traces.steps import step_of
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind, Usage
from agentgauge.recorded.content import reply_steps
from agentgauge.recorded.spans import first
from agentgauge.support.loose_json import at, objects, text_of

_MESSAGE_LISTS = ("messages", "traj", "trajectory", "conversation")
_REPLIES = ("response", "completion", "output")
_NOT_THE_CONVERSATION = ("metadata", "info", "tags", "functions", "tool_choice", "parallel_tool_calls")


@dataclass
class Transcript:
    steps: list[Step]
    answers: list[str] = field(default_factory=list)  # one for each round
    usages: list[Usage] = field(default_factory=list)  # beside those of the steps
    tags: tuple[str, ...] = ()
    has_trace: bool = True  # False where only the answer was kept
    gap: str = ""  # why it may lack a call
    fault: TrialError | None = None  # why it has no answer
    started_at: float | None = None
    seconds: float = 0.0
    definitions: dict[str, dict[str, Any]] = field(default_factory=dict)  # of its tools, where it has them


def incomplete(gap: str) -> TrialError:
    return TrialError(Failure.TASK_ERROR, Reason("the trace is incomplete: {gap}", gap=gap))


def is_user_prompt(step: Step) -> bool:
    """Whether it opens a round, unlike instructions, retrieved text and the turns before the trace began."""
    return step.kind is StepKind.PROMPT and "source" not in (step.model_extra or ())


def is_conversation(value: Any) -> bool:
    if isinstance(value, dict):
        listed = first(value, *_MESSAGE_LISTS)
        return atif.is_trajectory(value) or ("kind" not in value and isinstance(listed, list))
    return isinstance(value, list)


def read_conversation(value: Any) -> Transcript:
    """Of a value that `is_conversation`."""
    if atif.is_trajectory(value):
        steps, usage = atif.read(value)
    else:
        steps, usage = _from_messages({"messages": value} if isinstance(value, list) else value)
    conversation = Transcript(steps, _number_rounds(steps), [usage])
    if isinstance(value, dict):
        tools = [
            tool.get("function", tool)
            for key in ("tools", "agent.tool_definitions")
            for tool in objects(value, key)
        ]
        conversation.definitions = {
            text_of(tool.get("name")): tool for tool in tools if isinstance(tool, dict)
        }
        conversation.tags = tuple(map(text_of, tags)) if isinstance(tags := value.get("tags"), list) else ()
    if times := [step.time for step in steps if step.time]:
        conversation.started_at, conversation.seconds = min(times), max(times) - min(times)
    asked = next((number for number, step in enumerate(steps) if is_user_prompt(step)), 0)
    if all(step.kind is StepKind.PROMPT for step in steps[asked:]):
        conversation.fault = incomplete(Reason("it holds no reply of the agent"))
    return conversation


def continued(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Two records of one session as one. The later may repeat the earlier's messages, or only add its own."""
    old, new = (_with_usage(record) for record in (earlier, later))
    said, repeated = ([(at(each, "role"), at(each, "content")) for each in side] for side in (old, new))
    shared = (
        len(said)
        if repeated[: len(said)] == said
        else int(at(new[0], "role") == "system" and new[0] == old[0])
    )
    return {key: value for key, value in later.items() if key != "usage"} | {"messages": old + new[shared:]}


def _with_usage(record: dict[str, Any]) -> list[Any]:
    """Its messages, with its reply and its usage among them."""
    items = list(record["messages"])
    if at(items[-1], "role") != "assistant" and (reply := first(record, *_REPLIES)):
        reply = at(next(iter(objects(reply, "choices")), None), "message") or reply
        items.append(reply if isinstance(reply, dict) else {"role": "assistant", "content": reply})
    usage = record.get("usage") or at(record, "response.usage")
    if usage and isinstance(items[-1], dict):
        items[-1] = {"usage": usage, "model": record.get("model")} | items[-1]
    return items


def _from_messages(record: dict[str, Any]) -> tuple[list[Step], Usage]:
    unread = (*_MESSAGE_LISTS, *_REPLIES, *_NOT_THE_CONVERSATION)
    others = {key: value for key, value in record.items() if key not in unread}
    items, usage = messages.unwrap(others | {"messages": first(record, *_MESSAGE_LISTS)}) or ([], Usage())
    reader, steps = messages.MessageReader(), list[Step]()
    for item in items:
        read = reader.steps(item)
        steps += [step_of(item)] if read is None else read
    # A log of requests has the last reply beside them.
    is_open = not steps or steps[-1].kind in (StepKind.PROMPT, StepKind.TOOL_RESULT)
    if is_open and (reply := first(record, *_REPLIES)):
        steps += reply_steps(reply)
    return steps, Usage() if any(step.usage for step in steps) else usage


def _number_rounds(steps: list[Step]) -> list[str]:
    """Give each step its round, and return the answers. A user's last word, if unanswered, opens no round."""
    last_act = max((n for n, step in enumerate(steps) if step.kind is not StepKind.PROMPT), default=0)
    answers, has_prompt, is_answered = [""], False, False
    said: list[str] = []  # in a row, as in several chat bubbles
    for number, step in enumerate(steps):
        if step.kind not in (StepKind.OUTPUT, StepKind.REASONING):
            said = []
        if is_user_prompt(step):
            if has_prompt and is_answered and number < last_act:
                answers.append("")
            elif not has_prompt:
                answers[-1] = ""  # a greeting answers nothing
            has_prompt, is_answered = True, False
        elif step.kind is not StepKind.PROMPT:
            is_answered = True
            if step.kind is StepKind.OUTPUT:
                said.append(step.content)
                answers[-1] = "\n\n".join(said)
        step.round = len(answers)
    return answers
