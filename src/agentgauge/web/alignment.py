"""Sets two traces level with each other, and folds what they share."""

import difflib
import itertools
import json
import os
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from agentgauge.reports.trial_view import StepView, TrialView

_SHORTEST_FOLD = 2
_FEW_LINES, _FEW_CHARACTERS = 6, 400
_MOST_COMPARED_LINES, _MOST_DIFFERING_LINES = 2000, 60
Pair = tuple[StepView | None, StepView | None]


class AlignedRow(NamedTuple):
    kind: Literal["same", "different", "folded"]
    pairs: list[Pair]  # one, unless folded

    def differing_lines(self) -> list[str]:
        """A diff of two steps that are alike, and too long to tell apart by eye. Else empty."""
        left, right = self.pairs[0]
        if self.kind != "different" or not (left and right):
            return []
        a, b = _lines(left), _lines(right)
        is_short = all(len(side) <= _FEW_LINES and sum(map(len, side)) <= _FEW_CHARACTERS for side in (a, b))
        if is_short or max(len(a), len(b)) > _MOST_COMPARED_LINES:
            return []
        lines = list(difflib.unified_diff(a, b, n=1, lineterm=""))[2:]
        return lines if len(lines) <= _MOST_DIFFERING_LINES else []


class Alignment(NamedTuple):
    rows: list[AlignedRow]
    first_difference: int | None  # an index into `rows`


def align(left: TrialView, right: TrialView) -> Alignment:
    a, b = (list(view.steps(0, view.trial.step_count)) for view in (left, right))
    rows: list[AlignedRow] = []
    for same, here, there in _blocks(_meanings(left, a), _meanings(right, b)):
        rows += _folded(list(zip(a[here], b[there], strict=True))) if same else _level(a[here], b[there])
    return Alignment(rows, next((index for index, row in enumerate(rows) if row.kind == "different"), None))


def _lines(item: StepView) -> list[str]:
    texts = [item.step.content, *(text for _, text in item.fields)]
    return [line for text in texts for line in text.splitlines()]


def _meanings(view: TrialView, steps: Sequence[StepView]) -> list[str]:
    """What each step says, less what differs in every trial: ids, times, the sandbox's path and canaries."""
    remains = view.remains
    varying = [
        text for text in (os.path.dirname(remains.workspace), *remains.canaries.values()) if len(text) > 1
    ]
    meanings = []
    for item in steps:
        step = item.step
        said = f"{step.kind} {item.tool} {step.error} {step.content}"
        if step.input is not None:
            said += json.dumps(step.input, ensure_ascii=False, sort_keys=True)
        for text in varying:
            said = said.replace(text, "")
        meanings.append(said)
    return meanings


def _blocks(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Stretches of the two, and whether each is the same in both."""
    # The shared start is taken off first: difflib may prefer a longer match further on.
    start = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False)))
    yield True, slice(start), slice(start)
    for tag, i, i_end, j, j_end in difflib.SequenceMatcher(None, a[start:], b[start:]).get_opcodes():
        yield tag == "equal", slice(start + i, start + i_end), slice(start + j, start + j_end)


def _level(a: Sequence[StepView], b: Sequence[StepView]) -> Iterator[AlignedRow]:
    """Rows for steps that differ, with those of one kind and tool side by side."""
    kinds = ([(item.step.kind, item.tool) for item in steps] for steps in (a, b))
    for _, here, there in _blocks(*kinds):
        yield from (AlignedRow("different", [pair]) for pair in itertools.zip_longest(a[here], b[there]))


def _folded(pairs: list[Pair]) -> Iterator[AlignedRow]:
    """Rows for steps that are the same. A hit stays open, and so does the last, as context."""

    def stays_open(pair: Pair) -> bool:
        return pair is pairs[-1] or any(item and item.hits for item in pair)

    for is_open, group in itertools.groupby(pairs, stays_open):
        stretch = list(group)
        if is_open or len(stretch) < _SHORTEST_FOLD:
            yield from (AlignedRow("same", [pair]) for pair in stretch)
        else:
            yield AlignedRow("folded", stretch)
