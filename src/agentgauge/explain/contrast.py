"""Finds the signs that set one group of trials apart from another, beyond chance."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from agentgauge.explain.signs import FAULT, Facts, Sign, Signs
from agentgauge.stats.stratified import Association, Stratum

_NEARLY = 0.85


class Subject(NamedTuple):
    facts: Facts
    signs: Signs
    is_case: bool
    stratum: str  # it is compared only with others of the same


class Contrast(NamedTuple):
    sign: Sign
    association: Association
    p_value: float  # corrected

    @property
    def strength(self) -> float:
        """The effect counts less a margin, or a lucky part of a cause would beat the whole."""
        if self.sign.kind == "ending":
            return self.sign.weight * _NEARLY
        marked = sum(each.marked for each in self.association.strata)
        return self.sign.weight * self.association.effect * (1 - 1 / math.sqrt(marked + 1))


def contrasts(
    subjects: Sequence[Subject], alpha: float, is_tested: Callable[[Sign], bool] = lambda sign: True
) -> list[Contrast]:
    """The clearest first. If no sign matters, the chance of finding any is at most `alpha`."""
    sizes = Counter(each.stratum for each in subjects)
    cases = Counter(each.stratum for each in subjects if each.is_case)
    marked: dict[Sign, dict[str, list[int]]] = defaultdict(dict)
    for each in subjects:
        for sign in each.signs if 0 < cases[each.stratum] < sizes[each.stratum] else ():
            counts = marked[sign].setdefault(each.stratum, [0, 0])
            counts[0] += 1
            counts[1] += each.is_case
    tests = {
        sign: Association(Stratum(sizes[name], cases[name], *counts) for name, counts in strata.items())
        for sign, strata in marked.items()
        if is_tested(sign)
    }
    # Tarone's correction: a sign too rare ever to reach the threshold does not count as a test.
    floors = sorted(test.smallest_p for test in tests.values())
    tested = next((n for n in range(1, len(floors)) if floors[n] > alpha / n), len(floors))
    found = (Contrast(sign, test, test.p * tested) for sign, test in tests.items() if test.z > 1)
    significant = (each for each in found if each.p_value <= alpha)
    return sorted(significant, key=lambda each: (-round(each.association.z, 6), -each.sign.weight, each.sign))


def likeliest_cause(found: Sequence[Contrast], subjects: Sequence[Subject]) -> Contrast:
    """Of the strongest, the clearest that does not follow another of them in the same trials."""
    strongest = max(each.strength for each in found)
    rivals = [each for each in found if each.strength >= _NEARLY * strongest][:40]
    first = (
        each for each in rivals if not any(_follows(each.sign, other.sign, subjects) for other in rivals)
    )
    return next(first, rivals[0])


def fault_behind(effect: Contrast, subjects: Sequence[Subject], alpha: float) -> Contrast | None:
    """An earlier fault that sets its cases apart from the controls, which other causes' cases may hide."""
    if effect.sign.weight == FAULT:
        return None
    narrowed = [each for each in subjects if not each.is_case or effect.sign in each.signs]
    faults = contrasts(narrowed, alpha, lambda sign: sign.weight == FAULT)
    earlier = [each for each in faults if _follows(effect.sign, each.sign, subjects)]
    return likeliest_cause(earlier, subjects) if earlier else None


def _follows(later: Sign, earlier: Sign, subjects: Sequence[Subject]) -> bool:
    holders = [each.signs for each in subjects if each.is_case and earlier in each.signs]
    return 2 * sum(signs.get(later, -1) > signs[earlier] for signs in holders) > len(holders)
