"""How far two raters of pass and fail agree, and what the better one's sample says of the rest."""

import math
from typing import NamedTuple

from agentgauge.model.base import Recorded
from agentgauge.stats.intervals import Interval, mean_interval


class Proportion(Recorded):
    """A share with its 95% interval."""

    rate: float
    interval: Interval


def proportion(hits: int, total: int) -> Proportion | None:
    """With the Clopper-Pearson interval. None of nothing."""
    if not total:
        return None
    return Proportion(rate=hits / total, interval=mean_interval([1.0] * hits + [0.0] * (total - hits)))


class Confusion(NamedTuple):
    """Counts of labelled trials, by whether the verdict was true to the label."""

    true_passes: int
    false_passes: int
    false_fails: int
    true_fails: int

    @property
    def kappa(self) -> float | None:
        """Cohen's. None where both always say the same one thing, so that chance explains it all."""
        tp, fp, fn, tn = self
        spread = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
        return 2 * (tp * tn - fp * fn) / spread if spread else None

    def corrected_pass_rate(
        self, passes: int, fails: int, *others: tuple[int, int, int]
    ) -> Proportion | None:
        """The pass rate had all trials been labelled, given how many there are of each verdict.

        Passes and fails are estimated apart, so either may be labelled more often than the other. Their
        intervals are combined by the square-and-add method, narrowed by the share that is labelled. None
        where one verdict has trials but no label. Each of `others` is a further group that is sampled apart:
        its size, its trials that were labelled a pass, and all that were labelled.
        """
        groups = [
            (passes, self.true_passes, self.true_passes + self.false_passes),
            (fails, self.false_fails, self.false_fails + self.true_fails),
            *others,
        ]
        rate, below, above = 0.0, [], []
        for size, hits, labelled in groups:
            if share := proportion(hits, labelled):
                rate += size * share.rate
                weight = math.sqrt(size * (size - labelled))
                below.append(weight * (share.rate - share.interval.low))
                above.append(weight * (share.interval.high - share.rate))
            elif size:
                return None
        if not (total := sum(size for size, _, _ in groups)):
            return None
        low, high = max(0, rate - math.hypot(*below)), min(total, rate + math.hypot(*above))
        return Proportion(rate=rate / total, interval=Interval(low=low / total, high=high / total))
