"""Rates by check and by label, and the checks that fell."""

import random

import pytest

from agentgauge.regression.checks import paired_changes

ROWS = "".join(f"Ticket {n} {label},{label},doc-{n}\n" for n, label in enumerate(["bug", "bill", "spam"] * 4))
SUITE = {
    "data": "rows.csv",
    "check_id": "label",
    "checks": [{"id": "cites", "type": "answer_matches", "value": "{{source}}|see all"}],
}


def classifier(project, script):
    project.write("rows.csv", "question,expected,source\n" + ROWS)
    project.write("suite.yaml", SUITE)
    project.shell_agent(f"read _ n label; {script}", params={"stdin": "{prompt}\n"})


def test_a_crash_fails_each_check_and_is_in_the_matrix(project):
    classifier(project, "case $n in 0) exit 1;; 1) echo bug;; *) echo $label;; esac")
    done = project.cli("run", "--agent", "sh", "--suite", "suite.yaml")
    assert "by check" in done.stdout and "by label" in done.stdout
    summary = project.json("runs")[0]["summary"]
    assert summary["checks"] == {"label": {"passed": 10, "scored": 12}, "cites": {"passed": 0, "scored": 12}}
    labels = summary["labels"]
    assert labels["confusion"]["bug"] == {"bill": 0, "bug": 3, "spam": 0, "(other)": 1}
    assert labels["by_label"]["bug"] == {"precision": 0.75, "recall": 0.75, "f1": 0.75, "support": 4}
    assert labels["by_label"]["bill"]["f1"] == pytest.approx(6 / 7)
    for report in ("report.md", "report.html"):
        text = (project.root / "results/sh" / report).read_text()
        assert "By check" in text and "Macro average" in text


def test_a_label_that_holds_the_key_is_another_answer(project):
    pairs = [("positive", "Very positive"), ("positive", "It is positive."), *[("very positive",) * 2] * 2]
    project.write(
        "rows.csv",
        "question,expected,output\n" + "".join(f"Q{n},{a},{b}\n" for n, (a, b) in enumerate(pairs)),
    )
    summary = project.json("score", "rows.csv")["summary"]
    assert (summary["passed"], summary["labels"]["accuracy"]) == (3, 0.75)


def test_the_gate_names_the_check_that_fell_against_a_history(project):
    classifier(project, 'printf "doc-$n\\nAnswer: $label"')
    project.run("--suite", "suite.yaml", "--repeat", 2, "--history", "history.jsonl")
    classifier(project, "echo $label")
    flags = ["--suite", "suite.yaml", "--baseline", "history.jsonl", "--summary", "summary.md"]
    project.cli("gate", "--agent", "sh", *flags, code=1)
    summary = (project.root / "summary.md").read_text()
    assert "The check cites fell from 100% to 0%" in summary and "The check label" not in summary


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"type": "answer_contans", "value": "{{source}}"}, "did you mean 'answer_contains'"),
        ({"type": "answer_contains", "value": "{{sorce}}"}, "no column 'sorce'"),
        ({"type": "answer_number", "value": "{{source}}"}, "rows.csv:2: the check answer_number"),
    ],
)
def test_a_bad_check_of_a_suite_file_is_named(project, check, message):
    classifier(project, "")
    project.write("suite.yaml", SUITE | {"checks": [check]})
    assert message in project.cli("list", "--suite", "suite.yaml", code=2).stderr


def test_among_many_unchanged_checks_one_is_seldom_named():
    chance, tasks, alarms = random.Random(0), [str(n) for n in range(60)], 0

    def run():
        return {task: {f"c{n}": [float(chance.random() < 0.6)] for n in range(12)} for task in tasks}

    for _ in range(100):
        alarms += any(change.direction != "unclear" for change in paired_changes(run(), run(), tasks))
    assert alarms <= 5
