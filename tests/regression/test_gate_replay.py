"""What `gate --replay` decides and pays for, with a real agent before a scripted model."""

import sys

import pytest

import agentgauge
from tests.gateway.lab import KEY
from tests.scripted_model import Fault, ScriptedModel

# It asks twice, and shows the model its tool's result the second time. Its files say what to get wrong.
AGENT = """
import json, os, pathlib, sys, urllib.request
task = sys.argv[1]
told = json.loads(pathlib.Path(__file__).with_name("told.json").read_text()).get(task, {})
def ask(*texts):
    body = {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
    return json.load(reply)["choices"][0]["message"]["content"]
ask(task)
word = ask(task, told.get("result", "fine"))
pathlib.Path("out.txt").write_text(told.get("writes", word))
"""


class Lab:
    def __init__(self, project, model):
        self.project, self.model, self.first_replies = project, model, {}

    def reply(self, request):
        task, *result = (message["content"] for message in request.messages)
        if result and self.first_replies.get(task):
            return self.first_replies[task].pop(0)
        return "wrong" if result == ["garbage"] else "hello"

    def record(self, repeat):
        self.tell()
        self.baseline = agentgauge.run("bot", project=self.project.root, repeat=repeat, concurrency=1)
        self.model.requests.clear()

    def tell(self, **tasks):
        self.project.write("told.json", tasks)

    def gate(self, **options):
        options = {"baseline": self.baseline} | options
        return agentgauge.gate("bot", project=self.project.root, replay=True, **options)


@pytest.fixture
def lab(project, monkeypatch):
    for task in "abc":
        project.task(task)
    project.write("bot.py", AGENT)
    project.write("config/app.yaml", {"prices": {"m": {"input": 1000, "output": 0}}})
    args = ["-S", "{project_root}/bot.py", "{task_id}"]
    params = {"command": sys.executable, "args": args, "cwd": "{workspace}"}
    project.agent("bot", connector="local_process", params=params, gateway="openai")
    with ScriptedModel(lambda request: lab.reply(request)) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        lab = Lab(project, model)
        yield lab


def test_it_pays_for_what_changed_and_names_what_broke(lab):
    lab.first_replies = {"a": ["wrong"]}
    lab.record(5)
    same = lab.gate(max_cost_increase=0)
    assert (same.decision, same.trials, same.replay.identical, lab.model.requests) == ("pass", 15, 3, [])
    assert (same.measures["cost_usd"].change, same.measures["seconds"].now) == (0, None)

    lab.tell(b={"result": "reworded"})
    assert (lab.gate().decision, len(lab.model.requests)) == ("pass", 1)
    offline = lab.gate(offline=True)
    assert (offline.exit_code, offline.doubts, len(lab.model.requests)) == (3, ["diverged"], 1)
    assert offline.next_commands[0].endswith(" --replay")

    lab.tell(a={"result": "garbage"})
    broken = lab.gate()
    assert (broken.exit_code, broken.regressions, broken.summary.replay.diverged) == (1, ["a"], ["a"])

    lab.model.requests.clear()
    lab.tell(c={"writes": "other"})
    for offline in (False, True):
        unseen = lab.gate(offline=offline)
        assert (unseen.regressions, unseen.replay.other_result, lab.model.requests) == (["c"], ["c"], [])


def test_one_lost_recording_is_no_proof_however_often_it_is_replayed(lab):
    lab.record(1)
    lab.tell(c={"writes": "other"})
    offline = lab.gate(offline=True)
    assert (offline.doubts, offline.trials, lab.model.requests) == (["thin_baseline"], 21, [])
    live = lab.gate()
    assert (live.regressions, live.evidence[0].finding) == (["c"], "broken")
    assert len(lab.model.requests) == live.summary.replay.live_requests > 0


def test_a_recording_that_an_error_spoiled_is_passed_over(lab):
    lab.first_replies = {"a": [Fault(400)] * 3}
    lab.record(2)
    assert (lab.gate().decision, lab.model.requests) == ("pass", [])


def test_a_live_baseline_is_replayed(lab):
    lab.tell()
    result = agentgauge.gate(
        "bot", project=lab.project.root, baseline_agent="bot", baseline_repeat=1, replay=True
    )
    assert (result.decision, len(lab.model.requests)) == ("pass", 6)
