import contextlib
import json
import os
import random
import signal
import subprocess
import time
import uuid

import psutil
import pytest

from agentgauge.store.reader import RunFile
from tests.project import AGENTGAUGE, needs, wait_until


def run_files(project):
    return sorted(project.root.glob("results/sh/runs/*.db"))


def stored(project):
    """Each stored trial's start, by its name."""
    with RunFile(run_files(project)[-1]) as run:
        return {(row.task, row.repeat): (row.attempt, row.started_at) for row in run.rows()}


def survivors(mark):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if mark in " ".join(process.info["cmdline"] or [])
    ]


def test_twenty_kills_lose_and_double_nothing(project):
    mark, chance = f"{random.Random(str(project.root)).randrange(10**8, 10**9)}", random.Random(7)
    project.shell_agent(
        f"setsid env -i sleep {mark} & sleep 0.05; [ {{task_id}} = c ] || printf hello > out.txt"
    )
    for name in "abc":
        project.task(name, files={"fixtures/in.txt": name})
    first, seen = ["run", "--repeat", 200], {}
    for _ in range(20):
        with project.fork(*first) as process:
            # Most kills fall among trials, and some while the process is starting.
            if not run_files(project) or chance.random() < 0.8:
                wait_until(lambda: run_files(project) and len(stored(project)) > len(seen))  # noqa: B023
            time.sleep(chance.uniform(0, 0.2))
            process.kill()
        now = stored(project)
        assert now.items() >= seen.items()
        first, seen = ["run", "--resume"], now
    assert len(seen) < 600

    report = project.run("--resume")
    assert stored(project).items() >= seen.items()
    names = sorted((trial["task"], trial["repeat"], trial["attempt"]) for trial in report["trials"])
    assert names == [(task, repeat, 1) for task in "abc" for repeat in range(1, 201)]
    assert report["summary"].items() >= {"total": 600, "passed": 400, "failed": 200, "errors": 0}.items()
    wait_until(lambda: not survivors(f"sleep {mark}"))
    assert not list((project.root / "work/sh").iterdir())
    assert [path.suffix for path in (project.root / "results/sh/runs").iterdir()] == [".db"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_a_partial_report_and_a_marked_history_line(project, number):
    mark = uuid.uuid4().hex
    project.shell_agent(f"printf hello > out.txt; [ {{repeat}} = 1 ] || sleep 600 # {mark}")
    project.task()
    with project.start("run", "--repeat", 3, "--history", "h.jsonl", start_new_session=True) as process:
        wait_until(lambda: run_files(project) and stored(project))
        assert "still running" in project.cli("run", "--resume", code=2).stderr
        os.killpg(process.pid, number)
        assert "Interrupted after 1 of 3 trials" in process.communicate()[0]
    assert process.returncode == 130
    report = json.loads((project.root / "results/sh/report.json").read_text())
    assert (report["run"]["status"], report["summary"]["total"]) == ("interrupted", 1)
    assert json.loads((project.root / "h.jsonl").read_text())["spoiled"]
    assert not survivors(mark)
    assert not list((project.root / "work/sh").iterdir())


def test_resume_runs_again_only_what_infrastructure_spoiled(project):
    project.agent("sh", connector="local_process", params={"command": "{project_root}/bin/{task_id}"})
    project.write("config/app.yaml", {"confinement": {"read": ["bin"]}})
    for name in "ab":
        project.task(name)
    project.write("bin/a", "#!/bin/sh\nexit 1").chmod(0o755)
    assert project.run("--concurrency", 1, code=3)["summary"]["errors"] == 1
    project.write("bin/b", "#!/bin/sh\nprintf hello > workspace/out.txt").chmod(0o755)
    trials = project.run("--resume")["trials"]
    assert [(t["task"], t["attempt"], t["failure"]) for t in trials] == [
        ("a", 1, "agent_error"),
        ("b", 2, None),
    ]
    with RunFile(*run_files(project)) as run:
        assert [attempt.failure for attempt in run.attempts("b", 1)] == ["infra_error", None]


def test_resume_is_refused_naming_what_changed(project):
    project.shell_agent("true")
    project.task("a")
    project.task("b")
    project.run()
    project.shell_agent("false")
    project.task("b", prompt="another")
    project.task("c")
    refusal = project.cli("run", "--resume", "--repeat", 2, code=2).stderr
    for change in ("repeat changed from 1 to 2", "agent config of sh changed", "changed: b\n", "added: c\n"):
        assert change in refusal


def test_resume_starts_the_agents_whose_turn_had_not_come(project):
    project.write("config/app.yaml", {"confinement": {"read": ["flags"]}})
    go = project.write("flags/none", "").with_name("go")
    project.shell_agent(f"until [ -e {go} ]; do sleep 0.05; done; printf hello > out.txt")
    project.task()
    stale = project.run(agent="noop")["run"]["id"]
    with project.start("run", "--agent", "sh", "--agent", "noop", "--repeat", 2) as process:
        wait_until(lambda: run_files(project))
        process.kill()
    go.touch()
    reports = project.json("run", "--resume")
    assert [(r["run"]["agent"], r["summary"]["total"]) for r in reports] == [("sh", 2), ("noop", 2)]
    ids = [report["run"]["id"] for report in reports]
    assert stale not in ids
    assert [report["run"]["id"] for report in project.run("--agent", "noop", "--resume", ids[0])] == ids


def test_two_runs_of_one_agent_at_once_do_not_collide(project):
    project.shell_agent("sleep 0.1; printf hello >> out.txt")
    project.task()
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(project.start("run", "--repeat", 20, "--json")) for _ in range(2)]
        reports = [json.loads(run.communicate()[0]) for run in runs]
    assert [report["summary"]["passed"] for report in reports] == [20, 20]
    assert len(run_files(project)) == 2


@needs("unshare")
@pytest.mark.parametrize("folder", ["results", "work"])
def test_a_full_disk_stops_the_run_and_leaves_it_resumable(project, folder):
    project.shell_agent("head -c 100000 /dev/urandom > noise && printf hello > out.txt")
    project.task()
    (project.root / folder).mkdir()
    script = f"""
        mount -t tmpfs -o size=3m none {folder} || exit 99
        {AGENTGAUGE} run --repeat 60 --keep; echo "exit $?"
        mount -o remount,size=500m {folder}
        {AGENTGAUGE} run --resume --json > report.json"""
    command = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c", script]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    if done.returncode == 99 or done.stderr.startswith("unshare:"):
        pytest.skip("needs a mount namespace")
    said = done.stdout + done.stderr
    assert "exit 3" in said and "full" in said and "--resume" in said and "Traceback" not in said, said
    summary = json.loads((project.root / "report.json").read_text())["summary"]
    assert (summary["total"], summary["passed"]) == (60, 60)
