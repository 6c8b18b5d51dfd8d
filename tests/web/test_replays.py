"""Conversations, matrices and replays, started from the form and read in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.project import Project, needs
from tests.scripted_model import ScriptedModel, calls
from tests.served import Served

pytestmark = needs("chromium")
TOOLS = 'def refund(ctx, amount: int):\n    """Pay money back."""\n    ctx.state["paid"] = amount\n'
RULES = "Be brief.\nRefund in full."


def play(request):
    first, last = request.messages[0]["content"], request.messages[-1]
    if request.body["model"] == "person":
        return "###STOP###" if "Refunded." in last["content"] else "It cost 30."
    if last["role"] == "tool":
        return "Refunded."
    amount = 30 if "in full" in first and request.body["model"] == "large" else 15
    return calls("refund", amount=amount) if "30" in last["content"] else "What did it cost?"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("replays") / "project")
    check = {"type": "state_equals", "value": {"paid": 30}}
    files = {"tools.py": TOOLS, "state.json": {"paid": 0}}
    project.task("refund", [check], "Money back, please.", files, user={"instructions": "You paid 30."})
    with ScriptedModel(play) as model:
        prices = dict.fromkeys(["large", "small", "person"], {"input": 100, "output": 100})  # noqa: RUF024
        person = {"base_url": model.url, "model": "person"}
        project.write("config/app.yaml", {"judges": {"person": person}, "prices": prices})

        def instruct(rules):
            params = {"base_url": model.url, "system_prompt": rules}
            project.agent("bot", connector="openai_compatible", model_id="large", params=params)

        instruct(RULES)
        with Served(project) as served:
            served.instruct, served.model = instruct, model
            served.recorded = project.run("--user-model", "person", agent="bot")["run"]["id"]
            yield served


def start(page, action):
    page.get_by_label("Who plays the user").select_option("person")
    page.get_by_role("button", name=action).click()


def test_a_conversation_reads_as_one_with_its_state_and_its_requests(page, served):
    page.goto(f"{served.address}/runs/{served.recorded}/trial?task=refund&token={served.key}")
    expect(page.locator(".turn header b")).to_have_text(["User", "Agent"] * 2)
    expect(page.locator(".turn pre").nth(2)).to_have_text("It cost 30.")
    expect(page.locator(".round")).to_have_text("The user ended the conversation")
    expect(page.locator("#changes :is(.minus, .plus)")).to_have_text(["-0", "+30"])
    expect(page.locator("#other-costs")).to_have_text("Simulated user's cost: $0.0220")

    page.get_by_role("link", name="Model requests").click()
    expect(page.locator("#messages pre").first).to_have_text(RULES)
    expect(page.locator("#tools summary")).to_have_text("refund")
    page.locator("#requests").get_by_role("link", name="3").click()
    expect(page.locator("#messages summary")).to_have_text("2 messages were sent before")
    expect(page.locator("#messages > .step").last).to_contain_text("It cost 30.")
    sent = served.api("GET", f"/runs/{served.recorded}/trial/requests/3?task=refund")
    assert sent["body"] == served.model.requests[2].body
    served.api("GET", f"/runs/{served.recorded}/trial/requests/99?task=refund", status=404)


def test_a_matrix_starts_from_the_form_and_is_compared(page, served):
    page.goto(f"{served.address}/new?token={served.key}")
    page.get_by_role("textbox", name="Model").fill("large, small")
    expect(page.locator("#total")).to_have_text("2")
    start(page, "Start run")
    expect(page.locator("#picked tr:has(:checked) .wide .finished")).to_have_count(2)
    page.get_by_role("button", name="Compare selected").click()
    expect(page.locator(".matrix thead small")).to_have_text([re.compile("^large"), re.compile("^small")])
    expect(page.locator(".cell b")).to_have_text(["1/1", "0/1"])


def test_a_matrix_shares_one_budget(served):
    wanted = {"agents": ["bot"], "model": ["large", "small"], "user_model": "person", "budget_usd": 0.01}
    _, second = served.api("POST", "/runs", wanted)["runs"]
    assert served.run_once(second, "stopped")["summary"]["total"] == 0


def test_a_replay_starts_from_its_run_and_stays_off_the_trend(page, served):
    asked = len(served.model.requests)
    page.goto(f"{served.address}/runs/{served.recorded}?token={served.key}")
    page.get_by_text("Again", exact=True).click()
    page.get_by_role("link", name="Replay this run").click()
    page.get_by_label("Never ask the model").check()
    start(page, "Start replay")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")
    expect(page.locator(".verdict")).to_contain_text(re.compile("1 of 1 trial passed.*not timed", re.DOTALL))
    assert len(served.model.requests) == asked
    assert "replayed" in served.api("GET", "/trend?agent=bot&suite=tasks")[-1]["off_line"]


def test_a_gate_shows_where_its_replay_diverged(page, served):
    served.instruct(RULES.replace("in full", "half"))
    page.goto(f"{served.address}/new?mode=gate&baseline={served.recorded}&token={served.key}")
    page.get_by_label("Replay the baseline").check()
    page.get_by_text("Limits").click()
    page.get_by_label("Cost may rise").fill("25")
    start(page, "Start gate")
    page.get_by_role("link", name="Gate: Regressed").click()
    served.instruct(RULES)
    expect(page.locator("#gate-measures tr", has_text="Cost")).to_contain_text(
        re.compile(r"\+25%.*\$", re.DOTALL)
    )
    expect(page.locator(".diverged :is(.minus, .plus)")).to_have_text(["- Refund in full.", "+ Refund half."])

    page.locator(".diverged").get_by_role("link", name="refund").click()
    expect(page.locator("#first-difference pre")).to_have_text(["30", "15"])
    page.get_by_role("link", name="Open trial").last.click()
    page.get_by_role("link", name="Model requests").click()
    expect(page.locator(".why.replay")).to_contain_text("Request 1 differs from the recording.")
