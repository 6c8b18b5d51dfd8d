"""The gate as the scheduler sees it."""

import random
from pathlib import Path

import pytest

from agentgauge.model.failure import Failure
from agentgauge.model.gate import BaselineInfo
from agentgauge.model.tally import TaskTally
from agentgauge.model.task import Task
from agentgauge.regression.gate.lineup import Lineup
from agentgauge.regression.gate.result import conclude
from agentgauge.regression.gate.settings import GateSettings
from agentgauge.regression.gate.source import GateSource
from agentgauge.regression.observation import Observation
from tests.stored_runs import record

INFO = BaselineInfo(source="", agent=None, model=None, runs=[], trials=0)


def gate(baseline, behave, *, next_to_end=lambda flying: 0, stored=(), **options):
    """`behave` gives a trial's credit or its fault. Returns the result and the trials that ran."""
    tasks = [Task(id=task, folder=Path(), prompts=(), checks=()) for task in baseline]
    lineup = Lineup({task: TaskTally.from_credits(task, it) for task, it in baseline.items()})
    trials = {task: list(map(Observation, credits)) for task, credits in baseline.items()}
    source = GateSource(tasks, lineup, trials, GateSettings(**options))
    for trial in stored:
        source.report(trial)
    flying, ran = [], []
    while True:
        while len(flying) < 6 and (request := source.take()):
            credit = behave(request.task.id, request.repeat)
            fault = credit if isinstance(credit, Failure) else None
            check = {"credit": 0 if fault else credit}
            made = record(request.task.id, request.repeat, credit == 1, fault=fault, check=check, steps=[])
            flying.append(made.trial.model_copy(update={"extra": request.extra}))
        if not flying:
            return conclude(source, "agent", INFO, set()), ran
        ran.append(flying.pop(next_to_end(flying)))
        source.report(ran[-1])


def slots(trials):
    return sorted((trial.task, trial.repeat) for trial in trials)


def noisy(seed, rate):
    return lambda task, repeat: float(random.Random(f"{seed} {task} {repeat}").random() < rate)


def steady(tasks, depth):
    return {f"t{n}": [1.0] * depth for n in range(tasks)}


@pytest.mark.parametrize("seed", range(8))
def test_the_order_in_which_trials_end_changes_nothing(seed):
    baseline = {f"t{n}": [noisy(seed, 0.8)(n, -repeat) for repeat in range(5)] for n in range(12)}
    (fast, first), (slow, second) = (
        gate(
            baseline,
            noisy(seed, 0.6),
            next_to_end=lambda it, end=end: it.index(end(it, key=lambda t: t.score)),
        )
        for end in (min, max)
    )
    assert (fast, slots(first)) == (slow, slots(second))


@pytest.mark.parametrize("seed", range(3))
def test_a_resumed_gate_repeats_no_trial_and_decides_alike(seed):
    whole, ran = gate(steady(8, 3), noisy(seed, 0.7))
    for cut in range(0, len(ran) + 1, 3):
        resumed, rest = gate(steady(8, 3), noisy(seed, 0.7), stored=ran[:cut])
        assert (resumed, slots(ran[:cut] + rest)) == (whole, slots(ran))


def test_max_trials_is_a_limit_and_never_leads_to_a_wrong_pass():
    def limited(limit):
        return gate(steady(8, 1), lambda task, _: float(task != "t3"), max_trials=limit)

    needed = len(limited(None)[1])
    for limit in range(8, needed + 1):
        result, ran = limited(limit)
        assert len(ran) <= limit
        assert result.decision == ("regressed" if limit == needed else "inconclusive")


@pytest.mark.parametrize(("quick", "decision"), [(False, "regressed"), (True, "inconclusive")])
def test_flaky_tasks_that_all_stop_passing_do_not_pass(quick, decision):
    baseline = {f"t{n}": [1.0, 1.0, 0.0] for n in range(5)}
    assert gate(baseline, lambda *_: 0.0, quick=quick)[0].decision == decision


def test_only_planned_trials_are_not_extra():
    _, ran = gate(steady(4, 3), lambda task, _: float(task != "t0"), repeat=2)
    assert slots(trial for trial in ran if not trial.extra) == [
        (f"t{n}", r) for n in range(4) for r in (1, 2)
    ]
    assert {trial.task for trial in ran if trial.extra} == {"t0"}


@pytest.mark.parametrize("depth", [1, 3, 5])
@pytest.mark.parametrize("broken", [["t1", "t5"], ["t1", "t2", "t4", "t5"], list(steady(8, 1))])
def test_every_broken_task_is_named(depth, broken):
    result, _ = gate(steady(8, depth), lambda task, _: float(task not in broken))
    assert (result.decision, result.regressions) == ("regressed", broken)


def test_a_break_is_not_hidden_by_a_fix():
    baseline = steady(6, 3) | {"fixed": [0.0] * 3}
    assert gate(baseline, lambda task, _: float(task != "t0"))[0].regressions == ["t0"]


@pytest.mark.parametrize(("before", "now"), [(0.75, 0.5), (0.25, 0), (1, 0.99)])
def test_lost_partial_credit_is_a_regression_and_gained_credit_is_not(before, now):
    def decide(old, new):
        return gate(steady(5, 3) | {"part": [old] * 3}, lambda task, _: new if task == "part" else 1)[0]

    assert decide(before, now).regressions == ["part"]
    assert decide(now, before).decision == decide(before, before).decision == "pass"


def test_a_task_that_now_seldom_passes_is_caught_by_a_deep_baseline():
    result, _ = gate(steady(30, 20), lambda task, repeat: float(task != "t0" or repeat % 4 == 2))
    assert result.regressions == ["t0"]


def test_errors_are_never_evidence():
    result, ran = gate(steady(8, 5), lambda task, repeat: Failure.INFRA_ERROR if repeat > 1 else task != "t0")
    assert (result.decision, result.doubts, result.regressions) == ("inconclusive", ["errors"], [])
    assert len(ran) < 40


def test_an_error_in_an_extra_trial_is_made_good():
    result, _ = gate(steady(8, 5), lambda task, repeat: Failure.INFRA_ERROR if repeat == 2 else task != "t0")
    assert result.regressions == ["t0"]
