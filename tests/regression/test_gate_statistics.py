"""The gate's tests against independent calculations, and its benchmark in small."""

import itertools
import statistics
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agentgauge.regression.gate.broken_task import task_standing
from agentgauge.regression.gate.drop_model import DropModel
from agentgauge.regression.gate.estimate import estimate
from agentgauge.regression.gate.record import Replays, TaskRecord, mostly_fails
from agentgauge.regression.gate.settings import GateSettings
from agentgauge.regression.gate.suite_drop import PermutationTest, TaskCredits
from agentgauge.regression.observation import Observation
from agentgauge.stats.shuffling import Shuffle, ShuffledSum
from tests.regression.simulation import (
    Scenario,
    four_checks,
    graded,
    simulate_coverage,
    simulate_gate,
    worlds,
)


def credits(passed, trials):
    return [1.0] * passed + [0.0] * (trials - passed)


@given(st.integers(0, 10), st.integers(0, 6))
def test_one_task_gives_fishers_exact_test(before, now):
    fisher = stats.fisher_exact([[before, 10 - before], [now, 6 - now]], alternative="greater")
    assert PermutationTest([TaskCredits(credits(before, 10), credits(now, 6))]).p_value == pytest.approx(
        fisher.pvalue
    )


def test_many_tasks_give_the_binomial_tail():
    # Each has one failure among six trials, which is today's with probability 1/6.
    tasks = [TaskCredits(credits(5, 5), [0.0])] * 130 + [TaskCredits(credits(4, 5), [1.0])] * 470
    assert PermutationTest(tasks).p_value == pytest.approx(stats.binom.sf(129, 600, 1 / 6))


@given(st.lists(st.lists(st.sampled_from([0, 0.25, 0.5, 1]), min_size=5, max_size=5), min_size=2, max_size=3))
def test_p_values_are_exact_over_the_assignments_in_which_the_tasks_would_be_chosen(pools):
    def assignments(pool):
        for now in itertools.combinations(range(5), 2):
            baseline = [credit for index, credit in enumerate(pool) if index not in now]
            if not mostly_fails(baseline):
                yield TaskCredits(baseline, [pool[index] for index in now], True)

    p_values = [PermutationTest(tasks).p_value for tasks in itertools.product(*map(assignments, pools))]
    for level in set(p_values):
        assert statistics.fmean(p <= level + 1e-9 for p in p_values) == pytest.approx(level)


@pytest.mark.parametrize("depth", [1, 2, 3, 5, 10])
def test_an_unchanged_task_is_proven_broken_within_its_budget_at_any_pass_rate(depth):
    proven = {
        (before, hits, trials): task_standing(
            TaskRecord("t", credits(before, depth), [0.0, *credits(hits, trials)]), 50
        ).proven
        for before in range(depth + 1)
        for trials in range(1, 41)
        for hits in range(trials + 1)
    }
    worst = 0
    for rate in (0.03, 0.06, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9):
        going = {(before, 0): stats.binom.pmf(before, depth, rate) for before in range(depth + 1)}
        for trials in range(1, 41):
            then = defaultdict(float)
            for (before, hits), chance in going.items():
                then[before, hits] += chance * (1 - rate)
                then[before, hits + 1] += chance * rate
            going = {state: chance for state, chance in then.items() if not proven[(*state, trials)]}
        worst = max(worst, 1 - sum(going.values()))
    assert 1 / 200 < worst <= 1 / 50


def test_more_passing_tasks_rule_out_smaller_drops():
    def ruled_out(tasks):
        return DropModel([TaskRecord("t", [1.0] * 5, [1.0])] * tasks, 1).smallest_ruled_out()

    assert ruled_out(8) > ruled_out(30) > ruled_out(300)
    assert (1 - ruled_out(8)) ** 8 < 0.05


@pytest.mark.parametrize(("quick", "most_trials"), [(False, 100), (True, 60)])
def test_real_agents(quick, most_trials):
    same = simulate_gate(Scenario("real", 80, 5, quick=quick), 200, seed=2)
    assert same.regressed <= 0.05 and same.inconclusive <= 0.05 and same.trials <= most_trials
    assert simulate_gate(Scenario("real", 80, 5, quick=quick, broken=True), 100, seed=2).named >= 0.9
    assert simulate_gate(Scenario("real", 80, 5, quick=quick, drop=0.2), 200, seed=2).regressed >= 0.95


