"""Makes a record safe to store: no keys in it, and an honest note of what it lacks."""

from typing import Any, TypeVar

from pydantic import BaseModel

from agentgauge.model.reason import Reason, map_quoted
from agentgauge.model.recording import Recording
from agentgauge.model.redaction import Redactor
from agentgauge.model.trial import TrialRecord
from agentgauge.sandbox.workspace.rebuilding import missing_content
from agentgauge.support.output import encodable
from agentgauge.support.pacing import offload

M = TypeVar("M", bound=BaseModel)

# agentgauge's own words, which a secret that happens to be spelled alike must not break.
_OURS = frozenset({"kind", "task", "verdict", "failure", "fault", "digest"})


async def redact(record: TrialRecord, redactor: Redactor) -> TrialRecord:
    return await offload(lambda: _redact(record, redactor), record.size, record.items)


def _redact(record: TrialRecord, redactor: Redactor) -> TrialRecord:
    remains, redactor, record.secrets = record.remains, redactor.extended(record.secrets), set()
    if missing := missing_content(remains.changes, record.contents):
        remains.add_gap(Reason("{missing} was too large or not of a kind to keep", missing=missing[0]))
    contents = {digest: redactor.content(content) for digest, content in record.contents.items()}
    if contents != record.contents or any(redactor.text(answer) != answer for answer in remains.answers):
        remains.add_gap(Reason("a key was removed from a changed file or an answer"))
    steps = [_clean(step, redactor) for step in record.steps]
    for recording in filter(None, (record.recording, record.start_up)):
        _redact_recording(recording, redactor, trace_had_key=steps != record.steps)
    if steps != record.steps:
        remains.add_gap(Reason("a key was removed from the trace"))
    if any(encodable(change.path) != change.path for change in remains.changes):
        remains.add_gap(Reason("a file's name is not UTF-8"))
    record.contents, record.steps = contents, steps
    record.remains = _clean(remains, redactor)
    if record.remains.state_changes != remains.state_changes:
        record.remains.add_gap(Reason("a key was removed from the final state"))
    record.trial = _clean(record.trial, redactor)
    return record


def _redact_recording(recording: Recording, redactor: Redactor, *, trace_had_key: bool) -> None:
    """A stream may split a key, so where a key was about, replies are read and not searched."""
    parts = list(map(redactor.json, recording.parts))
    key_was_about, recording.parts = trace_had_key or parts != recording.parts, parts
    recording.values = {name: redactor.text(value) for name, value in recording.values.items()}
    for exchange in recording.exchanges:
        exchange.target = redactor.text(exchange.target)
        exchange.address = exchange.address and redactor.text(exchange.address)
        if reply := exchange.reply:
            exchange.reply = reply = reply._replace(headers=redactor.data(reply.headers))
            body = redactor.content(reply.body)
            if exchange.asker == "tool":  # a replayed key is only sent back, and is not compared then
                exchange.reply = reply._replace(body=body)
                continue
            if key_was_about:
                from agentgauge.replay.replies import rewritten

                body = rewritten(body, redactor.text, frozenset())
            if body != reply.body:
                exchange.reply, exchange.replayable = reply._replace(body=body), False


def _clean(model: M, redactor: Redactor) -> M:
    try:
        if not redactor.finds_in_json(model.model_dump_json()):
            return model
    except ValueError:
        pass  # a lone surrogate, which is replaced below

    def visit(value: Any) -> Any:
        if isinstance(value, BaseModel):
            fields = {key: visit(item) for key, item in vars(value).items() if key not in _OURS}
            copy = value.model_copy(update=fields)
            copy.__pydantic_extra__ = visit(value.model_extra)
            return copy
        if isinstance(value, dict):
            return {visit(key): visit(item) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item) for item in value]
        return map_quoted(redactor.text(value), encodable) if isinstance(value, str) else value

    cleaned: M = visit(model)
    return cleaned
