"""Runs of a service, of recorded traces, and of an agent whose tools use HTTP."""

from tests.proxy.outside import SAYS_DONE, Api, as_json, python_agent
from tests.recorded.test_score import chat, lines, score
from tests.scripted_model import ScriptedModel
from tests.served import Served
from tests.servers import lab
from tests.web.elements import visit

USES_HTTP = """
call("GET", API + "/orders/7")
call("POST", "http://pay.example/refunds", {"order": 7})
call("GET", "http://unlisted.example/")
print(ask([{"role": "user", "content": "Refund order 7."}])["content"])
"""


def test_http_steps_say_what_became_of_them_and_are_no_model_requests(project):
    mocks = [{"url": "http://pay.example/refunds", "json": {"ok": True}}]
    project.task(checks=[SAYS_DONE], files={"http.yaml": mocks})
    with Api(lambda request: as_json({"error": "gone"}, 404)) as api, ScriptedModel(["no"]) as model:
        python_agent(project, USES_HTTP, {api.host: "record", "pay.example": "mock"}, api=api, model=model)
        run = project.run(code=None)["run"]["id"]
    with Served(project) as served:
        trial = visit(served, f"/runs/{run}/trial?task=hello")
        for page in (trial, visit(served, f"/api/runs/{run}/reports/report.html")):
            assert page.texts(".tag.proxy") == ["recorded", "mocked", "refused"]
            assert any("unlisted.example" in text for text in page.texts(".notice"))
            assert not page.all(".refusal")
        assert trial.one("#requests span").text == "1"
        assert visit(served, trial.one("#requests")["href"]).texts("#reply .step pre") == ["no"]
        assert "gone" in visit(served, f"/runs/{run}/trial/requests?task=hello").one("#reply").text


def test_a_services_output_and_scored_traces_show(project):
    with ScriptedModel(lab.shop_model) as model:
        lab.ask(project, *lab.orders(1))
        lab.serve(project, model)
        service = project.run()["run"]["id"]
    project.write("log.jsonl", lines(chat("a"), chat("b", "No idea."), chat("c", tool="refund")))
    report = score(project, "log.jsonl")
    scored, unchecked = report["run"]["id"], project.json("score", "log.jsonl", "--name", "bare")["run"]["id"]
    with Served(project) as served:
        assert (
            "got Where is my order 0" in visit(served, f"/runs/{service}/trial?task=t0").one(".output").text
        )
        page = visit(served, f"/runs/{scored}")
        assert "recorded traces" in page.one("h1").text and not page.all("#again")
        for name, count in report["summary"]["checks"].items():
            assert any(
                name in row and f"{count['passed']}/{count['scored']}" in row for row in page.texts("tr")
            )
        assert visit(served, f"/runs/{scored}/trial?task=c").one("#step-2 .check").text == "✗ tool_not_called"

        # Without a check there is no verdict, which is no error.
        bare = visit(served, f"/runs/{unchecked}")
        assert bare.texts("#rows .badge") == ["No check"] * 3
        assert "0 ms" not in bare.text
        assert visit(served, f"/runs/{unchecked}/trial?task=a").one("h1 .badge").text == "No check"
        for address in (
            "/",
            "/trend?agent=shop",
            f"/compare?run={scored}&run={unchecked}",
            f"/runs/{scored}/review",
        ):
            served.page(address)
