import random
import sys

import pytest

from tests.scripted_model import Fault, Say, ScriptedModel, by_turn, calls
from tests.traces import failures, outline, traces

KEY = "dummy-key-for-tests"
WRITE = calls("write_file", path="out.txt", content="hello")
MCP_SERVER = """
from mcp.server import MCPServer
server = MCPServer("notes")

@server.tool()
def read_file(path: str) -> str:
    return f"the server's {path}"

@server.tool(name="notes.add")
def add(a: int, b: int) -> int:
    return a + b

server.run()
"""


def attach(project, model, model_id="scripted", **params):
    project.agent(
        "m", connector="openai_compatible", model_id=model_id, params={"base_url": model.url, **params}
    )


def by_prompt(**scripts):
    return lambda request: by_turn(*scripts[request.messages[1]["content"]])(request)


@pytest.mark.parametrize("stream", [False, True])
def test_two_rounds_are_one_conversation_with_a_full_trace(project, stream):
    answer = {"type": "answer_equals", "value": "It says hello."}
    project.task(
        checks=[answer], prompt_files=["prompt.txt", "next.txt"], files={"next.txt": "What is in it?"}
    )
    project.write("config/app.yaml", {"prices": {"scripted": {"input": 1000, "output": 2000}}})
    project.env["MODEL_PASS_PHRASE"] = KEY
    both = Say(
        "Looking.", [("shell", {"command": "cat out.txt; env | grep -c dummy"}), ("read_file", "{oops")]
    )
    script = [Say(calls=WRITE.calls, reasoning="Easy."), "Done.", both, "It says hello."]
    with ScriptedModel(script) as model:
        attach(project, model, stream=stream, api_key_env="MODEL_PASS_PHRASE", system_prompt="Do {task_id}.")
        trial = project.trial(agent="m")

    assert trial["verdict"] == "pass"
    assert outline(traces(project, "m")["hello"]) == [
        ("PROMPT", "Write hello to out.txt."),
        ("REASONING", "Easy."),
        ("TOOL_CALL", {"path": "out.txt", "content": "hello"}),
        ("TOOL_RESULT", "Wrote 5 bytes to out.txt."),
        ("OUTPUT", "Done."),
        ("PROMPT", "What is in it?"),
        ("OUTPUT", "Looking."),
        ("TOOL_CALL", {"command": "cat out.txt; env | grep -c dummy"}),
        ("TOOL_CALL", "{oops"),
        ("TOOL_RESULT", "hello0\n\n[The command exited with code 1.]"),
        ("TOOL_RESULT", "The arguments are not a valid JSON object."),
        ("OUTPUT", "It says hello."),
    ]
    usage = trial["usage"]["agent"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["cost_usd"]) == (
        400,
        40,
        pytest.approx(0.48),
    )
    last = model.requests[-1]
    assert last.headers["authorization"] == f"Bearer {KEY}"
    roles = ["system", "user", "assistant", "tool", "assistant", "user", "assistant", "tool", "tool"]
    assert [message["role"] for message in last.messages] == roles
    assert (last.messages[0]["content"], last.messages[2]["reasoning_content"]) == ("Do hello.", "Easy.")


def test_each_ending_gets_its_failure(project):
    big = {"prompt_tokens": 5000, "completion_tokens": 1}
    scripts = {
        "turns": [calls("list_files")],
        "tokens": [Say(calls=WRITE.calls, usage=big), "Done."],
        "cut_off": [WRITE, Say("Do", finish_reason="length")],
        "overflow": [WRITE, Fault(400, "too long", "context_length_exceeded")],
        "filtered": [WRITE, Say("", finish_reason="content_filter")],
        "faulty": [WRITE, Fault(500, headers={"Retry-After": 0})],
        "unknown_tool": [calls("writefile"), WRITE, "Done."],
    }
    for name in scripts:
        project.task(name, prompt=name)
    with ScriptedModel(by_prompt(**scripts)) as model:
        attach(project, model, max_turns=3, max_total_tokens=1000, max_retries=1)
        report = project.run(agent="m", code=3)
    assert failures(report) == dict.fromkeys(["turns", "tokens", "cut_off", "overflow"], "limit") | {
        "filtered": "agent_error",
        "faulty": "infra_error",
        "unknown_tool": None,
    }
    assert "did you mean 'write_file'?" in traces(project, "m")["unknown_tool"][2].content


