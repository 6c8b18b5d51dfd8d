"""Stray files do not change a task, and baselines that 0.1.0 made still compare.

data/ holds what `agentgauge run --agent sh --repeat 3 --history h.jsonl` of 0.1.0 wrote for `write_project`.
"""

import shutil
from pathlib import Path

import pytest

import agentgauge
from agentgauge.regression.trend import trend
from agentgauge.tasks.suite import load_suite

DATA = Path(__file__).with_name("data")
STRAYS = [
    *("prompt.txt~", ".prompt.txt.swp", "#task.yaml#", "._prompt.txt", "Desktop.ini", "prompt.txt.orig"),
    *("ground_truth.json.bak", ".idea/workspace.xml", ".vscode/settings.json", "hidden/.check.sh.swo"),
    *("fixtures/in.txt~", "fixtures/.in.txt.swp", "fixtures/~$book.xlsx", "fixtures/in.txt:Zone.Identifier"),
]


def write_project(project):
    files = {"fixtures/in.txt": "in", "fixtures/run.sh": "true", "hidden/check.sh": "true"}
    for task in ("plain", "executable", "littered"):
        folder = project.task(task, files=files)
        (folder / "fixtures/run.sh").chmod(0o755)
    (project.root / "tasks/executable/hidden/check.sh").chmod(0o755)
    project.write("tasks/littered/prompt.txt~", "old")
    project.shell_agent("printf hello > out.txt")


def litter(project, task):
    for path in STRAYS:
        project.write(f"tasks/{task}/{path}", "stray")
    (project.root / "tasks" / task / ".#prompt.txt").symlink_to("user@host.123")


def digest(project):
    return next(task.digest for task in load_suite("tasks", project.root).tasks if task.id == "plain")


def test_stray_files_and_the_modes_of_hidden_files_do_not_change_a_task(project):
    write_project(project)
    before = digest(project)
    litter(project, "plain")
    (project.root / "tasks/plain/hidden/check.sh").chmod(0o755)
    assert digest(project) == before


@pytest.mark.parametrize(
    "path", ["fixtures/.env", "fixtures/in.txt.bak", "hidden/expected.bak", "hidden/.rc"]
)
def test_files_that_only_look_stray_and_the_modes_of_fixtures_do(project, path):
    write_project(project)
    digests = {digest(project)}
    project.write(f"tasks/plain/{path}", "real")
    digests.add(digest(project))
    (project.root / "tasks/plain/fixtures/run.sh").chmod(0o644)
    assert len({*digests, digest(project)}) == 3


def test_baselines_of_the_released_version_still_compare(project):
    write_project(project)
    shutil.copytree(DATA, project.root / "old")
    litter(project, "plain"), litter(project, "executable")
    for baseline in ("old/run.db", "old/h.jsonl"):
        result = agentgauge.gate("sh", project=project.root, baseline=baseline)
        assert (result.decision, result.compared, result.scoring_changes) == ("pass", 3, [])
    (pairing,) = agentgauge.compare(project.root / "old/run.db", result.run, project=project.root).pairings
    assert (pairing.pass_rate.tasks, pairing.scoring_changes) == (3, [])

    project.shell_agent("[ {task_id} = executable ] || printf hello > out.txt")
    result = agentgauge.gate("sh", project=project.root, baseline="old/h.jsonl", history="old/h.jsonl")
    assert result.regressions == ["executable"]
    found = trend(project.root / "old/h.jsonl")
    assert (found.regressions, found.changed) == (["executable"], [])

    project.write("config/app.yaml", {"security": [{"id": "new", "path": "leak", "gate": True}]})
    assert agentgauge.gate("sh", project=project.root, baseline="old/run.db").doubts == ["scoring_changed"]
