"""Budgets, judges and settings outlast a cancel, a resume, and the way from the console to the terminal."""

import re
import shlex
import sys
import threading

import pytest

from tests.scripted_model import Fault, Say, ScriptedModel, calls
from tests.served import Served, eventually
from tests.web.elements import visit

ASKS_TWICE = """
import json, os, urllib.request
for text in ("first", "second"):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
"""
SAYS_YES = [{"type": "answer_equals", "value": "yes"}]


def priced(project, model, tasks="a", **params):
    """Each request costs $0.11."""
    for task in tasks:
        project.task(task, SAYS_YES)
    project.write("config/app.yaml", {"prices": {name: {"input": 1000, "output": 1000} for name in "mn"}})
    project.agent(
        "bot", connector="openai_compatible", model_id="m", params={"base_url": model.url, **params}
    )


def test_a_matrix_spends_its_budget_once_however_it_is_resumed(project):
    with ScriptedModel(["yes"]) as model:
        priced(project, model, "abc")
        args = ["--model", "m", "--model", "n", "--budget-usd", 0.2, "--concurrency", 1]
        first, second = (report["run"]["id"] for report in project.run(*args, agent="bot", code=3))
        project.cli("run", "--resume", second, code=3)
        assert len(model.requests) == 2
        with Served(project) as served:
            assert visit(served, f"/runs/{second}").one("#budget").text.startswith("$0.22 spent")
            refusal = served.api("POST", f"/runs/{second}/resume", status=400)["detail"]
            assert refusal.startswith("$0.22 of the budget of $0.20 is spent")
            served.api("POST", f"/runs/{second}/resume?budget_usd=0.3")
            assert served.run_once(second, "stopped", total=1)["summary"]["total"] == 1
            assert len(model.requests) == 3
            served.api("POST", f"/runs/{first}/resume?budget_usd=0.3", status=400)


@pytest.mark.parametrize("through_gateway", [False, True])
def test_a_cancelled_trial_keeps_its_cost_and_counts_against_the_budget(project, through_gateway):
    asked = threading.Event()

    def answer(request):
        if len(model.requests) == 1:
            return calls("list_files")
        asked.set()
        return Say("yes", delay=600)

    with ScriptedModel(answer) as model:
        priced(project, model)
        if through_gateway:
            project.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "dummy-key-0123456789"}
            params = {"command": sys.executable, "args": ["-c", ASKS_TWICE]}
            project.agent("bot", connector="local_process", params=params, gateway="openai")
        with Served(project) as served, project.fork("run", "--agent", "bot") as process:
            assert asked.wait(90)
            (listing,) = served.api("GET", "/runs")["runs"]
            run = listing["run"]["id"]
            served.api("POST", f"/runs/{run}/cancel")
            process.communicate()
            summary = served.run_once(run, "interrupted")["summary"]
            assert (summary["total"], summary["cancelled_requests"]) == (0, 1)
            assert summary["usage"]["agent"]["cost_usd"] == summary["cancelled_usd"] == pytest.approx(0.11)
            page = visit(served, f"/runs/{run}")
            assert "≥ $0.11" in page.texts(".spend dd")
            assert any(text.startswith("The cost is a lower bound") for text in page.texts(".notice"))
        assert "is spent" in project.cli("run", "--resume", run, "--budget-usd", 0.1, code=3).stdout


def test_printed_commands_know_the_judges_of_the_console(project):
    with ScriptedModel(["yes"]) as model, ScriptedModel([Fault(400, "no such model")]) as judge:
        priced(project, model)
        with Served(project) as served:
            served.api("PUT", "/judges/mine", {"base_url": judge.url, "model": "j"})
            (run,) = served.api("POST", "/runs", {"agents": ["bot"], "judge": "mine", "repeat": 3})["runs"]
            eventually(lambda: served.api("GET", f"/runs/{run}")["run"]["ended_at"])
            page = visit(served, f"/runs/{run}")
            (command,) = re.findall(r"agentgauge (rescore \S+ --judge mine)", page.text)

            # Its trials count as 0, so none shows the 1.00 of its other dimensions.
            assert "3 trials count as 0" in page.text
            assert [row.texts("td.number")[0] for row in page.all("#rows tr")[1:]] == ["–"] * 3
            assert visit(served, f"/runs/{run}/trial?task=a").texts(".figures dd")[0] == "–"
            assert (
                visit(served, f"/api/runs/{run}/reports/report.html").texts(".line .tag")
                == ["counts as 0"] * 3
            )
            assert re.search(
                r"\| a \|.*\| 3/3 \| 0 \| – \|", served.page(f"/api/runs/{run}/reports/report.md")
            )

            asked = len(judge.requests)
            assert project.json(*shlex.split(command), code=3)["run"]["judge"] == "j"
            assert len(judge.requests) > asked
            (gate,) = served.api(
                "POST", "/runs", {"agents": ["bot"], "judge": "mine", "gate": {"baseline": run}}
            )["runs"]
            eventually(lambda: served.api("GET", f"/runs/{gate}")["run"]["ended_at"])
        assert project.json("gate", "--resume", gate, code=None)["run"] == gate


def test_the_again_links_keep_a_runs_settings(project):
    with ScriptedModel(["yes"]) as model:
        priced(project, model, "abc", system_prompt="Be ${TONE:-plain}.")
        args = ["--task", "a,c", "--repeat", 2, "--judge", "none", "--var", "TONE=brief", "--budget-usd", 5]
        run = project.run(*args, "--model", "n", agent="bot")["run"]["id"]
        with Served(project) as served:
            links = [link["href"] for link in visit(served, f"/runs/{run}").all("#again a")]
            assert len(links) == 3
            for form in (visit(served, link) for link in links):
                ticked = [box["value"] for box in form.all("[type=checkbox][checked]")]
                assert ticked == ["bot", "a", "c", run]
                assert form.one("[name=judge] [selected]")["value"] == "none"
                values = [form.one(f"[name={name}]")["value"] for name in ("model", "repeat", "budget_usd")]
                assert values == ["n", "2", "5.0"]
            wanted = {
                "agents": ["bot"],
                "tasks": ["a", "c"],
                "repeat": 2,
                "model": "n",
                "replay": run,
                "like": run,
            }
            (replay,) = served.api("POST", "/runs", wanted)["runs"]
            assert served.run_once(replay, "finished")["summary"]["replay"]["replayed_requests"] == 4
            assert len(model.requests) == 4

            wanted = {"agents": ["bot"], "gate": {"replay": True, "max_time_increase": 5}}
            refusal = served.api("POST", "/runs", wanted, 400)["detail"]
            assert refusal.startswith("“Time may rise, %” needs real latencies")


def test_a_gate_passes_over_a_later_run_of_another_model(project):
    with ScriptedModel(lambda request: "yes" if request.body["model"] == "n" else "no") as model:
        priced(project, model, "ab")
        project.task("b", [{"type": "answer_equals", "value": "no"}])
        own = project.run("--repeat", 3, agent="bot")["run"]["id"]
        project.run("--repeat", 3, "--model", "n", agent="bot")
        with Served(project) as served:
            (gate,) = served.api("POST", "/runs", {"agents": ["bot"], "gate": {}})["runs"]
            result = served.run_once(gate, "finished")["run"]["gate"]["result"]
        assert (result["decision"], result["baseline"]["runs"]) == ("pass", [own])
