"""Runs of a service, of recorded traces, with injection, and of an agent whose tools use HTTP."""

from agentgauge.model.run import RecordedSource, Summary
from tests.proxy.outside import SAYS_DONE, Api, as_json, python_agent
from tests.recorded.test_score import chat, lines, score
from tests.scripted_model import ScriptedModel
from tests.served import Served
from tests.servers import lab
from tests.stored_runs import record, store_run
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


def on_the_line(served, address):
    rows = visit(served, address).all("table.list tr")[1:]
    return [row.one("a.name")["href"].removeprefix("/runs/") for row in rows if not row.all(".tag.partial")]


def previous(served, run):
    return [link["href"].rpartition("=")[2] for link in visit(served, f"/runs/{run}").all("#against")]


def test_an_injected_run_stands_only_beside_those_that_compare_takes(project):
    for number, injection in enumerate([None, "abc123", None, "abc123", "other"], 1):
        replayed = "run-3" if number == 5 else None
        fields = {"id": f"run-{number}", "injection": injection, "replayed_from": replayed}
        store_run(project.root / "results", [record(passed=not injection)], **fields)
    store_run(project.root / "results", [record()], "twin", id="run-0")
    with Served(project) as served:
        assert [previous(served, f"run-{n}") for n in range(1, 6)] == [[], [], ["run-1"], ["run-2"], []]
        assert on_the_line(served, "/trend?agent=sh&suite=tasks") == ["run-3", "run-1"]
        assert on_the_line(served, "/trend?agent=sh&suite=tasks+--inject+abc123") == ["run-4", "run-2"]
        assert visit(served, "/trend?agent=sh&suite=tasks").texts("#costs td.number")[::2] == ["1.00"] * 2
        assert visit(served, "/").texts("#picked .tag").count("injected") == 3
        served.page("/compare")


def test_each_weeks_traces_join_one_line_while_the_checks_stay(project):
    for week, value in enumerate(["old", "new", "new"], 1):
        source = RecordedSource(files=[f"{week}.jsonl"], checks_file="checks.json", checks=[{"value": value}])
        fields = {"id": f"week-{week}", "suite": source.files[0], "recorded": source}
        chats = [record(f"chat-{week}-{n}", passed=week < 3) for n in range(20)]
        store_run(project.root / "results", chats, "shop", **fields)
    with Served(project) as served:
        assert on_the_line(served, "/trend") == ["week-3", "week-2"]
        assert previous(served, "week-3") == ["week-2"]
        assert visit(served, "/compare").one(".ruling").text == "Checks that fell: out.txt"


def test_conversations_without_a_check_are_in_no_bounds_of_the_rate():
    def bounds(**counts):
        return Summary.model_construct(errors=1, unchecked=2, unclear=0, **counts).pass_rate_bounds

    assert bounds(total=3, passed=0) is None
    assert bounds(total=4, passed=1) == (0.5, 1)
