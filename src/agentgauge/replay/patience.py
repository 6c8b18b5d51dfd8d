"""Decides which replayed replies must take their recorded time.

A replay answers at once, which would hide a client timeout that has become too short, and would change the
winner among requests that race.
"""

from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from itertools import pairwise

from agentgauge.model.recording import Exchange, Hold, Recording, ReplaySource

_SHORTEST_TIMEOUT_SEC = 0.1
_TOLERANCE = 1.02
_STEPS_TRIED = 4  # of a trial's requests, the first few may each have a timeout of their own
_LONGEST_HELD_TRIAL_SEC = 30
_SPARE_SEC = 120  # of a run, for timeouts that only some tasks meet


class Patience:
    """The longest waits that the agent has sat through. Shared by the trials of a run."""

    def __init__(self) -> None:
        self.spare_sec: float = _SPARE_SEC
        self._longest: dict[Hashable, float] = {}

    def is_untried(self, waits: Mapping[Hashable, float]) -> bool:
        known = self._longest
        return any(wait > known.get(step, _SHORTEST_TIMEOUT_SEC) * _TOLERANCE for step, wait in waits.items())

    def waited(self, waits: Mapping[Hashable, float]) -> None:
        for step, wait in waits.items():
            self._longest[step] = max(wait, self._longest.get(step, _SHORTEST_TIMEOUT_SEC))


class ReplyPacer:
    """Paces the replies of one trial."""

    def __init__(self, source: ReplaySource, patience: Patience, task: str) -> None:
        self._is_same_agent, self._patience, self._task = source.is_same_agent, patience, task
        self._recording = source.recording or Recording()
        # An agent may have a deadline for all of its requests together.
        seconds = sum(each.seconds for each in self._recording.exchanges if each.asker == "agent")
        self._whole: dict[Hashable, float] = {"trial": seconds}
        self._is_held_throughout = (
            not source.is_same_agent
            and seconds < _LONGEST_HELD_TRIAL_SEC
            and patience.is_untried(self._whole)
        )

    @cached_property
    def _racing(self) -> set[Exchange]:
        """The exchanges that were in flight beside another."""
        asked = (each for each in self._recording.exchanges if each.asker in ("agent", "tool"))
        racing: set[Exchange] = set()
        last_to_end = None
        for earlier, each in pairwise(sorted(asked, key=lambda each: each.started)):
            last_to_end = max(last_to_end or earlier, earlier, key=lambda it: it.started + it.seconds)
            if each.started < last_to_end.started + last_to_end.seconds:
                racing |= {last_to_end, each}
        return racing

    def hold(self, recorded: Exchange, place: str, number: int) -> Hold | None:
        """For the trial's request `number`, which went to `place`. None to answer at once."""
        patience, seconds = self._patience, recorded.seconds
        silence = seconds if recorded.silence is None else recorded.silence
        step = place, min(number, _STEPS_TRIED)
        waits: dict[Hashable, float] = {(step, "silence"): silence, (step, "whole"): seconds}
        own: dict[Hashable, float] = {(self._task, key): wait for key, wait in waits.items()}
        if recorded.abandoned or recorded in self._racing:
            return Hold(silence, seconds, partial(patience.waited, waits))
        if self._is_same_agent:
            return None
        if seconds <= patience.spare_sec and patience.is_untried(own):
            patience.spare_sec -= seconds
            return Hold(silence, seconds, partial(patience.waited, waits | own))
        if self._is_held_throughout or patience.is_untried(waits):
            return Hold(silence, seconds, partial(patience.waited, waits))
        return None

    def ended_as_recorded(self) -> None:
        if self._is_held_throughout:
            self._patience.waited(self._whole)
