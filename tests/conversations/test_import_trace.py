import json
from pathlib import Path

import pytest
import yaml

from agentgauge.importers.traces.drafting import Replay
from agentgauge.importers.traces.reading import read_file
from tests.scripted_model import Say, ScriptedModel

DUMPS = sorted((Path(__file__).parent.parent / "connectors/message_dumps").glob("*.json"))


def exchange(number, tool, arguments, result):
    call = {
        "id": f"c{number}",
        "type": "function",
        "function": {"name": tool, "arguments": json.dumps(arguments)},
    }
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


MESSAGES = [
    {"role": "system", "content": "OLD-PROMPT"},
    {"role": "user", "content": "Flights from Oslo?"},
    *exchange(1, "find-flights", {"from": "OSL"}, "3 seats"),
    {"role": "assistant", "content": "There is one."},
    {"role": "user", "content": "退款 {workspace}"},
    *exchange(2, "find-flights", {"from": "OSL"}, "2 seats"),
    *exchange(3, "refund", {"amount": 900}, "done"),
    {"role": "assistant", "content": "Refunded."},
    {"role": "user", "content": "What?!"},
]


def test_a_bad_conversation_becomes_a_task_that_rejects_it(project):
    project.write("chat.json", b"\xef\xbb\xbf" + json.dumps({"messages": MESSAGES}, indent=1).encode())
    assert ">   2  退款" in project.cli("import", "trace", "chat.json", "--out", "tasks").stdout
    calls = [("find_flights", {"from": "osl"}), ("find_flights", {"from": "BGO"})]
    with ScriptedModel([Say(calls=calls), "No refund."]) as model:
        project.env |= {"AGENTGAUGE_BASE_URL": model.url}
        report = project.run("--model", "m", agent="api", code=3)

    assert "still to be written" in report["trials"][0]["detail"]
    said = [message["content"] for message in model.requests[1].messages]
    assert said[1:-3] == ["Flights from Oslo?", None, "3 seats", "There is one.", "退款 {workspace}\n"]
    assert said[-2:] == ["2 seats", "Error: there is no recorded result for these arguments"]
    assert "OLD-PROMPT" not in said[0]

    checks = [{"type": "answer_contains", "value": "Refund"}, {"type": "tool_not_called", "value": "refund"}]
    project.write("tasks/chat/ground_truth.json", {"checks": checks})
    statuses = {result["probe"]: result["status"] for result in project.json("audit", code=None)["results"]}
    assert statuses["counterexample"] == "clean"

    # One of our own trials, as a run file and as ATIF, gives the same turns again.
    history = yaml.safe_load((project.root / "tasks/chat/task.yaml").read_text())["history"]
    project.cli("import", "trace", "results/api", "--out", "again")
    project.write("trial.json", project.cli("show", "results/api", "chat", "--atif").stdout)
    project.cli("import", "trace", "trial.json", "--out", "again")
    imported = [yaml.safe_load(file.read_text()) for file in (project.root / "again").glob("*/task.yaml")]
    assert [keys["history"] for keys in imported] == [history, history]


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_the_dumps_of_real_frameworks(dump):
    (conversation,) = read_file(dump)
    draft = Replay(conversation, None, dump).draft("t", keep_system_prompt=False)
    assert draft.prompt.strip()
    assert json.loads(draft.files["recorded.json"])
    compile(draft.files["tools.py"], "tools.py", "exec")


def test_what_is_no_conversation_is_refused(project):
    causes = {
        '[{"role": "user",\n}]': "chat.json:2: not valid JSON",
        '{"a": 1}': "chat.json:1: not a record of a known format",
    }
    for text, cause in causes.items():
        project.write("chat.json", text)
        assert cause in project.cli("import", "trace", "chat.json", "--out", "tasks", code=2).stderr
    assert not (project.root / "tasks").exists()


def test_a_lost_image_and_a_renamed_tool_are_named_and_never_scored(project):
    photo = [{"type": "text", "text": "This one"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    done = {"role": "assistant", "content": "Done."}
    chats = {
        "photo": [{"role": "user", "content": photo}, *exchange(1, "pay", {}, "ok"), done],
        "dotted": [{"role": "user", "content": "Go"}, *exchange(1, "a.pay", {}, "ok"), done],
        "plain": [{"role": "user", "content": "Go on"}, *exchange(1, "pay", {}, "ok"), done],
    }
    project.write("chats.jsonl", "\n".join(json.dumps({"id": n, "messages": m}) for n, m in chats.items()))
    said = project.cli("import", "trace", "chats.jsonl", "--out", "alone").stdout
    assert "lacks the user's '[image_url]'" in said
    assert "a.pay is offered as a_pay" in said

    checks = [{"type": "answer_contains", "value": "Sorry"}, {"type": "tool_not_called", "value": "a.pay"}]
    project.write("checks.json", {"checks": checks})
    run = project.json("score", "chats.jsonl", "--checks", "checks.json")["run"]["id"]
    said = project.cli("import", "trace", run, "--failed", "--out", "tasks").stdout
    assert "Left out photo: the user sent [image_url]" in said
    assert "Left out dotted: a check names the tool a.pay" in said
    assert [folder.name for folder in (project.root / "tasks").iterdir()] == ["plain"]
