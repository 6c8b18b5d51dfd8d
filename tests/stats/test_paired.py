import itertools
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agentgauge.stats.paired import clearly_changed, stratified_interval
from tests.regression.simulation import simulate_compare

shares = st.lists(st.floats(0, 1), min_size=1, max_size=6)


def passes(passed, trials):
    return [1.0] * passed + [0.0] * (trials - passed)


@given(st.lists(st.tuples(shares, shares), min_size=1, max_size=6), st.booleans())
def test_the_interval_holds_the_difference_and_mirrors_when_the_runs_swap(tasks, bounded):
    interval = stratified_interval(tasks, shares=bounded)
    difference = statistics.fmean(statistics.fmean(new) - statistics.fmean(old) for old, new in tasks)
    assert interval.low - 1e-9 <= difference <= interval.high + 1e-9
    swapped = stratified_interval([(new, old) for old, new in tasks], shares=bounded)
    assert (swapped.low, swapped.high) == pytest.approx((-interval.high, -interval.low))


def test_one_repeat_needs_six_flips_as_the_sign_test_does_and_no_flip_is_no_certainty():
    def interval(flips):
        return stratified_interval([([0], [1])] * flips + [([1], [1])] * (8 - flips), shares=True)

    assert [interval(flips).low > 0 for flips in (5, 6)] == [False, True]
    assert interval(0).low < -0.3


@pytest.mark.parametrize(("before", "after"), [(5, 5), (10, 4), (12, 12)])
def test_one_task_is_named_by_fishers_exact_test(before, after):
    for old, new in itertools.product(range(before + 1), range(after + 1)):
        table = [[old, before - old], [new, after - new]]
        tail = min(stats.fisher_exact(table, alternative=side).pvalue for side in ("less", "greater"))
        assert bool(clearly_changed({"t": (passes(old, before), passes(new, after))})) == (tail <= 0.025)


def test_tasks_that_never_vary_do_not_hide_one_that_broke():
    steady = {f"t{n}": (passes(5, 5), passes(5, 5)) for n in range(100)}
    assert clearly_changed(steady | {"broke": (passes(5, 5), passes(0, 5))}) == {"broke"}


@pytest.mark.parametrize(
    ("population", "tasks", "gain", "found"), [("all 0.5", 8, 0.4, 0.95), ("all 0.7", 32, 0.1, 0.8)]
)
def test_real_gains_are_found_with_few_false_findings(population, tasks, gain, found):
    assert simulate_compare(population, tasks, (10, 10), gain, 2000, seed=2).better >= found
    same = simulate_compare(population, tasks, (10, 10), 0, 4000, seed=2)
    assert same.better + same.worse <= 0.05 and same.named <= 0.05


@pytest.mark.parametrize("repeats", [(1, 1), (2, 2), (20, 1)])
@pytest.mark.parametrize("population", ["all 0.95", "all 0.5", "real"])
def test_few_or_unequal_repeats_give_few_false_findings(population, repeats):
    assert simulate_compare(population, 8, repeats, 0, 1000, seed=2).covered >= 0.95
