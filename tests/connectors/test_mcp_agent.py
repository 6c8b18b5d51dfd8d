import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import WRITES_HELLO
from tests.scripted_model import Fault, ScriptedModel
from tests.traces import failures, outline, traces

SERVER = Path(__file__).parent / "programs" / "mcp_server.py"


def says(value):
    return {"type": "answer_equals", "value": value}


def attach(project, name="m", **params):
    project.agent(name, connector="mcp", params=params)


def two_rounds(project):
    rounds = {"prompt_files": ["prompt.txt", "next.txt"], "files": {"next.txt": "二"}}
    project.task(prompt="one", checks=[WRITES_HELLO, says("one 二")], **rounds)


@pytest.fixture
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, SERVER, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            server.kill()


def test_over_stdio(project):
    two_rounds(project)
    project.task("die", prompt="die")
    project.task("peek", prompt="peek", checks=[says("blind")])
    script = project.write("agent/server.py", SERVER.read_text())
    attach(project, command="python", args=[str(script)], tool="solve", start_timeout_sec=100)
    report = project.run(agent="m")
    assert failures(report) == {"hello": None, "die": "agent_error", "peek": None}
    (died,) = [trial["detail"] for trial in report["trials"] if trial["failure"]]
    assert "code 5" in died
    assert "last words" in died
    steps = [step for step in traces(project, "m")["hello"] if step.round == 2]
    assert sorted(step.kind for step in steps) == ["OUTPUT", "PROMPT", "REASONING", "TOOL_CALL"]


def test_over_http(project, url):
    two_rounds(project)
    project.task("raise", prompt="raise")
    project.task("hang", prompt="hang", timeout_sec=2)
    project.task("traced", prompt="traced", checks=[says("traced")])
    attach(project, url=url, tool="solve", start_timeout_sec=100)
    report = project.run(agent="m")
    assert failures(report) == {"hello": None, "raise": "agent_error", "hang": "timeout", "traced": None}
    assert report["summary"]["usage"]["agent"]["input_tokens"] == 7
    assert outline(traces(project, "m")["traced"][-2:]) == [("TOOL_RESULT", "written"), ("OUTPUT", "traced")]


def test_choosing_the_tool_and_its_arguments(project, url):
    project.task(prompt="a", checks=[says("AA")])
    entries = {
        "mapped": {"tool": "shout", "arguments": {"words": "{prompt}", "times": 2}},
        "no-tool": {},
        "misspelt": {"tool": "slove"},
        "unmapped": {"tool": "shout"},
        "incomplete": {"tool": "shout", "arguments": {"words": "{prompt}"}},
    }
    for name, params in entries.items():
        attach(project, name, url=url, start_timeout_sec=100, **params)
    reports = project.json("run", *(f"--agent={name}" for name in entries), code=3)
    mapped, *refused = (report["trials"][0] for report in reports)
    assert mapped["verdict"] == "pass"
    hints = ["solve, shout", "did you mean 'solve'", "under `arguments`", "needs times"]
    for trial, hint in zip(refused, hints, strict=True):
        assert (trial["failure"], hint in trial["detail"]) == ("infra_error", True), trial["detail"]


def test_whose_fault_a_failure_is(project):
    project.task()
    with ScriptedModel(lambda request: Fault(int(request.path[1:]))) as service, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for status in ("401", "403", "429", "500"):
            attach(project, status, url=f"{service.origin}/{status}")
        attach(project, "deaf", url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        attach(project, "dies", command="sh", args=["-c", "echo no module >&2; sleep 600 & exit 4"])
        attach(
            project, "hangs", command="sh", args=["-c", "echo loading >&2; sleep 600"], start_timeout_sec=2
        )
        reports = project.json("run", *(f"--agent={name}" for name in project.agents), code=3)
    trials = {report["run"]["agent"]: report["trials"][0] for report in reports}
    blamed = {name: trial["failure"] for name, trial in trials.items()}
    assert blamed == dict.fromkeys(trials, "infra_error") | {"500": "agent_error"}
    assert (trials["401"]["attempt"], trials["500"]["attempt"], trials["429"]["attempt"]) == (1, 1, 3)
    assert "code 4: no module" in trials["dies"]["detail"]
    assert "loading" in trials["hangs"]["detail"]
