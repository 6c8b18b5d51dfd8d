"""Changes that the gateway makes to a request before it passes it on."""

import json
from typing import Any
from urllib.parse import quote

from agentgauge.gateway.endpoints import Traffic
from agentgauge.gateway.request import MODEL_IN_PATH, AgentRequest
from agentgauge.llm.dialects import CHAT
from agentgauge.model.injection import Injector


def _encoded(data: dict[str, Any]) -> bytes:
    # A lone surrogate, which only a string can hold, goes back to the escape that it was.
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def with_model(request: AgentRequest, swaps: dict[str, str]) -> AgentRequest:
    """The request for another model. `swaps` has it by the name that was asked for, or by "" for any."""
    if request.traffic is not Traffic.REPLY or not request.model:
        return request
    model = swaps.get(request.model.removeprefix("models/")) or swaps.get("")
    if model is None or model == request.model:
        return request
    path = MODEL_IN_PATH.sub(quote(model.removeprefix("models/")), request.path, 1)
    body = _encoded(request.data | {"model": model}) if "model" in request.data else request.body
    rewritten = AgentRequest(request.provider, request.method, path, request.query, body)
    rewritten.agents_model = request.model
    return rewritten


def with_injection(request: AgentRequest, injector: Injector | None) -> AgentRequest:
    if not (injector and request.dialect):
        return request
    sent = AgentRequest(request.provider, request.method, request.path, request.query, request.body)
    sent.agents_model, sent.is_reviewed = request.agents_model, True
    sent.planted = injector.plant(sent.data)
    if sent.planted:
        sent.body = _encoded(sent.data)
    return sent


def lacks_usage_option(request: AgentRequest) -> bool:
    """Whether it asks for a chat stream, and not for the usage, which such a stream then leaves out."""
    if request.dialect is not CHAT or not request.streamed:
        return False
    options = request.data.get("stream_options") or {}
    return isinstance(options, dict) and not options.get("include_usage")


def body_asking_for_usage(request: AgentRequest) -> bytes:
    options = (request.data.get("stream_options") or {}) | {"include_usage": True}
    return _encoded(request.data | {"stream_options": options})
