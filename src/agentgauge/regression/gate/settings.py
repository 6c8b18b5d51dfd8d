"""What a gate was asked to find out, and the false alarms and trials that it may spend on that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from agentgauge.model.gate import Measure
from agentgauge.model.options import GateOptions, RunOptions
from agentgauge.regression.observation import Trials

# The false-alarm budget of 5%: this much for single tasks, and the rest for each look at the whole suite.
_TASK_BUDGET = 0.02
_LOOK_BUDGETS = (0.005, 0.003, 0.002, 0.002, 0.001, 0.017)
_LIMITS_SHARE = 0.2  # of all that, where there are limits

LOOKS = len(_LOOK_BUDGETS)
_USUAL_DROP = 0.2
_TRIALS_TO_SEE = 12  # over the drop: three times the passes in a row that rule it out


@dataclass(frozen=True)
class GateSettings:
    repeat: int = 1
    quick: bool = False
    min_drop: float | None = None
    """A general drop that must be ruled out. Without one, the usual drop is only aimed at."""
    limits: Mapping[Measure, float] = field(default_factory=dict)
    """As `MeasureChange.limit`."""
    replay: bool = False
    offline: bool = False
    allow_uncompared: bool = False
    max_trials: int | None = None

    @classmethod
    def of(cls, gate: GateOptions, run: RunOptions) -> Self:
        percents: dict[Measure, float | None] = {
            "cost_usd": gate.max_cost_increase,
            "seconds": gate.max_time_increase,
            "process": gate.max_process_drop and -gate.max_process_drop,
        }
        return cls(
            repeat=run.repeat,
            quick=gate.quick,
            min_drop=gate.min_drop and gate.min_drop / 100,
            limits={name: percent / 100 for name, percent in percents.items() if percent is not None},
            replay=gate.replay,
            offline=run.offline,
            allow_uncompared=gate.allow_uncompared,
            max_trials=gate.max_trials,
        )

    @property
    def target_drop(self) -> float:
        return self.min_drop or _USUAL_DROP

    def rounds_a_look(self, baseline: Trials) -> int:
        """More for a small drop, and where few tasks earn anything in a round."""
        if not self.min_drop:
            return 1
        earning = sum(fmean(trial.credit > 0 for trial in trials) for trials in baseline.values())
        for_few_tasks = _TRIALS_TO_SEE / (max(1, earning) * (LOOKS - 1))
        return math.ceil(round(max(1.5 * _USUAL_DROP, for_few_tasks) / self.min_drop, 9))

    def trials_allowed(self, tasks: int, baseline: Trials) -> int:
        return self.max_trials or tasks * (self.repeat + LOOKS * self.rounds_a_look(baseline)) + 250

    @property
    def _outcome_share(self) -> float:
        return 1 - _LIMITS_SHARE if self.limits else 1

    @property
    def task_budget(self) -> float:
        return _TASK_BUDGET * self._outcome_share

    def suite_budget(self, look: int) -> float:
        return _LOOK_BUDGETS[look] * self._outcome_share

    def limit_budget(self, look: int) -> float:
        """For each limit."""
        whole = _LIMITS_SHARE * (_TASK_BUDGET + sum(_LOOK_BUDGETS))
        return whole / len(self.limits) * _LOOK_BUDGETS[look] / sum(_LOOK_BUDGETS)
