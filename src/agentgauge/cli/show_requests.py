"""`agentgauge show --requests`: what the model was really sent."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

import click
from pydantic_core import from_json

from agentgauge.model.recording import Recording
from agentgauge.model.text import clip
from agentgauge.replay.requests import request_numbers
from agentgauge.support.output import one_line, printable, quantity


def requests_json(recording: Recording) -> Iterator[dict[str, Any]]:
    for exchange in recording.exchanges:
        reply = exchange.reply
        yield {
            "asker": exchange.asker,
            "target": exchange.target,
            "request": recording.request(exchange).joined(),
            "status": reply and reply.status,
            "reply": reply and reply.body.decode(errors="replace"),
        }


def request_lines(recording: Recording, limit: int | None) -> Iterator[str]:
    """Each request, less the settings and messages that an earlier one has shown."""
    shown: set[bytes] = set()
    conversations: set[int] = set()
    for number, exchange in zip(request_numbers(recording), recording.exchanges, strict=True):
        status = f"HTTP {exchange.reply.status}, {exchange.seconds:.1f}s" if exchange.reply else "no reply"
        name = ("HTTP request" if exchange.asker == "tool" else "Request") + (f" {number}" if number else "")
        title = f"{name}, by the {exchange.asker}: {exchange.target} ({status})"
        yield click.style(f"\n{one_line(title, 400)}", bold=True)
        request = recording.request(exchange)
        repeated = []
        for setting in request.settings:
            name, value = from_json(setting)
            if setting in shown and name != "model":
                repeated.append(name)
            else:
                yield _part(name, value, limit)
        shown.update(request.settings)
        link, new = exchange.last_message, 0
        while link >= 0 and link not in conversations:
            conversations.add(link)
            link, new = recording.links[link][0], new + 1
        if known := len(request.messages) - new:
            repeated.append(quantity(known, "message"))
        if repeated:
            yield f"  as before: {one_line(', '.join(repeated), 400)}"
        for place, message in enumerate(request.messages[known:], known + 1):
            yield _part(f"message {place}", from_json(message), limit)


def _part(name: str, value: Any, limit: int | None) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    body = textwrap.indent(printable(clip(text, limit) if limit else text), " " * 6).lstrip()
    return f"  {click.style(one_line(name), fg='cyan')}: {body}"
