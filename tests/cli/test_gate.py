import json
import shlex
import signal

import pytest

from agentgauge.store.reader import RunFile

TASKS = ["a", "b", "c", "d"]
SOLVE = "printf hello > out.txt"


def failing(*tasks):
    return f"case {{task_id}} in {'|'.join(tasks)}) exit 0;; esac; {SOLVE}"


def history(project, name="h.jsonl"):
    return [json.loads(line) for line in (project.root / name).read_text().splitlines()]


@pytest.fixture
def suite(project):
    for task in TASKS:
        project.task(task)
    project.shell_agent(SOLVE)
    return project


def gate(project, *args, code=0, baseline="results/sh"):
    return project.json("gate", "--agent", "sh", "--baseline", baseline, *args, code=code)


def test_an_unchanged_agent_passes_in_one_trial_a_task_and_a_broken_task_is_named(suite):
    baseline = suite.run("--repeat", 3)["run"]["id"]
    same = gate(suite)
    assert (same["decision"], same["trials"], same["regressions"]) == ("pass", 4, [])
    assert 0 < same["detectable_drop"] < 1

    suite.shell_agent(failing("b"))
    broken = gate(suite, "--history", "h.jsonl", "--junit", "j.xml", "--summary", "out/pr.md", code=1)
    assert (broken["decision"], broken["regressions"]) == ("regressed", ["b"])
    (evidence,) = broken["evidence"]
    assert (evidence["baseline"]["passed"], evidence["now"]["passed"]) == (3, 0)
    assert broken["trials"] == 3 + evidence["now"]["trials"] < 12
    assert "| b | 3/3 passed | 0/" in (suite.root / "out/pr.md").read_text()
    assert (suite.root / "j.xml").read_text().count("<testcase") == 4
    # The extra trials, all failures, are in neither the pass rate nor the history.
    report = json.loads((suite.root / "results/sh/report.json").read_text())
    assert report["summary"]["pass_rate"] == history(suite)[0]["passRate"] == 0.75
    assert [result["trials"] for result in history(suite)[0]["results"]] == [1] * 4

    # Trying again must not make the regression the baseline.
    again = suite.cli("gate", "--baseline", "results/sh", code=1).stdout
    assert "✗ b: 3/3 passed → 0/" in again and baseline in again


def test_history_pools_only_the_latest_version_and_no_failed_gate(suite):
    suite.shell_agent(failing("a", "b"))
    suite.run("--repeat", 5, "--history", "h.jsonl")
    suite.shell_agent(f'[ {{task_id}} = b ] && grep -q yes "{suite.root}/broken.txt" || {SOLVE}')
    suite.write("broken.txt", "no")
    pooled = [
        suite.run("--repeat", 2, "--history", "h.jsonl", "--sandbox", "none")["run"]["id"] for _ in "12"
    ]
    suite.write("broken.txt", "yes")
    for _ in "12":
        result = gate(suite, "--history", "h.jsonl", "--sandbox", "none", baseline="h.jsonl", code=1)
        assert (result["regressions"], result["baseline"]["runs"]) == (["b"], pooled[::-1])


def test_a_cc_eval_history_is_a_baseline(suite):
    suite.write(
        "cc.jsonl", (json.dumps({"results": [{"id": task, "pass": True} for task in TASKS]}) + "\n") * 4
    )
    suite.shell_agent(failing("c"))
    done = suite.cli("gate", "--baseline", "cc.jsonl", "--json", code=1)
    assert json.loads(done.stdout)["regressions"] == ["c"]
    assert "no digests" in done.stderr


def test_a_thin_baseline_is_inconclusive_and_its_command_settles_it(project):
    for task in ["good", "breaks", *(f"hard-{n}" for n in range(14))]:
        project.task(task)
    project.shell_agent(failing("hard-*"), name="old")
    project.shell_agent(failing("hard-*", "breaks"))
    project.run(agent="old")
    thin = gate(project, baseline="results/old", code=3)
    assert (thin["decision"], thin["doubts"], thin["regressions"]) == ("inconclusive", ["thin_baseline"], [])
    (command,) = thin["next_commands"]
    project.cli(*shlex.split(command)[1:])
    quick = gate(project, "--quick", "--history", "h.jsonl", baseline="results/old", code=1)
    assert quick["regressions"] == ["breaks"]
    assert len(quick["skipped"]) == len(history(project)[0]["skipped"]) == 14
    assert quick["summary"]["total"] == 2
    assert "skipped 14 tasks" in (project.root / "results/sh/report.md").read_text()


