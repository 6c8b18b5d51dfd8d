"""The replay results of a trial and of a run."""

from typing import Literal

from pydantic import Field

from agentgauge.model.base import Recorded


class Divergence(Recorded):
    """The first request in which a trial differed from its recording."""

    request: int
    """The number of the model request, from 1."""
    of_tool: bool = Field(default=False, exclude_if=lambda of_tool: not of_tool)
    """It is a tool's HTTP request, and `request` is its number among those to `record` hosts."""
    reason: Literal[
        "differs",
        "extra_request",
        "fewer_requests",
        "no_reply",
        "not_continued",
        "no_recording",
        "stored_state",
    ] = "differs"
    """`no_reply`: a recorded one never came, or was not kept. `not_continued`: the provider could not carry
    on from the recorded replies. `stored_state`: the request adds to what the provider keeps."""
    where: str = ""
    """The part of the request, such as `system`, `tools` or `message 4 (tool)`."""
    diff: str = ""
    """A few short lines that start with `-` (recorded), `+` (now) or a space."""


class TrialReplay(Recorded):
    replayed_requests: int = 0
    live_requests: int = 0
    replayed_http: int = Field(default=0, exclude_if=lambda count: not count)
    """The tools' requests to `record` hosts that were answered from the record."""
    live_http: int = Field(default=0, exclude_if=lambda count: not count)
    divergence: Divergence | None = None
    """None where it made exactly the recorded requests."""
    other_date: bool = False
    """The model's replies were given for another date than the one that the agent stated now."""
    saved_usd: float = 0.0
    """The part of the trial's `usage`, the judge's included, that was answered from the record."""
    judge_saved_usd: float = 0.0
    """The judge's part of that."""

    @property
    def is_replayed(self) -> bool:
        """Whether any reply came from the record."""
        return bool(self.replayed_requests or self.replayed_http)

    @property
    def paired(self) -> bool:
        """Whether there was a recorded trial to replay."""
        return self.divergence is None or self.divergence.reason != "no_recording"


class ReplaySummary(Recorded):
    replayed_requests: int = 0
    live_requests: int = 0
    replayed_http: int = Field(default=0, exclude_if=lambda count: not count)
    live_http: int = Field(default=0, exclude_if=lambda count: not count)
    diverged: list[str] = []
    """The tasks with a trial that made a request which its recording could not answer."""
