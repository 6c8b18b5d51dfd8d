"""Gives a recording's reply to a request, fitted to this trial, or says why it cannot."""

from collections.abc import Callable
from typing import NamedTuple

from agentgauge.model.recording import Exchange, HttpReply, Recording, Request
from agentgauge.model.replay import Divergence
from agentgauge.replay import diff
from agentgauge.replay.matching import Matcher
from agentgauge.replay.noise import Noise
from agentgauge.replay.replies import rewritten
from agentgauge.replay.requests import is_auxiliary


class Answer(NamedTuple):
    recorded: Exchange | None  # the one with the same request
    reply: HttpReply | None


class Player:
    def __init__(self, recording: Recording, noise: Noise, redact: Callable[[bytes], bytes]) -> None:
        self.noise = noise
        self._recording = recording
        self._matcher = Matcher(recording, noise, redact)

    def answer(self, now: Exchange, request: Request, *, again: bool = False) -> Answer:
        """The recorded reply plays no part in whether it is given, or passes would be redrawn."""
        recorded = self._matcher.take(now, request, again=again)
        if recorded is None or recorded.reply is None or not recorded.replayable:
            return Answer(recorded, None)
        body = rewritten(recorded.reply.body, self.noise.updated)
        return Answer(recorded, recorded.reply._replace(body=body))

    def divergence(self, number: int, now: Exchange, request: Request) -> Divergence:
        """Of request `number`, which is not among the unused ones."""
        matcher, method = self._matcher, now.target.split()[0]
        alike = (it for it in matcher.unused if it.asker == now.asker and it.target.split()[0] == method)
        pairs = [matcher.read_pair(each, now.target, request) for each in alike]
        if not pairs:
            lines = diff.last_message(matcher.read(now.target, request))
            return Divergence(request=number, reason="extra_request", diff=diff.text_diff([], lines))
        return diff.divergence(number, pairs, self.noise)

    def unasked(self, number: int) -> Divergence | None:
        """Where the trial ended with recorded requests left."""
        for each in self._matcher.unused:
            if each.reply and each.asker != "judge" and not is_auxiliary(each.target):
                lines = diff.last_message(self._matcher.read(each.target, self._recording.request(each)))
                return Divergence(request=number, reason="fewer_requests", diff=diff.text_diff(lines, []))
        return None
