"""What the agent's model was given: its prompts as they were sent, and the results of its tools."""

from collections.abc import Iterator

from agentgauge.llm.dialects import dialect_at
from agentgauge.llm.dialects.base import Message
from agentgauge.llm.reply_reader import recorded_steps
from agentgauge.model.evidence import Evidence
from agentgauge.model.reason import Reason
from agentgauge.model.recording import Recording
from agentgauge.model.trace import Step, StepKind
from agentgauge.support.loose_json import at, objects, text_of

_GIVEN = (StepKind.PROMPT, StepKind.TOOL_RESULT)
_SPOKEN = (StepKind.OUTPUT, StepKind.REASONING)
_SHORTEST_ECHO = 20  # a shorter reply may stand in a retrieved text by chance
_RECENT_REPLIES = 20


def given_steps(evidence: Evidence) -> list[Step]:
    """Each text once. The model's own earlier words are taken out, since they would support themselves."""
    recording = _recording(evidence)
    found: dict[str, Step] = {}
    own: list[str] = []
    for step in _sent_and_said(recording) if recording else evidence.steps:
        text = step.content.strip()
        if step.kind in _SPOKEN or getattr(step, "role", None) == "assistant":
            own = [*own[-_RECENT_REPLIES:], text] if len(text) >= _SHORTEST_ECHO else own
        # A tool may pass on only part of a reply.
        elif step.kind in _GIVEN and text and not step.proxy_action:
            for reply in own:
                text = text.replace(reply, "[the model's own earlier reply]")
            found.setdefault(text, step.model_copy(update={"content": text}))
    return list(found.values())


def context_gap(evidence: Evidence) -> str | None:
    """Why the model may have been given more than `given_steps` has."""
    remains, steps = evidence.remains, evidence.steps
    if _recording(evidence):
        return remains.unseen_calls or None
    if not remains.has_trace and any(getattr(step, "source", None) == "context" for step in steps):
        return None  # a data set with a column of retrieved texts
    cut = next((number for number in remains.cut_steps if steps[number - 1].kind in _GIVEN), None)
    return evidence.trace_gap() or (
        Reason("step {n} of the trace was too long to keep whole", n=cut) if cut else None
    )


def _recording(evidence: Evidence) -> Recording | None:
    recording: Recording | None = getattr(evidence.tape, "recording", None)
    return recording if recording and any(each.asker == "agent" for each in recording.exchanges) else None


def _sent_and_said(recording: Recording) -> Iterator[Step]:
    """What was new in each request, and then its reply."""
    seen: set[bytes] = set()
    for exchange in recording.exchanges:
        dialect = dialect_at(exchange.path)
        if exchange.asker != "agent" or dialect is None:
            continue
        request = recording.request(exchange)
        fresh = [part for part in request.messages if part not in seen]
        seen.update(fresh)
        for message in dialect.messages(request._replace(messages=fresh).joined()):
            yield from (step for step in dialect.steps(message) if step.kind in _GIVEN)
            yield from (Step(kind=StepKind.PROMPT, content=text) for text in _documents(message))
        yield from recorded_steps(exchange.reply, dialect)


def _documents(message: Message) -> Iterator[str]:
    """The text of attached documents, which a message's steps only name."""
    for block in objects(message, "content"):
        if block.get("type") == "document" and at(block, "source.type") in ("text", "content"):
            text = at(block, "source.data") or at(block, "source.content")
            yield f"{text_of(block.get('title'))}\n{text_of(text)}"
        yield from _documents(block)
