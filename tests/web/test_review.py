"""Labelling trials in Chromium, and the figures that follow."""

import re

from playwright.sync_api import expect

from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from tests.project import needs
from tests.served import Served
from tests.stored_runs import record, store_run

pytestmark = needs("chromium")


def test_trials_are_labelled_by_keyboard_and_give_the_figures_of_calibrate(page, project):
    passes = {"a": True, "b": True, "c": False, "d": False}
    records = [
        record(task, passed=passed, check={"detail": Reason("there is no answer")})
        for task, passed in passes.items()
    ]
    run = store_run(project.root / "results", [*records, record("e", fault=Failure.INFRA_ERROR)]).stem
    with Served(project) as served:
        page.goto(f"{served.address}/runs/{run}?token={served.key}")
        page.get_by_role("link", name="Review").click()
        seen = []
        for done in range(4):
            expect(page.locator("#progress")).to_contain_text(f"{done} of 4 trials")
            page.wait_for_load_state()
            seen.append(task := re.search(r"(\w) #1", page.get_by_role("heading", level=1).inner_text())[1])
            expect(page.locator("#verdict .badge")).to_be_hidden()
            if task == "b":
                page.keyboard.press("v")
                expect(page.locator("#verdict .badge")).to_be_visible()
                page.keyboard.type("npuffed up <b>\n")
            page.keyboard.press("p" if task == "a" else "f")
        assert sorted(seen) == list("abcd") != seen

        figures = page.locator("#figures .tile > b")
        expect(figures).to_have_text(["75%", "0.50", "1", "0", "25%"])
        printed = project.json("calibrate", run)
        assert printed == served.api("GET", f"/runs/{run}/calibration")
        assert [(each["task"], each["note"]) for each in printed["disagreements"]] == [("b", "puffed up <b>")]

        assert "没有回答" in served.page(f"/runs/{run}/review?lang=zh")
        page.locator("#disagreements").get_by_role("link").click()
        expect(page.get_by_label("Note")).to_have_value("puffed up <b>")
        expect(page.get_by_role("button", name="Fail")).to_have_attribute("aria-pressed", "true")
        page.get_by_label("Note").fill("second thoughts")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("Saved.")
        assert served.api("GET", f"/runs/{run}/calibration")["disagreements"][0]["note"] == "second thoughts"
        page.keyboard.press("u")
        expect(page.get_by_role("button", name="Take back")).to_be_hidden()
        assert [label["task"] for label in served.api("GET", f"/runs/{run}/labels")] == list("acd")
        served.api("PUT", f"/runs/{run}/trial/label?task=e", {"label": "pass"}, 400)
        page.close()  # it may still be refreshing, and the server is about to stop


def test_no_key_loses_a_note_or_acts_on_another_trial(page, project):
    run = store_run(project.root / "results", [record(task) for task in "abcd"]).stem

    def labels():
        return {
            each["task"]: (each["passed"], each["note"]) for each in served.api("GET", f"/runs/{run}/labels")
        }

    def press(keys):
        """Returns the task of the page that the keys lead to."""
        with page.expect_navigation(url=lambda url: url != before), page.expect_event("load"):
            page.keyboard.type(keys)
        return shown()

    def shown():
        nonlocal before
        before = page.url
        return re.search(r"(\w) #1", page.get_by_role("heading", level=1).inner_text())[1]

    with Served(project) as served:
        page.goto(f"{served.address}/runs/{run}/review?token={served.key}")
        before = None
        first = shown()
        second = press("nlook again\nj")
        third = press("p")
        assert (press("k"), press("k")) == (second, first)
        expect(page.get_by_label("Note")).to_have_value("look again")

        # The label leads past the second trial, which has one. Back returns to where the label was given.
        assert press("f") == third
        expect(page.locator("#agreement")).to_have_text("Agreement: 50%")
        assert press("k") == first
        assert labels() == {first: (False, "look again"), second: (True, "")}
        page.keyboard.press("u")
        expect(page.locator("#agreement")).to_have_text("Agreement: 100%")
        page.keyboard.type("n, up for it\n")
        expect(page.get_by_label("Note")).to_have_value(re.compile("up for it"))
        assert labels() == {second: (True, "")}

        page.goto(f"{served.address}/runs/{run}/trial?task={third}")
        page.keyboard.press("f")
        page.get_by_role("button", name="Take back").click()
        expect(page.get_by_role("button", name="Take back")).to_be_hidden()
        assert labels() == {second: (True, "")}

        page.goto(f"{served.address}/new")
        page.get_by_label("Repeats").fill("7")
        page.get_by_role("checkbox", name="create-file").uncheck()
        page.get_by_role("link", name="Add a judge").click()
        page.go_back()
        expect(page.locator("#total")).to_have_text("49")


def test_labels_of_unclear_answers_bias_no_figure_and_a_rescore_takes_them(page, project):
    project.write("q.csv", "id,question,expected\na,14 or 30,30\nb,It is 30,30\n")
    project.shell_agent("", params={"args": ["-c", 'echo "$0"', "{prompt}"]})
    run = project.run("--suite", "q.csv")["run"]["id"]
    with Served(project) as served:
        served.api("POST", f"/runs/{run}/rescore?judge=openai/made-up", status=404)
        page.goto(f"{served.address}/runs/{run}/review?token={served.key}")
        page.keyboard.press("p")
        expect(page.locator("#progress")).to_contain_text("1 of 2 trials")
        page.wait_for_load_state()
        expect(page.locator("#agreement")).to_be_hidden()
        page.keyboard.press("p")
        expect(page.locator("#figures .tile > b").first).to_have_text("100%")
        page.wait_for_load_state()
        page.get_by_role("button", name="Rescore").click()
        expect(page.get_by_text("2 of 2 trials passed")).to_be_visible()
        expect(page.locator("#against")).to_have_text("Compare with original")

        project.write("config/app.yaml", "judges: [")
        assert "2 of 2 trials passed" in served.page(page.url.removeprefix(served.address))
