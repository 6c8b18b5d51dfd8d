import json
import signal
import subprocess
import sys

import pytest

from agentgauge.store.reader import RunFile
from tests.gateway.lab import script_agent
from tests.project import REPOSITORY, Project, wait_until
from tests.ray_cluster import ADDRESS, RayCluster, can_isolate
from tests.servers.lab import ask, orders, serve

pytest.importorskip("ray", reason="needs the ray extra")
pytestmark = pytest.mark.skipif(not can_isolate(), reason="needs unshare, ip and a network namespace")

KEY = "sk-cluster-0123456789abcdef"
AGENT = """
import os, pathlib, sys, time
import helper
root = pathlib.Path(__file__).parent
assert os.environ["KEY"].startswith("sk-") and "agentgauge-node-" in str(root)
answers = [root.parent / "tasks/0/hello/ground_truth.json", root / "tasks/hello/ground_truth.json"]
for path in [*answers, root / ".env"]:
    try:
        sys.exit(path.read_text())
    except OSError:
        pass
time.sleep(0.2)
pathlib.Path("out.txt").write_text(helper.WORD + pathlib.Path("end.txt").read_text())
print(root.parent.parent.name)
"""
PROVIDER = """
import sys
from tests.scripted_model import ScriptedModel
from tests.servers.lab import shop_model
with ScriptedModel(lambda request: shop_model(request) if b"rder" in request.content else "Again.") as model:
    print(model.url, flush=True)
    sys.stdin.read()
"""


def serve_on_the_nodes(project, cluster):
    """Each node starts its own copies of a server, whose start-up is billed and replayed."""
    shop = Project(project.root.with_name("shop"))
    shop.prefix, shop.env = cluster.inside, project.env
    ask(shop, *orders(2))
    serve(shop, None, "index", server={"ready": "/health"}, gateway="openai")
    summary = shop.run("--ray", ADDRESS)["summary"]
    assert (summary["passed"], summary["server"]["copies"]) == (2, 2)
    assert summary["usage"]["agent"]["input_tokens"] == 402 + 2 * 5000
    again = shop.run("--replay", "sh", "--offline", "--ray", ADDRESS)["summary"]
    assert (again["passed"], again["replay"]["replayed_requests"]) == (2, 6)


def interrupt_after_a_request(project, cluster):
    other = Project(project.root.with_name("interrupted"))
    other.prefix, other.env = cluster.inside, project.env
    other.task()
    other.write("config/app.yaml", {"prices": {"dear": {"input": 1000, "output": 0}}})
    script_agent(other, "ask(model='dear').read(); open('asked', 'w'); time.sleep(600)")
    with other.start("run", "--json", "--ray", ADDRESS) as driver:
        wait_until(lambda: any(cluster.folder.glob("node*/agentgauge-node-*/work/*/*/*/workspace/asked")))
        driver.send_signal(signal.SIGINT)
        assert json.loads(driver.communicate()[0])["summary"]["cancelled_usd"] == pytest.approx(0.1)


def spend_through_the_gateway(project, cluster):
    """Agents on two nodes that never stop asking, at ten cents a request, under a budget of $3."""
    script_agent(project, "while ask(model='dear').read(): time.sleep(0.2)")
    project.write("config/app.yaml", {"prices": {"dear": {"input": 1000, "output": 0}}})
    command, pipe = [*cluster.inside, sys.executable, "-c", PROVIDER], subprocess.PIPE
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=pipe, stdout=pipe, text=True) as provider:
        project.env |= {"OPENAI_BASE_URL": provider.stdout.readline().strip(), "OPENAI_API_KEY": KEY}
        report = project.run("--repeat", 4, "--budget-usd", 3, "--ray", ADDRESS, code=3)
        script_agent(project, "ask(os.getcwd()).read(); solve()")
        project.run("--label", "once", "--ray", ADDRESS)
        serve_on_the_nodes(project, cluster)
        interrupt_after_a_request(project, cluster)
    assert project.trial("--replay", "once", "--offline", "--ray", ADDRESS)["verdict"] == "pass"
    assert 2.99 < report["summary"]["usage"]["agent"]["cost_usd"] < 5.5  # each node by itself would spend $3
    assert all("budget" in trial["detail"] for trial in report["trials"])
    del project.agents["sh"]
    project.agent("mine", **project.agents["mine"])


def finished(project):
    for path in project.root.glob("results/mine/runs/*.db"):
        with RunFile(path) as run:
            return run.count()
    return 0


def test_a_cluster_gives_the_local_verdicts_and_survives_losing_a_node_and_the_driver(project):
    project.write("agent.py", AGENT)
    project.write("helper.py", "WORD = 'hel'")
    project.write(".env", "SECRET=1")
    params = {
        "command": "python",
        "args": ["{project_root}/agent.py"],
        "cwd": "{workspace}",
        "env": {"KEY": "${KEY}"},
    }
    project.agent("mine", connector="local_process", params=params)
    project.task(
        files={"fixtures/end.txt": "lo", "solution/files/out.txt": "hello"}, protected_files=["end.txt"]
    )
    project.env["KEY"] = KEY

    with RayCluster() as cluster:
        project.prefix = cluster.inside
        reports = project.run("--agent", "noop", "--suite", "builtin", "--ray", ADDRESS, agent="demo-local")
        assert [report["summary"]["passed"] for report in reports] == [8, 0]
        assert "files" in reports[0]["run"]["protections"]
        assert project.json("audit", "--ray", ADDRESS)["findings"] == []

        spend_through_the_gateway(project, cluster)

        project.write("q.csv", "question,expected\nSay 7.,7\nSay 8.,8\n")
        table = ("--suite", "q.csv", "--ray", ADDRESS)
        assert project.run(*table, "--repeat", 5, agent="reference")["summary"]["passed"] == 10
        gate = project.json("gate", "--agent", "noop", "--baseline", "results/reference", *table, code=1)
        assert gate["decision"] == "regressed"

        gate = ["gate", "--baseline", "results/demo-local", "--suite", "builtin", "--ray", ADDRESS]
        same = project.json(*gate, "--agent", "demo-local")
        worse = project.json(*gate, "--agent", "noop", code=1)
        assert (same["trials"], len(worse["regressions"]), worse["trials"] > 8) == (8, 8, True)

        with project.start("run", "--repeat", 60, "--ray", ADDRESS) as driver:
            wait_until(lambda: finished(project) >= 8)
            driver.send_signal(signal.SIGKILL)
        before = finished(project)
        with project.start("run", "--resume", "--json", "--ray", ADDRESS) as driver:
            wait_until(lambda: finished(project) >= before + 8)
            cluster.kill_node(1)
            report = json.loads(driver.communicate()[0])

        assert driver.returncode == 0
        assert [(trial["repeat"], trial["verdict"]) for trial in report["trials"]] == [
            (n, "pass") for n in range(1, 61)
        ]
        assert any(trial["attempt"] > 1 for trial in report["trials"])
        with RunFile(next(project.root.glob("results/mine/runs/*.db"))) as run:
            assert {run.remains(trial).answers[0] for trial in run.trials()} == {"node0\n", "node1\n"}
        assert not list(cluster.folder.glob("node0/agentgauge-node-*"))
        assert not [
            path for path in cluster.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
        ]
