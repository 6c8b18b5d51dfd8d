"""A request that may be billed is in the total, or the total is unknown and the run says why."""

import json

import pytest

from tests.conversations.shop import clerk, customer, set_user, write_shop
from tests.gateway.lab import script_agent, use
from tests.scripted_model import USAGE, Fault, Raw, Say, ScriptedModel, calls

PRICES = {"prices": {"m": {"input": 10_000, "output": 0}}}  # $1 a reply
DONE = [{"type": "answer_contains", "value": "done"}]
CUT = "a reply was cut before its usage arrived"
LOOK = calls("list_files", path=".")
ASKS = """
prompt = sys.stdin.read()
while b"done" not in (body := ask(prompt, "m").read()):
    assert b"gateway" not in body
print("done")
"""


def attach(project, model, agent, **params):
    project.write("config/app.yaml", PRICES)
    if agent == "gateway":
        use(project, model)
        script_agent(project, ASKS)
    else:
        project.agent(
            "sh", connector="openai_compatible", model_id="m", params={"base_url": model.url, **params}
        )


def look(usage):
    return Say(calls=LOOK.calls, usage=usage)


@pytest.mark.parametrize("agent", ["api", "streaming api", "gateway"])
def test_each_first_reply_is_priced_or_leaves_the_cost_unknown(project, agent):
    error = json.dumps({"error": {"message": "upstream died", "code": 502}, "usage": USAGE}).encode()
    cases = {
        "plain": (LOOK, 2),
        "refused": (Fault(500), 1),
        "error-with-usage": (Raw([error], "application/json"), 2),
        "failed-with-usage": (Say("Hm", finish_reason="error"), 2),
        "cut": (Say("Hm", cut=True), None),
        "no-usage": (look(None), None),
        "no-output-count": (look({"prompt_tokens": 100, "completion_tokens": None}), None),
        "no-input-count": (look({"completion_tokens": 10}), None),
        "more-cached-than-input": (look(USAGE | {"prompt_tokens_details": {"cached_tokens": 500}}), None),
    }
    first = {name: reply for name, (reply, _) in cases.items()}
    for name in cases:
        project.task(name, DONE, name)
    with ScriptedModel(lambda request: first.pop(request.messages[-1]["content"], "done")) as model:
        attach(project, model, agent, stream="streaming" in agent)
        report = project.run()
    usages = {trial["task"]: trial["usage"]["agent"] for trial in report["trials"]}
    assert {name: (usage["cost_usd"], "incomplete" in usage) for name, usage in usages.items()} == {
        name: (cost, cost is None) for name, (_, cost) in cases.items()
    }
    summary = report["summary"]
    assert (summary["replies_without_usage"], summary["priced_agent_usd"]) == (5, 7 + 5)
    assert summary["unknown_cost"] and summary["usage"]["agent"]["incomplete"] and summary["models"] == ["m"]


@pytest.mark.parametrize("agent", ["api", "gateway"])
@pytest.mark.parametrize(
    ("script", "requests", "reason"),
    [
        ([LOOK], 3, "the budget of $2.5 is spent ($3.0000)"),
        ([Say("Hm", cut=True), LOOK], 3, "the budget of $2.5 is spent ($3.0000)"),
        ([LOOK, look(None)], 2, "the cost of m is unknown, so the budget cannot be held"),
    ],
)
def test_a_budget_is_held_before_each_request(project, agent, script, requests, reason):
    project.task(checks=DONE)
    with ScriptedModel(script) as model:
        attach(project, model, agent)
        report = project.run("--budget-usd", "2.5", "--repeat", "2", "--concurrency", "1", code=3)
    assert (len(model.requests), report["run"]["stop_reason"]) == (requests, reason)


def test_one_cut_reply_does_not_stop_a_run_with_a_budget(project):
    project.task(checks=DONE)
    with ScriptedModel([Say("Hm", cut=True), "done"]) as model:
        attach(project, model, "api")
        summary = project.run("--budget-usd", "9", "--repeat", "2", "--concurrency", "1")["summary"]
    assert (summary["passed"], summary["unknown_cost"], summary["priced_agent_usd"]) == (2, CUT, 2)


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        (Say('{"reason": "Yes.", "passed": true}', usage=None), "a reply has no usage"),
        (Say("{", cut=True), CUT),
    ],
)
def test_a_judges_reply_without_usage_is_not_free(project, first, cause):
    project.task(checks=[{"type": "answer_judged", "value": "It says done."}], rubric=False)
    project.shell_agent("echo done")
    with ScriptedModel([first, '{"reason": "Yes.", "passed": true}']) as model:
        project.write("config/app.yaml", PRICES | {"judges": {"j": {"base_url": model.url, "model": "m"}}})
        summary = project.run("--judge", "j", "--repeat", "2", "--concurrency", "1")["summary"]
    judge = summary["usage"]["judge"]
    assert (judge["input_tokens"] > 0, judge["cost_usd"], judge["incomplete"]) == (True, None, True)
    assert (summary["passed"], summary["unknown_cost"]) == (2, f"for the judge, {cause}")


def test_a_simulated_users_cut_reply_is_not_free(project):
    write_shop(project)
    cuts = [Say("Hm", cut=True)]
    with ScriptedModel(clerk) as agent, ScriptedModel(lambda r: cuts.pop() if cuts else customer(r)) as user:
        attach(project, agent, "api")
        summary = project.run(*set_user(project, user, "m", **PRICES))["summary"]
    assert (summary["usage"]["user"]["cost_usd"], summary["usage"]["user"]["incomplete"]) == (None, True)
    assert summary["unknown_cost"] == f"for the simulated user, {CUT}"
