import pytest

from agentgauge.config.project import load_project
from agentgauge.model.failure import Failure
from agentgauge.model.score import Dimension, Spending
from agentgauge.model.trace import Usage
from agentgauge.regression.compare import compare
from tests.stored_runs import record, store_run


def pairing(project, before, after):
    runs = [store_run(project.root / "results", records) for records in (before, after)]
    (found,) = compare(load_project(project.root), runs).pairings
    return found


def test_runs_are_compared_task_by_task(project):
    for task in ("same", "lost", "edited", "gone"):
        project.task(task)
    project.shell_agent("printf hello > out.txt", name="old")
    project.shell_agent("[ {task_id} != same ] || printf hello > out.txt", name="new")
    first = project.run("--repeat", 2, agent="old")["run"]["id"]
    project.task("edited", prompt="Another prompt.")
    (project.root / "tasks/gone").rename(project.root / "tasks/added")
    project.run(agent="new")

    found = project.json("compare", first, "results/new", "results/old")
    worse, same = found["pairings"]
    assert [worse[key] for key in ("worse", "changed", "new", "dropped")] == [
        ["lost"],
        ["edited"],
        ["added"],
        ["gone"],
    ]
    assert (worse["pass_rate"]["difference"], worse["pass_rate"]["direction"]) == (-0.5, "unclear")
    assert (same["pass_rate"]["difference"], same["pass_rate"]["tasks"]) == (0, 4)
    cells = {row["task"]: [cell and cell["passed"] for cell in row["cells"]] for row in found["matrix"]}
    assert (cells["lost"], cells["gone"]) == ([2, 0, 2], [2, None, 2])

    shown = project.cli("compare", "results/old", "results/new").stdout
    assert "100.0% → 50.0%" in shown and "Changed, not compared: edited" in shown
    assert "at least two" in project.cli("compare", "results/old", code=2).stderr


def test_a_judge_in_one_run_does_not_lower_its_score(project):
    found = pairing(project, [record()], [record(process=Dimension(score=0.5))])
    assert (found.score.difference, list(found.dimensions)) == (0, ["outcome", "security"])


def test_a_failed_judge_does_not_raise_a_score(project):
    judged = [record(repeat=n, process=Dimension(score=0.5)) for n in (1, 2)]
    found = pairing(project, judged, [judged[0], record(repeat=2, process=Dimension(reason="judge_failed"))])
    assert (found.score.before, found.score.after) == (0.5, 0.5)


def test_errors_and_extra_trials_are_left_out(project):
    after = [
        record("a"),
        record("a", 2, False, extra=True),
        record("b", passed=False, fault=Failure.INFRA_ERROR),
    ]
    found = pairing(project, [record("a"), record("b")], after)
    assert (found.pass_rate.difference, found.unmeasured, found.worse) == (0, ["b"], [])


def test_a_clear_difference_with_its_cost_and_time(project):
    def trials(passed, cost, seconds):
        usage = Spending(agent=Usage(input_tokens=1, cost_usd=cost))
        return [record(f"t{n}", passed=n < passed, usage=usage, seconds=seconds) for n in range(30)]

    found = pairing(project, trials(10, 0.01, 4), trials(28, 0.03, 3))
    assert found.pass_rate.direction == "better"
    assert (found.cost_usd.difference, found.seconds.difference) == pytest.approx((0.02, -1))
    assert pairing(project, trials(1, 0.01, 1), trials(1, None, 1)).cost_usd is None


def test_a_small_cost_is_not_shown_as_none(project):
    for agent, cost in (("old", 0.00002), ("new", 0.00004)):
        usage = Spending(agent=Usage(input_tokens=1, cost_usd=cost))
        store_run(project.root / "results", [record(usage=usage)], agent)
    shown = project.cli("compare", "results/old", "results/new").stdout
    assert "$0.0000200 → $0.0000400" in shown
    assert "$0.0000 " not in shown.replace("\n", " ")
