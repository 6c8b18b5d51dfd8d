"""Gives a recording's reply to a request, fitted to this trial, or says why it cannot."""

from collections.abc import Callable
from typing import NamedTuple

from agentgauge.model.recording import Asker, Exchange, HttpReply, Recording, Request
from agentgauge.model.replay import Divergence
from agentgauge.replay import diff
from agentgauge.replay.matching import Matcher, Reading
from agentgauge.replay.noise import Noise
from agentgauge.replay.replies import mentions, rewritten


class Answer(NamedTuple):
    recorded: Exchange | None  # the one with the same request
    reply: HttpReply | None
    explain: Callable[[int], Divergence]  # why there is no reply, given the request's number


class Player:
    def __init__(self, recording: Recording, noise: Noise, redact: Callable[[bytes], bytes]) -> None:
        self._recording, self._noise = recording, noise
        self._matcher = Matcher(recording, noise, redact)

    def answer(self, asker: Asker, target: str, request: Request, *, again: bool = False) -> Answer:
        matcher = self._matcher
        now = matcher.read(asker, target, request)
        recorded = matcher.take(now, again=again)
        if recorded is None:
            unused = (matcher.recorded(each) for each in matcher.unused if self._is_like(each, now))
            return Answer(None, None, lambda number: diff.divergence(number, now, unused))
        if recorded.reply is None or not recorded.replayable:
            return Answer(recorded, None, lambda number: Divergence(request=number, reason="no_reply"))
        then = matcher.recorded(recorded).surroundings
        gone, come = sorted(then - now.surroundings), sorted(now.surroundings - then)
        # A date is noise only until the model makes use of it.
        if gone and mentions(recorded.reply.body, [*gone, *set(self._recording.days) - self._noise.today]):
            change = diff.text_diff(gone, come)
            return Answer(recorded, None, lambda number: Divergence(request=number, diff=change))
        reply = recorded.reply._replace(body=rewritten(recorded.reply.body, self._noise.updated))
        return Answer(recorded, reply, lambda number: Divergence(request=number))

    @staticmethod
    def _is_like(exchange: Exchange, now: Reading) -> bool:
        return exchange.asker == now.asker and exchange.target.split()[0] == now.target.split()[0]

    def unasked(self, number: int, is_aside: Callable[[str], bool]) -> Divergence | None:
        """Where the trial ended with recorded requests left."""
        for each in self._matcher.unused:
            if each.reply and each.asker != "judge" and not is_aside(each.target):
                lines = diff.last_message(self._matcher.recorded(each))
                return Divergence(request=number, reason="fewer_requests", diff=diff.text_diff(lines, []))
        return None
