"""How one turn of a recorded conversation ended: what the user was told, or the error in its place."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, StepKind
from agentgauge.recorded.content import CUT, answer_in, is_cut, steps_of
from agentgauge.recorded.requests import TracedRequest, ancestors
from agentgauge.recorded.spans import Span
from agentgauge.support.loose_json import text_of

_AMBIGUOUS = Reason("it does not show which reply was the answer; record the output of the outermost span")
# How the SDKs word a provider's own faults. A timeout or a bad request may be the agent's doing.
_OUTAGE = re.compile(
    r"(?i)\b(code|status|http)\W{1,4}(429|5\d\d)\b|rate.?limit|overloaded|internal.?server"
    r"|service.?unavailable|resource.?exhausted|connection.?error"
)


class Ending(NamedTuple):
    answer: str = ""
    step: Step | None = None  # of the model's reply, where that is the answer
    error: str | None = None
    doubt: str | None = None  # why the user may have been told something else
    outage: str | None = None  # the provider's fault that left the turn without an answer


def ending(spans: Sequence[Span], by_id: Mapping[str, Span], requests: Sequence[TracedRequest]) -> Ending:
    """The answer is what the outermost span returned, else the model's last text."""
    own = [request for request in requests if not request.by_subagent] or requests
    last = max(own, key=lambda request: request.span.end, default=None)
    around = list(ancestors(last.span, by_id))[::-1] if last else spans
    around = [span for span in around if span.kind == "other"][: None if last else 1]
    outer = [span for span in spans[:1] if span.kind == "trace"] + around
    top = next((span for span in outer if span.output is not None), None)
    returned = top and answer_in(top.output)
    outage = last.span.error if last and _OUTAGE.search(last.span.error or "") else None
    # Whatever the model or an inner span had said, it did not reach the user.
    if around and around[0].error and not (returned and top in (outer[0], around[0])):
        return Ending(error=around[0].error, outage=outage)
    spoken = _spoken(last) if last else None
    answer = returned or (spoken.content if spoken else "")
    if not answer and top and not (last and last.reply):
        answer = text_of(top.output)
    if not answer:
        return Ending(error=spans[0].error or (last.span.error if last else None), outage=outage)
    step = spoken if spoken and spoken.content.strip() == answer.strip() else None
    if last and not top and is_cut(last.span):
        return Ending(answer, step, doubt=CUT)
    is_remark = last and not returned and _remarks_on_a_reply(last, answer, own)
    return Ending(answer, step, doubt=_AMBIGUOUS if is_remark else None)


def _spoken(request: TracedRequest) -> Step | None:
    """The text of its reply, unless that goes on to call a tool."""
    reply = request.reply or []
    if any(step.kind is StepKind.TOOL_CALL and not hasattr(step, "hosted") for step in reply):
        return None
    return next((step for step in reversed(reply) if step.kind is StepKind.OUTPUT), None)


def _remarks_on_a_reply(last: TracedRequest, text: str, requests: Sequence[TracedRequest]) -> bool:
    """Whether it was asked about a longer reply, as for a guardrail's verdict or a title."""
    longer = [step.content for step in map(_spoken, requests) if step and len(step.content) > len(text)]
    given = (step for message in last.messages if longer for step in steps_of(message, "user"))
    return any(
        reply.strip() in step.content for step in given if step.kind is StepKind.PROMPT for reply in longer
    )
