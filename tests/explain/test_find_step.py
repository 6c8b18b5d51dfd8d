"""`explain --find-step`: the search on simulated forks, and the command on a real agent."""

import itertools
from statistics import fmean

import pytest

from tests.explain.synthetic import searched
from tests.gateway.lab import plain_agent, use
from tests.scripted_model import ScriptedModel, calls


def test_the_search_names_the_step_within_its_cost():
    found = [searched(seed, "one step") for seed in range(60)]
    assert fmean(truth == answer for truth, answer, _ in found) >= 0.9
    assert fmean(cost for *_, cost in found) <= 10


@pytest.mark.parametrize("shape", ["never passes", "slow decline", "luck of the tools"])
def test_the_search_seldom_names_a_step_where_there_is_none(shape):
    assert sum(isinstance(searched(seed, shape)[1], int) for seed in range(5)) <= 1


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
