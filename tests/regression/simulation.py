"""Simulated agents for the gate's decision logic and the intervals. benchmarks/ runs them at full size."""

import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache

from agentgauge.model.tally import TaskTally
from agentgauge.regression.gate.estimate import play
from agentgauge.regression.gate.procedure import Procedure
from agentgauge.regression.gate.settings import GateSettings
from agentgauge.regression.observation import Observation
from agentgauge.stats.intervals import difference_interval
from agentgauge.stats.paired import clearly_changed, stratified_interval
from agentgauge.stats.reliability import run_statistics

# Beta distributions of per-task pass probabilities, fitted by maximum likelihood to ten agents that pass 35%
# or more in github.com/laude-institute/terminal-bench-leaderboard at 8e1925a (terminal-bench-core 0.1.1:
# 80 tasks, 5 runs each, submitted by each agent's authors).
REAL_AGENTS = [
    (0.121, 0.167),
    (0.133, 0.165),
    (0.110, 0.160),
    (0.289, 0.524),
    (0.223, 0.341),
    (0.200, 0.209),
    (0.190, 0.142),
    (0.200, 0.198),
    (0.246, 0.239),
    (0.095, 0.076),
]

Rates = list[float]
Population = Callable[[random.Random, int], Rates]


def real(rng: random.Random, tasks: int) -> Rates:
    a, b = rng.choice(REAL_AGENTS)
    return [rng.betavariate(a, b) for _ in range(tasks)]


def among(*rates: float) -> Population:
    return lambda rng, tasks: rng.choices(rates, k=tasks)


POPULATIONS: dict[str, Population] = {
    "real": real,
    "flat": lambda rng, tasks: [rng.random() for _ in range(tasks)],
    "all 0.7": among(0.7),
    "all 0.9": among(0.9),
    "deterministic": among(0, 1),
    "all 0.95": among(0.95),
    "all 0.5": among(0.5),
    "all 0.2": among(0.2),
    "1 or 0.05": among(1, 0.05),
    "1 or 0.3": among(1, 0.3),
    "all 1": among(1),
}


def pass_or_fail(rng: random.Random, rate: float) -> float:
    return float(rng.random() < rate)


def four_checks(rng: random.Random, rate: float) -> float:
    return sum(rng.random() < rate for _ in range(4)) / 4


def graded(rng: random.Random, rate: float) -> float:
    """Never a pass, and hardly ever the same credit twice."""
    return rate * rng.uniform(0.6, 0.99)


@dataclass(frozen=True)
class Scenario:
    population: str
    tasks: int
    repeats: int
    """Of the baseline."""
    drop: float = 0.0
    broken: bool = False
    """One task that passed at least 95% of the time now always fails."""
    quick: bool = False
    credit: Callable[[random.Random, float], float] = pass_or_fail
    min_drop: float | None = None
    limits: tuple[tuple[str, float], ...] = ()
    cost_factor: float = 1
    touched: float | None = None
    """Under replay, the share of the tasks whose requests the change alters. The broken task is one."""
    kept: float = 0.5
    """The share of their requests before the first that differs."""
    settled: float = 0.5
    """How often those requests have already decided the outcome."""
    only_where: float | None = None
    """The change is met only on paths that end with this credit."""
    met: float = 1
    """The share of a touched task's recordings that meet the change. The whole drop falls on those."""
    diverges: bool = True
    """False for a change that no request shows, as to the parser of the last reply."""
    own: float = 0
    """The share of recordings whose outcome the agent's own randomness decides, and not the replies."""
    live: bool = False
    """The same change before a gate without replay."""


@dataclass
class Shares:
    regressed: float
    inconclusive: float
    named: float
    """Regressed, with the broken task among those named."""
    trials: float
    live: float
    """Requests that were paid for, in whole trials."""
    overclaimed: float
    """Did not find a regression, and ruled out a drop of the size that there was."""


def worlds(
    scenario: Scenario, runs: int, seed: int
) -> Iterator[tuple[random.Random, list[Rates], Rates, int]]:
    """For each run: the baseline's credits, the tasks' rates before the change, and the broken task or -1."""
    rng = random.Random(f"{seed} {scenario.population} {scenario.tasks} {scenario.repeats} {scenario.drop}")
    for _ in range(runs):
        reliable: list[int] = []
        while True:
            rates = POPULATIONS[scenario.population](rng, scenario.tasks)
            reliable = [task for task, rate in enumerate(rates) if rate >= 0.95]
            if reliable or not scenario.broken:
                break
        broken = rng.choice(reliable) if scenario.broken else -1
        baseline = [[scenario.credit(rng, rate) for _ in range(scenario.repeats)] for rate in rates]
        yield rng, baseline, rates, broken


