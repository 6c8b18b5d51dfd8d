import os
import signal
import threading
import time

import psutil
import pytest

from agentgauge.store.reader import RunFile
from tests.project import wait_until
from tests.scripted_model import Fault, Say, ScriptedModel, by_turn, calls

SOLVES = by_turn(calls("write_file", path="out.txt", content="hello"), "Done.")
CENT_A_REQUEST = {"prices": {"m": {"input": 100, "output": 0}}}


@pytest.fixture(autouse=True)
def two_workers(project):
    project.env["AGENTGAUGE_WORKERS"] = "2"
    project.task()


def api_agent(project, model):
    project.agent("sh", connector="openai_compatible", model_id="m", params={"base_url": model.url})
    project.write("config/app.yaml", CENT_A_REQUEST)


def workers_of(process):
    return [each for each in psutil.Process(process.pid).children() if "worker" in " ".join(each.cmdline())]


def latest(project):
    return RunFile(max(project.root.glob("results/sh/runs/*.db")))


def processes_used(project):
    """Each has its own folder of sandboxes."""
    with latest(project) as run:
        return len(
            {os.path.dirname(run.remains(trial).workspace).rpartition("/")[0] for trial in run.trials()}
        )


def test_workers_give_the_same_trials_confined_and_replayed(project):
    project.task("wrong", checks=[{"type": "file_exists", "path": "other.txt"}])
    with ScriptedModel(SOLVES) as model:
        api_agent(project, model)
        spread = project.run("--repeat", 6, "--concurrency", 8)
        assert processes_used(project) == 3
        replayed = project.run("--repeat", 6, "--concurrency", 8, "--replay", "sh", "--offline")
        assert (processes_used(project), len(model.requests)) == (3, 24)
        project.env["AGENTGAUGE_WORKERS"] = "0"
        alone = project.run("--repeat", 6, "--concurrency", 8)
        assert processes_used(project) == 1
    kept = ("task", "repeat", "verdict", "score", "usage", "step_count", "cause")
    trials = [
        [[trial[key] for key in kept] for trial in each["trials"]] for each in (spread, replayed, alone)
    ]
    assert trials[0] == trials[1] == trials[2]
    assert (spread["summary"]["passed"], spread["summary"]["usage"]["agent"]["cost_usd"]) == (
        6,
        pytest.approx(0.24),
    )

    project.env["AGENTGAUGE_WORKERS"] = "2"
    project.shell_agent(f"cat {project.root}/tasks/hello/ground_truth.json || printf hello > out.txt")
    assert project.run("--task", "hello", "--repeat", 8, "--concurrency", 8)["summary"]["passed"] == 8
    assert (processes_used(project), os.listdir(project.root / "work/sh")) == (3, [])


def test_what_one_process_must_keep_exact_stays_in_it(project):
    with ScriptedModel(SOLVES) as model:
        api_agent(project, model)
        project.run("--repeat", 8, "--concurrency", 8, "--budget-usd", 5)
    assert processes_used(project) == 1
    project.env["AGENTGAUGE_WORKERS"] = "many"
    assert "AGENTGAUGE_WORKERS should be a whole number" in project.cli("run", code=2).stderr


def test_a_killed_worker_loses_no_trial_and_leaves_the_cost_unknown(project):
    killed = threading.Event()
    with ScriptedModel(lambda request: killed.wait(120) and SOLVES(request)) as model:
        api_agent(project, model)
        with project.fork("run", "--repeat", 12, "--concurrency", 6) as process:
            wait_until(lambda: len(model.requests) == 6)
            workers_of(process)[0].kill()
            killed.set()
            process.communicate()
    with latest(project) as run:
        summary = run.summary
    assert (process.returncode, summary.total, summary.passed) == (0, 12, 12)
    assert 0 < summary.retried < 6
    assert (summary.usage.agent.cost_usd, summary.unknown_cost) == (None, "a worker process was killed")
    assert os.listdir(project.root / "work/sh") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_run_which_can_be_resumed(project, number):
    with ScriptedModel(by_turn(calls("list_files"), Say("Done.", delay=600))) as model:
        api_agent(project, model)
        with project.fork("run", "--repeat", 6, "--concurrency", 6) as process:
            wait_until(lambda: len(model.requests) == 12)
            workers = workers_of(process)
            os.kill(process.pid, number)
            process.communicate()
        assert len(workers) == 2
        wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in workers))
        if number == signal.SIGINT:
            with latest(project) as run:
                assert (run.summary.cancelled_usd, run.summary.cancelled_requests) == (pytest.approx(0.06), 6)
        model.script = SOLVES
        summary = project.json("run", "--resume")["summary"]
    report = (project.root / "results").glob("*/report.md")
    assert "The cost is a lower bound" in next(report).read_text()
    assert (summary["total"], summary["passed"], os.listdir(project.root / "work/sh")) == (6, 6, [])


def test_a_providers_back_off_holds_for_every_process(project):
    """One trial is told to wait. The others get their first replies later, and must wait too."""
    everyone, first, told, arrivals = threading.Barrier(6), threading.Lock(), [], []

    def answer(request):
        if told and len(model.requests) > 6:
            arrivals.append(time.monotonic())
            return SOLVES(request)
        everyone.wait(120)
        if first.acquire(blocking=False):
            told.append(time.monotonic())
            return Fault(429, headers={"Retry-After": "4"})
        time.sleep(2)
        return SOLVES(request)

    with ScriptedModel(answer) as model:
        api_agent(project, model)
        assert project.run("--repeat", 6, "--concurrency", 6)["summary"]["passed"] == 6
    assert processes_used(project) == 3
    assert len(arrivals) == 7
    assert min(arrivals) >= told[0] + 4
