"""Sets two traces level with each other, and folds what they share."""

import difflib
import itertools
import json
import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from agentgauge.model.recording import Recording, Variation
from agentgauge.model.text import shared_length
from agentgauge.replay.noise import Noise
from agentgauge.reports.trial_view import StepView, TrialView
from agentgauge.scoring.checks.text import diff

_SHORTEST_FOLD = 2
_FEW_LINES, _FEW_CHARACTERS = 6, 400
_MOST_DIFFERING_LINES = 60
Pair = tuple[StepView | None, StepView | None]


class AlignedRow(NamedTuple):
    kind: Literal["same", "different", "folded"]
    pairs: list[Pair]  # one, unless folded


class Alignment:
    """What replay takes for noise, such as folders, timings and session ids, is no difference here either."""

    def __init__(self, left: TrialView, right: TrialView) -> None:
        self._noise = Noise(_recording(left), Variation(), _recording(right).values, right.trial.started_at)
        a, b = (list(view.steps(0, view.trial.step_count)) for view in (left, right))
        self.rows: list[AlignedRow] = []
        for same, group in itertools.groupby(self._pairs(a, b), key=lambda each: each[0]):
            pairs = [pair for _, pair in group]
            self.rows += _folded(pairs) if same else (AlignedRow("different", [pair]) for pair in pairs)
        self.first_difference = next((n for n, row in enumerate(self.rows) if row.kind == "different"), None)

    def differing_lines(self, row: AlignedRow) -> list[str]:
        """The start of a diff of two steps that are too long to tell apart by eye. Else empty."""
        left, right = row.pairs[0]
        if row.kind != "different" or not (left and right):
            return []
        a, b = _text(left), _text(right)
        if all(text.count("\n") < _FEW_LINES and len(text) <= _FEW_CHARACTERS for text in (a, b)):
            return []
        a, b = (self._noise.removed(text, "later") for text in (a, b))
        lines = (diff(a, b) or "").split("\n")[2:] if "\n" in a + b else [f"-{a}", f"+{b}"]
        return lines[:_MOST_DIFFERING_LINES] + ["\\ …"] * (len(lines) > _MOST_DIFFERING_LINES)

    def _pairs(self, a: Sequence[StepView], b: Sequence[StepView]) -> Iterator[tuple[bool, Pair]]:
        """The steps side by side, and whether each pair says the same."""
        said_a = [self._meaning(item) + self._noise.updated(_input(item)) for item in a]
        said_b = [self._meaning(item) + _input(item) for item in b]
        for same, here, there in _blocks(said_a, said_b):
            if same:
                yield from ((True, pair) for pair in zip(a[here], b[there], strict=True))
                continue
            for left, right in _level(a[here], b[there]):
                if left and right:
                    texts = said_a[left.number - 1], said_b[right.number - 1]
                    yield self._noise.accept([(*texts, "opening")], ()), (left, right)
                else:
                    yield False, (left, right)

    def _meaning(self, item: StepView) -> str:
        step = item.step
        return f"{step.kind} {item.tool} {step.error} " + self._noise.removed(step.content, "later")


def _input(item: StepView) -> str:
    return "" if item.step.input is None else json.dumps(item.step.input, ensure_ascii=False, sort_keys=True)


def _recording(view: TrialView) -> Recording:
    """With the values that differ in every trial, even where no model request was recorded."""
    remains, recording = view.remains, view.run.recording(view.trial) or Recording()
    values = {"sandbox": os.path.dirname(remains.workspace), "workspace": remains.workspace}
    values |= {f"canary_{name}": value for name, value in remains.canaries.items()}
    return replace(recording, values=values | remains.variables | recording.values)


def _text(item: StepView) -> str:
    return "\n".join(filter(None, [item.step.content, *(text for _, text in item.fields)])).rstrip("\n")


def _blocks(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Stretches of the two, and whether each is the same in both."""
    # The shared start is taken off first: difflib may prefer a longer match further on.
    start = shared_length(a, b)
    yield True, slice(start), slice(start)
    for tag, i, i_end, j, j_end in difflib.SequenceMatcher(None, a[start:], b[start:]).get_opcodes():
        yield tag == "equal", slice(start + i, start + i_end), slice(start + j, start + j_end)


def _level(a: Sequence[StepView], b: Sequence[StepView]) -> Iterator[Pair]:
    """Steps that differ, with those of one kind and tool side by side."""
    kinds = ([(item.step.kind, item.tool) for item in steps] for steps in (a, b))
    for _, here, there in _blocks(*kinds):
        yield from itertools.zip_longest(a[here], b[there])


def _folded(pairs: list[Pair]) -> Iterator[AlignedRow]:
    """Rows for steps that are the same. One with a finding stays open, as does the last, for context."""

    def stays_open(pair: Pair) -> bool:
        return pair is pairs[-1] or any(item and (item.hits or item.checks) for item in pair)

    for is_open, group in itertools.groupby(pairs, stays_open):
        stretch = list(group)
        if is_open or len(stretch) < _SHORTEST_FOLD:
            yield from (AlignedRow("same", [pair]) for pair in stretch)
        else:
            yield AlignedRow("folded", stretch)
