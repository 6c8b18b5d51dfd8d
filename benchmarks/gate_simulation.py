"""Drives the gate's own decision logic with simulated agents, and prints the tables of docs/gate.md.

    python benchmarks/gate_simulation.py [--runs 1000] [--seed 1] [TABLE ...]

It exits with 1 if a row misses its target. Each row has its own random stream, so rows can be run alone.
"""

import argparse
import math
import random
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from scipy.stats import t as student

from agentgauge.model.tally import TaskTally
from agentgauge.regression.gate.procedure import Procedure, default_max_trials
from agentgauge.stats.intervals import difference_interval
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


@dataclass
class Shares:
    regressed: float
    inconclusive: float
    named: float
    """Regressed, with the broken task among those named."""
    trials: float
    overclaimed: float
    """Passed, and said that it could have seen a drop of the size that there was."""


def worlds(
    scenario: Scenario, runs: int, seed: int
) -> Iterator[tuple[random.Random, list[Rates], Rates, int]]:
    """For each run: the baseline's credits, the tasks' rates now, and the broken task or -1."""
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
        now = [0.0 if task == broken else rate * (1 - scenario.drop) for task, rate in enumerate(rates)]
        yield rng, baseline, now, broken


def simulate_gate(scenario: Scenario, runs: int, seed: int) -> Shares:
    regressed = inconclusive = named = trials = overclaimed = 0
    for rng, baseline, rates, broken in worlds(scenario, runs, seed):
        procedure = Procedure(
            {str(task): credits for task, credits in enumerate(baseline)},
            quick=scenario.quick,
            max_trials=default_max_trials(scenario.tasks, 1),
        )
        steps, credits = procedure.steps(), None
        try:
            while True:
                credits = [scenario.credit(rng, rates[int(task)]) for task, _ in steps.send(credits)]
                trials += len(credits)
        except StopIteration:
            regressed += procedure.regressed
            inconclusive += bool(procedure.doubts) and not procedure.regressed
            named += str(broken) in procedure.named
            if scenario.drop and not procedure.regressed and not procedure.doubts:
                overclaimed += procedure.drop_model().rules_out(scenario.drop)
    return Shares(*(count / runs for count in (regressed, inconclusive, named, trials, overclaimed)))


def simulate_flip_rule(scenario: Scenario, runs: int, seed: int) -> float:
    """One run against one: a task went from pass to fail."""
    return statistics.fmean(
        any(before[-1] and not pass_or_fail(rng, rate) for before, rate in zip(baseline, rates, strict=True))
        for rng, baseline, rates, _ in worlds(scenario, runs, seed)
    )


@cache
def critical_t(tasks: int) -> float:
    return float(student.ppf(0.95, tasks - 1))


def simulate_paired_test(scenario: Scenario, runs: int, seed: int) -> float:
    """As many repeats as the baseline has, and a one-sided paired t-test at 5%."""
    flagged = 0
    for rng, baseline, rates, _ in worlds(scenario, runs, seed):
        losses = [
            sum(credit - pass_or_fail(rng, rate) for credit in before)
            for before, rate in zip(baseline, rates, strict=True)
        ]
        error = statistics.stdev(losses) / math.sqrt(len(losses))
        flagged += statistics.fmean(losses) > critical_t(len(losses)) * error
    return flagged / runs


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


