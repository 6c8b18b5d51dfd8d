"""Files of each format must open whole in every later version. Add to data/; never replace what is there."""

import shutil
from pathlib import Path

import pytest

import agentgauge

DATA = Path(__file__).with_name("data")


@pytest.mark.parametrize("stored", sorted(DATA.glob("*.db")), ids=lambda path: path.name)
def test_a_stored_run_opens_whole(project, stored):
    shutil.copy(stored, project.root / "run.db")
    trial = project.json("show", "run.db", "sum-orders")
    assert (trial["repeat"], trial["verdict"], len(trial["steps"])) == (2, "fail", 5)
    assert trial["dimensions"]["outcome"]["checks"][0]["actual"] == "13.5"
    assert '+{"total": 13.5}' in project.cli("show", "run.db", "sum-orders").stdout
    project.cli("report", "--run", "run.db")
    assert "1 of 2 trials passed" in (project.root / "report.html").read_text()


@pytest.mark.parametrize("stored", sorted(DATA.glob("*.jsonl")), ids=lambda path: path.name)
def test_a_stored_history_opens_whole(project, stored):
    latest = project.json("trend", "--history", stored)["latest"]
    assert (latest["label"], latest["passed"], latest["total"]) == ("v1", 1, 2)


def test_a_stored_gate_run_is_still_a_gates(project):
    shutil.copy(DATA / "gate/format-1.db", project.root / "run.db")
    with agentgauge.open_run(project.root / "run.db") as run:
        gate, options = run.manifest.gate, run.manifest.options
    assert (gate.decision, gate.baseline.path, gate.baseline.last_line) == ("pass", "b.jsonl", 1)
    assert gate.options.given == {"baseline": "b.jsonl", "quick": True, "max_trials": 40}
    assert options.suite == "tasks"
    assert "gate --resume" in project.cli("run", "--resume", "run.db", code=2).stderr
