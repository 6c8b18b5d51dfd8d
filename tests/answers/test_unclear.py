"""What becomes of an unclear answer: in the headline, with a judge or a label, and in the gate."""

import json

import agentgauge
from tests.scripted_model import Fault, ScriptedModel

QUESTIONS = """question,expected
How many days for a refund?,30
Do you ship abroad?,yes
Capital of Portugal?,Lisbon
"""
VAGUE = """case "$0" in
  How*) echo You have 14 days. Exchanges are allowed for 30 days.;;
  Do*) echo We deliver to Japan.;;
  *) echo Lisboa;;
esac"""


def vague_run(project):
    project.write("q.csv", QUESTIONS)
    project.write("config/app.yaml", {"rubric": False})
    project.shell_agent("", params={"args": ["-c", VAGUE, "{prompt}"]})
    return project.cli("run", "--suite", "q.csv").stdout


def outcomes(report):
    return [trial["failure"] for trial in report["trials"]]


def test_the_headline_counts_them_and_a_judge_settles_them(project):
    said = vague_run(project)
    assert "0/3 passed" in said
    assert "2 unclear, so the rate could be 0% to 66.7%" in said
    assert "--judge PROVIDER/MODEL" in said
    assert "1 answer failed on wording alone" in said
    assert "“Do you ship abroad?”" in said

    def judge(request):
        return json.dumps({"reason": "As read.", "passed": "14 days" not in str(request.messages[1])})

    with ScriptedModel(judge) as model:
        project.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "made-up-key-0123456789"}
        report = project.json("rescore", "results/sh", "--judge", "openai/my-judge")
    assert outcomes(report) == ["check_failed", None, None]
    assert (report["summary"]["unclear"], report["summary"]["failed_on_wording"]) == (0, 0)
    checks = [trial["dimensions"]["outcome"]["checks"][0] for trial in report["trials"]]
    assert {(check["judged"], check["detail"]) for check in checks} == {(True, "As read.")}


def test_a_row_is_named_with_its_question_in_every_list(project):
    vague_run(project)
    first = project.run("--suite", "q.csv", "--junit", "out.xml")
    task, other = (trial["task"] for trial in first["trials"][1:])
    name = f"{task} “Do you ship abroad?”"
    assert f'name="{name}"' in (project.root / "out.xml").read_text(encoding="utf-8")
    project.write("labels.csv", f"task,label\n{other},pass\n")
    assert f"{other} “" in project.cli("calibrate", "results/sh", "--labels", "labels.csv").stdout
    project.shell_agent("echo Yes")
    project.run("--suite", "q.csv")
    assert f"perhaps by chance: {name}" in project.cli("compare", first["run"]["id"], "results/sh").stdout


def test_they_still_count_when_the_judge_is_down(project):
    vague_run(project)
    with ScriptedModel(lambda request: Fault(400)) as model:
        project.env["OPENAI_BASE_URL"] = model.url
        report = project.json("rescore", "results/sh", "--judge", "openai/my-judge", code=3)
    assert outcomes(report) == ["unclear", "unclear", "check_failed"]
    assert (report["summary"]["pass_rate"], report["summary"]["judge_faults"]) == (0, 3)


def test_a_label_settles_only_what_is_in_doubt(project):
    project.write(
        "q.csv", "id,question,expected\na,14 or 30,30\nb,30 or 14,30\nc,It is 14,30\nd,14 and 30,30\n"
    )
    project.shell_agent("", params={"args": ["-c", 'echo "$0"', "{prompt}"]})
    project.run("--suite", "q.csv")
    project.write("labels.csv", "task,label\na,pass\nb,fail\n")
    assert "agree with: 2 unclear" in project.cli("calibrate", "results/sh", "--labels", "labels.csv").stdout
    project.write("labels.csv", "task,label\nc,pass\n")
    project.cli("calibrate", "results/sh", "--labels", "labels.csv")
    # Review takes unclear answers first, so counting them would bias each figure.
    found = project.json("calibrate", "results/sh")
    assert [found[key] for key in ("labelled", "labelled_unclear", "agreement", "false_fails")] == [
        1,
        2,
        0,
        1,
    ]
    assert outcomes(project.json("rescore", "results/sh")) == [
        None,
        "check_failed",
        "check_failed",
        "unclear",
    ]
    # A verdict that came from a label is no evidence that the checks agree with people.
    assert project.json("calibrate", "results/sh")["labelled"] == 1


def test_a_regression_that_rests_on_them_alone_is_inconclusive(project):
    project.write("q.csv", "question,expected\n" + "".join(f"Days for {name}?,30\n" for name in "abcd"))
    options = {"project": project.root, "suite": "q.csv", "sandbox": "none"}
    baseline = agentgauge.run(lambda call: "30", repeat=5, **options)

    vague = agentgauge.gate(lambda call: "14 or 30", baseline=baseline, **options)
    assert (vague.decision, vague.doubts, vague.regressions) == ("inconclusive", ["unclear_answers"], [])
    assert vague.next_commands[0].endswith("--judge PROVIDER/MODEL")

    mixed = agentgauge.gate(
        lambda call: "14" if " b" in call.prompt else "14 or 30", baseline=baseline, **options
    )
    assert mixed.decision == "regressed"
    assert [mixed.titles[task] for task in mixed.regressions] == ["Days for b?"]


def test_a_new_judge_cannot_make_the_gate_pass(project):
    project.write("q.csv", "question,expected\nDays for a?,30\nDays for b?,30\n")
    project.write("config/app.yaml", {"rubric": False})
    options = {"project": project.root, "suite": "q.csv", "sandbox": "none"}

    def agent(call):
        return "30" if " a" in call.prompt else "14 or 30"

    baseline = agentgauge.run(agent, repeat=5, **options)
    with ScriptedModel(lambda request: '{"reason": "So.", "passed": true}') as model:
        judges = {"j": {"base_url": model.url, "model": "my-judge"}}
        project.write("config/app.yaml", {"rubric": False, "judges": judges})
        result = agentgauge.gate(agent, baseline=baseline, judge="j", **options)
    assert (result.decision, result.doubts) == ("inconclusive", ["scoring_changed"])
