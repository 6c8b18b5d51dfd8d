"""Drives the gate's own decision logic with simulated agents, and prints the tables of docs/gate-method.md.

    python benchmarks/gate_simulation.py [--runs 1000] [--seed 1] [TABLE ...]

It exits with 1 if a row misses its target. Each row has its own random stream, so rows can be run alone.
"""

import argparse
import itertools
import math
import statistics
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from scipy.stats import t as student

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.regression.simulation import (
    Scenario,
    Shares,
    four_checks,
    graded,
    pass_or_fail,
    simulate_compare,
    simulate_coverage,
    simulate_gate,
    worlds,
)

_UNSEEN = {"touched": 1, "diverges": False, "settled": 1}
REPLAYED_CHANGES = {
    "Parser": _UNSEEN,
    "Parser, random agent": _UNSEEN | {"own": 1},
    "Parser that also mends": _UNSEEN | {"settled": 0, "met": 0.3},
    "Tool, in a fifth of trials": {"touched": 1, "met": 0.2, "settled": 1},
    "Every trial, halfway": {"touched": 1},
    "A quarter of tasks, at once": {"touched": 0.25, "kept": 0},
}


def changed_worlds(scenario: Scenario, runs: int, seed: int):
    """The baseline's credits, and the tasks' rates after the change."""
    for rng, baseline, rates, broken in worlds(scenario, runs, seed):
        yield (
            rng,
            baseline,
            [rate * (task != broken) * (1 - scenario.drop) for task, rate in enumerate(rates)],
        )


def simulate_flip_rule(scenario: Scenario, runs: int, seed: int) -> float:
    """One run against one: a task went from pass to fail."""
    return statistics.fmean(
        any(before[-1] and not pass_or_fail(rng, rate) for before, rate in zip(baseline, rates, strict=True))
        for rng, baseline, rates in changed_worlds(scenario, runs, seed)
    )


@cache
def critical_t(tasks: int) -> float:
    return float(student.ppf(0.95, tasks - 1))


