"""A matrix of models and variables, `--failed`, `runs`, labels and results by tag."""

import json

import pytest

import agentgauge
from agentgauge import InlineTask, UsageError


@pytest.fixture
def greeter(project):
    """Passes `hello` only with the model `big` and the word `hello`, and `free` always."""
    project.task(tags=["Files", "hard"])
    project.task("free", [{"type": "file_exists", "path": "out.txt"}], tags=["files"])
    project.shell_agent("[ {model} = big ] && echo ${WORD:-hello} > out.txt || touch out.txt", model_id="big")
    return project


def test_each_combination_is_run_and_compared(greeter):
    matrix = ["--model", "small", "--model", "big", "--var", "WORD=hello", "--var", "WORD=a=b"]
    done = greeter.cli("run", *matrix, "--junit", "junit.xml", "--json")
    found = {
        (report["run"]["model"], report["variables"]["WORD"]): report["summary"]["passed"]
        for report in json.loads(done.stdout)
    }
    assert found == {("small", "hello"): 1, ("small", "a=b"): 1, ("big", "hello"): 2, ("big", "a=b"): 1}
    assert "#3 big WORD=hello" in done.stderr
    assert "#3 against #1" in done.stderr
    assert 'name="sh (big WORD=a=b)"' in (greeter.root / "junit.xml").read_text()


def test_a_model_that_cannot_reach_the_agent_is_pointed_out(greeter):
    greeter.shell_agent("touch out.txt")
    assert "differ only in name" in greeter.cli("run", "--model", "a", "--model", "b").stderr


def test_resume_gives_each_run_of_a_matrix_its_own_values(greeter):
    greeter.cli("run", "--var", "WORD=bye", "--var", "WORD=hello")
    max((greeter.root / "results/sh/runs").glob("*.db"), key=lambda path: path.stat().st_mtime).unlink()
    reports = greeter.json("run", "--resume")
    assert [(each["variables"]["WORD"], each["summary"]["passed"]) for each in reports] == [
        ("bye", 1),
        ("hello", 2),
    ]
    assert "--var changed" in greeter.cli("run", "--resume", "--var", "WORD=other", code=2).stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["run", "--var", "WROD=x"], "the config has no ${WROD}"),
        (["run", "--agent", "noop", "--var", "WORD=x"], "would change nothing"),
        (["run", "--var", "WORD"], "NAME=VALUE"),
        (["run", "--var", "API_KEY=0123456789abcdef0123"], "looks like a key"),
        (["gate", "--baseline", "sh", "--model", "a", "--model", "b"], "takes only one"),
        (["gate", "--baseline", "sh", "--var", "WORD=a", "--var", "WORD=b"], "two values"),
    ],
)
def test_a_value_that_would_be_ignored_is_refused(greeter, args, cause):
    assert cause in greeter.cli(*args, code=2).stderr


def test_failed_labels_and_the_list_of_runs(greeter):
    first = greeter.run("--var", "WORD=bye", "--label", "v1", "--repeat", 2)
    assert [(row["tag"], row["passed"], row["trials"]) for row in first["by_tag"]] == [
        ("hard", 0, 2),
        ("files", 2, 4),
    ]
    again = greeter.json("run", "--failed")
    assert [(trial["task"], trial["verdict"]) for trial in again["trials"]] == [("hello", "fail")]
    mended = greeter.json("run", "--failed", "v1", "--var", "WORD=hello", "--label", "v2")
    assert [(trial["task"], trial["verdict"]) for trial in mended["trials"]] == [("hello", "pass")]
    assert "nothing to run again" in greeter.cli("run", "--failed").stdout

    assert greeter.json("compare", "v1", "v2")["pairings"][0]["better"] == ["hello"]
    greeter.write("results/sh/runs/damaged.db", "not a run")
    assert [(run["label"], run["summary"]["passed"]) for run in greeter.json("runs")] == [
        ("v2", 1),
        (None, 0),
        ("v1", 2),
    ]
    assert "big WORD=bye" in greeter.cli("runs").stdout

    greeter.run("--label", "v1", agent="noop")
    assert "several runs have the label" in greeter.cli("show", "v1", "hello", code=2).stderr
    assert "bye" in greeter.cli("show", "sh/v1", "hello").stdout


def counter(call):
    words = (call.workspace / "in.txt").read_text().split() if "in.txt" in call.prompt else []
    return f"There are {len(words)}."


def test_inline_tasks_need_no_folder(tmp_path):
    count = InlineTask("Count the words in in.txt.", files={"in.txt": "a b c"}, expected="3", id="count")
    capital = InlineTask("The capital of France?", checks=[{"type": "answer_contains", "value": "Paris"}])
    first = agentgauge.run(counter, tasks=[count, capital], project=tmp_path, repeat=3)
    assert (first.summary.passed, first.summary.total) == (3, 6)
    assert agentgauge.run(counter, failed=True, project=tmp_path).summary.failed == 1
    gated = agentgauge.gate(lambda call: "No idea.", tasks=[capital, count], baseline=first, project=tmp_path)
    assert gated.regressions == ["count"]


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([InlineTask("Hi")], "no check can earn credit"),
        ([InlineTask("Hi", checks=[{"type": "anser_contains"}], id="t")], "task 't'.*answer_contains"),
        ([InlineTask("Hi", expected="x", files={"../out": ""})], r"\.\./out"),
        ([InlineTask("Hi", expected="x"), InlineTask("Hi", expected="y")], "two tasks have the id"),
        ([InlineTask("Hi", expected="x"), "hello"], "a suite by themselves"),
    ],
)
def test_a_bad_inline_task_is_refused(tmp_path, tasks, cause):
    with pytest.raises(UsageError, match=cause):
        agentgauge.run(counter, tasks=tasks, project=tmp_path)
