import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentgauge.model.errors import UsageError
from agentgauge.model.failure import Failure
from agentgauge.model.run import GateState
from agentgauge.regression.history import append_history, read_history
from agentgauge.regression.trend import sparkline, trend
from agentgauge.store.reader import RunFile
from tests.stored_runs import record, store_run

TASKS = ["fix-failing-test", "secure-path", "c", "d", "e", "f", "g", "h"]


def line(passes, **keys):
    """One digit a task, in the shape that `cc eval` writes."""
    results = [{"id": task, "pass": digit == "1"} for task, digit in zip(TASKS, passes, strict=False)]
    passed, total = passes.count("1"), len(passes)
    return json.dumps(
        {"passed": passed, "total": total, "passRate": passed / total, "results": results} | keys
    )


@pytest.fixture
def history(project):
    return lambda *lines: project.write("h.jsonl", "\n".join(lines) + "\n")


@pytest.fixture
def append(project):
    def add(*records, **fields):
        with RunFile(store_run(project.root / "results", records, **fields)) as run:
            append_history(project.root / "new/h.jsonl", run)
        return project.root / "new/h.jsonl"

    return add


def test_the_output_of_cc_eval(project, history):
    history(
        *map(line, ["11111100", "11111110", "11111110", "11111111"]), line("00111111", label="v5.0.3.136")
    )
    assert project.cli("trend", "--history", "h.jsonl", code=1).stdout == (
        "Eval trend over 5 run(s)  ▆▇▇█▆\n"
        "  latest: 6/8 (75.0%) [v5.0.3.136]\n"
        "  vs previous: ▼ -25.0 pts\n"
        "  ✗ regressions: fix-failing-test, secure-path\n"
        "  RESULT: REGRESSED (gate fails)\n"
    )
    found = project.json("trend", "--history", "h.jsonl", "--regression-threshold", 50, code=1)
    keys = "runs latest previous delta direction regressions fixed newlyMissing regressed history".split()  # noqa: SIM905
    assert list(found)[:10] == keys
    assert list(found["latest"]) == ["ranAt", "label", "passed", "total", "passRate", "perTask"]
    assert (found["delta"], found["direction"], found["history"][-2:]) == (-0.25, "down", [1, 0.75])


def test_a_task_that_flipped_before_points_to_the_gate_and_labels_stay_text(project, history):
    history(*map(line, ["01", "11"]), line("00", label="\x1b[2J\n  RESULT: ok"))
    shown = project.cli("trend", "--history", "h.jsonl", code=1).stdout
    assert "flipped before, so this may be chance: fix-failing-test\n" in shown
    assert "agentgauge gate --agent NAME --baseline h.jsonl" in shown
    assert "\x1b" not in shown and shown.count("\n  RESULT") == 1


def test_a_mistyped_path_is_an_error_and_a_corrupt_line_is_reported(project, history):
    assert "typo.jsonl" in project.cli("trend", "--history", "typo.jsonl", code=2).stderr
    history(line("1"), '{"passed": 1, "to', line("1"))
    assert "h.jsonl:2: not valid JSON" in project.cli("trend", "--history", "h.jsonl").stderr


def test_a_corrupt_last_line_does_not_pass(history):
    assert trend(history(line("1"), line("1"), line("0")[:-9])).exit_code == 3
    with pytest.raises(UsageError, match="no line is a run"):
        trend(history("[]", "{}"))


def test_a_flip_trips_at_a_level_rate_and_a_dropped_task_does_not(history):
    swapped = trend(history(line("10"), line("01")))
    assert (swapped.regressed, swapped.direction, swapped.fixed) == (True, "flat", ["secure-path"])
    dropped = trend(history(line("111"), line("11")))
    assert (dropped.regressed, dropped.newly_missing) == (False, ["c"])
    assert trend(history(line("0"))).exit_code == trend(history()).exit_code == 0


