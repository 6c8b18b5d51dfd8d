"""Joins the steps that the gateway saw in a round with those that the agent told of, so none counts twice."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from agentgauge.model.trace import REQUEST_FIELDS, Step, StepKind, results_by_call
from agentgauge.support.loose_json import leaves

_WORD = re.compile(r"\w+")
_LOOKAHEAD = 64  # of unmatched calls, which keeps loose matching linear
_SHELL_WORDS = frozenset(("usr", "bin", "bash", "zsh", "sh", "lc", "c"))
_LONGEST_RESPACED = 100_000
_TEXTS = (StepKind.REASONING, StepKind.OUTPUT)


def _values(data: Any) -> Iterator[str]:
    return map(str, leaves(data))


def _words(data: Any) -> frozenset[str]:
    return frozenset(word[0] for value in _values(data) for word in _WORD.finditer(value))


def _same_tool(one: Step, other: Step) -> bool:
    """An agent puts the name of an MCP server before that of its tool."""
    short, long = sorted(((one.tool or "").lower(), (other.tool or "").lower()), key=len)
    return short == long or (bool(short) and long.endswith(short) and not long[-len(short) - 1].isalnum())


class _Matching:
    """Pairs steps by their places: `pairs` leads from one that was seen to the one that was told."""

    def __init__(self, told: Sequence[Step], seen: Sequence[Step]) -> None:
        self.told, self.seen = told, seen
        self.pairs: dict[int, int] = {}
        self._told_words = cache(lambda place: _words(told[place].input or told[place].content))
        self._seen_words = cache(lambda place: _words(seen[place].input))

    def _free(self, *kinds: StepKind) -> tuple[list[int], list[int]]:
        taken = set(self.pairs.values())
        return (
            [place for place, step in enumerate(self.told) if step.kind in kinds and place not in taken],
            [place for place, step in enumerate(self.seen) if step.kind in kinds and place not in self.pairs],
        )

    def by_key(self, kinds: tuple[StepKind, ...], key: Callable[[Step], Hashable]) -> None:
        told, seen = self._free(*kinds)
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for place in told:
            waiting[key(self.told[place])].append(place)
        waiting.pop(None, None)
        for place in seen:
            if same := waiting.get(key(self.seen[place])):
                self.pairs[place] = same.popleft()

    def calls_by(self, is_same: Callable[[int, int], bool]) -> None:
        told, seen = self._free(StepKind.TOOL_CALL)
        for place in seen:
            found = next((other for other in told[:_LOOKAHEAD] if is_same(other, place)), None)
            if found is not None:
                self.pairs[place] = found
                told.remove(found)

    def is_same_tool_alike(self, told: int, seen: int) -> bool:
        """The agent has left out or added arguments."""
        one, other = self._told_words(told), self._seen_words(seen)
        return _same_tool(self.told[told], self.seen[seen]) and (one <= other or other <= one)

    def is_renamed(self, told: int, seen: int) -> bool:
        """The agent tells of a call in its own terms, which hold the longest of the arguments."""
        longest = _words(max(_values(self.seen[seen].input), key=len, default=""))
        return bool(longest) and longest <= self._told_words(told)

    def is_carried_out(self, told: int, seen: int) -> bool:
        """Codex tells of what a patch, or a script that calls its tools, has done."""
        own, asked = self.told[told], self.seen[seen].input
        if own.tool == "file_change":
            return any("*** Begin Patch" in value for value in _values(asked))
        if not isinstance(asked, str) or "tools." not in asked:
            return False
        if own.tool == "command_execution":
            return self._told_words(told) - _SHELL_WORDS <= _words(re.sub(r"\\[nt]", " ", asked))
        return f"{own.tool}(" in asked

    def results(self) -> None:
        told, seen = results_by_call(self.told), results_by_call(self.seen)
        for call, result in seen.items():
            if (other := told.get(self.pairs.get(call, -1))) is not None:
                self.pairs[result] = other

    def holds_arguments(self, told: int, seen: int) -> bool:
        return self._seen_words(seen) <= self._told_words(told)


def with_inserted(steps: Sequence[Step], before: Mapping[int, Sequence[Step]]) -> list[Step]:
    """The steps, each after those that `before` has for its place. The place past the last is the end."""
    joined = [each for place, step in enumerate(steps) for each in (*before.get(place, ()), step)]
    return [*joined, *before.get(len(steps), ())]


def _call_key(step: Step) -> Hashable:
    return step.tool, json.dumps(step.input, sort_keys=True, default=str)


def _text_key(step: Step) -> Hashable:
    """An agent may lay a text out differently. Splitting a long one would take ten times its size."""
    text = step.content.strip()
    return "".join(text.split()) if len(text) < _LONGEST_RESPACED else text


def merged(told: Sequence[Step], seen: Sequence[Step]) -> list[Step]:
    """`told` in its order, and between them the steps of `seen` that it lacks.

    A call gets the arguments that the model wrote, where the agent told less. Usage is the gateway's.
    """
    matching = _Matching(told, seen)
    matching.by_key((StepKind.TOOL_CALL,), lambda step: step.call_id)
    matching.by_key((StepKind.TOOL_CALL,), _call_key)
    for is_same in (matching.is_same_tool_alike, matching.is_renamed, matching.is_carried_out):
        matching.calls_by(is_same)
    matching.results()
    matching.by_key((StepKind.TOOL_RESULT,), lambda step: step.call_id)
    matching.by_key(_TEXTS, _text_key)
    if any(step.usage for step in seen):
        for step in told:
            step.usage = None
    before: dict[int, list[Step]] = defaultdict(list)
    lacking: list[Step] = []
    ids: dict[str | None, str | None] = {}
    has_answered = any(step.kind is StepKind.OUTPUT for step in told)
    reached = 1  # the round's prompt comes first
    for place, step in enumerate(seen):
        if (other := matching.pairs.get(place)) is None:
            if step.kind is StepKind.TOOL_RESULT:
                step.call_id = ids.get(step.call_id, step.call_id)
            elif step.kind is StepKind.OUTPUT and has_answered:
                step.kind = StepKind.REASONING
            lacking.append(step)
            continue
        own = told[other]
        own.usage = step.usage
        if step.usage and own.model_extra is not None:
            own.model_extra.update(
                {name: getattr(step, name) for name in REQUEST_FIELDS if hasattr(step, name)}
            )
        if step.kind is StepKind.TOOL_CALL:
            ids[step.call_id] = own.call_id
            if _same_tool(own, step) and not matching.holds_arguments(other, place):
                own.input = step.input
        before[max(reached, other)] += lacking
        lacking, reached = [], max(reached, other + 1)
    answer = len(told) - 1 if told[-1].kind is StepKind.OUTPUT else len(told)
    before[max(reached, answer)] += lacking
    return with_inserted(told, before)
