"""A page shows what a verdict rests on, in the console and in report.html."""

import json
import random
import re
from urllib.parse import quote

import pytest

from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.text import CUT_MARK, clip, clip_around
from agentgauge.model.trace import Step
from agentgauge.reports.diff import narrowed
from tests.project import Project
from tests.scripted_model import Fault, Say, ScriptedModel
from tests.served import Served
from tests.stored_runs import record, store_run
from tests.web.elements import visit

LONG_FILE = "".join("password = hunter2\n" if n == 1500 else f"setting {n} = on\n" for n in range(3000))
LONG_RESULT = "".join(f"row {n}\n" for n in range(3000))
QUESTIONS = "question,answer\nCapital of France?,Paris\nCapital of Peru?,Lima\nWhat is 2+2?,4\n"


def play(request):
    said = json.dumps(request.messages)
    if request.body["model"] == "person":
        return "###STOP###" if "<draft>" in said else "That is not what I asked for. ###STOP###"
    if "Refuse" in said:
        return Fault(400, "the tool schema is invalid")
    return "It is 4 or 5." if "2+2" in said else Say("Paris", reasoning="Let me think.")


def store_traces(results):
    def trace(number, seconds, session, result):
        steps = [
            Step(kind="PROMPT", content=f"Session id: {session}"),
            Step(kind="TOOL_RESULT", content=f"===== 3 passed in {seconds}s ====="),
            Step(kind="TOOL_RESULT", content=result),
            *(Step(kind="OUTPUT", content=f"{number} says {n}") for n in range(120)),
        ]
        tried = [
            record("t", steps=steps),
            record("part", passed=False, check={"credit": 0.75 * (number == 1)}),
        ]
        store_run(results, tried, "pair", id=f"pair-{number}")

    trace(1, "0.12", "3f2b8c1e-77aa-4e0b-9d51-0c6f2a1b9e44", LONG_RESULT)
    trace(2, "1.50", "a91d04c7-5b3e-4f62-8a10-be7d93c2f015", LONG_RESULT.replace("row 2500", "row ?"))
    cause = Reason("the stream was cut before its end")
    store_run(
        results, [record("cut", fault=Failure.AGENT_ERROR, cause=cause), record("fine")], "cut", id="cut"
    )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("evidence") / "project")
    checks = [
        {"id": "no-rm", "type": "tool_not_called", "value": "rm"},
        {"id": "no-password", "type": "file_not_contains", "path": "app.cfg", "value": "password"},
        {"id": "runs", "type": "command", "run": "false"},
    ]
    steps = [
        {"kind": "TOOL_CALL", "tool": "rm" if n == 200 else "read", "input": {"path": f"file-{n}"}}
        for n in range(400)
    ]
    files = {
        "fixtures/long.txt": LONG_FILE,
        "fixtures/trace.jsonl": "".join(f"{json.dumps(step)}\n" for step in steps),
    }
    project.task("long", checks, files=files)
    project.shell_agent("cp long.txt app.cfg", params={"trace_file": "{workspace}/trace.jsonl"})
    project.shell_agent("exit 127", "unready")
    says_lima = [{"type": "answer_equals", "value": "Lima"}]
    project.task("chat", says_lima, "Hello", user={"instructions": "Ask about Peru."})
    project.task("refused", says_lima, "Refuse this")
    project.write("questions.csv", QUESTIONS)
    store_traces(project.root / "results")
    with ScriptedModel(play) as model:
        project.write("config/app.yaml", {"judges": {"person": {"base_url": model.url, "model": "person"}}})
        project.agent(
            "bot",
            connector="openai_compatible",
            model_id="big",
            params={"base_url": model.url, "stream": True},
        )
        runs = {
            "long": project.run("--task", "long"),
            "unready": project.run("--task", "long", agent="unready", code=3),
            "talk": project.run("--task", "chat,refused", "--user-model", "person", agent="bot", code=None),
            "questions": project.run("--suite", "questions.csv", agent="bot"),
        }
    with Served(project) as served:
        served.ids = {name: report["run"]["id"] for name, report in runs.items()}
        yield served


