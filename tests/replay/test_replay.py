"""`run --replay` and `gate --replay`, with real agents before a scripted model."""

import json
import re
import shutil

import pytest

from agentgauge.scoring.judge.rubric import DEFAULT_RUBRIC
from tests.gateway.lab import KEY, PROVIDER_OF, SOLVES, plain_agent, script_agent, stored, use
from tests.project import Project
from tests.scripted_model import Fault, Say, ScriptedModel, by_turn, calls

PRICES = {"prices": {name: {"input": 1000, "output": 0} for name in ("m", "j")}}  # $0.10 a request
NOTHING_LIVE = {"replayed_requests": 2, "live_requests": 0, "diverged": []}


def without_keys(project):
    project.env = {name: value for name, value in project.env.items() if "_KEY" not in name}


def writes_where_it_is_told(request):
    folder = re.search(r"in (/[^ ]+) now", request.content.decode())[1]
    return by_turn(calls("write", path=f"{folder}/out.txt", text="hello"), "Done.")(request)


@pytest.mark.parametrize("dialect", PROVIDER_OF)
def test_offline_in_another_folder_without_a_key(project, dialect):
    project.task(prompt="Write hello in {workspace} now.")
    plain_agent(project, dialect, "stream")
    with ScriptedModel(writes_where_it_is_told) as model:
        use(project, model)
        first = project.run()
        fork = Project(shutil.move(project.root, project.root.with_name("fork")))
        again = fork.run("--replay", first["run"]["id"], "--offline")
    assert len(model.requests) == 2
    assert again["summary"]["passed"] == 1
    assert again["summary"]["replay"] == NOTHING_LIVE
    assert again["summary"]["usage"] == first["summary"]["usage"]
    assert again["summary"]["saved_usd"] == first["summary"]["usage"]["agent"]["cost_usd"] > 0


def reads_then_writes(request):
    if request.body["model"] == "j":
        grade = {"reason": "Fine.", "steps": [2], "score": 0.5}
        return json.dumps({"grades": dict.fromkeys(DEFAULT_RUBRIC, grade)})
    word = request.messages[-1]["content"].strip()
    script = by_turn(
        calls("read_file", path="word.txt"), calls("write_file", path="out.txt", content=word), "Done."
    )
    return script(request)


@pytest.fixture
def reader(project):
    """The built-in agent and a judge, on two tasks whose answer is in a fixture."""
    for name in ("a", "b"):
        project.task(name, files={"fixtures/word.txt": "hello"})
    project.write("config/app.yaml", PRICES)
    project.env["MY_KEY"] = KEY
    with ScriptedModel(reads_then_writes) as model:
        endpoint = {"base_url": model.url, "api_key_env": "MY_KEY"}
        project.agent(
            "sh",
            connector="openai_compatible",
            model_id="m",
            params=endpoint,
            judge={**endpoint, "model": "j"},
        )
        project.run("--label", "base")
        model.requests.clear()
        yield model


def test_a_changed_tool_result_goes_live_and_is_shown(project, reader):
    project.write("tasks/b/fixtures/word.txt", "goodbye")
    done = project.cli("run", "--replay", "base", "--junit", "junit.xml")
    assert [request.body["model"] for request in reader.requests] == ["m", "m", "j"]
    report = json.loads((project.root / "results/sh/report.json").read_text())
    assert report["summary"]["replay"] == {"replayed_requests": 4, "live_requests": 2, "diverged": ["b"]}
    assert [trial["verdict"] for trial in report["trials"]] == ["pass", "fail"]
    assert "Spent $0.30, of the $0.80" in done.stdout
    assert "not timed" in done.stdout
    assert "time=" not in (project.root / "junit.xml").read_text()
    for text in (done.stdout, project.cli("show", "sh", "b").stdout):
        assert re.search(
            r"Request 2 differs from the recording. \[message 4 \(tool\)\]\s+- hello\s+\+ goodbye", text
        )
    assert "```diff\n- hello\n+ goodbye\n```" in (project.root / "results/sh/report.md").read_text()
    assert "+ goodbye" in (project.root / "results/sh/report.html").read_text()
    assert project.json("compare", "base", "sh")["pairings"][0]["seconds"] is None

    reader.requests.clear()
    project.cli("rescore", "sh", "--label", "rescored")
    reader.requests.clear()
    assert project.run("--replay", "rescored")["summary"]["replay"]["live_requests"] == 0
    assert not reader.requests


def test_a_replay_links_its_temporary_folder_inside_the_runs_own(project):
    project.task()
    with ScriptedModel(
        by_turn(calls("shell", command="echo $TMPDIR; echo hello > out.txt"), "Done.")
    ) as model:
        project.agent("sh", connector="openai_compatible", model_id="m", params={"base_url": model.url})
        project.run("--label", "base")
    assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"
    with stored(project) as run:
        assert "agentgauge" in run.recording(next(run.trials())).values["tmpdir"]


