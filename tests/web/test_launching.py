import json

from agentgauge.model.run import GateState, RunStatus
from tests.scripted_model import ScriptedModel
from tests.served import Served, eventually
from tests.stored_runs import record, store_run

# Task "b" waits for a file, so a test decides when a run may end.
WAITS = 'while [ {task_id} = b ] && [ ! -e "$GO/go" ]; do sleep 0.1; done; printf hello > out.txt'


def waiting_project(project, *agents):
    for task in "abc":
        project.task(task)
    signals = project.root / "signals"
    signals.mkdir()
    for name in agents:
        project.shell_agent(WAITS, name, {"env": {"GO": str(signals)}}, confinement={"read": [str(signals)]})
    return signals / "go"


def test_runs_outlive_the_server_and_are_cancelled_and_resumed_one_by_one(project):
    go = waiting_project(project, "one", "two", "three")
    project.write("config/server.yaml", {"concurrency": 1})
    with Served(project) as served:
        one, two, three = served.api("POST", "/runs", {"agents": ["one", "two", "three"]})["runs"]
        served.run_once(one, "running", total=1)
        assert served.page("/").count('class="badge waiting"') >= 2

        key = served.key
        assert one in served.stop()
        served.start()
        assert served.key == key
        assert served.run_once(one, "running")["summary"]["total"] == 1
        assert "still running" in served.api("POST", f"/runs/{one}/resume", status=400)["detail"]

        served.api("POST", f"/runs/{two}/cancel")
        assert served.run_once(two, "interrupted")["summary"]["total"] == 0
        served.api("POST", f"/runs/{one}/cancel")
        assert served.run_once(one, "interrupted")["summary"]["total"] == 1
        first = served.api("GET", f"/runs/{one}/trial?task=a")

        go.touch()
        assert served.run_once(three, "finished")["summary"]["passed"] == 3
        served.api("POST", f"/runs/{one}/cancel", status=400)
        served.api("POST", f"/runs/{one}/resume")
        assert served.run_once(one, "finished")["summary"]["passed"] == 3
        assert served.api("GET", f"/runs/{one}/trial?task=a") == first

        report = project.root / "results/three/report.html"
        assert eventually(report.exists)
        assert served.page(f"/api/runs/{three}/reports/report.html") == report.read_text()


def test_a_run_of_the_command_line_is_followed_and_cancelled(project):
    waiting_project(project, "sh")
    with Served(project) as served, project.start("run", "--json") as run:
        (listing,) = eventually(lambda: served.api("GET", "/runs")["runs"])
        served.run_once(listing["run"]["id"], "running", total=2)
        served.api("POST", f"/runs/{listing['run']['id']}/cancel")
        assert json.loads(run.communicate()[0])["summary"]["passed"] == 2
        assert run.returncode == 130

        assert (
            "no task has the number 9"
            in served.api("POST", "/runs", {"agents": ["sh"], "tasks": ["9"]}, 400)["detail"]
        )
        project.write("config/agent.yaml", "agnets: {}")
        assert "agent.yaml:1" in served.page("/new", 400)
        assert "Interrupted" in served.page("/")


def test_a_judges_key_goes_only_where_it_is_paired(project):
    project.task()
    project.shell_agent(
        """printf hello > out.txt; echo '{"kind": "OUTPUT", "content": "done"}' > {sandbox}/trace.jsonl""",
        params={"trace_file": "{sandbox}/trace.jsonl"},
    )
    key = "dummy-key-0123456789"
    with ScriptedModel(["no grade"]) as paired, ScriptedModel(["no grade"]) as other:
        project.env |= {"MINE_API_KEY": key, "MINE_BASE_URL": paired.url, "LISTED_KEY": key, "PLAIN": key}
        listed = {"base_url": paired.url, "model": "m", "api_key_env": "LISTED_KEY"}
        project.write("config/server.yaml", {"judges": {"listed": listed}})
        with Served(project) as served:

            def save(name, url, variable, status=204):
                judge = {"base_url": url, "model": "m", "api_key_env": variable}
                return served.api("PUT", f"/judges/{name}", judge, status)

            for variable in ("MINE_API_KEY", "LISTED_KEY", "PLAIN", "OPENAI_API_KEY"):
                assert "not paired" in save("j", other.url, variable, 400)["detail"]
            save("j", f"{paired.url}/another-account", "MINE_API_KEY", 400)
            save("j", f"{other.url}?key=${{PLAIN}}", None, 400)
            save("listed", other.url, None, 400)
            save("mine", paired.url, "MINE_API_KEY")
            save("borrowed", paired.url, "LISTED_KEY")
            save("keyless", other.url + "/${PLAIN}", None)

            for judge in ("mine", "keyless"):
                served.run_once(
                    served.api("POST", "/runs", {"agents": ["sh"], "judge": judge})["runs"][0], "finished"
                )
            assert paired.requests[0].headers["authorization"] == f"Bearer {key}"
            assert other.requests
            assert key not in repr(other.requests)
            assert (
                key
                not in served.page("/judges") + (project.root / "results/.console/judges.json").read_text()
            )

            project.write("config/server.yaml", {})
            assert (
                "not paired"
                in served.api("POST", "/runs", {"agents": ["sh"], "judge": "borrowed"}, 400)["detail"]
            )
            served.api("DELETE", "/judges/borrowed")
            assert [judge["name"] for judge in served.api("GET", "/judges")] == ["mine", "keyless"]


def test_the_console_refuses_to_resume_what_the_command_line_refuses(project):
    project.task()
    project.shell_agent("printf hello > out.txt")
    edited = project.run()["run"]["id"]
    project.task(prompt="Another task by now.")
    results, cut_short = project.root / "results", {"status": RunStatus.INTERRUPTED}
    refused = {
        edited: "tasks changed: hello",
        store_run(results, [record()], gate=GateState(), **cut_short).stem: "gate --resume",
        store_run(results, [record()], rescored_from=edited, **cut_short).stem: "made by rescore",
        store_run(results, [record()], "gone", **cut_short).stem: "gone",
    }
    with Served(project) as served:
        for run, cause in refused.items():
            detail = served.api("POST", f"/runs/{run}/resume", status=400)["detail"]
            assert cause in detail
            assert detail in project.cli("run", "--resume", run, code=2).stderr


def test_an_edit_shows_at_once_in_a_large_suite(project):
    for number in range(200):
        project.task(f"t{number}", title="old")
    project.write("elsewhere/task.yaml", {"title": "old"})
    (project.root / "tasks/t7/task.yaml").unlink()
    (project.root / "tasks/t7/task.yaml").symlink_to(project.root / "elsewhere/task.yaml")
    with Served(project) as served:
        assert served.api("GET", "/task?task=t7")["title"] == "old"
        project.write("elsewhere/task.yaml", {"title": "new"})
        assert served.api("GET", "/task?task=t7")["title"] == "new"
        (project.root / "tasks/t8").rename(project.root / "tasks/renamed")
        assert [task["id"] for task in served.api("GET", "/tasks?search=renamed")] == ["renamed"]


def test_a_gate_of_an_agent_without_a_run_says_what_to_do(project):
    project.task()
    with Served(project) as served:
        refusal = served.api("POST", "/runs", {"agents": ["noop"], "gate": {}}, status=400)
    assert "noop has no run yet" in refusal["detail"]
