"""How well an agent classifies, where a suite's keys are labels from a small set."""

from collections.abc import Mapping
from statistics import fmean
from typing import Self

from agentgauge.model.base import Recorded

OTHER = "(other)"
MAX_LABELS = 100


class Labelling(Recorded):
    """One trial's key, where that could be a label."""

    expected: str
    given: str | None = None
    """None where only the suite's other keys can tell what a wrong answer says, and `OTHER` for no label."""


class LabelScores(Recorded):
    """As scikit-learn computes them, with 0 where a denominator is."""

    precision: float
    recall: float
    f1: float
    support: int


class Labels(LabelScores):
    """Its own scores are the macro averages over the keys."""

    accuracy: float
    by_label: dict[str, LabelScores]
    confusion: dict[str, dict[str, int]]
    """Counts by key, then by answer. `(other)` is no label, several, or a trial that ended early."""

    @classmethod
    def of(cls, counts: Mapping[tuple[str, str], int]) -> Self:
        """From the number of trials for each key and answer."""
        names = sorted({expected for expected, _ in counts})
        confusion = {
            name: {given: counts.get((name, given), 0) for given in (*names, OTHER)} for name in names
        }
        by_label = {}
        for name, row in confusion.items():
            right, support = row[name], sum(row.values())
            given = sum(other[name] for other in confusion.values())
            by_label[name] = LabelScores(
                precision=right / given if given else 0.0,
                recall=right / support,
                f1=2 * right / (given + support),
                support=support,
            )
        scores, total = by_label.values(), sum(counts.values())
        return cls(
            precision=fmean(each.precision for each in scores),
            recall=fmean(each.recall for each in scores),
            f1=fmean(each.f1 for each in scores),
            support=total,
            accuracy=sum(confusion[name][name] for name in names) / total,
            by_label=by_label,
            confusion=confusion,
        )

    def row(self, name: str) -> list[int]:
        return list(self.confusion[name].values())
