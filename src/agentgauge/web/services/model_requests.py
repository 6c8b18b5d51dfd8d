"""What a trial's model was really sent, read from its recording."""

import contextlib
import json
from typing import Any, NamedTuple

from agentgauge.llm.dialects import dialect_at
from agentgauge.llm.reply_reader import recorded_steps
from agentgauge.model.base import Recorded
from agentgauge.model.recording import Asker, Exchange, Recording
from agentgauge.model.replay import TrialReplay
from agentgauge.model.trace import Step
from agentgauge.replay.requests import request_numbers
from agentgauge.reports.trial_view import named_texts
from agentgauge.web.services.errors import NotFound

_TEXT_BLOCK_KEYS = {"type", "text", "cache_control"}


class ListedRequest(Recorded):
    number: int
    """Its place in the recording."""
    label: int | None
    """Its number among the model requests or among the tools' requests, as replay and `explain` give it."""
    asker: Asker
    target: str
    """The method and path."""
    seconds: float
    status: int | None
    """None where no reply was waited for."""


class RecordedRequest(ListedRequest):
    body: dict[str, Any]
    reply: str | None


class ShownMessage(NamedTuple):
    number: int
    role: str
    fields: list[tuple[str, str]]


def listed_requests(recording: Recording | None) -> list[ListedRequest]:
    labelled = zip(request_numbers(recording), recording.exchanges, strict=True) if recording else ()
    return [
        ListedRequest(
            number=number,
            label=label,
            asker=exchange.asker,
            target=exchange.target,
            seconds=exchange.seconds,
            status=exchange.reply.status if exchange.reply else None,
        )
        for number, (label, exchange) in enumerate(labelled, 1)
    ]


def diverged_at(requests: list[ListedRequest], replay: TrialReplay | None) -> int | None:
    """The `number` of the first request that differed from the replayed trial's, if it was sent."""
    found = replay.divergence if replay and replay.paired else None
    named = (
        each
        for each in requests
        if found and (each.label, each.asker == "tool") == (found.request, found.of_tool)
    )
    return next((each.number for each in named), None)


def find_request(recording: Recording | None, number: int) -> RecordedRequest:
    if recording is None or number > len(recording.exchanges):
        raise NotFound("This trial has no recorded request {n}.", n=number)
    exchange = recording.exchanges[number - 1]
    return RecordedRequest(
        **vars(listed_requests(recording)[number - 1]),
        body=recording.request(exchange).joined(),
        reply=exchange.reply.body.decode(errors="replace") if exchange.reply else None,
    )


class RequestView:
    """One request in the parts that its page shows."""

    def __init__(self, recording: Recording | None, number: int) -> None:
        self.request = find_request(recording, number)
        assert recording
        *earlier, exchange = recording.exchanges[:number]
        self.reply_steps = _steps_in(exchange)
        body = dict(self.request.body)
        messages = body.pop(exchange.field, [])
        tools = body.pop("tools") if isinstance(body.get("tools"), list) else []
        self.tools = [(_tool_name(tool), _fields(tool)) for tool in tools]
        self.settings = _fields(body)
        self.messages = [_shown(index, message) for index, message in enumerate(messages, 1)]
        # A request repeats the conversation, so a reader wants its end. The last message is always shown.
        sent, self.repeated = {each.last_message for each in earlier}, max(0, len(messages) - 1)
        link = recording.links[exchange.last_message][0] if messages else -1
        while link >= 0 and link not in sent:
            link, self.repeated = recording.links[link][0], self.repeated - 1

    @property
    def reply(self) -> str | None:
        with contextlib.suppress(ValueError, RecursionError):
            return json.dumps(json.loads(self.request.reply or ""), ensure_ascii=False, indent=2)
        return self.request.reply


def _steps_in(exchange: Exchange) -> list[Step]:
    """What the model said, whether or not it was streamed. Empty for an error, or an unknown API."""
    dialect = dialect_at(exchange.path)
    steps = recorded_steps(exchange.reply, dialect) if dialect and exchange.asker != "tool" else []
    return [step for step in steps if step.content or step.tool]


def _tool_name(tool: Any) -> str:
    inner = tool.get("function", tool) if isinstance(tool, dict) else None
    return str(inner.get("name") or inner.get("type") or "…") if isinstance(inner, dict) else "…"


def _shown(number: int, message: Any) -> ShownMessage:
    if not isinstance(message, dict):
        return ShownMessage(number, "", _fields(message))
    rest = dict(message)
    return ShownMessage(number, str(rest.pop("role", None) or rest.pop("type", "")), _fields(rest))


def _fields(value: Any) -> list[tuple[str, str]]:
    """As `named_texts`, with each block of a list by itself, so that a prompt keeps its lines."""
    if not isinstance(value, dict):
        return named_texts(value)
    fields = []
    for name, item in value.items():
        is_blocks = isinstance(item, list) and item and all(isinstance(block, dict) for block in item)
        for block in item if is_blocks else [item]:
            is_text = is_blocks and "text" in block and block.keys() <= _TEXT_BLOCK_KEYS
            fields += named_texts({name: block["text"] if is_text else block})
    return fields
