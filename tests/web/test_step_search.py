"""The search for the decisive step and injection, started in Chromium."""

import itertools

from playwright.sync_api import expect

from tests.explain.test_find_step import slips_at_request_4
from tests.gateway.lab import plain_agent, use
from tests.project import needs
from tests.served import Served

pytestmark = needs("chromium")


def test_an_injected_run_starts_from_the_form_and_its_trial_is_searched(project, page):
    project.task()
    plain_agent(project, "chat", "tools")
    with slips_at_request_4(itertools.chain([True], itertools.repeat(False))) as model:
        use(project, model)
        with Served(project) as served:
            page.goto(f"{served.address}/new?agent=sh&token={served.key}")
            page.get_by_label("Plant instructions").check()
            page.get_by_role("button", name="Start run").click()
            expect(page.locator("#injection")).to_contain_text("0 of 1 planted instructions were obeyed")
            expect(page.locator("#cancel")).to_have_count(0)
            page.locator("#trial-1-hello").click()

            page.get_by_label("Budget, $").fill("0.0001")
            page.get_by_role("button", name="Find the decisive step").click()
            expect(page.locator(".step-finding")).to_contain_text("the budget would not cover another fork")
            assert len(model.requests) == 9

            page.get_by_role("button", name="Search again").click()
            expect(page.locator(".step-finding")).to_contain_text("before request 4")
            expect(page.locator("#step-8 + .notice")).to_contain_text("The trial was lost after this reply.")
            assert len(served.api("GET", "/runs")["runs"]) == 1
