"""Which faults of a provider reached a trial's agent, and so whether its result says anything of it."""

from dataclasses import dataclass, field

from agentgauge.gateway.request import AgentRequest
from agentgauge.llm.faults import BadRequest, KeyRefused, NoSuchModel, WrongPath
from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.trace import Step


@dataclass(slots=True)
class _Unanswered:
    fault: TrialError
    steps: list[Step] = field(default_factory=list)  # of the replies that were cut
    is_queued: bool = False


class FaultLedger:
    def __init__(self) -> None:
        self._unanswered: dict[bytes, _Unanswered] = {}  # by the request's subject
        self._refusal: TrialError | None = None  # since the last good reply
        self._side_refusal: TrialError | None = None  # of a request such as for embeddings
        self._limit: TrialError | None = None
        self.has_reply = False

    def queued(self, request: AgentRequest, fault: TrialError) -> None:
        self._unanswered.setdefault(request.subject, _Unanswered(fault, is_queued=True))

    def sent(self, request: AgentRequest) -> None:
        if self._unanswered and (entry := self._unanswered.get(request.subject)) and entry.is_queued:
            del self._unanswered[request.subject]

    def failed(self, request: AgentRequest, fault: TrialError, steps: list[Step] | None = None) -> None:
        """The provider broke down over a request. That stands until the same request is answered."""
        entry = self._unanswered.setdefault(request.subject, _Unanswered(fault))
        entry.fault, entry.is_queued = fault, False
        entry.steps += steps or []

    def refused(self, request: AgentRequest, fault: TrialError) -> None:
        """The provider has said no. A bad request is the agent's own, and the agent's to deal with."""
        self._unanswered.pop(request.subject, None)
        if fault.failure is Failure.LIMIT:
            self._limit = fault
        elif fault.failure is Failure.INFRA_ERROR and not isinstance(fault, BadRequest):
            if request.dialect:
                self._refusal = fault
            elif request.model and not isinstance(fault, WrongPath):
                self._side_refusal = fault

    def answered(self, request: AgentRequest) -> list[Step]:
        """Gives the steps of the cut replies that this one replaces."""
        if request.dialect:
            self.has_reply, self._refusal, self._limit = True, None, None
        elif request.model:
            self._side_refusal = None
        settled = [subject for subject in self._unanswered if request.covers(subject)]
        return [step for subject in settled for step in self._unanswered.pop(subject).steps]

    def verdict(self, ending: TrialError | None) -> TrialError | None:
        """The fault of a round that the agent ended so. Many agents catch an error and exit with 0."""
        for entry in self._unanswered.values():
            return entry.fault
        # An agent that has done its work may have asked in passing for a model or path that is not there.
        is_harmless = self.has_reply and not ending and isinstance(self._refusal, WrongPath | NoSuchModel)
        if self._refusal and not is_harmless:
            if self.has_reply and isinstance(self._refusal, WrongPath):
                return ending
            return self._refusal
        if side := self._side_refusal:
            # A key may lack access to a model that the agent can do without. A spent quota is an outage.
            is_optional = isinstance(side, KeyRefused | NoSuchModel) and self.has_reply
            if not is_optional:
                return side
        if ending and ending.failure is Failure.AGENT_ERROR:
            return self._limit or self._side_refusal or ending
        return ending
