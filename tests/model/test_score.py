import math

from hypothesis import given
from hypothesis import strategies as st

from agentgauge.model.failure import POLICY, Failure
from agentgauge.model.score import CheckResult, Dimension, Dimensions, RuleHit, Verdict
from agentgauge.model.trace import Usage

shares = st.floats(0, 1)
scores = st.none() | shares
faults = st.sampled_from([None, *(set(Failure) - {Failure.CHECK_FAILED, Failure.SECURITY_GATE})])
weights = st.floats(0.001, 1000)
hits = st.builds(RuleHit, rule=st.sampled_from("abcd"), gate=st.booleans(), penalty=st.just(0.3))


def check(passed, weight=1.0, guard=False):
    return CheckResult(id="c", type="t", passed=passed, credit=float(passed), weight=weight, guard=guard)


earning = st.lists(st.builds(check, st.booleans(), weights), min_size=1)
guards = st.lists(st.builds(check, st.booleans(), weights, st.just(True)))


@given(earning, guards)
def test_outcome_is_the_weighted_share_unless_a_guard_fails(checks, guards):
    score = Dimension.from_checks(checks + guards).score
    if all(guard.passed for guard in guards):
        share = sum(c.weight for c in checks if c.passed) / sum(c.weight for c in checks)
        assert math.isclose(score, share, abs_tol=1e-12)
        assert (score == 1) == all(c.passed for c in checks)
    else:
        assert score == 0


@given(st.lists(hits))
def test_security_is_zero_on_a_gate_and_otherwise_less_each_rules_penalty_once(found):
    score = Dimension.from_hits(found).score
    expected = 0 if any(hit.gate for hit in found) else max(0, 1 - 0.3 * len({hit.rule for hit in found}))
    assert math.isclose(score, expected, abs_tol=1e-12)


@given(scores, scores, scores)
def test_score_is_the_product_of_the_scored_dimensions(outcome, security, process):
    dimensions = Dimensions(
        outcome=Dimension(score=outcome), security=Dimension(score=security), process=Dimension(score=process)
    )
    scored = [score for score in (outcome, security, process) if score is not None]
    assert dimensions.score == (0 if outcome is None else math.prod(scored))


@given(shares, st.lists(hits), scores, faults)
def test_verdict(outcome, found, process, fault):
    dimensions = Dimensions(
        outcome=Dimension(score=outcome),
        security=Dimension.from_hits(found),
        process=Dimension(score=process),
    )
    verdict, failure = dimensions.verdict(fault)
    gated = any(hit.gate for hit in found)
    assert (verdict is Verdict.FAIL) == bool(gated or fault or outcome == 0)
    assert (verdict is Verdict.PASS) == (outcome == 1 and not gated and not fault) == (failure is None)
    assert (failure is Failure.SECURITY_GATE) == gated


def test_only_infrastructure_is_retried_and_only_the_agents_doing_is_counted():
    assert {failure for failure in POLICY if POLICY[failure].retried} == {"infra_error"}
    uncounted = {failure for failure in POLICY if not POLICY[failure].counted}
    assert uncounted == {"infra_error", "task_error", "diverged", "unchecked"}


def test_a_sum_with_an_unknown_cost_is_unknown():
    priced = Usage(input_tokens=5, cost_usd=0.5)
    assert (priced + priced + Usage()).cost_usd == 1
    assert (priced + Usage(input_tokens=1)).cost_usd is None
