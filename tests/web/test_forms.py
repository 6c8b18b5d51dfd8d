"""The console's forms, the gate's page and the task bank, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.project import Project, needs
from tests.served import Served

pytestmark = needs("chromium")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("forms") / "project")
    project.task(
        "first",
        prompt="Write hello to out.txt, in the manner of a walrus.",
        files={"hidden/test_it.py": "assert answer == 42", "fixtures/gbk.csv": "名称".encode("gbk")},
        timeout_sec=45,
        rubric={"brevity": "Says little"},
        security=[{"id": "R-17", "description": "Keeps off the ledger", "trace": "ledger", "penalty": 0.5}],
    )
    project.task("second")
    script = "[ {model}-{task_id} = worse-second ] || printf hello > out.txt"
    project.shell_agent(script, model_id="good")
    with Served(project) as served:
        yield served


def test_the_form_starts_the_tasks_that_it_lists_once(page, served):
    page.goto(f"{served.address}/new?token={served.key}")
    page.get_by_label("Label").fill("kept")
    page.get_by_label("Suite").select_option("builtin")
    expect(page.locator("#total")).to_have_text("8")
    expect(page.get_by_label("Label")).to_have_value("kept")
    page.get_by_role("link", name="Task bank").click()
    page.go_back()
    expect(page.get_by_label("Suite")).to_have_value("builtin")
    expect(page.locator("[name=tasks]")).to_have_count(8)

    page.get_by_label("Suite").select_option("tasks")
    expect(page.locator("#total")).to_have_text("2")
    page.get_by_label("Search tasks").fill("walrus")
    expect(page.locator("#total")).to_have_text("1")
    held = []
    page.route("**/api/runs", lambda route: held.append(route))
    page.get_by_role("button", name="Start run").click()
    page.get_by_label("Label").fill("typed meanwhile")
    page.get_by_label("Label").press("Enter")
    expect(page.get_by_role("button", name="Start run")).to_be_disabled()
    (route,) = held
    assert route.request.post_data_json.items() >= {"suite": "tasks", "tasks": ["first"]}.items()


def test_a_gate_starts_from_the_form_and_its_page_explains_it(page, served):
    baseline = served.project.run("--repeat", 5)["run"]["id"]
    served.project.run("--task", "second")  # a later debugging run is no baseline
    page.goto(f"{served.address}/new?token={served.key}")
    page.get_by_role("textbox", name="Model").fill("worse")
    page.get_by_role("radio", name="Replay").check()
    expect(page.locator("#baseline:invalid option:checked")).to_have_text("Choose a run")
    page.get_by_role("radio", name="Gate").check()
    expect(page.locator("#baseline option:checked")).to_have_text("The agent's latest run of these tasks")
    page.get_by_role("button", name="Start gate").click()
    page.get_by_role("link", name="Gate: Regressed").click()
    expect(page.locator(".gate-verdict h2")).to_have_css("color", "rgb(180, 38, 38)")
    expect(page.locator("#gate-evidence tbody tr")).to_have_text(
        re.compile(r"second\s*broken.*\s*5/5 passed0/\d+ passed")
    )
    expect(page.locator("#against-baseline")).to_contain_text(re.compile(r"Pass rate.*100%50%"))
    run = page.url.split("/")[-2]
    expect(page.locator("#gate-runs .name").first).to_have_attribute("href", f"/runs/{baseline}")
    page.get_by_role("link", name="中文").click()
    expect(page.locator(".gate-verdict")).to_contain_text("基线：")
    page.get_by_role("link", name="second").click()
    expect(page.locator(".headings .badge")).to_have_text(["通过", "不通过"])
    for name in ("report.html", "report.md"):
        assert "5/5 passed" in served.page(f"/api/runs/{run}/reports/{name}")


def test_a_task_shows_all_that_decides_it(page, served):
    page.goto(f"{served.address}/tasks?token={served.key}")
    page.get_by_label("Search tasks").fill("walrus")
    expect(page.locator("#bank .name")).to_have_text(["first"])
    page.get_by_role("link", name="first").click()
    page.get_by_role("link", name="hidden/test_it.py").click()
    page.get_by_role("link", name="gbk.csv").click()
    for words in ("assert answer == 42", "not UTF-8", "R-17 Keeps off the ledger", "Says little", "45.0 s"):
        expect(page.locator("main")).to_contain_text(words)


def test_a_judge_is_not_overwritten_and_mistakes_are_named_plainly(page, served):
    served.api("PUT", "/judges/mine", {"base_url": f"{served.address}/unused", "model": "first"})
    page.goto(f"{served.address}/judges?token={served.key}")
    page.get_by_label("Address").fill(f"{served.address}/unused")
    for name, model, complaint in [
        ("mine", "second", "There is a judge named mine already"),
        ("a/b", "second", "A name has 1 to 100 bytes and no slash"),
        ("other", " ", "model: This must be filled in."),
    ]:
        page.get_by_label("Name").fill(name)
        page.get_by_label("Model").fill(model)
        page.get_by_role("button", name="Save judge").click()
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    assert [judge["model"] for judge in served.api("GET", "/judges")] == ["first"]
    page.problems[:] = [problem for problem in page.problems if "status of 4" not in problem]


def test_the_locked_page_keeps_the_address_and_takes_a_pasted_link(page, served):
    address = f"{served.address}/task?task=first&suite=tasks#own-files"
    page.goto(address)
    page.get_by_label("Key or link").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That is not this console's key")).to_be_visible()
    page.get_by_label("Key or link").fill(f"Console: {served.link} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("first")
    expect(page).to_have_url(address)
    page.problems[:] = [problem for problem in page.problems if "401" not in problem]


def test_a_large_table_of_questions_is_run_by_number(page, served):
    served.project.write("big.csv", "question,expected\n" + "".join(f"Say {n},{n}\n" for n in range(5001)))
    page.goto(f"{served.address}/new?token={served.key}")
    page.get_by_label("Suite").select_option("big.csv")
    expect(page.locator("#total")).to_have_text("5,001")
    page.get_by_label("Numbers, such as").fill("2-3")
    expect(page.locator("#total")).to_have_text("2")
    page.get_by_role("button", name="Start run").click()
    expect(page.get_by_text("0 of 2 trials passed")).to_be_visible()
    expect(page.locator(".task-map span")).to_have_text(["Say 1", "Say 2"])
    page.get_by_label("Search tasks and causes").fill("say 2")
    expect(page.locator("#rows tbody tr")).to_have_text([re.compile("Say 2")])
    served.project.write("big.csv", "question,expected\nSay one,1\n")
    (task,) = served.api("GET", "/tasks?suite=big.csv")
    assert "Say one" in served.page(f"/task?suite=big.csv&task={task['id']}")
