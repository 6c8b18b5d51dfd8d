"""What a gate is likely to take, found by playing it through with agents that are like the baseline's."""

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from agentgauge.model.gate import GateEstimate
from agentgauge.regression.gate.procedure import Procedure, Slot
from agentgauge.regression.gate.settings import GateSettings
from agentgauge.regression.observation import Observation, Trials

_MOST_PLAYS = 12
_MOST_TRIALS = 600  # after which no further play starts; a large suite varies little


def estimate(baseline: Trials, settings: GateSettings, max_trials: int, uncompared: int) -> GateEstimate:
    """`uncompared` of the `max_trials` go to tasks that have no baseline."""
    rng, live = random.Random(0), replace(settings, replay=False, offline=False)
    played: Counter[str] = Counter()
    plays = 0
    while plays < _MOST_PLAYS and played.total() < _MOST_TRIALS:
        played += _trials_taken(Procedure(baseline, live, max_trials - uncompared), rng)
        plays += 1
    trials = round(played.total() / plays) + uncompared
    costs = {task: fmean(known) for task in played if (known := _costs(baseline[task]))}
    cost = most = None
    if costs:
        usual = fmean(costs.values())
        cost = sum(costs.get(task, usual) * n for task, n in played.items()) / plays + usual * uncompared
        most = max(cost, usual * max_trials)
    return GateEstimate(
        trials=trials, cost_usd=cost, max_trials=max_trials, max_cost_usd=most, replay=settings.replay
    )


def play(procedure: Procedure, trial: Callable[[Slot], Observation]) -> None:
    """Go through a whole gate with a simulated agent."""
    steps = procedure.steps()
    with contextlib.suppress(StopIteration):
        batch = next(steps)
        while True:
            batch = steps.send(list(map(trial, batch)))


def _costs(trials: Sequence[Observation]) -> list[float]:
    return [trial.cost_usd + (trial.other_usd or 0) for trial in trials if trial.cost_usd is not None]


def _trials_taken(procedure: Procedure, rng: random.Random) -> Counter[str]:
    """By task, for one agent that could have made the baseline."""
    records = procedure.records
    a, b = procedure.drop_model().draw_population(rng)
    rates = {
        task: rng.betavariate(a + it.usual_in_baseline, b + len(it.baseline) - it.usual_in_baseline)
        for task, it in records.items()
    }

    def trial(slot: Slot) -> Observation:
        record = records[slot.task]
        credit = record.usual_credit if rng.random() < rates[slot.task] else 0.0
        return rng.choice(record.observed_before)._replace(credit=credit, replayed=False, diverged=False)

    play(procedure, trial)
    return Counter({task: record.started for task, record in records.items()})