def test_a_drop_exactly_at_the_threshold_passes(history):
    path = history('{"passRate": 0.8}', '{"passRate": 0.7}')
    assert [trend(path, regression_threshold=points).regressed for points in (0, 9.9, 10)] == [
        True,
        True,
        False,
    ]


def test_order_dry_runs_and_per_task_lines(history):
    found = trend(
        history(
            line("1111", ranAt="2026-03-01T00:00:00Z"),
            line("0000", ranAt="2026-04-01T00:00:00Z", dryRun=True),
            line("1110", ranAt="2026-03-01T07:00:00+08:00"),
            line("1000"),
            json.dumps({"ranAt": "2026-03-01T00:00:00Z", "perTask": {"c": False, "d": True}}),
        )
    )
    assert (found.history, found.regressions) == ([0.25, 0.75, 1, 0.5], ["c"])
    assert sparkline([0, 0.5, 1 / 14, 1]) == "▁▅▂█"


def test_a_file_as_editors_save_it(project, history):
    clean = trend(history(line("11"), line("10")))
    saved = project.write("saved.jsonl", f"\ufeff{line('11')}\r\n\r\n  \r\n{line('10')}")
    assert trend(saved) == clean


def test_agents_and_suites_are_never_compared_with_each_other(append):
    append(record("a"), agent="one")
    path = append(record("a", passed=False), agent="two")
    assert (trend(path).runs, trend(path).other_agents) == (1, ["one"])
    append(record("z", passed=False), agent="one", suite="hard")
    assert not trend(path).regressed
    append(record("a", passed=False), agent="one", suite="/another/checkout/tasks")
    assert trend(path).regressions == ["a"]
    assert not trend(path, agent="two").regressed


def test_the_lines_of_cc_eval_are_the_past_of_a_files_only_agent(history):
    assert trend(history(line("11"), line("10", agent="api"))).regressed
    assert not trend(history(line("11"), line("11", agent="other"), line("10", agent="api"))).regressed


def test_a_fault_is_no_flip_and_hides_none(append):
    append(record("a"), record("b"))
    path = append(record("a"), record("b", passed=False, fault=Failure.INFRA_ERROR))
    assert (trend(path).exit_code, trend(path).regressions, trend(path).newly_missing) == (3, [], [])
    append(record("a"), tasks=["a", "b"], status="interrupted")
    assert trend(path).exit_code == 3
    append(record("a", passed=False, fault=Failure.TASK_ERROR), record("b", passed=False))
    assert (trend(path).exit_code, trend(path).regressions) == (1, ["b"])


def test_with_repeats_a_task_passes_by_majority(append):
    passes = {"most": 3, "half": 2}
    path = append(*(record(task, n + 1, n < passes[task]) for task in passes for n in range(4)), repeat=4)
    written = json.loads(path.read_text())
    assert [(it["pass"], it["passed"], it["trials"]) for it in written["results"]] == [
        (True, 3, 4),
        (False, 2, 4),
    ]
    assert (written["passRate"], written["agent"], written["suite"]) == (5 / 8, "sh", "tasks")


def test_a_quick_gates_higher_rate_is_no_drop_afterwards(append):
    append(record("a"), tasks=["a", "hard"], gate=GateState(skipped=["hard"]))
    assert trend(append(record("a"), record("hard", passed=False))).direction == "flat"


def test_a_resumed_run_replaces_its_earlier_line(history):
    found = trend(history(line("11"), line("1", runId="x", spoiled=True), line("11", runId="x")))
    assert (found.runs, found.exit_code) == (2, 0)


def test_concurrent_appends_keep_every_line_whole(project):
    path = project.write("h.jsonl", line("1"))  # without a line end
    records = [record(f"task-{n}", steps=[]) for n in range(200)]
    runs = [store_run(project.root / "results", records[: 150 + n]) for n in range(8)]

    def add(run):
        with RunFile(run) as opened:
            for _ in range(5):
                append_history(path, opened)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, runs))
    assert read_history(path).corrupt == []
    assert len(path.read_text().splitlines()) == 41
