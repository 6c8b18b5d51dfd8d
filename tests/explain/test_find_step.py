"""`explain --find-step`: the search on simulated forks, and the command on a real agent."""

import itertools
from statistics import fmean

import pytest

from agentgauge.model.recording import Exchange, Recording
from agentgauge.model.replay import Divergence, TrialReplay
from agentgauge.web.services.model_requests import diverged_at, listed_requests
from tests.explain.synthetic import searched
from tests.gateway.lab import plain_agent, script_agent, use
from tests.scripted_model import ScriptedModel, calls


def test_the_search_names_the_step_within_its_cost():
    found = [searched(seed, "one step") for seed in range(200)]
    assert fmean(truth == answer for truth, answer, _ in found) >= 0.9
    assert fmean(cost for *_, cost in found) <= 10


@pytest.mark.parametrize("shape", ["never passes", "slow decline", "luck of the tools"])
def test_the_search_seldom_names_a_step_where_there_is_none(shape):
    assert sum(isinstance(searched(seed, shape)[1], int) for seed in range(10)) <= 1


def slips_at_request_4(slips):
    """Nine requests. The slip does no visible harm until the eighth."""

    def script(request):
        if request.turn == 3:
            return calls("write", path="plan.txt", text="rash" if next(slips) else "careful")
        if request.turn == 7:
            return calls("write", path="out.txt", text="no" if b"rash" in request.content else "hello")
        return calls("write", path="log.txt", text=f"step {request.turn}") if request.turn < 7 else "Done."

    return ScriptedModel(script)


def test_forks_find_the_slip_keep_to_the_budget_and_leave_no_run(project):
    project.task()
    plain_agent(project)
    with slips_at_request_4(itertools.cycle([True, False, False, False])) as model:
        use(project, model)
        project.run()
        found = project.json("explain", "sh", "hello", "--find-step")
        assert (found["decisive_request"], found["after"]["passed"], found["step"]) == (4, 0, 8)
        assert "rash" in found["reply"] and "careful" in found["passing_reply"]
        assert found["live_requests"] == len(model.requests) - 9 <= 90
        model.requests.clear()
        poor = project.json("explain", "sh", "hello", "--find-step", "--budget-usd", 0.005, code=3)
        assert "budget" in poor["conclusion"] and poor["cost_usd"] <= 0.005
        assert poor["cost_usd"] == pytest.approx(len(model.requests) * 0.00035)
    assert len(project.json("runs")) == 1
    assert "The trial was lost after this reply" in (project.root / "results/sh/report.html").read_text()


def test_a_budget_is_refused_where_the_model_has_no_price(project):
    project.task()
    plain_agent(project)
    with ScriptedModel(["Done."]) as model:
        use(project, model)
        project.run("--model", "unpriced")
        refusal = project.cli("explain", "sh", "hello", "--find-step", "--budget-usd", 1, code=2)
    assert "cannot be held" in refusal.stderr and len(model.requests) == 1


def test_a_changed_agent_costs_nothing(project):
    project.task()
    plain_agent(project)
    with slips_at_request_4(itertools.repeat(True)) as model:
        use(project, model)
        project.run()
        agent = project.root / "bot/agent.py"
        agent.write_text(agent.read_text().replace("wrote {text}", "saved {text}"))
        found = project.json("explain", "sh", "hello", "--find-step", code=3)
    assert (found["result"], found["decisive_request"], len(model.requests)) == ("changed", None, 9)
    assert "bot/agent.py" in found["conclusion"]


@pytest.mark.parametrize("ending", ["solve()", "print('Broken.')"])
def test_an_agent_that_ends_otherwise_on_the_same_replies_has_changed(project, ending):
    project.task()
    script_agent(project, "ask().read()")
    with ScriptedModel(["Hi."]) as model:
        use(project, model)
        project.run()
        script_agent(project, f"ask().read(); {ending}")
        found = project.json("explain", "sh", "hello", "--find-step", code=3)
    assert (found["result"], len(model.requests)) == ("changed", 1) and "bot/agent.py" in found["conclusion"]


def test_a_kept_request_is_replayed_after_a_live_one_has_overtaken_it(project):
    """Parallel requests come in any order. Here the forks reverse it."""
    project.task()
    code = "said = {name: ask(name).read() for name in ORDER}; b'rash' in said['b'] or solve()"
    script_agent(project, code.replace("ORDER", "'abc'"))
    plans = itertools.cycle(["rash", "careful", "careful", "careful"])
    with ScriptedModel(lambda asked: next(plans) if asked.messages[0]["content"] == "b" else "Hi.") as model:
        use(project, model)
        project.run()
        script_agent(project, code.replace("ORDER", "'cab'"))
        found = project.json("explain", "sh", "hello", "--find-step")
    assert (found["decisive_request"], found["reply"], found["passing_reply"]) == (2, "rash", "careful")
    assert found["live_requests"] == len(model.requests) - 3


def test_a_request_that_the_budget_refuses_is_not_live(project):
    project.task()
    script_agent(project, "b'more' in ask().read() and [ask(str(n)).read() for n in range(9)]")
    with ScriptedModel(["Done.", "more"]) as model:
        use(project, model)
        project.run()
        found = project.json("explain", "sh", "hello", "--find-step", "--budget-usd", 0.001, code=3)
    assert found["live_requests"] == len(model.requests) - 1 == 3


def test_requests_are_numbered_apart_from_those_that_ask_no_model():
    asked = [("agent", "GET /models"), ("agent", "POST /responses"), ("tool", "GET https://a.example")]
    asked += [("user", "POST /responses"), ("judge", "POST /judge")]
    requests = listed_requests(Recording([Exchange(asker, target, [], "", -1, 0) for asker, target in asked]))
    assert [each.label for each in requests] == [None, 1, 1, 2, None]
    for divergence, number in ((Divergence(request=2), 4), (Divergence(request=1, of_tool=True), 3)):
        assert diverged_at(requests, TrialReplay(divergence=divergence)) == number
