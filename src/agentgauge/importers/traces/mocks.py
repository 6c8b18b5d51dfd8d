"""The http.yaml that answers as a trial's APIs did."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from agentgauge.model.http import Mock, charset_of
from agentgauge.model.recording import Recording
from agentgauge.model.redaction import REDACTED
from agentgauge.model.trace import Step, StepKind
from agentgauge.proxy.exchanges import mock_url
from agentgauge.replay.variation import embedded_json

Entry = dict[str, Any]

_HEADING = "# Replies as they were recorded. In this task, the hosts named here are never contacted.\n"
# A uuid, a long random id, or a time in seconds or milliseconds.
_MADE_UP = re.compile(
    r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|\b1\d{9}(?:\d{3}|\.\d+)?\b"
)
_NOT_KEPT_TEXT = "this reply was binary or not kept whole; write it in http.yaml"


def restore_replies(steps: Sequence[Step], recording: Recording) -> None:
    """The trace has only the start of a long reply, and the recording has all of it."""
    for call, result in _exchanges(steps):
        if result and hasattr(result, "truncated"):
            target, start = f"{call.input['method']} {call.input['url']}", result.content[:30_000]
            replies = (each.reply for each in recording.exchanges if each.target == target and each.reply)
            texts = (reply.body.decode(charset_of(reply.content_type), "replace") for reply in replies)
            if whole := next((text for text in texts if text.startswith(start)), None):
                result.content = whole
                delattr(result, "truncated")


def _exchanges(steps: Sequence[Step]) -> Iterator[tuple[Step, Step | None]]:
    results = {
        step.call_id: step for step in steps if step.proxy_action and step.kind is StepKind.TOOL_RESULT
    }
    for step in steps:
        if step.proxy_action in ("record", "mock") and step.kind is StepKind.TOOL_CALL:
            yield step, results.get(step.call_id)


def mocks_file(steps: Sequence[Step], start: int, others: Sequence[Mock]) -> str:
    """For a task that begins at the step `start`. `others` are the mocks of the task that the trial ran."""
    given = "\n".join(step.content for step in steps if step.kind is StepKind.PROMPT)
    by_url: dict[tuple[str, str], list[tuple[Any, Entry]]] = {}
    earlier = {step.call_id for step in steps[:start]}
    is_current: set[tuple[str, str]] = set()
    for call, result in _exchanges(steps):
        if call.proxy_action == "record" or (hasattr(result, "status") and not others):
            key = call.input["method"], _with_globs(mock_url(call.input["url"]), given)
            if call.call_id not in earlier and key not in is_current:  # it outdates earlier turns' replies
                is_current.add(key)
                by_url[key] = []
            by_url.setdefault(key, []).append((_steady(call.input["body"], given), _reply(result)))
        given += result.content if result else ""
    entries = [
        {"method": method, "url": url, **entry}
        for (method, url), exchanges in by_url.items()
        for entry in _told_apart(exchanges)
    ]
    entries += [mock.model_dump(mode="json", by_alias=True, exclude_unset=True) for mock in others]
    text = yaml.safe_dump(entries, allow_unicode=True, sort_keys=False, width=sys.maxsize)
    return _HEADING + text if entries else ""


def stubs_in(mocks: bytes) -> list[str]:
    """The requests for which a file from `mocks_file` has no reply."""
    entries = yaml.safe_load(mocks) if _NOT_KEPT_TEXT.encode() in mocks else []
    stubs = (entry for entry in entries if entry.get("text") == _NOT_KEPT_TEXT)
    return list(dict.fromkeys(f"{entry.get('method', '*')} {entry['url']}" for entry in stubs))


def _with_globs(text: str, given: str) -> str:
    """An id or a time that the agent was not given will be another one next time."""
    return _MADE_UP.sub(lambda found: found[0] if found[0] in given else "*", text)


def _steady(body: Any, given: str) -> Any:
    """What the same request will hold in another trial."""
    if not isinstance(body, dict):
        return _with_globs(mock_url(body), given) if isinstance(body, str) else body
    texts = {name: json.dumps(value) for name, value in body.items()}
    return {
        name: body[name]
        for name, text in texts.items()
        if _with_globs(text, given) == text and REDACTED[:-1] not in text
    }


def _reply(result: Step | None) -> Entry:
    if result is None or hasattr(result, "truncated") or not hasattr(result, "status"):
        return {"status": 501, "text": _NOT_KEPT_TEXT}
    data, headers = embedded_json(result.content), dict(getattr(result, "headers", {}))
    if data is not None and headers.get("content-type", "").startswith("application/json"):
        del headers["content-type"]
    content = {"text": result.content} if data is None else {"json": data}
    return {"status": result.status, **content, **({"headers": headers} if headers else {})}


def _told_apart(exchanges: Sequence[tuple[Any, Entry]]) -> Iterator[Entry]:
    """Of requests to one URL: by their bodies where those differ, and then by their order."""
    by_body: dict[str, list[Entry]] = {}
    for body, reply in exchanges:
        by_body.setdefault(json.dumps(body, sort_keys=True), []).append(reply)
    for body in sorted(by_body, key=len, reverse=True):  # a body that holds another goes first
        condition = {"body": json.loads(body)} if len(by_body) > 1 and body != "null" else {}
        *earlier, last = by_body[body]
        while earlier and earlier[-1] == last:
            earlier.pop()
        yield from ({**condition, "once": True, **reply} for reply in earlier)
        yield {**condition, **last}
