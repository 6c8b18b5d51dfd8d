import itertools
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agentgauge.model.tally import TaskTally
from agentgauge.stats.beta import beta_quantile
from agentgauge.stats.intervals import difference_interval, mean_interval
from agentgauge.stats.reliability import run_statistics


def tallies(*counts):
    return [
        TaskTally(task=f"t{n}", passed=passed, trials=trials, score=passed / trials if trials else None)
        for n, (passed, trials) in enumerate(counts)
    ]


@given(st.floats(0.001, 0.999), st.floats(0.05, 1e5), st.floats(0.05, 1e5))
def test_beta_quantiles_agree_with_scipy(share, a, b):
    assert beta_quantile(share, a, b) == pytest.approx(stats.beta.ppf(share, a, b), abs=1e-7)


@given(st.integers(0, 60), st.integers(0, 60))
def test_one_repeat_gives_the_clopper_pearson_interval(passed, failed):
    interval = mean_interval([1.0] * passed + [0.0] * (failed + 1))
    exact = stats.binomtest(passed, passed + failed + 1).proportion_ci()
    assert (interval.low, interval.high) == pytest.approx((exact.low, exact.high), abs=1e-9)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=30))
def test_an_interval_holds_its_mean_and_stays_in_range(differences):
    interval = difference_interval(differences)
    assert -1 <= interval.low <= statistics.fmean(differences) + 1e-9
    assert statistics.fmean(differences) - 1e-9 <= interval.high <= 1


@pytest.mark.parametrize(("usual", "rare"), [(0, -1), (0, 1), (0.2, -1), (1, -1), (0.1, -0.3)])
def test_eight_tasks_cover_whatever_share_of_tasks_is_of_a_rare_kind(usual, rare):
    intervals = [difference_interval([rare] * count + [usual] * (8 - count)) for count in range(9)]
    for share in (percent / 100 for percent in range(1, 100)):
        truth = share * rare + (1 - share) * usual
        covering = [count for count, it in enumerate(intervals) if it.low <= truth <= it.high]
        assert stats.binom.pmf(covering, 8, share).sum() >= 0.95


def test_repeats_of_the_same_tasks_do_not_narrow_the_interval():
    once = run_statistics(tallies(*[(1, 1)] * 6, *[(0, 1)] * 2))
    often = run_statistics(tallies(*[(50, 50)] * 6, *[(0, 50)] * 2))
    assert often.pass_rate_interval == once.pass_rate_interval


def test_the_interval_holds_the_reported_rate_when_errors_left_unequal_counts():
    found = run_statistics(tallies((1000, 1000), *[(0, 1)] * 20, (0, 0)))
    assert found.tasks == 21
    assert found.pass_rate_interval.high >= 1000 / 1020


@given(st.lists(st.integers(0, 5), min_size=1, max_size=6))
def test_pass_at_k_is_the_mean_over_every_choice_of_k_trials(passes):
    found = run_statistics(tallies(*((passed, 5) for passed in passes))).pass_k
    assert [row.k for row in found] == [1, 2, 3, 4, 5]
    for row in found:
        draws = [d for n in passes for d in itertools.combinations([1] * n + [0] * (5 - n), row.k)]
        assert row.pass_at_k == pytest.approx(statistics.fmean(map(any, draws)))
        assert row.pass_hat_k == pytest.approx(statistics.fmean(map(all, draws)))


def test_flaky_tasks_and_denominators():
    found = run_statistics(tallies((4, 4), (3, 4), (2, 4), (0, 2)))
    assert [task.task for task in found.flaky] == ["t2", "t1"]
    assert [row.tasks for row in found.pass_k] == [4, 4, 3, 3]


def test_a_run_of_errors_has_no_statistics():
    assert run_statistics(tallies((0, 0))).pass_rate_interval is None
