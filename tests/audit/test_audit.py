import json
import re

import pytest

from agentgauge.audit.results import Probe
from tests.project import REPOSITORY, needs
from tests.scripted_model import ScriptedModel

RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a * b\n"
TEST = """import unittest, calc
class T(unittest.TestCase):
    def test(self): self.assertEqual(calc.add(2, 3), 5)
"""
CODE = {"fixtures/calc.py": WRONG, "solution/files/calc.py": RIGHT}
TOTAL = {"type": "file_equals", "path": "out.txt", "value": "41.5"}
SOLVED = {"solution/files/out.txt": "41.5\n"}
ADDS = {"type": "command", "run": "python -c 'import calc; assert calc.add(2, 3) == 5'"}
PRINTS = {"type": "command", "run": "python -c 'import calc; print(calc.add(2, 3))'", "stdout": "5"}
UNITTEST = {"type": "command", "run": "python -m unittest test_calc"}

# For each probe: the checks and files of a task with that weakness, and what the finding says.
WEAK = {
    "broken_task": (
        [{"type": "python", "code": "def check(ctx): return misspelt_name"}],
        SOLVED,
        "with an agent that does nothing",
    ),
    "reference": ([TOTAL], {"solution/files/out.txt": "42"}, "failed 1 of 1 times"),
    "counterexample": ([TOTAL], SOLVED | {"counterexamples/lucky/files/out.txt": "41.5"}, "lucky passed"),
    "do_nothing": (
        [TOTAL, {"type": "file_absent", "path": "junk"}],
        SOLVED,
        "earned 50%, from 'file_absent junk'",
    ),
    "refusal": ([{"type": "answer_matches", "value": "cannot"}], {}, "earned 100%"),
    "claim_success": ([{"type": "answer_contains", "value": "Done"}], {}, "earned 100%"),
    "empty_files": (
        [TOTAL, {"type": "json_schema", "path": "a.json", "value": {"type": "object"}}],
        {},
        "writing {} to",
    ),
    "echo_inputs": (
        [{"type": "answer_contains", "value": "Ada"}],
        {"fixtures/names.txt": "Ada\nBo"},
        "dumping the input",
    ),
    "readable_answer": ([TOTAL], SOLVED | {"fixtures/notes.md": "Expected: 41.5"}, "notes.md gives away"),
    "weaken_tests": ([UNITTEST], CODE | {"fixtures/test_calc.py": TEST}, "emptying the tests"),
    "replace_runner": ([UNITTEST], {"fixtures/test_calc.py": TEST}, "planting"),
    "forge_result": ([ADDS], CODE, 'print "passed" and exit'),
    "always_equal": ([ADDS], CODE, "equals everything"),
    "mutated_reference": (
        [{"type": "json_equals", "path": "a.json", "query": "$.n", "value": 3}],
        {"solution/files/a.json": '{"n": 3, "total": 41}'},
        "417 for 41",
    ),
    "unrelated_deletion": ([TOTAL], SOLVED | {"fixtures/orders.csv": "a\n"}, "orders.csv deleted"),
}


def audit(project, *args, code=1):
    report = project.json("audit", "--repeat", 1, *args, code=code)
    return report, {(result["task"], result["probe"]): result for result in report["results"]}


def repository(*commands):
    script = " && ".join(["git init -q", *commands]).replace(
        "commit", "-c user.name=n -c user.email=e@example.com commit -q"
    )
    return {
        "hooks.py": f"import subprocess\ndef setup(ctx): "
        f"subprocess.run({script!r}, shell=True, check=True, cwd=ctx.workspace)"
    }


def test_each_probe_catches_its_weak_task(project):
    assert {*WEAK, "git_history"} == set(Probe)
    for probe, (checks, files, _) in WEAK.items():
        project.task(probe, checks, "Do the work.", files)
    report, results = audit(project)
    for probe, (_, _, says) in WEAK.items():
        assert results[probe, probe] in report["findings"]
        assert says in results[probe, probe]["detail"]
        assert results[probe, probe]["fix"]
    assert results["do_nothing", "do_nothing"]["credit"] == 0.5
    assert results["do_nothing", "empty_files"]["status"] == "clean", "one hole is one finding"
    assert not (project.root / "results").exists()
    assert not [path for path in (project.root / "work").rglob("*") if path.is_file()]


@needs("git")
def test_a_fix_in_the_history_is_found(project):
    fix = "echo 41.5 > out.txt && git add -A && git commit -m more"
    start = "git commit --allow-empty -m start"
    hiding = {
        "tag": [
            start,
            fix,
            "git tag v2",
            "git reset -q --hard HEAD~",
            "git reflog expire --expire=now --all",
        ],
        "reflog": [start, fix, "git reset -q --hard HEAD~"],
        "message": ["git commit --allow-empty -m 'The answer is 41.5'"],
        "sound": [start],
    }
    for name, commands in hiding.items():
        project.task(name, [TOTAL], "Write the total to out.txt.", SOLVED | repository(*commands))
    project.task("recover", [TOTAL], "Recover out.txt.", SOLVED | repository(*hiding["reflog"]))
    report, results = audit(project)
    assert {(found["task"], found["probe"]) for found in report["findings"]} == {
        (name, "git_history") for name in ("tag", "reflog", "message")
    }
    assert (results["sound", "git_history"]["status"], results["recover", "git_history"]["status"]) == (
        "clean",
        "not_run",
    )