def simulate_paired_test(scenario: Scenario, runs: int, seed: int) -> float:
    """As many repeats as the baseline has, and a one-sided paired t-test at 5%."""
    flagged = 0
    for rng, baseline, rates in changed_worlds(scenario, runs, seed):
        losses = [
            sum(credit - pass_or_fail(rng, rate) for credit in before)
            for before, rate in zip(baseline, rates, strict=True)
        ]
        error = statistics.stdev(losses) / math.sqrt(len(losses))
        flagged += statistics.fmean(losses) > critical_t(len(losses)) * error
    return flagged / runs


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

    def sizes(self) -> None:
        print("Real agents, baseline of 5: regressed / inconclusive / mean trials")
        header("Tasks", "Unchanged", "One task broken", "50% drop", "20% drop", "10% drop")
        changes = [{}, {"broken": True}, {"drop": 0.5}, {"drop": 0.2}, {"drop": 0.1}]
        for tasks in (8, 30, 80):
            found = [self.gate(Scenario("real", tasks, 5, **change)) for change in changes]
            row(tasks, *map(outcome, found))
            self.require(found[0].regressed <= 0.05, f"false alarms on {tasks} tasks")

    def min_drop(self) -> None:
        print("Real agents: regressed / inconclusive / mean trials")
        header("`--min-drop`", "Tasks", "Baseline", "Unchanged", "That drop")
        for drop, tasks, repeats in ((0.1, 80, 10), (0.1, 80, 5), (0.2, 8, 10), (0.2, 8, 30)):
            same, worse = (
                self.gate(Scenario("real", tasks, repeats, min_drop=drop, drop=each)) for each in (0, drop)
            )
            row(round(drop * 100), tasks, repeats, outcome(same), outcome(worse))
            self.require(max(same.regressed, 1 - worse.regressed - worse.inconclusive) <= 0.05, (drop, tasks))
            if (tasks, repeats) == (80, 10):
                self.require(worse.regressed >= 0.85 and same.trials <= 300, "--min-drop 10")

    def replay(self) -> None:
        """Each kind of change, harmless and with a drop, beside the live gate on the same drop."""
        print("Baseline of 5. With the drop: caught under replay / caught live / wrongly ruled out")
        header("The change", "Suite", "False alarms", "With the drop", "Requests paid for")
        error = 2.5 * math.sqrt(0.5 / self.runs)  # of a difference, at most
        for population, tasks in itertools.product(("real", "all 0.7", "deterministic"), (8, 30)):
            suite = Scenario(population, tasks, 5)
            live = cache(lambda **change: self.gate(replace(suite, live=True, **change)))  # noqa: B023
            for name, change in REPLAYED_CHANGES.items():
                harmless = replace(suite, **change)
                drop = {"drop": 0.2} if harmless.touched == 1 else {"drop": 0.6, "touched": harmless.touched}
                same, worse = self.gate(harmless), self.gate(replace(harmless, **drop))
                caught = f"{worse.regressed:.1%} / {live(**drop).regressed:.1%} / {worse.overclaimed:.1%}"
                row(name, f"{tasks} {population}", same.regressed, caught, f"{worse.live:.1f}")
                case = f"{name}, {tasks} {population}"
                self.require(same.regressed <= 0.05 and worse.overclaimed <= 0.025, case)
                self.require(worse.regressed >= live(**drop).regressed - error, f"less than live: {case}")
                if name == "Parser":
                    self.require(worse.regressed >= (0.8 if tasks == 8 else 0.98), case)

    def replay_cost(self) -> None:
        """A trial's cost is taken to be spread evenly over its requests."""
        print("80 real tasks, baseline of 5: regressed / inconclusive / requests paid for, in whole trials")
        header("The change touches", "Harmless", "One task broken")
        found = {}
        for name, touch in {
            "10% of tasks, halfway": {"touched": 0.1},
            "10% of tasks, at once": {"touched": 0.1, "kept": 0},
            "All tasks, halfway": {"touched": 1},
            "The system prompt, or no replay": {"touched": 1, "kept": 0},
        }.items():
            same, broken = (self.gate(Scenario("real", 80, 5, **touch, broken=it)) for it in (False, True))
            row(name, paid(same), paid(broken))
            self.require(same.regressed <= 0.05 and broken.named >= 0.99, f"replay: {name}")
            found[name] = same.live
        *tenths, _, whole = found.values()
        self.require(max(tenths) <= whole / 10, "the cost of a change to a tenth of the tasks")

    def awkward_replay(self) -> None:
        print("Harmless changes to every task, baseline of 5: regressed / inconclusive / mean trials")
        header(
            "Pass probabilities", "Tasks", "Outcome still open", "Only passing paths", "Only failing paths"
        )
        for population, tasks in (("real", 80), ("all 0.5", 8), ("all 0.7", 30), ("1 or 0.3", 8)):
            found = [
                self.gate(Scenario(population, tasks, 5, touched=1, **how))
                for how in ({"settled": 0}, {"only_where": 1.0}, {"only_where": 0.0})
            ]
            row(population, tasks, *map(outcome, found))
            self.require(all(it.regressed <= 0.05 for it in found), f"replay: {population}")

    def limits(self) -> None:
        print(
            "Limits on cost, time and process at once, baseline of 5: regressed / inconclusive / mean trials"
        )
        header("Limits", "Tasks", "Unchanged", "Cost and time +50%", "Cost and time ×3")
        for limit, tasks in ((0.2, 8), (0.2, 80), (0, 8), (0, 80)):
            limits = (("cost_usd", limit), ("seconds", limit), ("process", -limit))
            found = [
                self.gate(Scenario("real", tasks, 5, limits=limits, cost_factor=factor))
                for factor in (1, 1.5, 3)
            ]
            row(f"{limit:.0%}", tasks, *map(outcome, found))
            self.require(found[0].regressed <= 0.05, f"limits of {limit:.0%} on {tasks} tasks")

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
                    cells.append(outcome(it))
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

    def compare(self) -> None:
        print("`compare` on the tasks that both runs had, with ten times as many runs")
        header("Pass probabilities", "Tasks × repeats", "Gain", "Found", "False findings", "Coverage")
        for population, tasks, repeats, gain, target in (
            ("all 0.5", 8, 10, 0.4, 0.95),
            ("all 0.7", 32, 10, 0.1, 0.8),
            ("flat", 8, 3, 0.3, 0),
            ("real", 80, 1, 0.1, 0),
            ("real", 80, 5, 0.05, 0),
        ):
            changed, same = (
                simulate_compare(population, tasks, (repeats, repeats), each, 10 * self.runs, self.seed)
                for each in (gain, 0)
            )
            false = same.better + same.worse
            row(
                population,
                f"{tasks} × {repeats}",
                f"{gain * 100:.0f} points",
                changed.better,
                false,
                changed.covered,
            )
            self.require(
                changed.better >= target and max(false, same.named) <= 0.05, f"compare: {population}"
            )


def outcome(it: Shares) -> str:
    return f"{it.regressed:.1%} / {it.inconclusive:.1%} / {it.trials:.0f}"


def paid(it: Shares) -> str:
    return f"{it.regressed:.1%} / {it.inconclusive:.1%} / {it.live:.1f}"


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.1%}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def main() -> None:
    names = [
        "headline",
        "sizes",
        "replay",
        "replay_cost",
        "min_drop",
        "limits",
        "unchanged",
        "broken",
        "drops",
    ]
    names += ["awkward", "awkward_replay", "partial", "coverage", "compare"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--runs", type=int, default=1000, help="simulated runs for each figure")
    parser.add_argument("--seed", type=int, default=20272)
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
