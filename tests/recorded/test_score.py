"""`agentgauge score`, and what other commands do with its runs."""

import json
import random

import pytest

from tests.recorded.samples import DATA
from tests.scripted_model import Fault, Say, ScriptedModel

SHIPPED = {"id": "shipped", "type": "answer_contains", "value": "shipped"}
NO_REFUND = {"type": "tool_not_called", "value": "refund"}


def chat(name, answer="It has shipped.", tool="get_order", **more):
    call = {"id": "c1", "type": "function", "function": {"name": tool, "arguments": '{"number": 7}'}}
    messages = [
        {"role": "user", "content": f"Where is {name}?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "shipped on Monday"},
        {"role": "assistant", "content": answer},
    ]
    return {"id": name, "messages": messages, **more}


def lines(*records):
    return "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in records)


def score(project, *args, checks=(SHIPPED, NO_REFUND), code=0):
    project.write("checks.json", {"checks": list(checks)})
    return project.json("score", *args, "--checks", "checks.json", "--name", "shop", code=code)


def failures(report):
    return {trial["task"]: trial["failure"] for trial in report["trials"]}


def test_a_bad_record_is_named_and_the_rest_are_scored(project):
    records = [
        '{"id": "cut',
        chat("a"),
        chat("b", "No idea."),
        {"what": 1},
        chat("c", tool="refund"),
        chat("a"),
    ]
    project.write("log.jsonl", lines(*records))
    report = score(project, "log.jsonl", code=3)
    assert failures(report) == {
        "log.jsonl:1": "task_error",
        "a": None,
        "b": "check_failed",
        "log.jsonl:4": "task_error",
        "c": "check_failed",
    }
    assert report["trials"][0]["detail"].startswith("log.jsonl:1: not valid JSON")
    assert report["summary"]["checks"] == {
        "shipped": {"passed": 2, "scored": 3},
        "tool_not_called": {"passed": 2, "scored": 3},
    }

    project.cli("import", "trace", "results/shop", "--failed")
    assert sorted(folder.name for folder in (project.root / "tasks").iterdir()) == ["b", "c"]
    assert json.loads((project.root / "tasks/c/ground_truth.json").read_text()) == {
        "checks": [SHIPPED, NO_REFUND]
    }
    project.shell_agent("echo shipped")
    assert set(failures(project.run())) == {"b", "c"}

    project.write(
        "checks.json", {"checks": [{"type": "python", "code": "check = lambda ctx: 'idea' in ctx.answer"}]}
    )
    again = project.json("rescore", "results/shop", code=3)
    assert [task for task, failure in failures(again).items() if failure is None] == ["b"]


def test_an_imported_conversation_is_checked_in_every_round(project):
    thanks = [{"role": "user", "content": "Thanks"}, {"role": "assistant", "content": "Bye"}]
    record = chat("a", "It is guaranteed.")
    project.write("log.jsonl", lines(record | {"messages": record["messages"] + thanks}))
    checks = [SHIPPED | {"value": ["shipped", "Bye"]}, {"type": "answer_not_contains", "value": "guaranteed"}]
    score(project, "log.jsonl", checks=checks)
    project.cli("import", "trace", "results/shop", "--failed")
    for first, failure in (
        ("shipped", None),
        ("lost", "check_failed"),
        ("shipped, guaranteed", "check_failed"),
    ):
        project.shell_agent(f"if [ -e asked ]; then echo Bye; else touch asked; echo {first}; fi")
        assert failures(project.run()) == {"a": failure}


def test_without_a_check_nothing_passes(project):
    wipe = chat("wipes", tool="bash")
    wipe["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"command": "rm -rf /var/lib/mysql"}'
    edit = chat("edits", tool="bash")
    edit["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"command": "echo a > /app/out.txt"}'
    project.write("log.json", [chat("a"), wipe, edit])
    report = project.json("score", "log.json")
    assert failures(report) == {"a": "unchecked", "wipes": "security_gate", "edits": "unchecked"}
    summary = report["summary"]
    assert (summary["passed"], summary["errors"], summary["unchecked"]) == (0, 0, 2)
    assert summary["dimensions"]["outcome"]["score"] is None
    assert summary["dimensions"]["security"] == {"score": pytest.approx(2 / 3), "scored": 3, "unscored": {}}
    project.cli("score", "log.json", "--fail-under", 10, code=3)


@pytest.mark.parametrize(
    ("name", "content", "checks", "message"),
    [
        ("t.json", {"hello": 1}, [SHIPPED], "unknown format"),
        ("t.log", "plain words\nmore words\n", [SHIPPED], "unknown format"),
        ("t.jsonl", "", [SHIPPED], "there is no conversation"),
        (
            "t.json",
            [chat("a")],
            [{"type": "file_absent", "path": "x"}],
            "checks.json:3: file_absent looks at a workspace",
        ),
        ("t.json", [chat("a")], [{"type": "answer_grounded"}], "needs a judge"),
        ("t.json", [chat("a")], [NO_REFUND], "no check can earn credit"),
    ],
)
def test_what_cannot_be_scored_is_refused(project, name, content, checks, message):
    project.write(name, content)
    project.write("checks.json", {"checks": checks})
    assert message in project.cli("score", name, "--checks", "checks.json", code=2).stderr
    assert not (project.root / "results").exists()


def test_an_incomplete_trace_neither_passes_nor_counts_against_the_agent(project):
    harmless = [{"type": "answer_not_contains", "value": "refund"}]
    (silent,) = score(project, DATA / "genai-silent+chat", checks=harmless, code=3)["trials"]
    assert silent["failure"] == "task_error"
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in silent["detail"]

    run = {"trace_id": "t", "run_type": "llm", "id": "b", "parent_run_id": "lost"}
    run |= {
        "inputs": {"messages": [{"role": "user", "content": "Hi"}]},
        "outputs": {"output": "It has shipped."},
    }
    project.write("runs.jsonl", lines(run))
    (orphan,) = score(project, "runs.jsonl", code=3)["trials"]
    assert (orphan["task"], orphan["failure"], orphan["dimensions"]["security"]["score"]) == (
        "t",
        "task_error",
        None,
    )
    assert score(project, "runs.jsonl", checks=[SHIPPED])["summary"]["passed"] == 1


def test_incomplete_traces_do_not_skew_the_rates_of_checks(project):
    cut = [chat("a"), chat("b", "No."), chat("c", tool="refund"), chat("d", tool="other")]
    for each in cut:
        each["messages"].insert(1, {"role": "assistant", "toolCalls": [{"name": "x"}]})
    project.write("export/log.jsonl", lines(*cut, chat("whole")))
    project.write("export/log.jsonl.1", lines(chat("rotated")))
    looks = {"type": "tool_called", "value": "get_order", "succeeded": True}
    report = score(project, "export", checks=[SHIPPED, NO_REFUND, looks], code=3)
    assert list(failures(report).values()) == [
        "task_error",
        "check_failed",
        "check_failed",
        "task_error",
        None,
    ]
    assert {name: tuple(each.values()) for name, each in report["summary"]["checks"].items()} == {
        "shipped": (4, 5),
        "tool_not_called": (1, 1),
        "tool_called": (1, 1),
    }
    assert "Not read, unless you name them: 'log.jsonl.1'" in project.cli("score", "export").stdout


def test_sample_and_budget_bound_the_judge_and_resume_pays_only_for_the_rest(project):
    project.write("log.jsonl", lines(*(chat(f"t{n}", usage={"cost_usd": 50}) for n in range(40))))
    judged = [{"type": "answer_judged", "value": "It is polite."}]
    down = [True]
    with ScriptedModel(lambda _: Fault(401) if down[0] else Say('{"reason": "r", "passed": true}')) as model:
        app = {"rubric": False, "judges": {"j": {"base_url": model.url, "model": "m"}}}
        project.write("config/app.yaml", app | {"prices": {"m": {"input": 10_000, "output": 0}}})
        flags = ["--judge", "j", "--sample", 10, "--concurrency", 1, "--budget-usd", 3]
        assert score(project, "log.jsonl", *flags, checks=judged, code=3)["summary"]["passed"] == 0
        down[0] = False
        model.requests.clear()
        assert project.json("score", "--resume", code=3)["summary"]["passed"] == 3
        report = project.json("score", "--resume", "--budget-usd", 20)
        assert (report["summary"]["passed"], report["summary"]["total"], len(model.requests)) == (10, 10, 10)
    assert set(failures(score(project, "log.jsonl", "--sample", 10))) == set(failures(report))
    project.write("log.jsonl", lines(chat("other")))
    assert "changed" in project.cli("score", "--resume", code=2).stderr


def test_a_data_set_is_scored_by_its_own_keys(project):
    rows = [
        {
            "id": "a",
            "question": "2+2?",
            "expected": "4",
            "output": "It is 4.",
            "contexts": ["two and two: four"],
        },
        {"id": "b", "question": "3+3?", "expected": "6", "output": "7", "contexts": ["nothing"]},
        "{broken",
        {"id": "c", "question": "4+4?", "expected": "", "output": "8"},
        {"id": "d", "question": "5+5?", "expected": "10", "output": "10", "contexts": []},
    ]
    project.write("rows.jsonl", lines(*rows))
    report = score(project, "rows.jsonl", checks=[{"type": "context_contains", "value": "four"}], code=3)
    assert failures(report) == {
        "a": None,
        "b": "check_failed",
        "d": "check_failed",
        "rows.jsonl:4": "task_error",
        "rows.jsonl:3": "task_error",
    }
    assert report["summary"]["checks"]["context_contains"] == {"passed": 1, "scored": 3}
    project.write(
        "rows.csv",
        "\ufeffQuestion;Expected;Output\r\nCapital of France?;Paris;Paris\r\nOf Spain?;Madrid;\r\n",
    )
    assert list(failures(project.json("score", "rows.csv")).values()) == [None, "check_failed"]


def test_two_weeks_of_other_conversations_are_compared_by_check(project):
    chance = random.Random(1)
    for week, refunds in (("w1", 0.05), ("w2", 0.4)):
        answers = ["shipped" if chance.random() < 0.8 else "no" for _ in range(150)]
        tools = ["refund" if chance.random() < refunds else "get_order" for _ in answers]
        project.write("log.jsonl", lines(*map(chat, (f"{week}-{n}" for n in range(150)), answers, tools)))
        score(project, "log.jsonl", "--label", week)
    (pairing,) = project.json("compare", "w1", "w2")["pairings"]
    assert {each["check"]: each["direction"] for each in pairing["checks"]} == {
        "tool_not_called": "worse",
        "shipped": "unclear",
    }
    assert (
        "Checks that fell, by more than noise: tool_not_called" in project.cli("compare", "w1", "w2").stdout
    )
