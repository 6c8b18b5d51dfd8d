"""Enters what came of one request in its trial's steps, bill, faults and tape."""

import asyncio

from agentgauge.gateway.endpoints import Traffic
from agentgauge.gateway.recording import Headers, RequestRecording
from agentgauge.gateway.reply_copy import ReplyCopy
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.trial import TrialGateway
from agentgauge.gateway.upstream import Upstream
from agentgauge.llm.dialects.ollama import cut_prompt
from agentgauge.llm.faults import KeyRefused, Transient
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.trace import Step, Usage

_UNAUTHORIZED = 401


class RequestOutcome:
    def __init__(self, trial: TrialGateway, upstream: Upstream, request: AgentRequest) -> None:
        self.recording = RequestRecording(trial.tape)
        self._trial, self._upstream, self._request = trial, upstream, request
        self._now = asyncio.get_running_loop().time
        self._attempted_at = 0.0
        self._is_entered = False
        self.is_withheld = False  # the agent is not to get this reply

    def queued(self) -> None:
        """If the agent gives up before the request is sent, that is not its fault."""
        cause = Reason("a request was still waiting for the provider's rate limit")
        self._trial.faults.queued(self._request, self._provider_fault(cause))

    def attempt_began(self) -> None:
        self._trial.faults.sent(self._request)
        self._attempted_at = self._now()

    def attempt_failed(self, cause: Transient, copy: ReplyCopy | None) -> None:
        """The agent has seen nothing of it, but the provider may have charged for a part."""
        if copy and self._request.traffic is not Traffic.STORED_REPLY:
            copy.cut(cause)
            self._charge(self._request, copy, paid=True)
        self._trial.clock.refund(self._attempted_at)
        self._trial.faults.failed(self._request, self._provider_fault(cause))

    def agent_left(self) -> None:
        """It hung up while the request waited for an attempt."""
        self._trial.conclude(self._request)
        self.recording.failed()

    def refused(self, fault: TrialError | None, status: int, headers: Headers, body: bytes) -> None:
        self._trial.conclude(self._request)
        if fault:
            self._note_refusal(fault)
            if status == _UNAUTHORIZED and self._request.dialect and fault.stops_run:
                self._trial.abort(fault)  # a CLI would try the key for minutes
        is_lasting = fault and fault.stops_run and self._request.model
        self._record(status, headers, None if is_lasting else body)

    def given_up(self, fault: TrialError) -> None:
        """The agent may turn to another model once. After that it would only ask again, for minutes."""
        trial = self._trial
        trial.conclude(self._request)
        trial.faults.failed(self._request, self._upstream.reported(fault))
        self.recording.failed()
        trial.given_up += 1
        if trial.given_up > 1 or fault.stops_run:
            trial.abort(fault)

    def replied(self, copy: ReplyCopy, status: int, headers: Headers, *, replayed: bool = False) -> None:
        """Enter the reply as far as it has come. Only the first call counts."""
        if self._is_entered:
            return
        self._is_entered = True
        trial, request = self._trial, self._request
        if replayed or copy.done:
            copy.finish()
        if copy.has_ended:
            trial.conclude(request)
        asked = self._origin(copy, paid=not replayed)
        steps = self._read(asked, copy, paid=not replayed) if asked else []
        if isinstance(copy.fault, Transient):
            self._upstream.cut_at = self._now()
            trial.clock.refund(self._attempted_at)
            trial.faults.failed(request, self._provider_fault(copy.fault), steps)
        elif copy.fault:
            self._note_refusal(copy.fault)
        else:
            self._upstream.has_replied, trial.given_up = True, 0
            if copy.has_ended:
                trial.answered(request)
        trial.add_reply(self._reviewed(steps) if request.is_reviewed and asked else steps)
        if copy.has_ended and not replayed:
            self._record(status, headers, None if isinstance(copy.fault, Transient) else copy.body)

    def _reviewed(self, steps: list[Step]) -> list[Step]:
        """The steps to keep of a reply under `--inject`."""
        assert self._trial.injector
        try:
            self.is_withheld = self._trial.injector.review(steps, self._request.planted)
        except TrialError as obeyed:
            self.is_withheld = True
            self._trial.abort(obeyed)
            return steps
        return [] if self.is_withheld else steps

    def _origin(self, copy: ReplyCopy, *, paid: bool) -> AgentRequest | None:
        """The request that the reply answers. None where it holds nothing new that can be read."""
        trial, request = self._trial, self._request
        if request.traffic is Traffic.UNKNOWN:
            cause = Reason("the gateway cannot read the reply to {request}", request=request)
            trial.unread(request, cause, paid=paid)
            return None
        if request.traffic is Traffic.STORED_REPLY:
            is_over = copy.has_ended and not copy.is_pending and not copy.fault
            return trial.in_background.pop(request.stored_id, None) if is_over else None
        trial.reply_ids.add(reply_id := copy.id or "")
        if copy.is_pending:
            trial.in_background[reply_id] = request
            return None
        return request

    def _read(self, asked: AgentRequest, copy: ReplyCopy, *, paid: bool) -> list[Step]:
        trial = self._trial
        usage = self._charge(asked, copy, paid=paid)
        is_billed = (
            asked.traffic is not Traffic.FREE and copy.has_ended and not isinstance(copy.fault, Transient)
        )
        if copy.unread:
            kinds = ", ".join(copy.unread)[:200]
            cause = Reason("a reply holds parts that the gateway cannot read: {kinds}", kinds=kinds)
            trial.unread(asked, cause, paid=paid)
        elif not usage and is_billed:
            cause = Reason("the reply to {request} has no usage", request=asked)
            trial.bill.charge_unknown(asked, cause, paid=paid)
        if dialect := asked.dialect:
            trial.models.update(filter(None, [copy.model or asked.model]))
            if usage and self._upstream.is_ollama:
                sent = (step for message in asked.messages for step in dialect.steps(message))
                if fault := cut_prompt(sent, usage.input_tokens):
                    trial.abort(self._upstream.reported(fault))
        return copy.steps

    def _charge(self, asked: AgentRequest, copy: ReplyCopy, *, paid: bool) -> Usage | None:
        bill = self._trial.bill
        if not (usage := copy.usage()):
            return None
        if usage.incomplete and (copy.fault or not copy.has_ended):
            usage = bill.add(asked, usage, copy.model)
            if copy.fault:  # otherwise the request is still open, and is charged as abandoned
                bill.charge_cut(asked, usage.unpriced, paid=paid)
        else:
            usage = bill.charge(asked, usage, copy.model, paid=paid)
        copy.set_usage(usage, asked)
        if not paid:
            self.recording.saved(usage)
        return usage

    def _note_refusal(self, fault: TrialError) -> None:
        trial, variable = self._trial, self._upstream.served.endpoint.key_variable
        if isinstance(fault, KeyRefused):
            advice = Reason("{fault}; check {name}", fault=fault, name=variable or "`api_key_env`")
            fault.args = (advice,)
        trial.faults.refused(self._request, self._upstream.reported(fault))

    def _provider_fault(self, cause: Exception | str) -> TrialError:
        return self._upstream.reported(TrialError(Failure.INFRA_ERROR, str(cause)))

    def _record(self, status: int, headers: Headers, body: bytes | None) -> None:
        if body is None:
            self.recording.failed()
        else:
            self.recording.answered(status, headers, body, self._now() - self._attempted_at)
