"""What the console concludes from an untidy past, seen in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from agentgauge.model.failure import Failure
from agentgauge.model.gate import BaselineInfo, Doubt, GateVerdict
from agentgauge.model.options import RunOptions
from agentgauge.model.run import BaselinePin, GateState
from agentgauge.model.score import Dimension, RuleHit, Spending
from agentgauge.model.trace import Step, Usage
from tests.project import Project, needs
from tests.served import Served
from tests.stored_runs import STARTED, conversation, record, store_run

pytestmark = needs("chromium")
PAID = Spending(agent=Usage(input_tokens=900, output_tokens=100, cost_usd=0.02))
TASKS = list("abcd")


def passing(tasks, of=TASKS, **fields):
    return [record(task, passed=task in tasks, usage=PAID, **fields) for task in of]


def fill(project):
    """Runs are named by their place in time."""

    def store(number, records, agent="bot", **fields):
        fields = {"id": f"run-{number:02}", "started_at": STARTED + 600 * number, "model": "big"} | fields
        store_run(project.root / "results", records, agent, **fields)

    project.task("a")
    store(1, passing("a"))
    store(2, passing("ab"))
    store(3, [*passing("ab", "ab"), *(record(task, fault=Failure.INFRA_ERROR) for task in "cd")])
    store(4, passing("abcd"), model="small")
    store(5, passing("abc"))
    quick = GateState(
        decision="regressed", skipped=["c", "d"], baseline=BaselinePin(path="results/run-02.db")
    )
    store(
        6,
        [*passing("ab", "ab"), record("a", 2, False, extra=True, usage=PAID)],
        tasks=TASKS,
        planned=2,
        gate=quick,
    )
    store(7, passing(""), rescored_from="run-01")
    store(8, passing("a"), suite="builtin")
    store(9, passing("a", "a"), options=RunOptions(tasks=["a"]))
    store(10, passing("abc"), "twin")
    store(11, [record("a", fault=Failure.INFRA_ERROR)], "unlucky", suite="other")

    doubtful = GateVerdict(
        decision="inconclusive",
        doubts=[Doubt.MAX_TRIALS],
        max_trials=4,
        next_commands=["agentgauge gate --resume run-16 --max-trials 40"],
        agent="unsure",
        baseline=BaselineInfo(source="history.jsonl", agent="unsure", model=None, runs=["gone"], trials=8),
    )
    store(
        16, passing("ab"), "unsure", suite="other", gate=GateState(decision="inconclusive", result=doubtful)
    )

    def trace(repeat, middle):
        steps = conversation(20)
        steps[21:21] = middle
        return {"repeat": repeat, "steps": steps}

    detour = [Step(kind="REASONING", content="Let me tidy up."), Step(kind="TOOL_CALL", tool="rm")]
    before = [record("flaky", passed=n > 1, **trace(n, [] if n > 1 else detour)) for n in range(1, 6)]
    after = [record("flaky", passed=False, **trace(n, detour)) for n in range(1, 6)]
    sudo = Dimension.from_hits([RuleHit(rule="sudo", penalty=0.25, step=2)])
    before += [record("slips", passed=False, check={"credit": 0.75}), record("risky"), record("steady")]
    after += [
        record("slips", passed=False),
        record("risky", security=sudo),
        record("steady", process=Dimension(score=0.5)),
    ]
    code = "".join(f"line {number}\n" for number in range(30))
    before.append(record("edits", steps=conversation(text=code)))
    after.append(record("edits", steps=conversation(text=code.replace("line 17", "line seventeen"))))
    store(14, passing("abcd"), "varied", options=RunOptions(vars=["STYLE=terse"]), suite="other")
    store(15, passing("a"), "varied", options=RunOptions(vars=["STYLE=wordy"]), suite="other")
    store(12, before, "pair", suite="pairs")
    store(13, after, "pair", suite="pairs")


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("past") / "project")
    fill(project)
    with Served(project) as served:
        yield served


@pytest.fixture
def visit(page, past):
    page.goto(past.link)
    return lambda address: page.goto(past.address + address)


def run_row(page, number):
    return page.locator("tr", has=page.locator(f"a.name[href='/runs/run-{number:02}']"))


def test_a_rate_of_some_of_the_tasks_is_marked_and_does_not_rank(page, visit):
    visit("/?agent=bot&order=pass_rate&descending=true")
    expect(page.locator("#picked .name").nth(-2)).to_have_attribute("href", "/runs/run-06")
    expect(run_row(page, 6)).to_contain_text(
        re.compile("gate --quick: Regressed.*2 tasks skipped.*with 1 extra trial", re.DOTALL)
    )
    expect(run_row(page, 6)).not_to_contain_text("100%")
    expect(run_row(page, 3).locator(".rate b")).to_have_text("50%–100%")
    visit("/runs/run-06")
    expect(page.locator(".spend")).to_contain_text("$0.0600$0.0200 of it for extra trials")


def test_only_like_runs_are_on_the_line(page, visit, past):
    points = past.api("GET", "/trend?agent=bot&suite=tasks")
    assert [(point["run"]["id"][-1], *point["off_line"]) for point in points] == [
        ("1", "scored_again"),
        ("7",),
        ("2",),
        ("3", "has_errors"),
        ("4", "other_model"),
        ("5",),
        ("6", "quick"),
        ("9", "other_tasks"),
    ]
    visit("/trend?agent=bot&suite=tasks")
    heights = [point.split(",")[1] for point in page.locator(".series").get_attribute("points").split()]
    assert heights == ["100.0", "50.0", "25.0"]
    expect(page.locator(".no-rate")).to_have_count(1)
    scores = page.locator("#costs tbody td:nth-child(3)")
    expect(scores).to_have_text(["0.75", "0.75", "1.00"])
    # The two runs at one spot share a label, and neither hides the other.
    expect(page.locator(".on-dot")).to_have_text(["1, 2", "3"])

    labels = page.locator("[data-short]").all_text_contents()
    assert len(set(labels)) == len(labels) > 2
    assert (
        page.locator(".plot a title")
        .last.text_content()
        .startswith(run_row(page, 9).locator("time").text_content())
    )

    run_row(page, 9).get_by_role("link", name="draw its line").click()
    expect(page.locator(".plot a .dot:not(.hollow)")).to_have_count(1)
    page.get_by_label("Model").select_option("small")
    expect(page.locator(".plot a .dot")).to_have_count(1)


@pytest.mark.parametrize(
    ("number", "name", "other"),
    [(9, "previous", 5), (5, "previous", 2), (6, "baseline", 2), (7, "original", 1)],
)
def test_a_run_is_compared_with_its_like(past, number, name, other):
    assert f'baseline=run-{other:02}">Compare with {name}' in past.page(f"/runs/run-{number:02}")


def test_a_comparison_hides_no_fall_and_gives_a_run_one_score(page, visit):
    visit("/compare?run=run-12&run=run-13&show=differences")
    expect(page.locator(".matrix tbody th")).to_have_text(["flaky", "slips", "risky"])
    expect(page.locator(".named-tasks")).to_have_text(
        [
            re.compile(r"New security hits\s*risky"),
            re.compile("flaky"),
            re.compile(r"partial credit.*\sslips"),
        ]
    )
    scores = page.locator("#costs tbody td:nth-child(3)").all_text_contents()
    expect(page.locator(".differences tr", has_text="Score")).to_contain_text(" → ".join(scores))
    expect(page.locator(".differences tr", has_text="Mean time")).to_contain_text(
        re.compile("[+−].*s … [+−]")
    )

    visit("/compare?run=run-02&run=run-06")
    expect(page.locator(".notice.warn")).to_contain_text("gate --quick")
    expect(page.locator("#costs tbody td:nth-child(3)")).to_have_text(["1.00", "1.00"])


def test_a_pass_opens_level_with_a_failure(page, visit):
    visit("/compare?run=run-12&run=run-13")
    page.locator(".named-tasks").get_by_role("link", name="flaky").click()
    expect(page.locator(".headings .badge")).to_have_text(["Pass", "Fail"])
    expect(page.locator(".folded summary")).to_have_text(["20 steps are the same in both"] * 2)
    page.set_viewport_size({"width": 1200, "height": 400})
    page.get_by_role("link", name="Go to the first difference").click()
    expect(page.locator("#first-difference")).to_contain_text("Let me tidy up.")
    expect(page.locator("#first-difference")).to_be_in_viewport()
    expect(page.locator(".headings")).to_be_in_viewport()
    assert page.locator("#a-42").bounding_box()["y"] == page.locator("#b-44").bounding_box()["y"]


def test_a_gate_in_doubt_gives_its_next_command(page, visit):
    visit("/runs/run-16/gate")
    expect(page.locator(".gate-verdict h2")).to_have_css("color", "rgb(133, 87, 0)")
    expect(page.locator(".gate-verdict")).to_contain_text("The limit of 4 trials is too low")
    expect(page.locator(".gate-verdict pre")).to_have_text("agentgauge gate --resume run-16 --max-trials 40")
    expect(page.locator("#gate-runs")).to_contain_text("The baseline is history.jsonl")


def test_long_steps_that_differ_show_where(page, visit):
    visit("/compare/traces?task=edits&a=run-12&b=run-13")
    expect(page.locator("#first-difference :is(.minus, .plus)")).to_have_text(["-line 17", "+line seventeen"])


def test_runs_with_other_variables_are_not_one_line(past):
    points = past.api("GET", "/trend?agent=varied&suite=other")
    assert [point["off_line"] for point in points] == [["other_model"], []]


def test_the_tasks_that_failed_are_offered_again(page, visit):
    visit("/runs/run-02")
    assert page.locator("#again-failed").get_attribute("href").startswith("/new?failed=run-02")
    visit("/new?failed=run-02")
    expect(page.locator("#total")).to_have_text("0")
    visit("/new?failed=run-07")
    expect(page.locator("[name=tasks]:checked")).to_have_value("a")


def test_ticks_and_the_baseline_outlast_searching_and_navigation(page, visit):
    page.locator("#pick-run-12").check()
    page.get_by_label("Search runs").fill("run-13")
    expect(page.locator("#picked .name")).to_have_count(1)
    page.locator("#pick-run-13").check()
    visit("/tasks")
    visit("/?search=twin")
    page.get_by_role("button", name="Compare selected").click()
    page.get_by_role("link", name="make baseline").click()
    page.get_by_text("Choose runs").click()
    page.get_by_role("button", name="Compare selected").click()
    page.locator(".cell").first.click()
    page.locator(".crumbs").get_by_role("link").click()
    expect(page.locator(".matrix thead .name").first).to_have_attribute("href", "/runs/run-13")


def test_an_error_has_no_scores_and_a_run_of_errors_is_not_finished(page, visit):
    visit("/runs/run-11")
    expect(page.get_by_role("heading", level=1)).to_contain_text("No result")
    expect(page.get_by_text("Mend the cause, then carry on with: agentgauge run --resume")).to_be_visible()
    expect(page.locator("#not-resumable")).to_contain_text(re.compile("It cannot be resumed.*unlucky"))
    expect(page.get_by_role("button", name="Resume")).to_be_hidden()
    visit("/runs/run-11/trial?task=a")
    expect(page.locator("aside")).not_to_contain_text(re.compile(r"[01]\.00|No rule was hit"))
    page.problems[:] = [problem for problem in page.problems if "400" not in problem]


def test_past_results_are_of_one_suite(page, visit):
    visit("/runs/run-05/trial?task=a")
    page.get_by_role("link", name="Open task").click()
    expect(run_row(page, 5)).to_be_visible()
    expect(run_row(page, 8)).to_have_count(0)