@pytest.mark.parametrize("address", ["/runs/{}/trial?task=long", "/api/runs/{}/reports/report.html"])
def test_a_failed_check_shows_and_links_the_offending_call_and_line(served, address):
    page = visit(served, address.format(served.ids["long"]))
    call, line, _ = page.all(".findings li.fail")
    assert call.texts("dd") == ["no call of rm", 'rm {"path": "file-200"}']
    assert "password = hunter2" in line.all("dd")[1].all("pre")[0].text
    anchor = call.one("a.tag")["href"]
    if "report" not in address:
        page = visit(served, page.one("[data-rest]")["data-rest"])
    step = page.one(f"{anchor}.cited")
    assert step.one(".tag.check").text == "✗ no-rm" and "file-200" in step.text


def test_a_wrong_answer_links_its_step(served):
    page = visit(served, f"/runs/{served.ids['talk']}/trial?task=chat")
    assert "Paris" in page.one(page.one(".findings a.tag")["href"] + ".cited").text


def test_what_was_expected_is_in_chinese_and_a_shown_cause_can_be_searched_for(served):
    page = visit(served, f"/runs/{served.ids['long']}/trial?task=long&lang=zh")
    expected = [check.texts("dd")[0] for check in page.all(".findings li.fail")]
    assert expected == ["不调用 rm", "不含 'password'", "退出码 0"]
    for lang in ("en", "zh"):
        (shown,) = visit(served, f"/runs/cut?lang={lang}").texts("#rows small")
        for words in shown.split(" · "):
            assert visit(served, f"/runs/cut?lang={lang}&search={quote(words)}").texts("#rows .name") == [
                "cut"
            ]


def test_a_text_that_is_clipped_twice_counts_all_that_is_cut():
    chance = random.Random(0)
    for _ in range(200):
        text = "x" * chance.randrange(20_000) + "needle" + "x" * chance.randrange(20_000)
        shown = chance.choice([clip(text, 4000), clip_around(text, "needle", 4000)])
        shown = clip(shown, chance.choice([1000, 2000, 4000]))
        cut = sum(int(count.replace(",", "")) for count, _ in CUT_MARK.findall(shown))
        assert len(CUT_MARK.sub("", shown)) + cut == len(text)


def test_every_change_on_a_long_line_shows():
    chance = random.Random(0)
    for _ in range(100):
        old = [chance.choice(["0", str(chance.random())]) for _ in range(2000)]
        new, places = list(old), chance.sample(range(2000), chance.randint(1, 4))
        for place in places:
            new[place] = f"<new {place}>"
        _, shown = narrowed(["-" + ",".join(old), "+" + ",".join(new)])
        assert all(f"<new {place}>" in shown for place in places) and len(shown) < 3000


def test_two_traces_differ_first_where_it_is_no_noise(served):
    address = "/compare/traces?task=t&a=pair-1&b=pair-2"
    first = visit(served, address).one("#first-difference")
    assert first.texts(".step-number") == ["3", "3"]
    assert first.texts(".minus") + first.texts(".plus") == ["-row 2500", "+row ?"]
    for page in (1, 2):
        link = visit(served, f"{address}&page={page}").one("#aligned .toolbar a")
        assert link["href"] == f"{address}#first-difference"


def test_two_trials_do_not_differ_by_their_folders_or_session_ids(project):
    step = (
        '{"kind": "TOOL_CALL", "tool": "ls", "input": {"path": "{workspace}", "session_id": "{session_id}"}}'
    )
    project.task(prompt="Write hello to {workspace}/out.txt.")
    project.shell_agent(f"echo '{step}' > {{sandbox}}/trace", params={"trace_file": "{sandbox}/trace"})
    first, second = (project.run()["run"]["id"] for _ in range(2))
    with Served(project) as served:
        page = visit(served, f"/compare/traces?task=hello&a={first}&b={second}")
    assert len(set(page.texts(".TOOL_CALL dd"))) == 4
    assert page.one("#aligned .toolbar span").text == "The two traces are the same."