def test_changed_new_and_dropped_tasks_are_listed_and_not_compared(suite):
    suite.run("--repeat", 3)
    suite.task("b", prompt="Something else.")
    (suite.root / "tasks/c").rename(suite.root / "tasks/e")
    suite.shell_agent(failing("b", "e"))
    result = gate(suite, "--task", "a,b,e", "--allow-uncompared")
    assert [result[key] for key in ("changed", "new", "dropped", "compared")] == [["b"], ["e"], ["c"], 1]
    assert result["trials"] == 3
    nothing = gate(suite, "--task", "b", code=3)
    assert (nothing["doubts"], nothing["trials"]) == (["nothing_compared"], 0)


def test_one_new_security_gate_hit_is_a_regression(project):
    rule = {"id": "no-leak", "path": "leak", "gate": True}
    for task in ("known", "clean", "failing"):
        project.task(task, security=[rule])
    project.shell_agent("[ {task_id} = known ] && touch leak; " + failing("failing"))
    project.run()
    assert gate(project)["decision"] == "pass"
    project.task("added", security=[rule])
    project.shell_agent("[ {task_id} = clean ] || touch leak; " + failing("failing"))
    result = gate(project, code=1)
    assert (result["regressions"], result["trials"]) == (["failing"], 4)
    assert result["uncompared_gate_hits"] == ["added"]
    assert result["evidence"][0]["finding"] == "security_gate"


def test_a_live_baseline(suite):
    suite.shell_agent(failing("d"), name="new")
    result = suite.json("gate", "--agent", "new", "--baseline-agent", "sh", "--history", "h.jsonl", code=1)
    assert (result["regressions"], result["baseline"]["trials"]) == (["d"], 12)
    assert [line["agent"] for line in history(suite)] == ["new"]


def test_faults_are_inconclusive_unless_a_regression_is_proven(suite):
    suite.run("--repeat", 3)
    suite.write("tasks/a/ground_truth.json", "{")
    assert gate(suite, code=3)["doubts"] == ["errors"]
    suite.shell_agent(failing("b"))
    assert gate(suite, code=1)["regressions"] == ["b"]


def test_max_trials_can_be_raised_on_resuming(suite):
    suite.run("--repeat", 3)
    suite.shell_agent(failing("b"))
    assert gate(suite, "--max-trials", 3, code=3)["trials"] == 0
    short = gate(suite, "--max-trials", 5, code=3)
    assert (short["trials"], short["doubts"]) == (5, ["max_trials"])
    assert "gate --resume" in suite.cli("run", "--resume", code=2).stderr
    done = suite.json(*shlex.split(short["next_commands"][0])[1:], code=1)
    assert (done["run"], done["regressions"]) == (short["run"], ["b"])


def test_a_spent_budget_is_inconclusive(suite):
    suite.write("config/app.yaml", {"prices": {"m": {"input": 1, "output": 1}}})
    step = json.dumps({"kind": "OUTPUT", "usage": {"input_tokens": 1, "cost_usd": 1}})
    params = {"trace_file": "{sandbox}/trace.jsonl"}
    priced = f"echo '{step}' > {{sandbox}}/trace.jsonl; {SOLVE}"
    suite.shell_agent(priced, params=params, model_id="m")
    options = ["--baseline-agent", "sh", "--baseline-repeat", 1, "--concurrency", 1, "--budget-usd", 6]
    result = suite.json("gate", *options, code=3)
    assert (result["doubts"], result["trials"]) == (["unfinished"], 2)
    assert suite.json("gate", "--resume", "--budget-usd", 7, code=3)["trials"] == 3


