"""Finds out whether an agent still waits as long as its model took.

A replay answers at once, which would hide a client timeout that has become too short. So a reply is held for
its recorded time whenever that is longer than any that the agent has yet waited out, at that step.
"""

from collections.abc import Hashable

_SHORTEST_TIMEOUT_SEC = 0.1
_TOLERANCE = 1.02


class Patience:
    """Shared by the trials of a run."""

    def __init__(self) -> None:
        self._longest: dict[Hashable, float] = {}

    def is_untried(self, step: Hashable, seconds: float) -> bool:
        return seconds > self._longest.get(step, _SHORTEST_TIMEOUT_SEC) * _TOLERANCE

    def waited(self, step: Hashable, seconds: float) -> None:
        self._longest[step] = max(seconds, self._longest.get(step, _SHORTEST_TIMEOUT_SEC))
