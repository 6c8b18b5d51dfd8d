"""A noisy binary search for the reply after which a trial's forks stop passing.

Fork `k` keeps the first `k` replies. The hypotheses are curves of its chance to pass: a drop at one reply, a
slow decline, or no change. Each next fork is the one that tells most about them for its cost.
"""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import Literal

Answer = int | Literal["never_passes", "no_single_step"]
Curve = list[float]

MOST_TRIALS = 25  # what the search may cost, in whole trials' requests
MOST_FORKS = 200
# The doubt that an answer may leave grows with the cost so far, since cheap certainty is worth buying.
_LEAST_DOUBT, _DOUBT_A_TRIAL, _MOST_DOUBT = 0.001, 0.012, 0.2
# The chances to pass on either side of a decisive reply, with their prior weights.
_BEFORE, _AFTER = {0.25: 0.03, 0.5: 0.32, 0.72: 0.35, 0.95: 0.3}, {0.015: 0.9, 0.12: 0.1}
_LEAST_PASSES, _LEAST_AFTER = 2, 20  # the forks just before a step that pass, and the forks after it
_OVERHEAD = 0.15  # of a trial: what a fork costs beside its requests


def _hypotheses(requests: int) -> Iterator[tuple[Answer, float, Curve]]:
    """Each with its prior weight."""
    forks = range(requests + 1)
    for step, before, after in product(forks[1:], _BEFORE, _AFTER):
        weight = 0.8 * _BEFORE[before] * _AFTER[after] / requests
        yield step, weight, [before if k < step else after for k in forks]
    yield "never_passes", 0.08, [0.005 for _ in forks]
    for chance in _BEFORE:
        yield "no_single_step", 0.2 / len(_BEFORE), [chance for _ in forks]
    marks = sorted({round(requests * n / 4) for n in range(5)})
    spans = [(start, end) for start, end in combinations(marks, 2) if end - start >= max(4, requests // 2)]
    for (start, end), before in product(spans, _BEFORE):
        curve = [0.01 + (before - 0.01) * min(1, max(0, (end - k) / (end - start))) for k in forks]
        share = 1 if end - start == requests else 1 / len(spans)
        yield "no_single_step", 0.2 * _BEFORE[before] * share, curve


def _entropy(chance: float) -> float:
    return -chance * math.log(chance) - (1 - chance) * math.log(1 - chance)


class StepSearch:
    def __init__(self, requests: int) -> None:
        self.requests = requests
        self.results: list[tuple[int, bool]] = []  # of each fork: the replies kept, and whether it passed
        self._hypotheses = list(_hypotheses(requests))

    def add(self, kept: int, passed: bool) -> None:
        self.results.append((kept, passed))
        weighed = [
            (answer, weight * (curve[kept] if passed else 1 - curve[kept]), curve)
            for answer, weight, curve in self._hypotheses
        ]
        total = sum(weight for _, weight, _ in weighed)
        self._hypotheses = [(answer, weight / total, curve) for answer, weight, curve in weighed]

    @property
    def cost(self) -> float:
        """In whole trials' requests."""
        return sum(1 - kept / self.requests for kept, _ in self.results)

    def _by_answer(self) -> dict[Answer, list[tuple[float, Curve]]]:
        groups: dict[Answer, list[tuple[float, Curve]]] = {}
        for answer, weight, curve in self._hypotheses:
            if weight > 1e-7:
                groups.setdefault(answer, []).append((weight, curve))
        return groups

    def _likeliest(self) -> Answer | None:
        doubt = min(_MOST_DOUBT, _LEAST_DOUBT + _DOUBT_A_TRIAL * self.cost)
        for answer, group in self._by_answer().items():
            # A step is confirmed by more forks. The other answers are not, so they may leave less doubt.
            if sum(weight for weight, _ in group) >= 1 - (doubt if isinstance(answer, int) else doubt / 2):
                return answer
        return None

    @property
    def answer(self) -> Answer | None:
        """None while it is open."""
        answer = self._likeliest()
        if answer == "never_passes" and any(passed for _, passed in self.results):
            return "no_single_step"
        return None if isinstance(answer, int) and self._confirming_fork(answer) is not None else answer

    def _confirming_fork(self, step: int) -> int | None:
        """One that is needed before the step is named, since a lucky streak looks like a step."""
        if self.results.count((step - 1, True)) < _LEAST_PASSES:
            return step - 1
        # These ask no model, and pass only where luck outside it decides.
        return self.requests if sum(kept >= step for kept, _ in self.results) < _LEAST_AFTER else None

    def next_fork(self) -> int | None:
        """How many replies it is to keep. None once the search has an answer, or has cost too much."""
        if self.answer or self.cost >= MOST_TRIALS or len(self.results) >= MOST_FORKS:
            return None
        if isinstance(likeliest := self._likeliest(), int):
            return self._confirming_fork(likeliest)
        groups = [(sum(weight for weight, _ in group), group) for group in self._by_answer().values()]

        def worth(kept: int) -> float:
            """The mutual information of its result and the answer, for each request."""
            passes = [(mass, sum(weight * curve[kept] for weight, curve in group)) for mass, group in groups]
            information = _entropy(sum(part for _, part in passes) / sum(mass for mass, _ in passes))
            information -= sum(mass * _entropy(part / mass) for mass, part in passes)
            return information / (1 + _OVERHEAD - kept / self.requests)

        return max(range(self.requests + 1), key=worth)
