"""Files of each format must open whole in every later version. Add to data/; never replace what is there."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import agentgauge
from agentgauge.store.schema import FORMAT
from tests.store.samples import DATA, write_project

RELEASES = sorted(path.name for path in DATA.glob("*.*.*"))


@pytest.fixture(params=RELEASES)
def released(request, project):
    """A copy of what a released version wrote, beside the project that it ran."""
    write_project(project)
    return shutil.copytree(DATA / request.param, project.root / "old")


def sql(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def differences(old, new, at=""):
    """Where `new` lacks or changes something of `old`. It may add keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in differences(old[key], new.get(key, ...), f"{at}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for pair in zip(old, new, strict=True) for place in differences(*pair, f"{at}[]")]
    return [] if old == new else [f"{at}: {old!r} became {new!r}"]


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


def test_a_released_report_json_is_rebuilt_with_every_value(project, released):
    project.cli("report", "--run", "old/run.db", "--out", "new")
    old, new = (json.loads((project.root / name / "report.json").read_text()) for name in ("old", "new"))
    assert differences(old, new) == []


def test_reading_released_files_changes_none_of_them(project, released):
    before = contents(released)
    for run in released.glob("*.db"):
        with agentgauge.open_run(run) as stored:
            assert (stored.manifest.gate is not None) == (run.stem == "gate")
            assert len(list(stored.trials())) == stored.summary.total > 0
    assert project.json("trend", "--history", "old/history.jsonl")["history"] == [0.5, 0.5]
    for baseline in ("old/run.db", "old/history.jsonl"):
        result = project.json("gate", "--agent", "sh", "--baseline", baseline)
        assert (result["decision"], result["compared"]) == ("pass", 2)
    project.cli("compare", "old/run.db", "old/gate.db")
    rescored = project.json("rescore", "old/run.db")["summary"]
    assert (rescored["passed"], rescored["total"]) == (3, 6)
    assert contents(released) == before


def test_released_runs_still_know_the_runs_that_started_with_them(released):
    with agentgauge.open_run(released / "together.db") as run:
        assert [each.agent for each in run.manifest.together] == ["sh", "noop"]
        assert run.manifest.together[0].id == run.manifest.id
    with agentgauge.open_run(released / "live-baseline.db") as run:
        gate = run.manifest.baseline_for
        assert (gate.agent, gate.options.baseline_agent, run.manifest.resumed_by) == ("noop", "sh", "gate")


def test_a_released_recording_opens(project):
    shutil.copy(DATA / "0.2.0/replayed.db", project.root)
    with agentgauge.open_run(project.root / "replayed.db") as run:
        assert run.summary.replay.replayed_requests == 2
    assert "Write hello to out.txt." in project.cli("show", "replayed.db", "good", "--requests").stdout


def test_a_released_run_is_upgraded_when_it_is_resumed(project, released):
    fresh = agentgauge.run("noop", project=project.root).path
    run = released / "interrupted.db"
    summary = project.json("run", "--resume", run)["summary"]
    assert (summary["passed"], summary["total"]) == (1, 2)
    assert sql(run, "PRAGMA user_version") == sql(fresh, "PRAGMA user_version") == [(FORMAT,)]
    columns = "SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, 2"
    assert sql(run, columns) == sql(fresh, columns)


def test_a_killed_run_of_an_older_version_keeps_its_format_when_its_log_is_removed(project, released):
    killed = project.write("results/sh/runs/0.db", (released / "interrupted.db").read_bytes())
    lock = project.write("results/sh/runs/0.lock", " ")
    project.run()
    assert not lock.exists() and sql(killed, "PRAGMA user_version") == [(1,)]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_run_opens_from_a_read_only_folder(released, journal):
    sql(released / "run.db", f"PRAGMA journal_mode = {journal}")
    (released / "run.db").chmod(0o444)
    released.chmod(0o555)
    # Root may write anywhere, unless it gives up that capability.
    prefix = ["setpriv", "--bounding-set", "-dac_override"] if os.getuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("as root, needs the program setpriv")
    code = """import os, pathlib, agentgauge.store.reader as reader
assert not os.access(".", os.W_OK)
print(reader.RunFile(pathlib.Path("run.db")).count())"""
    done = subprocess.run([*prefix, sys.executable, "-c", code], cwd=released, capture_output=True, text=True)
    released.chmod(0o755)
    assert done.stdout == "6\n", done.stderr


def test_a_newer_format_is_refused_and_left_alone(project):
    run = project.write("new/run.db", (DATA / "0.2.0/interrupted.db").read_bytes())
    sql(run, f"PRAGMA user_version = {FORMAT + 1}")
    before = contents(run.parent)
    for command in (["show", run, "bad"], ["run", "--resume", run]):
        assert f"has format {FORMAT + 1}" in project.cli(*command, code=2).stderr
    assert contents(run.parent) == before
