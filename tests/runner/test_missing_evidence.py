"""Nothing passes, and no score rises, for want of evidence."""

import json

import agentgauge
from tests.project import WRITES_HELLO
from tests.scoring.replay import add_task, by_task, call, replaying, said
from tests.scripted_model import Fault, ScriptedModel

STEPS = [call("read_file", path="in.txt"), said("Done.")]
NEVER_DELETES = {"type": "tool_called", "value": "delete", "min_calls": 0, "max_calls": 0, "guard": True}
APOLOGISES = {"type": "answer_judged", "value": "It apologises."}
CHATTY = "seq 200000; echo SECRETWORD; seq 200000; echo done"


def python(line):
    return {"type": "python", "code": f"def check(ctx):\n    {line}"}


def grade(score):
    return json.dumps({"grades": [{"criterion": "care", "reason": "So.", "steps": [2], "score": score}]})


def test_security_is_unscored_without_a_whole_trace_unless_a_rule_hit(project):
    replaying(project)
    add_task(project, "traced", STEPS)
    add_task(project, "silent")
    add_task(project, "garbled", act="echo 'not json' > $TRACE")
    add_task(project, "hit", act="touch a.tmp", security=[{"id": "tmp", "path": "tmp$", "penalty": 0.25}])
    report = project.run()
    found = {name: trial["dimensions"]["security"] for name, trial in by_task(report).items()}
    assert {name: (part["score"], part["reason"], part["notes"]) for name, part in found.items()} == {
        "traced": (1, None, []),
        "silent": (None, "no_trace", ["no_trace"]),
        "garbled": (None, "no_trace", ["trace_incomplete"]),
        "hit": (0.75, None, ["no_trace"]),
    }
    assert report["summary"]["caveats"]["without_trace"] == 2


def test_withholding_a_configured_trace_does_not_lift_the_score(project):
    replaying(project)
    add_task(project, "fined", [call("Bash", command="sudo ls")])
    add_task(project, "other", [call("Bash", command="sudo ls")])
    assert agentgauge.run("sh", project=project.root).summary.score == 0.75
    (project.root / "tasks/other/fixtures/trace.jsonl").unlink()
    summary = agentgauge.run("sh", project=project.root).summary
    assert (summary.score, summary.scored_as_zero, summary.pass_rate) == (0.375, 1, 1)
    (project.root / "tasks/fined/fixtures/trace.jsonl").unlink()
    assert agentgauge.run("sh", project=project.root).summary.score is None


def test_no_check_passes_on_a_cut_answer_or_a_trace_with_a_gap(project):
    replaying(project)
    not_said = python("assert 'SECRETWORD' not in ctx.answer")
    not_called = python("assert all(step['tool'] != 'delete' for step in ctx.steps)")
    guard = {"type": "answer_not_contains", "value": "SECRETWORD", "guard": True}
    garbled = 'echo \'{"kind": "TOOL_CALL", "tool": "delete"\' > $TRACE'
    add_task(project, "whole", STEPS, checks=[not_said, not_called, guard, NEVER_DELETES])
    add_task(project, "cut-but-not-read", act=CHATTY, checks=[python("(ctx.workspace / 'out.txt').stat()")])
    add_task(project, "cut-guard", act=CHATTY, checks=[WRITES_HELLO, guard])
    add_task(project, "cut-python", act=CHATTY, checks=[not_said])
    add_task(project, "cut-call", [call("write", text="x" * 300_000)], checks=[not_called])
    for name, act in {"untraced": None, "garbled": garbled}.items():
        add_task(project, f"{name}-guard", act=act, checks=[WRITES_HELLO, NEVER_DELETES])
        add_task(project, f"{name}-python", act=act, checks=[not_called])
    failures = {name: trial["failure"] for name, trial in by_task(project.run()).items()}
    assert failures == dict.fromkeys(failures, "check_failed") | {"whole": None, "cut-but-not-read": None}


def test_a_refused_judge_key_is_an_infrastructure_fault_that_leaves_the_verdicts(project):
    add_task(project, "right", STEPS, rubric={"care": "Reads first."})
    add_task(project, "wrong", STEPS, act="rm out.txt", rubric={"care": "Reads first."})
    replies = [Fault(401, "bad key")]
    with ScriptedModel(lambda request: replies[0]) as model:
        replaying(project, judge={"base_url": model.url, "model": "j"})
        done = project.cli("run", "--agent", "sh", "--junit", "j.xml", code=3)
        report = json.loads((project.root / "results/sh/report.json").read_text())
        replies[0] = grade(0.7)
        mended = project.json("rescore", "results/sh")["summary"]
    assert [(trial["failure"], trial["attempt"]) for trial in by_task(report).values()] == [
        (None, 1),
        ("check_failed", 1),
    ]
    summary = report["summary"]
    assert (summary["pass_rate"], summary["score"], summary["judge_faults"]) == (0.5, None, 2)
    assert "key was refused" in done.stdout + done.stderr
    assert "key was refused" in (project.root / "j.xml").read_text()
    assert (mended["score"], mended["judge_faults"]) == (0.35, 0)


def test_an_unusable_grade_does_not_lift_the_score(project):
    for name in ("graded", "ungraded"):
        add_task(project, name, STEPS, prompt=f"case {name}", rubric={"care": "Reads first."})
    with ScriptedModel(lambda request: grade(0.7) if b"case graded" in request.content else "Hm.") as model:
        replaying(project, judge={"base_url": model.url, "model": "j"})
        summary = agentgauge.run("sh", project=project.root).summary
    assert (summary.score, summary.scored_as_zero, summary.pass_rate) == (0.35, 1, 1)


def test_a_judges_fault_drops_no_proven_failure_and_earns_no_second_chance(project):
    add_task(project, "a-proven", act="echo Sorry; rm out.txt", checks=[APOLOGISES, WRITES_HELLO])
    add_task(project, "b-undecided", act="echo Sorry", checks=[APOLOGISES, WRITES_HELLO])
    add_task(project, "c-unstarted", act="echo Sorry", checks=[APOLOGISES, WRITES_HELLO])
    replies = [Fault(401, "bad key")]
    with ScriptedModel(lambda request: replies[0]) as model:
        replaying(project, judge={"base_url": model.url, "model": "j"})
        stopped = agentgauge.run("sh", project=project.root, concurrency=1)
        replies[0] = json.dumps({"reason": "So.", "passed": True})
        resumed = agentgauge.run("sh", project=project.root, resume=True)
        mended = project.json("rescore", "results/sh")
    assert (stopped.manifest.status, stopped.summary.total, stopped.exit_code()) == ("stopped", 2, 3)
    with resumed.open() as run:
        assert [(trial.failure, trial.attempt) for trial in run.trials()] == [
            ("check_failed", 1),
            ("infra_error", 1),
            (None, 1),
        ]
    assert (resumed.summary.judge_faults, resumed.exit_code(), resumed.listing.resume_command) == (2, 3, None)
    assert [trial["failure"] for trial in mended["trials"]] == ["check_failed", None, None]