class Tables:
    def __init__(self, runs: int, seed: int) -> None:
        self.runs, self.seed = runs, seed
        self.missed: list[str] = []

    def gate(self, scenario: Scenario) -> Shares:
        return simulate_gate(scenario, self.runs, self.seed)

    def require(self, met: bool, what: object) -> None:
        if not met:
            self.missed.append(str(what))

    def headline(self) -> None:
        changes = [{}, {"broken": True}, {"drop": 0.2}, {"drop": 0.1}]
        header(
            "Rule",
            "Unchanged: regressed",
            "inconclusive",
            "trials",
            "One task broken",
            "20% drop",
            "10% drop",
        )
        for quick, most_trials in ((False, 100), (True, 60)):
            same, broken, drop, small = (
                self.gate(Scenario("real", 80, 5, quick=quick, **c)) for c in changes
            )
            name = "`gate --quick`" if quick else "`gate`"
            caught = (f"{share:.1%} in {it.trials:.0f}" for share, it in (
                (broken.named, broken), (drop.regressed, drop), (small.regressed, small)
            ))  # fmt: skip
            row(name, same.regressed, same.inconclusive, f"{same.trials:.1f}", *caught)
            self.require(max(same.regressed, same.inconclusive) <= 0.05 and same.trials <= most_trials, name)
            self.require(broken.named >= 0.9 and drop.regressed >= 0.95, name)
        for name, rule, trials in (
            ("Flip rule", simulate_flip_rule, 80),
            ("Paired t-test, 5 repeats", simulate_paired_test, 400),
        ):
            same, *caught = (rule(Scenario("real", 80, 5, **c), self.runs, self.seed) for c in changes)
            row(name, same, "", trials, *caught)

    def unchanged(self) -> None:
        self._unchanged_grid(["flat", "all 0.7", "all 0.9", "deterministic"], (8, 30, 300))

    def awkward(self) -> None:
        """Populations near the worst case of the tests."""
        self._unchanged_grid(["all 0.5", "all 0.2", "1 or 0.05", "1 or 0.3"], (8, 80))

    def partial(self) -> None:
        for credit in (four_checks, graded):
            print(f"\nPartial credit, {credit.__name__}:")
            self._unchanged_grid(["flat"], (8, 80), credit=credit)

    def _unchanged_grid(self, populations: list[str], sizes: tuple[int, ...], **options) -> None:
        print("Regressed / inconclusive / mean trials, for an unchanged agent")
        header("Pass probabilities", "Tasks", "Baseline of 1", "of 3", "of 10")
        for population in populations:
            for tasks in sizes:
                cells = []
                for repeats in (1, 3, 10):
                    it = self.gate(scenario := Scenario(population, tasks, repeats, **options))
                    cells.append(f"{it.regressed:.1%} / {it.inconclusive:.1%} / {it.trials:.0f}")
                    self.require(it.regressed <= 0.05 and (repeats < 3 or it.inconclusive <= 0.1), scenario)
                row(population, tasks, *cells)

    def broken(self) -> None:
        print("One broken task: caught and named / inconclusive / mean trials")
        header("Pass probabilities", "Tasks", "Baseline of 1", "of 3", "of 5", "of 10")
        for population, tasks in (("all 1", 8), ("deterministic", 8), ("deterministic", 80), ("all 0.95", 8)):
            found = [
                self.gate(Scenario(population, tasks, repeats, broken=True)) for repeats in (1, 3, 5, 10)
            ]
            row(
                population,
                tasks,
                *(f"{it.named:.1%} / {it.inconclusive:.1%} / {it.trials:.0f}" for it in found),
            )
            self.require(found[-1].named >= 0.9, population)

    def drops(self) -> None:
        print(
            "A general drop, baseline of 5: caught / inconclusive / passed while claiming to see such a drop"
        )
        header("Pass probabilities", "Tasks", "20% drop", "50% drop")
        for population, tasks in (("all 0.95", 8), ("all 0.7", 8), ("flat", 30), ("real", 80)):
            found = [self.gate(Scenario(population, tasks, 5, drop=drop)) for drop in (0.2, 0.5)]
            cells = (f"{it.regressed:.1%} / {it.inconclusive:.1%} / {it.overclaimed:.1%}" for it in found)
            row(population, tasks, *cells)
            self.require(all(it.overclaimed <= 0.05 for it in found), f"claims: {population}")

    def coverage(self) -> None:
        print("The lowest coverage over 1, 3 and 10 repeats: pass rate / paired difference")
        header("Pass probabilities", "8 tasks", "30 tasks", "80 tasks")
        for population in ("real", "flat", "all 0.7", "all 0.9", "deterministic", "1 or 0.3"):
            cells = []
            for tasks in (8, 30, 80):
                found = (simulate_coverage(population, tasks, n, self.runs, self.seed) for n in (1, 3, 10))
                rate, difference = map(min, zip(*found, strict=True))
                cells.append(f"{rate:.1%} / {difference:.1%}")
                self.require(min(rate, difference) >= 0.94, f"coverage: {population}, {tasks} tasks")
            row(population, *cells)


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.1%}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def main() -> None:
    names = ["headline", "unchanged", "broken", "drops", "awkward", "partial", "coverage"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--runs", type=int, default=1000, help="simulated runs for each figure")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(names):
        parser.error(f"unknown table {unknown.pop()!r}")
    tables = Tables(arguments.runs, arguments.seed)
    for name in arguments.tables or names:
        print(f"\n## {name}: {arguments.runs} runs a figure, seed {arguments.seed}\n")
        getattr(tables, name)()
    if tables.missed:
        sys.exit("\nMissed: " + "\n        ".join(tables.missed))


if __name__ == "__main__":
    main()