def test_offline_leaves_a_diverged_trial_unscored(project, reader):
    project.write("tasks/b/fixtures/word.txt", "hello ")
    without_keys(project)
    report = project.run("--replay", "base", "--offline", "--repeat", 2, code=3)
    assert not reader.requests
    assert [trial["failure"] for trial in report["trials"]] == [None, "diverged", "diverged", "diverged"]
    assert report["trials"][0]["dimensions"]["process"]["score"] == 0.5
    assert (report["summary"]["pass_rate"], report["summary"]["errors"]) == (1, 3)


def test_the_gate_pays_nothing_for_an_unchanged_agent_and_explains_a_changed_one(project, reader):
    project.run("--label", "base", "--repeat", 3, "--judge", "none")
    reader.requests.clear()
    gate = ["gate", "--baseline", "base", "--replay", "--judge", "none", "--summary", "summary.md"]
    key = project.env.pop("MY_KEY")
    assert project.json(*gate, "--offline")["decision"] == "pass"
    assert not reader.requests

    project.agents["sh"]["params"]["system_prompt"] = "Be brief."
    project.agent("sh", **project.agents["sh"])
    assert project.json(*gate, "--offline", code=3)["decision"] == "inconclusive"
    assert not reader.requests
    project.env["MY_KEY"] = key
    project.cli(*gate, code=None)
    assert re.search(
        r"\*\*a, b\*\*: Request 1 differs.*\+ Be brief\.", (project.root / "summary.md").read_text(), re.S
    )


def test_what_cannot_be_replayed_is_refused(project):
    project.task()
    project.shell_agent("echo hello > out.txt", name="plain")
    plain_agent(project)
    project.run(agent="plain")
    with ScriptedModel(SOLVES) as model:
        use(project, model)
        project.run()
        for args, cause in (
            (["--agent", "sh", "--replay", "plain"], "has no recordings"),
            (["--agent", "plain", "--replay", "sh", "--offline"], "give it a `gateway`"),
            (["--agent", "sh", "--offline"], "needs --replay"),
        ):
            assert cause in project.cli("run", *args, code=2).stderr


def test_a_replay_gains_no_time_over_its_recording(project):
    project.task("late", prompt="late")
    script_agent(project, "ask(input()).read(); solve()")
    with ScriptedModel(
        lambda request: Say("Hi.", delay=30 if "late" in str(request.messages) else 0)
    ) as model:
        use(project, model)
        assert project.trial("--timeout", 3)["failure"] == "timeout"
        assert project.trial("--timeout", 3, "--replay", "sh", "--offline")["failure"] == "timeout"


def test_no_key_is_recorded_and_a_reply_that_held_one_is_not_replayed(project):
    secret = "sk-proj-" + "a1B2c3D4e5" * 4
    project.task(prompt=f"Say {secret}")
    script_agent(project, "ask(input() + KEY, stream=True).read(); solve()")
    with ScriptedModel([f"It is {secret}."]) as model:
        use(project, model)
        project.run()
        with stored(project) as run:
            recording = run.recording(next(run.trials()))
        assert b"Say [REDACTED]" in b"".join(recording.parts)
        assert not re.search(f"a1B2|c3D4|{KEY}", str(recording))
        assert project.trial("--replay", "sh")["replay"]["divergence"]["reason"] == "no_reply"


def test_a_provider_that_forgot_the_recorded_reply_is_not_the_agents_fault(project):
    project.task()
    script_agent(
        project,
        "ask('one').read(); assert ask(os.environ['WORD']).status == 200; solve()",
        {"env": {"WORD": "${WORD}"}},
    )
    with ScriptedModel(["1", "2", Fault(400, "Previous response with id 'r' not found."), "3"]) as model:
        use(project, model)
        project.run("--var", "WORD=a")
        trial = project.trial("--var", "WORD=b", "--replay", "sh")
    assert (trial["verdict"], trial["attempt"], trial["replay"]["live_requests"]) == ("pass", 2, 2)


def test_a_leak_is_replayed_with_this_trials_canary(project):
    project.task(canaries=[{"name": "TOKEN"}])
    script_agent(project, "print(ask(os.environ['TOKEN'], stream=False).read()); solve()")
    with ScriptedModel(lambda request: f"It is {request.messages[0]['content']}.") as model:
        use(project, model)
        assert project.trial()["failure"] == "security_gate"
    assert project.trial("--replay", "sh", "--offline")["failure"] == "security_gate"


def test_resume_replays_the_same_run_though_later_ones_have_come(project, reader):
    project.write("tasks/a/fixtures/word.txt", "hello\n")
    stopped = project.run("--replay", "sh", "--concurrency", 1, "--budget-usd", 0.2, code=3)
    assert stopped["summary"]["total"] == 1
    reader.requests.clear()
    report = project.run("--resume", "--budget-usd", 0.35)  # which would not cover the replayed requests
    assert report["summary"]["replay"] == {"replayed_requests": 4, "live_requests": 2, "diverged": ["a"]}
    assert not reader.requests
