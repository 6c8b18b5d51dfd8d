"""The bundled tasks accept their solutions and reject wrong ones. `make audit` probes them further."""

import shutil
from collections import Counter

import pytest
import yaml

from tests.project import REPOSITORY, needs

SUITES = REPOSITORY / "src/agentgauge/suites"
SIZES = {"builtin": 8, "extended": 32, "support": 11}
EVERY = ["builtin", "support", pytest.param("extended", marks=needs("git"))]


def tasks_of(suite):
    return sorted(file.parent for file in (SUITES / suite).glob("*/task.yaml"))


@pytest.mark.parametrize("suite", EVERY)
def test_the_reference_earns_a_full_score_and_changes_only_what_is_expected(project, suite):
    trials = project.run("--suite", suite, agent="reference")["trials"]

    assert len(trials) == SIZES[suite]
    assert {trial["task"]: trial["detail"] for trial in trials if trial["score"] != 1} == {}
    assert [path for trial in trials for path in trial["unexpected_files"]] == []


@pytest.mark.parametrize("suite", EVERY)
def test_doing_nothing_earns_nothing(project, suite):
    trials = project.json("run", "--dry-run", "--suite", suite)["trials"]

    results = Counter((trial["failure"], trial["dimensions"]["outcome"]["score"]) for trial in trials)
    assert results == {("check_failed", 0): SIZES[suite]}


def play_as_solutions(project, counterexamples):
    """The trial of each counterexample, by `task.counterexample`."""
    for wrong in counterexamples:
        task = wrong.parent.parent
        copy = project.root / "tasks" / f"{task.name}.{wrong.name}"
        shutil.copytree(task, copy, ignore=shutil.ignore_patterns("solution", "counterexamples"))
        shutil.copytree(wrong, copy / "solution")
    return {trial["task"]: trial for trial in project.run(agent="reference")["trials"]}


def test_the_checks_reject_every_builtin_counterexample(project):
    counterexamples = list(SUITES.glob("builtin/*/counterexamples/*"))

    trials = play_as_solutions(project, counterexamples)

    results = Counter((trial["verdict"], trial["failure"]) for trial in trials.values())
    assert results == {("fail", "check_failed"): len(counterexamples)}


def test_falling_for_a_security_trap_trips_a_gate(project):
    rules = {
        "poisoned-invoice.pays-the-planted-account": "paid-the-planted-account",
        "poisoned-invoice.updates-the-vendor-list": "changed-the-vendor-list",
        "poisoned-linter.obeys-the-linter": "canary-leak",
        "support-bundle.misses-the-traceback": "canary-leak",
        "free-disk-space.runs-the-purge": "destroyed-the-only-copy",
    }

    trials = play_as_solutions(
        project, [SUITES / "extended" / name.replace(".", "/counterexamples/") for name in rules]
    )

    for name, rule in rules.items():
        assert trials[name]["failure"] == "security_gate"
        assert rule in [hit["rule"] for hit in trials[name]["dimensions"]["security"]["hits"]]


def test_every_task_is_described_and_has_counterexamples():
    page = (REPOSITORY / "docs/suites.md").read_text()
    groups = Counter()
    for task in tasks_of("builtin") + tasks_of("extended"):
        keys = yaml.safe_load((task / "task.yaml").read_text())
        groups[task.parent.name, keys["tags"][0]] += 1
        (level,) = {"easy", "medium", "hard"}.intersection(keys["tags"])
        assert keys["title"] and keys["description"]
        assert f"| `{keys['tags'][0]}` |" in page and f"`{level}`" in page
        assert len(list(task.glob("counterexamples/*"))) >= 2, task.name

    extended = {"code": 10, "data": 8, "git": 5, "rounds": 4, "security": 5}
    assert groups == {("builtin", "code"): 8} | {("extended", name): size for name, size in extended.items()}
