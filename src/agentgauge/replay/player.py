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
from agentgauge.replay.stand_ins import without_stand_ins
from agentgauge.replay.tool_requests import must_precede


class Answer(NamedTuple):
    recorded: Exchange | None  # the one with the same request
    reply: HttpReply | None


class Player:
    def __init__(self, recording: Recording, noise: Noise, redact: Callable[[bytes], bytes]) -> None:
        self.noise = noise
        self._recording = recording
        self._matcher = Matcher(
            recording, noise, lambda part: redact(without_stand_ins(part.decode()).encode())
        )
        self._sent_by_tools: list[str] = []  # as recorded

    def answer(self, now: Exchange, request: Request, *, again: bool = False) -> Answer:
        """The recorded reply plays no part in whether it is given, or passes would be redrawn."""
        recorded = self._matcher.take(now, request, again=again)
        if recorded is None or recorded.reply is None or not recorded.replayable:
            return Answer(recorded, None)
        if now.asker == "tool":
            return Answer(recorded, self._for_tool(recorded, recorded.reply))
        body = rewritten(recorded.reply.body, self.noise.updated)
        return Answer(recorded, recorded.reply._replace(body=body))

    def _for_tool(self, recorded: Exchange, reply: HttpReply) -> HttpReply:
        sent, earlier = b"\n".join(self._recording.request(recorded).settings).decode(), self._sent_by_tools
        text = reply.body.decode(errors="surrogateescape")
        headers = {name: self.noise.echoed(value, sent, earlier) for name, value in reply.headers.items()}
        body = self.noise.echoed(text, sent, earlier).encode(errors="surrogateescape")
        earlier.append(sent)
        self.noise.given_by_tools += [text, reply.headers.get("location", "")]
        return reply._replace(body=body, headers=headers)

    def skipped_before(self, recorded: Exchange) -> Exchange | None:
        """A tool's request that has not come, and that had to come before this one."""
        return next((each for each in self._matcher.unused if must_precede(each, recorded)), None)

    def skipped_before_deleting(self, recorded: Exchange) -> Exchange | None:
        """A request that has not come, and that may need what this one deletes."""
        if not recorded.target.startswith("DELETE "):
            return None
        asked = (
            it for it in self._matcher.unused if it.asker == recorded.asker and not is_auxiliary(it.target)
        )
        return next((each for each in asked if each.started + each.seconds <= recorded.started), None)

    def divergence(
        self, number: int, now: Exchange, request: Request, expected: Exchange | None = None
    ) -> Divergence:
        """Of request `number`, which is not among the unused ones, or not the `expected` one."""
        matcher, method, of_tool = self._matcher, now.target.split()[0], now.asker == "tool"
        alike = [
            each
            for each in ([expected] if expected else matcher.unused)
            if each.asker == now.asker and (of_tool or expected or each.target.split()[0] == method)
        ]
        if pairs := [matcher.read_pair(each, now.target, request) for each in alike]:
            found = diff.divergence(number, pairs, self.noise)
        else:
            lines = diff.last_message(matcher.read(now.target, request))
            found = Divergence(request=number, reason="extra_request", diff=diff.text_diff([], lines))
        if of_tool:
            found.of_tool, found.where = True, f"{now.target.partition('?')[0][:200]} {found.where}".strip()
        return found

    def unasked(self, number: int, tool_number: int) -> Divergence | None:
        """Where the trial ended with recorded requests left."""
        for each in self._matcher.unused:
            of_tool = each.asker == "tool"
            if each.reply and each.asker != "judge" and (of_tool or not is_auxiliary(each.target)):
                lines = diff.last_message(self._matcher.read(each.target, self._recording.request(each)))
                return Divergence(
                    request=tool_number if of_tool else number,
                    of_tool=of_tool,
                    reason="fewer_requests",
                    diff=diff.text_diff(lines, []),
                )
        return None