@pytest.mark.parametrize("repeats", [1, 3, 10])
@pytest.mark.parametrize("population", ["flat", "all 0.7", "all 0.9", "deterministic"])
def test_false_alarms_on_small_suites(population, repeats):
    same = simulate_gate(Scenario(population, 8, repeats), 120, seed=2)
    assert same.regressed <= 0.05
    assert repeats < 3 or same.inconclusive <= 0.1


@pytest.mark.parametrize("credit", [four_checks, graded])
def test_partial_credit_raises_no_false_alarms_and_shows_a_drop(credit):
    assert simulate_gate(Scenario("flat", 8, 5, credit=credit), 100, seed=2).regressed <= 0.05
    assert simulate_gate(Scenario("all 0.7", 30, 5, drop=0.3, credit=credit), 30, seed=2).regressed >= 0.9


@pytest.mark.parametrize("tasks", [2, 8, 80])
@pytest.mark.parametrize("quick", [False, True])
def test_a_deterministic_agents_broken_task_never_passes(tasks, quick):
    once = simulate_gate(Scenario("deterministic", tasks, 1, broken=True, quick=quick), 20, seed=2)
    assert once.named + once.inconclusive == pytest.approx(1)
    for repeats in (2, 3, 5):
        assert (
            simulate_gate(Scenario("deterministic", tasks, repeats, broken=True, quick=quick), 20, 2).named
            == 1
        )


@given(st.integers(0, 8), st.integers(0, 8), st.integers(0, 8))
def test_replayed_pairs_give_the_exact_sign_test_and_equal_ones_add_nothing(lost, gained, equal):
    pairs = [(1.0, 0.0)] * lost + [(0.0, 1.0)] * gained + [(1.0, 1.0), (0.0, 0.0)] * equal
    test = PermutationTest([TaskCredits([], [], replays=[Replays(old, (new,))]) for old, new in pairs])
    assert test.p_value == pytest.approx(stats.binom.sf(lost - 1, lost + gained, 0.5))


@given(st.lists(st.lists(st.sampled_from([0, 0.25, 1]), min_size=7, max_size=7), min_size=1, max_size=2))
def test_p_values_stay_exact_with_pairs_beside_live_trials_of_chosen_tasks(tasks):
    def assignments(trials):
        pool, orders = trials[4:], [(trials[n : n + 2], trials[n : n + 2][::-1]) for n in (0, 2)]
        for now, *pairs in itertools.product(range(3), *orders):
            rest = pool[:now] + pool[now + 1 :]
            if not mostly_fails(rest + [old for old, _ in pairs]):
                yield TaskCredits(rest, [pool[now]], True, [Replays(old, (new,)) for old, new in pairs])

    p_values = [PermutationTest(each).p_value for each in itertools.product(*map(assignments, tasks))]
    for level in set(p_values):
        assert statistics.fmean(p <= level + 1e-9 for p in p_values) == pytest.approx(level)


@given(
    st.lists(st.lists(st.sampled_from([0, 1, 2, 3.5, 90]), min_size=5, max_size=5), min_size=1, max_size=3)
)
def test_the_bound_on_a_shuffled_sum_is_never_under_the_exact_p_value(groups):
    def sums(values):
        for now in itertools.combinations(values, 2):
            yield sum(now) - 2 * (sum(values) - sum(now)) / 3

    observed = sum(sum(values[3:]) - 2 * statistics.fmean(values[:3]) for values in groups)
    exact = statistics.fmean(sum(each) >= observed - 1e-9 for each in itertools.product(*map(sums, groups)))
    test = ShuffledSum([Shuffle(values[:3], values[3:]) for values in groups])
    assert test.observed == pytest.approx(observed, abs=1e-6)
    assert test.p_value() >= exact - 1e-9


def test_the_bound_is_exact_where_every_value_now_is_the_highest():
    assert ShuffledSum([Shuffle([1, 2, 3], [50, 60])] * 3).p_value() == pytest.approx(10**-3, rel=0.01)


def test_replay_pays_only_for_what_changed():
    def real(runs, **change):
        return simulate_gate(Scenario("real", 80, 5, **change), runs, seed=2)

    same, harmless, live = real(30, touched=0), real(100, touched=0.1), real(40)
    assert (same.live, same.regressed, same.inconclusive) == (0, 0, 0)
    assert harmless.regressed <= 0.05 and harmless.live <= live.live / 10
    assert real(100, touched=0.1, broken=True).named >= 0.99
    assert real(60, touched=1).regressed <= 0.05
    assert real(40, touched=1, kept=0) == live
    assert real(20, touched=1, kept=0, drop=0.2) == real(20, drop=0.2)