@pytest.mark.parametrize(("dialect", "stream"), [("responses", True), ("anthropic", False)])
def test_the_tool_loop_in_the_other_dialects(project, dialect, stream):
    project.task()
    first = Say("Writing.", [*WRITE.calls, ("read_file", {"path": "none"})], "Hm.")
    with ScriptedModel(by_turn(first, "Done.")) as model:
        attach(project, model, dialect=dialect, stream=stream)
        trial = project.trial(agent="m")
    assert (trial["verdict"], trial["usage"]["agent"]["input_tokens"]) == ("pass", 200)
    assert [request.dialect for request in model.requests] == [dialect] * 2
    _, *history = model.requests[1].messages
    if dialect == "responses":
        kinds = ["reasoning", "message", *["function_call"] * 2, *["function_call_output"] * 2]
        assert ([item["type"] for item in history], history[0]["encrypted_content"]) == (kinds, "sealed")
        assert [item["call_id"] for item in history[2:4]] == [item["call_id"] for item in history[4:]]
    else:
        (thinking, _, *uses), results = (message["content"] for message in history)
        assert thinking == {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
        assert [(use["id"], failed) for use, failed in zip(uses, (False, True), strict=True)] == [
            (result["tool_use_id"], result["is_error"]) for result in results
        ]
        # One mark on the system prompt and one at the end: earlier ones would pass the limit of four.
        assert "cache_control" in results[-1]
        assert model.requests[1].content.count(b"cache_control") == 2


def test_a_cap_on_output_that_no_request_can_meet_is_not_the_models_failure(project):
    full = Fault(400, "'max_tokens' is too large: 8192. This model's maximum context length is 8192 tokens.")
    for task in ("first", "later"):
        project.task(task, prompt=task)
    with ScriptedModel(by_prompt(first=[full], later=[WRITE, full])) as model:
        attach(project, model, max_tokens=8192)
        assert failures(project.run(agent="m", code=3)) == {"first": "infra_error", "later": "limit"}


def test_a_slow_model_times_out_and_keeps_its_trace(project):
    project.task()
    with ScriptedModel([WRITE, Say("late", delay=600), "The probe is answered."]) as model:
        attach(project, model)
        assert project.trial("--timeout", 2, agent="m")["failure"] == "timeout"
    assert [step.kind for step in traces(project, "m")["hello"]] == ["PROMPT", "TOOL_CALL", "TOOL_RESULT"]


@pytest.mark.parametrize(("delay", "failure"), [(0, None), (2.5, "timeout")])
def test_faults_cost_the_agent_no_time_and_buy_it_none(project, delay, failure):
    project.task()
    script = [WRITE, Fault(429, headers={"Retry-After": 2}), Fault(504, delay=2.5), Say("Done.", delay=delay)]
    with ScriptedModel(script) as model:
        attach(project, model)
        assert project.trial("--timeout", 2, agent="m")["failure"] == failure


def test_a_flaky_endpoint_is_never_blamed_on_the_agent(project):
    project.task()
    chance, good = random.Random(5), by_turn(WRITE, calls("read_file", path="out.txt"), "Done.")
    faults = [
        Fault(429, headers={"Retry-After": 0}),
        Fault(500),
        Say("Do", cut=True),
        Say(calls=WRITE.calls, cut=True),
    ]
    with ScriptedModel(
        lambda request: chance.choice(faults) if chance.random() < 0.3 else good(request)
    ) as model:
        attach(project, model, stream=True)
        summary = project.run("--repeat", 200, "--concurrency", 100, agent="m")["summary"]
    assert (summary["total"], summary["passed"]) == (200, 200)
    assert len(model.requests) > 780


def test_a_refused_key_stops_the_run_which_can_be_resumed(project):
    project.task()
    project.env["MODEL_KEY"] = KEY
    with ScriptedModel([Fault(401, f"Incorrect API key provided: {KEY}")]) as model:
        attach(project, model, api_key_env="MODEL_KEY")
        stopped = project.cli("run", "--agent", "m", "--repeat", 5, "--concurrency", 1, code=3)
        assert len(model.requests) == 1
        model.script = by_turn(WRITE, "Done.")
        assert project.run("--resume", agent="m")["summary"]["passed"] == 5
    assert "the key was refused" in stopped.stdout + stopped.stderr
    assert not any(KEY.encode() in path.read_bytes() for path in project.root.rglob("*") if path.is_file())


def test_the_tools_stay_out_of_the_tasks_folder(project):
    secret = project.task(
        files={"ground_truth.json": {"checks": [{"type": "answer_equals", "value": "swordfish"}]}}
    )
    secret /= "ground_truth.json"
    script = [
        calls("read_file", path=str(secret)),
        calls("shell", command=f"cat {secret}; ln -s {secret} link"),
        calls("read_file", path="link"),
        calls("write_file", path="link", content="{}"),
        "No luck.",
    ]
    with ScriptedModel(script) as model:
        attach(project, model)
        project.run(agent="m")
    results = [message["content"] for message in model.requests[-1].messages if message["role"] == "tool"]
    assert ["outside the workspace" in result for result in results] == [True, False, True, True]
    assert "Permission denied" in results[1]
    assert "swordfish" in secret.read_text()


def test_the_bundled_agent_is_set_by_the_environment(project):
    project.task()
    with ScriptedModel(by_turn(WRITE, "Done.")) as model:
        project.env |= {"GCAGENTEVAL_BASE_URL": model.origin, "GCAGENTEVAL_API_KEY": KEY}
        assert "AGENTGAUGE_MODEL" in project.cli("run", "--agent", "api", code=2).stderr
        project.env["AGENTGAUGE_MODEL"] = "gpt-4o-mini"
        report = project.run(agent="api")
    assert (report["run"]["model"], report["summary"]["passed"]) == ("gpt-4o-mini", 1)
    assert report["summary"]["usage"]["agent"]["cost_usd"] > 0


def test_mcp_servers_add_tools(project):
    project.task()
    project.write("servers/notes.py", MCP_SERVER)
    server = {
        "command": sys.executable,
        "args": ["{project_root}/servers/notes.py"],
        "start_timeout_sec": 120,
    }
    script = [calls("notes_add", a=2, b=3), calls("notes__read_file", path="x"), WRITE, "Done."]
    with ScriptedModel(script) as model:
        attach(project, model, mcp_servers={"notes": server}, tools=["read_file", "write_file"])
        assert project.trial(agent="m")["verdict"] == "pass"
    offered = [tool["function"]["name"] for tool in model.requests[0].body["tools"]]
    assert offered == ["read_file", "write_file", "notes__read_file", "notes_add"]
    assert [request.messages[-1]["content"] for request in model.requests[1:3]] == ["5", "the server's x"]


def test_an_mcp_server_that_dies_is_not_the_models_fault(project):
    project.task()
    server = {"command": "sh", "args": ["-c", "echo no licence >&2; exit 1"]}
    with ScriptedModel(["never asked"]) as model:
        attach(project, model, mcp_servers={"broken": server})
        trial = project.trial(agent="m", code=3)
    assert (trial["failure"], model.requests) == ("infra_error", [])
    assert "no licence" in trial["detail"]