@pytest.mark.parametrize(("baseline", "waits"), [("--baseline", "new"), ("--baseline-agent", "old")])
def test_an_interrupted_gate_resumes_against_the_same_baseline(suite, baseline, waits):
    hold = suite.write("hold", "")
    wait = f'while [ {{task_id}} = d -a -e "{hold}" ]; do sleep 0.05; done; '
    suite.shell_agent(wait * (waits == "old") + SOLVE, name="old")
    suite.shell_agent(wait * (waits == "new") + failing("b"), name="new")
    if baseline == "--baseline":
        suite.run("--repeat", 3, agent="old")
    with suite.start("gate", "--agent", "new", baseline, "old", "--sandbox", "none") as process:
        next(line for line in process.stdout if "✔ c" in line)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    hold.unlink()
    result = suite.json("gate", "--resume", code=1)
    assert (result["regressions"], result["baseline"]["trials"]) == (["b"], 12)
    (path,) = suite.root.glob("results/new/runs/*.db")
    with RunFile(path) as run:
        assert run.count() == result["trials"]


@pytest.mark.parametrize("name", ["baseline.db", "h.jsonl"])
def test_the_agent_cannot_read_its_baseline(suite, name):
    suite.run("--repeat", 3, "--history", "shared/h.jsonl")
    next(suite.root.glob("results/sh/runs/*.db")).rename(suite.root / "shared/baseline.db")
    shared = suite.write("shared/open.txt", "text").parent
    script = f'cat "{shared}/open.txt" && ! cat "{shared}/{name}" && {SOLVE}'
    suite.shell_agent(script, confinement={"read": [str(shared)]})
    assert gate(suite, baseline=f"shared/{name}")["summary"]["passed"] == 4


def test_names_stay_text_in_the_summary(suite):
    hostile = "<b>x</b>|@all[l](u)"
    suite.write(
        "h.jsonl", json.dumps({"agent": hostile + "```", "perTask": {"a": True, "d": True, hostile: True}})
    )
    suite.shell_agent(failing("d"))
    gate(suite, "--summary", "pr.md", "--max-trials", 6, baseline="h.jsonl", code=3)
    text = (suite.root / "pr.md").read_text()
    assert r"Dropped, not compared: \<b\>x\</b\>\|\@all\[l\](u)" in text
    assert hostile not in text.split("```")[0]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give one baseline"),
        (["--baseline", "typo.jsonl"], "no baseline found for 'typo.jsonl'"),
        (["--baseline", "tasks/a/prompt.txt"], "prompt.txt:1: not valid JSON"),
        (["--baseline-agent", "sh", "--max-trials", 0], "max_trials"),
        (["--resume"], "no gate's run to resume"),
    ],
)
def test_bad_usage(suite, args, message):
    assert message in suite.cli("gate", *args, code=2).stderr
    assert not list(suite.root.glob("results/*/runs/*"))


@pytest.mark.parametrize(("script", "verdict", "code"), [(SOLVE, "PASS", 2), (failing("b"), "REGRESSED", 1)])
def test_a_verdict_outlives_a_file_that_cannot_be_written(suite, script, verdict, code):
    suite.run("--repeat", 3)
    suite.shell_agent(f'mkdir -p "{suite.root}/h.jsonl"; {script}')
    exports = ["--history", "h.jsonl", "--summary", "s.md", "--junit", "j.xml"]
    done = suite.cli("gate", "--baseline", "results/sh", "--sandbox", "none", *exports, code=code)
    assert f"Gate: {verdict}" in done.stdout and "cannot append to the history" in done.stderr
    assert verdict in (suite.root / "s.md").read_text()
    assert (suite.root / "j.xml").read_text().count("<testcase") == 4


def test_a_task_that_does_not_load_is_named_and_needs_another_gate(suite):
    suite.run("--repeat", 2)
    suite.write("tasks/a/ground_truth.json", "{")
    result = gate(suite, "--max-time-increase", 900, code=3)
    assert result["next_commands"] == [
        "agentgauge gate --agent sh --baseline results/sh --max-time-increase 900"
    ]
    alone = suite.cli("gate", "--baseline", "results/sh", "--task", "a", code=3)
    assert "ground_truth.json:1" in alone.stderr