@given(st.lists(st.lists(st.sampled_from([0, 0.25, 1]), min_size=4, max_size=4), min_size=1, max_size=3))
def test_p_values_hold_where_recordings_are_replayed_again(groups):
    def assignments(group):
        return [Replays(group[n], (*group[:n], *group[n + 1 :])) for n in range(4)]

    choices = itertools.product(*map(assignments, groups))
    p_values = [PermutationTest([TaskCredits([], [], replays=each)]).p_value for each in choices]
    for level in {p for p in p_values if p < 0.1} | {0.1}:
        assert statistics.fmean(p <= level + 1e-9 for p in p_values) <= level + 1e-9


def test_losses_that_always_recur_are_proof_unless_gains_balance_them():
    def p_value(lost, gained):
        replays = [Replays(1, (0,) * 7)] * lost + [Replays(0, (1,) * 7)] * gained
        return PermutationTest([TaskCredits([], [], replays=replays)]).p_value

    assert p_value(2, 0) == pytest.approx(1 / 64)
    assert p_value(6, 3) == pytest.approx(stats.binom.sf(5, 9, 0.5))


@pytest.mark.parametrize("passes", [10, 21, 60])
def test_a_real_drop_of_replayed_passes_is_ruled_out_at_most_once_in_forty(passes):
    def is_ruled_out(lost):
        record = TaskRecord("t", [1.0] * passes)
        for n in range(passes):
            record.add(Observation(float(n >= lost), replayed=True), n)
        return DropModel([record], 1).rules_out(0.2)

    chance = sum(stats.binom.pmf(lost, passes, 0.2) for lost in range(passes + 1) if is_ruled_out(lost))
    assert chance <= 1 / 40
    assert is_ruled_out(0) == (passes > 10)


def test_replay_catches_a_parser_bug_without_a_request():
    parser_bug = {"touched": 1, "diverges": False, "settled": 1, "drop": 0.2}
    many = simulate_gate(Scenario("all 0.7", 30, 5, **parser_bug), 40, seed=2)
    few = simulate_gate(Scenario("flat", 8, 5, **parser_bug), 60, seed=2)
    assert (many.regressed, many.live) == (1, 0)
    assert few.regressed >= 0.8 and few.live < 0.1


def test_an_agents_own_randomness_is_no_regression_under_replay():
    assert simulate_gate(Scenario("flat", 8, 5, touched=0, own=1), 100, seed=2).regressed <= 0.05


def test_min_drop_sees_a_small_drop():
    same, worse = (
        simulate_gate(Scenario("real", 80, 10, min_drop=0.1, drop=d), 30, seed=2) for d in (0, 0.1)
    )
    assert same.trials <= 300 and worse.regressed >= 0.85


def test_limits_of_zero_on_skewed_costs_raise_few_alarms_and_a_tripled_cost_does_not_pass():
    limits = (("cost_usd", 0), ("seconds", 0), ("process", 0))
    assert simulate_gate(Scenario("real", 8, 5, limits=limits), 100, seed=2).regressed <= 0.05
    assert simulate_gate(Scenario("real", 8, 5, limits=limits, cost_factor=3), 40, seed=2).regressed >= 0.8


@pytest.mark.parametrize("population", ["real", "all 0.9"])
def test_the_estimate_is_near_what_gates_take(population):
    scenario, settings = Scenario(population, 30, 5), GateSettings()
    estimates = [
        estimate(
            {
                str(n): [Observation(credit, 2.0, other_usd=0.5) for credit in it]
                for n, it in enumerate(baseline)
            },
            settings,
            settings.trials_allowed(30, {}),
            uncompared=0,
        )
        for _, baseline, _, _ in worlds(scenario, 8, seed=2)
    ]
    taken = simulate_gate(scenario, 100, seed=2).trials
    assert statistics.fmean(it.trials for it in estimates) == pytest.approx(taken, rel=0.2)
    assert estimates[0].cost_usd == pytest.approx(2.5 * estimates[0].trials, rel=0.02)


def test_intervals_cover_on_eight_tasks():
    assert min(simulate_coverage("real", 8, 3, 200, seed=2)) >= 0.94