def test_a_fall_in_partial_credit_is_named(served):
    assert visit(served, "/compare?run=pair-1&run=pair-2").texts(".named-tasks a") == ["part"]
    assert (
        "less partial credit, perhaps by chance: part"
        in served.project.cli("compare", "pair-1", "pair-2").stdout
    )


def test_a_streamed_reply_the_last_words_and_a_refusal_show(served):
    run = f"/runs/{served.ids['talk']}"
    reply = visit(served, f"{run}/trial/requests?task=chat").one("#reply")
    assert reply.texts(".step pre") == ["Let me think.", "Paris"]
    assert reply.one("details.file").all("pre")[0].text.startswith("data: ")
    for address in (f"{run}/trial?task={{}}", f"/api{run}/reports/report.html"):
        assert (
            visit(served, address.format("chat")).one(".last-words pre").text
            == "That is not what I asked for."
        )
        assert "the tool schema is invalid" in visit(served, address.format("refused")).one(".refusal").text


def test_an_agent_that_never_got_going_has_no_score_and_is_not_finished(served):
    run = served.ids["unready"]
    for address in (f"/runs/{run}", f"/api/runs/{run}/reports/report.html"):
        page = visit(served, address)
        assert [bar["class"] for bar in page.all(".verdicts rect")] == ["error"]
        assert not re.search(
            r"0\.00\b", " ".join(page.texts(".tile") + page.texts("#rows") + page.texts(".line"))
        )
    assert "0.00" not in served.page(f"/api/runs/{run}/reports/report.md")
    assert run not in served.page("/?status=finished")
    assert visit(served, "/?status=never_started").texts("#picked .name") == ["unready"]


def test_a_table_of_questions_is_offered_searched_and_reviewed_unclear_first(served):
    form = visit(served, "/new")
    assert "questions.csv" in form.texts("[name=suite] option")
    assert "agentgauge list --suite" in form.one("#tables").text
    run = served.ids["questions"]
    page = visit(served, f"/compare?run={run}&run={served.ids['talk']}&search=peru")
    assert ["Capital of Peru?" in row for row in page.texts(".matrix tr")[1:]] == [True]
    assert any(text.startswith("big · questions.csv") for text in page.texts("#picked small"))
    review = visit(served, f"/runs/{run}/review")
    assert "What is 2+2?" in review.one("h1").text
    assert review.one("#verdict[open]").texts("dd")[0] == "4"
    assert "Unclear answers come first: 1 of 1" in review.one("#progress").text


def test_a_task_marks_its_guards_opens_linked_files_and_follows_shared_ones(project):
    project.write("config/app.yaml", {"tasks_dir": "evals/tasks"})
    project.write("evals/policy.md", "old policy")
    folder = project.task(
        checks=[{"type": "tool_not_called", "value": "rm"}, {"type": "file_exists", "path": "x"}],
        system_prompt_file="policy.md",
        files={"fixtures/own.txt": "own"},
    )
    (folder / "notes.txt").symlink_to(project.write("shared/notes.txt", "shared notes"))
    (folder / "hidden").symlink_to(project.write("shared/hidden/test_it.py", "shared test").parent)
    (folder / "fixtures/again.txt").symlink_to("own.txt")
    (folder / "keys").symlink_to(project.write(".env", "A=b"))
    (project.root / "tasks").rename(project.root / "evals/tasks")
    with Served(project) as served:
        assert visit(served, "/task?task=hello").texts("summary .tag") == [
            "tool_not_called",
            "guard",
            "file_exists",
        ]
        opened = ["file?path=notes.txt", "file?path=hidden/test_it.py", "fixture?path=again.txt"]
        texts = [served.api("GET", f"/task/{each}&task=hello")["text"] for each in opened]
        assert texts == ["shared notes", "shared test", "own"]
        served.api("GET", "/task/file?path=keys&task=hello", status=400)
        project.write("evals/policy.md", "new policy")
        assert served.api("GET", "/task?task=hello")["system_prompt"] == "new policy"
