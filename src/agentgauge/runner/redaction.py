"""Makes a record safe to store: no keys in it, and an honest note of what it lacks."""

from typing import Any, TypeVar

from pydantic import BaseModel

from agentgauge.model.redaction import Redactor
from agentgauge.model.trial import TrialRecord
from agentgauge.sandbox.workspace.rebuilding import missing_content
from agentgauge.support.pacing import in_thread

M = TypeVar("M", bound=BaseModel)

# agentgauge's own words, which a secret that happens to be spelled alike must not break.
_OURS = frozenset({"kind", "task", "verdict", "failure", "fault", "digest"})
_INLINE_ITEMS = 50
_INLINE_BYTES = 256 << 10


def is_large(record: TrialRecord) -> bool:
    """Too much to work through on the event loop."""
    if len(record.steps) + len(record.remains.changes) > _INLINE_ITEMS:
        return True
    text = sum(len(step.content) for step in record.steps) + sum(map(len, record.remains.answers))
    return text + sum(map(len, record.contents.values())) > _INLINE_BYTES


async def redact(record: TrialRecord, redactor: Redactor) -> TrialRecord:
    return (
        await in_thread(lambda: _redact(record, redactor)) if is_large(record) else _redact(record, redactor)
    )


def _redact(record: TrialRecord, redactor: Redactor) -> TrialRecord:
    remains = record.remains
    if missing := missing_content(remains.changes, record.contents):
        remains.gaps.append(f"{missing[0]} was too large or not of a kind to keep")
    if redactor.has_secrets:
        contents = {digest: redactor.content(content) for digest, content in record.contents.items()}
        if contents != record.contents or any(redactor.text(answer) != answer for answer in remains.answers):
            remains.gaps.append("a key was removed from a changed file or an answer")
        record.contents = contents
        steps = [_clean(step, redactor) for step in record.steps]
        if record.trial.dimensions.security.hits and steps != record.steps:
            remains.gaps.append("a key was removed from a trace that broke a security rule")
        record.steps = steps
    if not all(change.path.isascii() or _valid(change.path) == change.path for change in remains.changes):
        remains.gaps.append("a file's name is not UTF-8")
    record.remains = _clean(remains, redactor)
    record.trial = _clean(record.trial, redactor)
    return record


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _clean(model: M, redactor: Redactor) -> M:
    try:
        if not redactor.finds_in_json(model.model_dump_json()):
            return model
    except ValueError:
        pass  # a lone surrogate, which is spelled out below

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
        return _valid(redactor.text(value)) if isinstance(value, str) else value

    cleaned: M = visit(model)
    return cleaned