class SimulatedTask:
    """Its baseline, and its trials now, live or replayed."""

    def __init__(self, scenario, rng, baseline: Rates, rate: float, touched: bool, broken: bool):
        self.scenario, self.rng, self.rate, self.touched = scenario, rng, rate, touched
        self.usual_cost = rng.lognormvariate(-3, 1) if scenario.limits else 0.0
        self.baseline = [self._observed(credit, 1)._replace(repeat=n) for n, credit in enumerate(baseline, 1)]
        self.drop = 1 if broken else scenario.drop if touched else 0
        self.luck = {}

    def _observed(self, credit: float, factor: float) -> Observation:
        if not self.scenario.limits:
            return Observation(credit)
        # Costs are skewed, failures cost more, and one trial in fifty runs away.
        size = self.rng.lognormvariate(0, 0.5) * (2 - credit) * (8 if self.rng.random() < 0.02 else 1)
        cost = self.usual_cost * size * factor
        return Observation(
            credit, cost, seconds=cost * self.rng.uniform(50, 150), process=self.rng.uniform(0.5, 1)
        )

    def trial(self, recording: int | None) -> tuple[Observation, float]:
        """The trial, and the share of its requests that were live."""
        scenario, rng = self.scenario, self.rng
        fresh = self._observed(scenario.credit(rng, self.rate * (1 - self.drop)), scenario.cost_factor)
        if recording is None:
            return fresh, 1
        if self.touched and not scenario.kept:
            return fresh._replace(diverged=True), 1
        recorded = self.baseline[recording - 1]._replace(replayed=True)
        # What the recorded replies decide is the same in each of their replays.
        if recording not in self.luck:
            self.luck[recording] = [rng.random() for _ in range(4)]
        own, met, settled, spoiled = self.luck[recording]
        if own < scenario.own:
            recorded = recorded._replace(credit=scenario.credit(rng, self.rate))
        share = 1 if self.drop == 1 else scenario.met
        if not self.touched or met >= share or scenario.only_where not in (None, recorded.credit):
            return recorded, 0
        is_settled = settled < scenario.settled or scenario.only_where is not None
        draws = rng if scenario.diverges else random.Random(spoiled)
        credit = recorded.credit if is_settled else scenario.credit(draws, self.rate)
        credit *= spoiled >= self.drop / share
        trial = fresh._replace(credit=credit, replayed=True, diverged=scenario.diverges)
        return trial, scenario.diverges * (1 - scenario.kept)


def simulate_gate(scenario: Scenario, runs: int, seed: int) -> Shares:
    settings = GateSettings(
        quick=scenario.quick,
        min_drop=scenario.min_drop,
        limits=dict(scenario.limits),
        replay=scenario.touched is not None and not scenario.live,
    )
    totals = Counter()
    for rng, baseline, rates, broken in worlds(scenario, runs, seed):
        order = sorted(range(scenario.tasks), key=lambda task: task != broken)
        touched = set(
            order if scenario.touched is None else order[: round(scenario.touched * scenario.tasks)]
        )
        tasks = {
            str(task): SimulatedTask(scenario, rng, baseline[task], rate, task in touched, task == broken)
            for task, rate in enumerate(rates)
        }

        def trial(slot, tasks=tasks):
            observed, live = tasks[slot.task].trial(slot.recording)
            totals["trials"] += 1
            totals["live"] += live
            return observed

        before = {name: task.baseline for name, task in tasks.items()}
        procedure = Procedure(before, settings, settings.trials_allowed(scenario.tasks, before))
        play(procedure, trial)
        totals["regressed"] += procedure.regressed
        totals["inconclusive"] += bool(procedure.doubts) and not procedure.regressed
        totals["named"] += str(broken) in procedure.named
        lost = sum(task.rate * task.drop for task in tasks.values())
        if lost and not procedure.regressed:
            totals["overclaimed"] += procedure.drop_model().rules_out(round(lost / sum(rates), 2))
    return Shares(**{field.name: totals[field.name] / runs for field in fields(Shares)})


def simulate_coverage(population: str, tasks: int, repeats: int, runs: int, seed: int) -> tuple[float, float]:
    """How often the interval of a pass rate holds the population's, and that of a difference a 20% drop's."""
    rng = random.Random(f"{seed} {population} {tasks} {repeats}")
    rate_covered = difference_covered = 0
    for _ in range(runs):
        if population == "real":
            a, b = rng.choice(REAL_AGENTS)
            rates, truth = [rng.betavariate(a, b) for _ in range(tasks)], a / (a + b)
        else:
            rates, truth = POPULATIONS[population](rng, tasks), population_mean(population)
        before, after = (
            [sum(rng.random() < rate * kept for _ in range(repeats)) for rate in rates] for kept in (1, 0.8)
        )
        tallies = [TaskTally(task="", trials=repeats, passed=passed) for passed in before]
        interval = run_statistics(tallies).pass_rate_interval
        rate_covered += interval.low <= truth <= interval.high
        interval = difference_interval(
            [(new - old) / repeats for old, new in zip(before, after, strict=True)]
        )
        difference_covered += interval.low <= -0.2 * truth <= interval.high
    return rate_covered / runs, difference_covered / runs


@cache
def population_mean(population: str) -> float:
    return statistics.fmean(POPULATIONS[population](random.Random(0), 1_000_000))


@dataclass
class Findings:
    better: float
    worse: float
    covered: float
    """The interval held the true difference on these tasks."""
    named: float
    """Some task's change was called more than noise."""


def simulate_compare(
    population: str, tasks: int, repeats: tuple[int, int], gain: float, runs: int, seed: int
) -> Findings:
    """Two runs of the same tasks, in the second of which each is `gain` likelier to pass, up to always."""
    rng = random.Random(f"{seed} {population} {tasks} {repeats} {gain}")
    better = worse = covered = named = 0
    for _ in range(runs):
        rates = [(rate, min(1, rate + gain)) for rate in POPULATIONS[population](rng, tasks)]
        samples = {
            task: [[pass_or_fail(rng, rate) for _ in range(n)] for rate, n in zip(pair, repeats, strict=True)]
            for task, pair in enumerate(rates)
        }
        interval = stratified_interval(samples.values(), shares=True)
        better += interval.low > 0
        worse += interval.high < 0
        covered += interval.low <= statistics.fmean(new - old for old, new in rates) <= interval.high
        named += bool(clearly_changed(samples))
    return Findings(*(count / runs for count in (better, worse, covered, named)))
