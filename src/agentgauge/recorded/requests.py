"""Finds the model requests among a trace's spans, each of them once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentgauge.llm.usage import usage_of
from agentgauge.model.trace import Step, Usage
from agentgauge.recorded.content import reply_steps, request_messages
from agentgauge.recorded.spans import Span, decoded

_COMPARED = 8  # earlier requests, among which one that another library also recorded is looked for


@dataclass(slots=True)
class TracedRequest:
    span: Span
    messages: list[Any]
    reply: list[Step] | None  # None where it was not recorded
    usage: Usage | None
    by_subagent: bool

    def fill_from(self, other: "TracedRequest") -> None:
        """Take what only another span of the same request has."""
        if not self.messages or self.reply is None:
            self.span.setting = other.span.setting
        self.messages = self.messages or other.messages
        self.reply = other.reply if self.reply is None else self.reply
        self.usage = self.usage or other.usage
        self.by_subagent |= other.by_subagent

    def is_same_as(self, other: "TracedRequest") -> bool:
        """Two libraries may trace one request without one span being the other's parent."""
        one, two = self.span, other.span
        is_within = (one.start - two.start) * (one.end - two.end) <= 0 and one.start < one.end
        if one.name == two.name or not is_within:
            return False
        if self.reply and other.reply:
            return _said(self.reply) == _said(other.reply)
        return bool(self.usage and other.usage and self.usage.tokens == other.usage.tokens)


def _said(reply: list[Step]) -> list[tuple[object, ...]]:
    return [
        (step.content, step.call_id, step.tool, step.input) for step in reply if step.content or step.tool
    ]


def ancestors(span: Span, by_id: Mapping[str, Span]) -> Iterator[Span]:
    for _ in by_id:  # which ends a cycle of parents
        if (parent := by_id.get(span.parent or "")) is None:
            return
        yield (span := parent)


def lookup_usages(spans: Sequence[Span], by_id: Mapping[str, Span]) -> list[Usage]:
    """Of embeddings and retrievers. The tokens of one around another are the inner one's."""
    counted = [(span, usage_of(span.usage, model=span.model)) for span in spans if span.kind == "lookup"]
    wrappers = {each.id for span, usage in counted if usage for each in ancestors(span, by_id)}
    return [usage for span, usage in counted if usage and span.id not in wrappers]


def _read(span: Span, by_subagent: bool) -> TracedRequest:
    span.input = decoded(span.input)
    reply = None if span.output is None else reply_steps(span.output)
    usage = usage_of(span.usage, one_request=True, model=span.model)
    for step in reply or ():
        if step.usage:
            usage = usage or step.usage.model_copy(update={"model": step.usage.model or span.model})
            step.usage = None
    return TracedRequest(span, request_messages(span), reply, usage, by_subagent)


def model_requests(spans: Sequence[Span], by_id: Mapping[str, Span]) -> list[TracedRequest]:
    """In the order of the spans. A model's span around others is a wrapper, whose tokens are theirs."""
    above = {span.id: list(ancestors(span, by_id)) for span in spans if span.kind == "model"}
    wrappers = {each.id for chain in above.values() for each in chain if each.kind == "model"}
    inner = Counter(each.id for name in above.keys() - wrappers for each in above[name])
    requests: list[TracedRequest] = []
    for name, chain in above.items():
        if name in wrappers:
            continue
        request = _read(by_id[name], any(each.kind == "tool" for each in chain))
        for wrapper in chain:
            is_lacking = not request.messages or request.reply is None or not request.usage
            if is_lacking and wrapper.kind == "model" and inner[wrapper.id] == 1:
                request.fill_from(_read(wrapper, False))
        if twin := next(filter(request.is_same_as, requests[-_COMPARED:]), None):
            twin.fill_from(request)
        else:
            requests.append(request)
    return requests
