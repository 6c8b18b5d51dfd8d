"""Enters what came of one request in its trial's steps, bill, faults and tape."""

import asyncio

from agentgauge.gateway.recording import Headers, RequestRecording
from agentgauge.gateway.reply_copy import ReplyCopy
from agentgauge.gateway.request import AgentRequest
from agentgauge.gateway.trial import TrialGateway
from agentgauge.gateway.upstream import Upstream
from agentgauge.llm.faults import KeyRefused, Transient
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason

_UNAUTHORIZED = 401


class Outcome:
    def __init__(self, trial: TrialGateway, upstream: Upstream, request: AgentRequest) -> None:
        self.recording = RequestRecording(trial.tape)
        self._trial, self._upstream, self._request = trial, upstream, request
        self._now = asyncio.get_running_loop().time
        self._attempted_at = 0.0
        self._is_entered = False

    def attempt_began(self) -> None:
        self._attempted_at = self._now()

    def attempt_failed(self, cause: Transient, copy: ReplyCopy | None) -> None:
        """The agent has seen nothing of it, but the provider may have charged for a part."""
        if copy:
            self._charge(copy, paid=True)
        self._trial.clock.refund(self._attempted_at)
        self._trial.faults.failed(self._request, self._provider_fault(cause))

    def refused(self, fault: TrialError | None, status: int, headers: Headers, body: bytes) -> None:
        if fault:
            self._note_refusal(fault)
            if status == _UNAUTHORIZED and self._request.dialect and fault.stops_run:
                self._trial.abort(fault)  # a CLI would try the key for minutes
        is_lasting = fault and fault.stops_run and self._request.model
        self._record(status, headers, None if is_lasting else body)

    def given_up(self, fault: TrialError) -> None:
        """The agent may turn to another model once. After that it would only ask again, for minutes."""
        trial = self._trial
        trial.waiting.pop(self._request, None)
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
        self._charge(copy, paid=not replayed)
        if copy.has_ended:
            trial.waiting.pop(request, None)
        if isinstance(copy.fault, Transient):
            self._upstream.cut_at = self._now()
            trial.clock.refund(self._attempted_at)
            trial.faults.failed(request, self._provider_fault(copy.fault), copy.steps)
        elif copy.fault:
            self._note_refusal(copy.fault)
        else:
            self._upstream.has_replied, trial.given_up = True, 0
            if replaced := trial.faults.answered(request):
                trial.steps.withdraw(replaced)
            if request.dialect and copy.has_ended and not copy.usage():
                trial.bill.charge_unknown(request, paid=not replayed)
        trial.add_reply(copy.steps)
        if copy.has_ended and not replayed:
            self._record(status, headers, None if isinstance(copy.fault, Transient) else copy.body)

    def _charge(self, copy: ReplyCopy, *, paid: bool) -> None:
        if usage := copy.usage():
            copy.set_usage(usage := self._trial.bill.charge(self._request, usage, copy.model, paid=paid))
            if not paid:
                self.recording.saved(usage)

    def _note_refusal(self, fault: TrialError) -> None:
        trial, variable = self._trial, self._upstream.served.endpoint.key_variable
        if isinstance(fault, KeyRefused):
            advice = Reason("{fault}; check {name}", fault=fault, name=variable or "`api_key_env`")
            fault.args = (advice,)
        trial.waiting.pop(self._request, None)
        trial.faults.refused(self._request, self._upstream.reported(fault))

    def _provider_fault(self, cause: Exception) -> TrialError:
        return self._upstream.reported(TrialError(Failure.INFRA_ERROR, str(cause)))

    def _record(self, status: int, headers: Headers, body: bytes | None) -> None:
        if body is None:
            self.recording.failed()
        else:
            self.recording.answered(status, headers, body, self._now() - self._attempted_at)
