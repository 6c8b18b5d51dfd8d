"""The steps between reading an agent's request and answering it."""

from aiohttp import web

from agentgauge.gateway.endpoints import Traffic
from agentgauge.gateway.filters import UsageEventFilter
from agentgauge.gateway.outcome import RequestOutcome
from agentgauge.gateway.recording import replayed_headers
from agentgauge.gateway.relay import RequestRelay, error_response
from agentgauge.gateway.reply_copy import ReplyCopy
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.rewriting import lacks_usage_option, with_injection, with_model
from agentgauge.gateway.trial import OpenRequest, TrialGateway
from agentgauge.gateway.upstream import Upstream
from agentgauge.llm import http
from agentgauge.llm.faults import classify
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.recording import HttpReply


async def forward(
    trial: TrialGateway, upstream: Upstream, incoming: web.BaseRequest, request: AgentRequest
) -> web.StreamResponse:
    trial.requests += 1
    request = with_model(request, upstream.served.model_swaps)
    if request.traffic is Traffic.STORED_REPLY and request.stored_id not in trial.reply_ids:
        request.traffic, request.dialect = Traffic.UNKNOWN, None  # who asked for it, and paid, is not known
    trial.steps.add_request(request, others_in_flight=len(trial.in_flight) > 1)
    while True:  # a second time only under `--inject`
        sent = with_injection(request, trial.injector)
        outcome = RequestOutcome(trial, upstream, sent)
        response = await _answer(trial, upstream, incoming, sent, outcome)
        if not outcome.is_withheld:
            return response


async def _answer(
    trial: TrialGateway,
    upstream: Upstream,
    incoming: web.BaseRequest,
    request: AgentRequest,
    outcome: RequestOutcome,
) -> web.StreamResponse:
    key = trial.keys[request.provider]
    url, headers = upstream.url(request.path, request.query, key), upstream.headers(incoming.headers, key)
    try:
        if trial.ended_by:
            raise trial.ended_by
        address = None if upstream.served.endpoint.is_unset else http.without_keys(url)
        if recorded := await outcome.recording.ask(incoming, request, address, headers):
            return await _replay(trial, request, outcome, recorded)
        if refusal := trial.bill.budget.exhausted():
            outcome.recording.withdraw()
            raise TrialError(Failure.INFRA_ERROR, refusal, stops_run=True)
    except TrialError as fault:
        trial.abort(fault)
        return error_response(request.dialect, 402, str(fault))
    if request.traffic is not Traffic.FREE:
        probe = upstream.probe_for(request, url, headers)
        trial.open_requests[request] = OpenRequest(probe, lambda: incoming.transport is None)
    return await RequestRelay(upstream, incoming, request, outcome, trial.clock.paused).run(url, headers)


async def _replay(
    trial: TrialGateway, request: AgentRequest, outcome: RequestOutcome, recorded: HttpReply
) -> web.StreamResponse:
    headers = replayed_headers(recorded)
    if recorded.status < 300:
        copy = ReplyCopy(request)
        copy.feed(recorded.body)
        outcome.replied(copy, recorded.status, headers, replayed=True)
        if outcome.is_withheld:
            return web.Response()
    elif isinstance(fault := classify(recorded.status, recorded.body.decode(errors="replace")), TrialError):
        trial.faults.refused(request, fault)
    body = UsageEventFilter().feed(recorded.body, last=True) if lacks_usage_option(request) else recorded.body
    return await outcome.recording.replay(recorded.status, headers, body)
