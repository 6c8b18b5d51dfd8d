"""A trial's tape: what it must know of the trial, and what the trial's record keeps of it."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.process import Box
from agentgauge.model.recording import Asker, Recording, Variation
from agentgauge.model.replay import TrialReplay
from agentgauge.model.schedule import TrialRequest
from agentgauge.model.score import Spending
from agentgauge.model.task import Task
from agentgauge.model.trace import Usage
from agentgauge.model.trial import TrialArtifacts, TrialRecord
from agentgauge.replay.tape import RecordingTape, ReplayingTape
from agentgauge.trial.clock import RoundClock
from agentgauge.trial.context import RunContext

if TYPE_CHECKING:
    from agentgauge.replay.player import Player

_NOT_NOISE = frozenset({"task_id", "repeat", "model", "port"})
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost):\d{5}\b")  # on a port that the system chose


class Taping:
    """`placeholders` and `remains` are read when needed, since the trial's services still add to them."""

    def __init__(
        self,
        context: RunContext,
        request: TrialRequest,
        task: Task,
        box: Box,
        clock: RoundClock,
        placeholders: Mapping[str, str],
        remains: TrialArtifacts,
    ) -> None:
        self._context, self._box, self._clock = context, box, clock
        self._placeholders, self._remains = placeholders, remains
        self._redactor = context.redactor.for_task(task.checks, remains.canaries)
        self.secrets: set[str] = set()  # the keys that the proxy has seen
        self._earlier = request.replay and request.replay.recording
        self._variation = request.replay.variation if request.replay else Variation()
        self.tape = (
            ReplayingTape(request.replay, self._player, clock, context.patience, task.id)
            if request.replay
            else RecordingTape()
        )

    @property
    def fault(self) -> TrialError | None:
        """What ended the trial, whatever the agent made of it."""
        return self.tape.fault if isinstance(self.tape, ReplayingTape) else None

    def _values(self) -> dict[str, str]:
        values = {name: value for name, value in self._placeholders.items() if name not in _NOT_NOISE}
        for name, value in (values | self._remains.variables).items():
            if address := _LOOPBACK.search(value):
                values[f"{name}_address"] = address[0]
        if link := self._box.temporary_link(create=bool(self._earlier and "tmpdir" in self._earlier.values)):
            values["tmpdir"] = link
        return values | {f"canary_{name}": value for name, value in self._remains.canaries.items()}

    def _player(self) -> "Player":
        from agentgauge.replay.noise import Noise  # a run that only records starts sooner without these
        from agentgauge.replay.player import Player

        earlier = self._earlier or Recording()
        volatile, keys = self._context.setup.agent.volatile, self._context.idempotency_keys
        noise = Noise(earlier, self._variation, self._values(), self.tape.began_at, volatile, keys)
        return Player(earlier, noise, lambda part: self._redactor.extended(self.secrets).json(part))

    def keep_in(self, record: TrialRecord, provider: str | None) -> None:
        """`provider` is the agent's."""
        tape, recording = self.tape, self.tape.recording
        record.secrets = self.secrets
        if not (recording.exchanges or isinstance(tape, ReplayingTape)):
            return
        # A trial's key has died with it, and still is kept only where the agent has shown it.
        values = {
            name: value
            for name, value in self._values().items()
            if not name.startswith(("gateway_", "tools_", "proxy_"))
            or any(value.encode() in part for part in recording.parts)
        }
        tape.finish(values, self._clock.seconds if self._remains.fault is Failure.TIMEOUT else None)
        record.recording = recording if recording.exchanges else None
        if isinstance(tape, ReplayingTape):
            saved = self.saved_usd(record.trial.usage, provider)
            record.trial.replay = TrialReplay(
                replayed_requests=tape.replayed_requests,
                live_requests=tape.live_requests,
                replayed_http=tape.replayed_http,
                live_http=tape.live_http,
                divergence=tape.divergence,
                other_date=tape.is_other_date,
                saved_usd=sum(saved.values()),
                judge_saved_usd=saved["judge"],
            )

    def saved_usd(self, usage: Spending, provider: str | None) -> dict[Asker, float]:
        """The part of each asker's cost that was answered from the record."""
        if not isinstance(tape := self.tape, ReplayingTape):
            return {}
        askers: tuple[Asker, ...] = ("agent", "user", "judge")
        return {asker: self._saved_by(tape, getattr(usage, asker), asker, provider) for asker in askers}

    def _saved_by(self, tape: ReplayingTape, whole: Usage, asker: Asker, provider: str | None) -> float:
        if not whole.tokens:
            return 0.0
        prices = self._context.prices
        provider = provider if asker == "agent" else None
        parts = (prices.priced(usage, usage.model, provider) for who, usage in tape.savings if who == asker)
        saved = sum(parts, Usage())
        if saved.tokens >= whole.tokens:  # to the cent, whoever priced the whole
            return float(whole.cost_usd or 0.0) if saved.tokens else 0.0
        return min(saved.cost_usd or 0.0, float(whole.cost_usd or 0.0))