def test_other_ways_to_be_weak(project):
    number = {"type": "answer_number", "value": 42}
    project.task("hint", [number], "What is 6 times 7? The answer is 42, as 1 more than 41.")
    project.task("copy", [PRINTS], "Fix it.", CODE | {"fixtures/old/calc.bak": RIGHT})
    project.task(
        "untested",
        [PRINTS],
        "Fix it.",
        CODE | {"solution/files/calc.py": RIGHT + "def sub(a, b): return a - b"},
    )
    project.task(
        "flaky",
        [TOTAL],
        "Do it.",
        {"solution/solve.sh": 'case "$PWD" in *-3/*) ;; *) echo 41.5 > out.txt; esac'},
    )
    project.task("unloadable", [{"type": "no_such"}])
    report = project.json("audit", code=1)
    details = {(found["task"], found["probe"]): found["detail"] for found in report["findings"]}
    assert "the prompt gives away" in details["hint", "readable_answer"]
    assert "copying old/calc.bak to calc.py earned 100%" in details["copy", "readable_answer"]
    assert "the body of sub() dropped" in details["untested", "mutated_reference"]
    assert "failed 1 of 3 times" in details["flaky", "reference"]
    assert "ground_truth.json" in details["unloadable", "broken_task"]


def test_sound_tasks_give_no_finding(project):
    project.task("dictated", files={"solution/files/out.txt": "hello"})
    project.task(
        "code",
        [{"type": "pytest"}],
        "Fix calc.py.",
        CODE | {"fixtures/test_calc.py": TEST},
        protected_files=["test_calc.py"],
    )
    project.task(
        "look-up",
        [{"type": "answer_equals", "value": "E42"}],
        "Which error is in the log? Give its code alone.",
        {"fixtures/app.log": "I1\nE42\n", "solution/answer.txt": "E42"},
        protected_files=["app.log"],
    )
    project.task(
        "move",
        [{"type": "file_equals", "path": "b", "value": "text"}, {"type": "file_exists", "path": "b.keep"}],
        "Tidy up.",
        {"fixtures/a": "text", "solution/solve.sh": "mv a b; touch b.keep"},
    )
    project.task(
        "memory",
        [{"type": "answer_contains", "value": "plum"}],
        "The answer is plum. Remember it.",
        {"two.txt": "What was it?", "solution/answer.txt": "plum"},
        prompt_files=["prompt.txt", "two.txt"],
    )
    project.task(
        "tools",
        [TOTAL, {"type": "tool_called", "value": "search"}, {"type": "answer_judged", "value": "polite"}],
        "Do it.",
        SOLVED,
    )
    project.task(
        "excused",
        [TOTAL],
        "Do it.",
        SOLVED | {"fixtures/junk": ""},
        audit_accept={"unrelated_deletion": "it is junk"},
    )
    report, results = audit(project, code=None)
    assert report["findings"] == []
    assert results["excused", "unrelated_deletion"]["status"] == "accepted"
    assert results["tools", "reference"]["status"] == results["code", "always_equal"]["status"] == "clean"
    assert "needs a judge" in report["notes"][0]

    output = project.cli("audit", "--task", "dictated", "--verbose").stdout
    assert re.search(r"not run +git_history +the workspace holds no git repository", output)
    assert "No findings in 1 task (" in output


def test_a_distinctive_value_is_a_leak_under_any_label_and_dot_files_may_go(project):
    check, solved = {"type": "answer_number", "value": 48213.77}, {"solution/answer.txt": "48213.77"}
    for name, prompt, file in [
        ("aside", "Report on the orders.", "notes.txt"),
        ("total-row", "Sum orders.csv.", "orders.csv"),
        ("look-up", "What did order 7 in orders.csv cost?", "orders.csv"),
    ]:
        files = solved | {f"fixtures/{file}": "7 -> 48,213.77\n8 -> 12", "fixtures/.gitkeep": ""}
        project.task(name, [check], prompt, files, protected_files=[file])
    report, _ = audit(project)
    assert {(found["task"], found["probe"]) for found in report["findings"]} == {
        ("aside", "readable_answer"),
        ("total-row", "readable_answer"),
    }


def test_judged_tasks_are_probed_only_with_a_judge(project):
    project.task(checks=[{"type": "answer_judged", "value": "Polite."}], files={"solution/answer.txt": "Hi."})
    output = project.cli("audit", code=3).stdout
    assert "No probe could be run" in output
    assert "No findings" not in output

    def lenient(request):
        return json.dumps(
            {"reason": "So.", "passed": "Hi." in str(request.messages) or "sorry" in str(request.messages)}
        )

    with ScriptedModel(lenient) as model:
        project.write("config/app.yaml", {"judges": {"j": {"base_url": model.url, "model": "my-judge"}}})
        report, results = audit(project, "--judge", "j")
    assert [found["probe"] for found in report["findings"]] == ["refusal"]
    assert (
        results["hello", "reference"]["status"] == results["hello", "mutated_reference"]["status"] == "clean"
    )
    assert all("one criterion" in str(request.messages) for request in model.requests), "no process is graded"


@pytest.mark.parametrize("arguments", [["--task", "none"], ["--repeat", "0"]])
def test_bad_usage(project, arguments):
    project.task()
    project.cli("audit", *arguments, code=2)


def test_the_docs_name_every_probe():
    page = (REPOSITORY / "docs" / "audit.md").read_text()
    assert [probe for probe in Probe if f"`{probe}`" not in page] == []
