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
    assert "$0.00002 → $0.00004" in shown
    assert "$0.0000 " not in shown.replace("\n", " ")


def repeated(passes, repeat=10, **fields):
    """For each task, how many of its trials pass."""
    return [
        record(f"t{task}", n + 1, n < passed, steps=[], **fields)
        for task, passed in enumerate(passes)
        for n in range(repeat)
    ]


def test_repeats_settle_these_tasks_and_not_tasks_like_them(project):
    found = pairing(project, repeated([5] * 8), repeated([9] * 8))
    rate = found.pass_rate
    assert (rate.direction, rate.beyond_suite.direction, found.score.direction) == (
        "better",
        "unclear",
        "better",
    )
    assert rate.beyond_suite.interval.low < 0 < rate.interval.low < 0.4 < rate.interval.high
    assert (len(found.better), found.clearly_better) == (8, [])


def test_the_tasks_whose_change_is_more_than_noise_are_named(project):
    for agent, passes in (("old", [10, 1, 6, 4, 10]), ("new", [0, 9, 4, 5, 10])):
        store_run(project.root / "results", repeated(passes), agent)
    shown = project.cli("compare", "results/old", "results/new").stdout
    assert "  Worse, by more than noise: t0\n  Better, by more than noise: t1\n" in shown
    assert "less often, perhaps by chance: t2\n" in shown and "more often, perhaps by chance: t3\n" in shown


def test_time_and_cost_have_a_direction_in_which_less_is_better(project):
    def trials(seconds, cost):
        usage = Spending(agent=Usage(input_tokens=1, cost_usd=cost))
        return [
            record(f"t{task}", n + 1, steps=[], usage=usage, seconds=10 * task + seconds + n % 3)
            for task in range(4)
            for n in range(6)
        ]

    found = pairing(project, trials(3, 0.1), trials(1, 0.11))
    assert (found.seconds.direction, found.cost_usd.direction) == ("better", "worse")
    assert found.seconds.interval.low < -2 < found.seconds.interval.high
    same = pairing(project, trials(3, 0.1), trials(3.1, 0.1)[:-1])
    assert (same.seconds.direction, same.cost_usd.direction) == ("unclear", "unclear")


def test_other_instructions_to_the_judge_make_no_run_better(project):
    before, after = (
        repeated([10] * 4, process=Dimension(score=score, rubric_digest=rubric))
        for score, rubric in ((0.2, "old"), (0.9, "new"))
    )
    found = pairing(project, before, after)
    process = found.dimensions["process"]
    assert (found.judges_differ, process.comparable, process.direction) == (True, False, "unclear")
    assert (found.score.difference, found.pass_rate.comparable) == (0, True)


def test_a_task_that_the_judge_left_undecided_is_not_paired(project):
    undecided = record("t0", 2, False, fault=Failure.INFRA_ERROR, judge_fault="401")
    found = pairing(project, repeated([1], 2), [record("t0", 1, False), undecided])
    assert (found.pass_rate, found.unmeasured) == (None, ["t0"])


def test_rounding_never_shows_all_for_less(project):
    for agent, failing in (("old", 0), ("new", 1)):
        trials = [record(f"t{n}", passed=n >= failing, steps=[]) for n in range(2100)]
        store_run(project.root / "results", trials, agent)
    assert "100.0% → >99.9%" in project.cli("compare", "results/old", "results/new").stdout
    project.cli("report", "--run", "results/old")
    (report,) = project.root.rglob("report.md")
    assert "99.8% to 100%" in report.read_text().replace("–", " to ")
