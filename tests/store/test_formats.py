"""Files of each format must open whole in every later version. Add to data/; never replace what is there."""

import shutil
from pathlib import Path

import pytest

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
