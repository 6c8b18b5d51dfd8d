"""A server that agentgauge starts has all that a program has."""

import threading

import pytest

from tests.project import needs, wait_until
from tests.sandbox.lab import ENGINE_ENV, IMAGE, require_image
from tests.scripted_model import ScriptedModel
from tests.servers.lab import (
    INDEX_USD,
    SHIPPED,
    SOURCE,
    ask,
    copies,
    cost,
    orders,
    running,
    serve,
    shop_model,
    stored,
)

TOOLS = '''
def lookup(ctx, order: str):
    """Ships it."""
    ctx.state["sent"].append(order)
    return "shipped"
'''


def test_eight_trials_at_once_have_their_own_calls_tokens_and_output(project):
    together = threading.Barrier(8, timeout=100)

    def script(request):
        if "order" in request.content.decode() and request.turn == 0:
            together.wait()
        return shop_model(request)

    ask(project, *orders(16))
    with ScriptedModel(script) as model:
        serve(project, model, "index", server={"ready": "/health"})
        summary = project.run("--concurrency", 8)["summary"]
    for trial, steps, remains in stored(project):
        number, usage = trial.task[1:], trial.usage.agent
        assert [step.input for step in steps if step.kind == "TOOL_CALL"] == [{"order": number}]
        assert (trial.verdict, usage.input_tokens, usage.output_tokens) == ("pass", 200 + 2 * int(number), 20)
        assert [line.split()[-1] for line in remains.stdout.splitlines() if "got" in line] == [number]
    assert len(set(copies(project))) == 8 and len(model.requests) == 8 + 2 * 16
    tokens = sum(200 + 2 * number for number in range(16))
    assert summary["usage"]["agent"]["input_tokens"] == tokens + 8 * 5000
    assert summary["usage"]["agent"]["cost_usd"] == pytest.approx(cost(tokens, 16 * 20) + 8 * INDEX_USD)
    assert summary["server"]["usage"]["cost_usd"] == pytest.approx(8 * INDEX_USD)
    assert (summary["server"]["copies"], summary.get("notes", []), running(project)) == (8, [], [])


def test_it_replays_offline_with_its_start_up_and_a_changed_tool_regresses(project, model):
    ask(project, *orders(4))
    serve(project, model, "index", server={"ready": "/health"})
    first = project.run("--repeat", 3, "--label", "before")
    project.cli("rescore", "before")
    model.requests.clear()
    again = project.run("--replay", "sh", "--offline")
    summary = again["summary"]
    assert (summary["passed"], summary["replay"]["live_requests"], model.requests) == (4, 0, [])
    assert summary["replay"]["replayed_requests"] == 8 + summary["server"]["copies"]
    assert summary["saved_usd"] == pytest.approx(summary["usage"]["agent"]["cost_usd"])
    assert first["run"]["agent_version"] == again["run"]["agent_version"] is not None

    project.write("bot/server.py", SOURCE.replace("has shipped", "is lost"))
    assert (
        "REGRESSED"
        in project.cli("gate", "--agent", "sh", "--baseline", first["run"]["id"], "--replay", code=1).stdout
    )
    assert not any(request.path.endswith("/embeddings") for request in model.requests)

    project.write("bot/server.py", SOURCE.replace("two days", "a week"))
    model.requests.clear()
    changed = project.run("--replay", first["run"]["id"], "--offline", code=3)
    assert {trial["failure"] for trial in changed["trials"]} == {"diverged"} and not model.requests


def test_the_budget_covers_the_start_up(project, model):
    ask(project, *orders(3))
    serve(project, model, "index", server={"ready": "/health"})
    report = project.run("--budget-usd", INDEX_USD / 2, "--concurrency", 1, code=3)
    assert f"(${INDEX_USD:.4f})" in report["run"]["stop_reason"]
    assert [request.path for request in model.requests] == ["/v1/embeddings"]


def test_model_takes_effect_and_the_real_key_stays_outside(project, model):
    project.env["OPENAI_API_KEY"], project.env["OPENAI_BASE_URL"] = "sk-dummy-0123456789abcdef", model.url
    ask(project, *orders(1), "read /proc/self/environ")
    serve(
        project,
        model,
        "index",
        server={"ready": "/health", "env": {"LLM_KEY": "${OPENAI_API_KEY}"}},
        gateway="openai",
    )
    project.run("--model", "gpt-4o")
    assert {request.body["model"] for request in model.requests} == {"gpt-4o", "text-embedding-3-small"}
    assert {request.headers["authorization"] for request in model.requests} == {
        "Bearer sk-dummy-0123456789abcdef"
    }
    assert "LLM_KEY=agk-" in stored(project)[1][2].answers[0]


def test_each_trial_has_its_own_tools_and_user_on_one_copy(project, model):
    project.write("tasks/tools.py", TOOLS)
    project.write("tasks/state.json", {"sent": []})
    for number, prompt in enumerate(orders(2)):
        check = {"type": "state_equals", "query": "$.sent", "value": [str(number), "7"]}
        project.task(f"t{number}", [check], prompt, user={"instructions": "Ask for order 7 too."})
    with ScriptedModel(
        lambda request: "###STOP###" if "also" in request.content.decode() else "I also have 7"
    ) as user:
        project.write("config/app.yaml", {"judges": {"user": {"base_url": user.url, "model": "gpt-4o"}}})
        serve(project, model)
        assert project.run("--user-model", "user", "--concurrency", 1)["summary"]["passed"] == 2
    assert len(set(copies(project))) == 1


@pytest.mark.parametrize(("habits", "first"), [(["queue"], "ship 7"), ([], "defer 1")])
def test_a_late_call_of_the_tasks_tools_is_given_to_no_trial(project, model, habits, first):
    project.write("tasks/tools.py", TOOLS)
    project.write("tasks/state.json", {"sent": []})
    check = {"type": "tool_called", "value": "lookup", "input": {"order": "7"}}
    project.task("t0", [check], first)
    project.task("t1", [check], "ship 7" if habits else "ship 2")
    serve(project, model, *habits)
    summary = project.run("--concurrency", 1)["summary"]
    assert (summary["failures"], summary["server"]["copies"]) == ({"check_failed": 2}, 2)


def test_a_copy_sees_a_workspace_only_as_that_trials_own(project, model):
    secret = project.task("answers", [SHIPPED], "x") / "ground_truth.json"
    project.write("tasks/answers/prompt.txt", f"read {secret}")
    project.task("own", [SHIPPED], "read {workspace}/note.txt", files={"fixtures/note.txt": "shipped"})
    serve(project, model)
    project.run("--concurrency", 1)
    assert [remains.answers for _, _, remains in stored(project)] == [["denied"], ["shipped"]]
    assert len(set(copies(project))) == 2


@pytest.fixture(params=["native", "container"])
def each_sandbox(request, project):
    if request.param == "container":
        require_image()
        project.env |= ENGINE_ENV
        project.write("config/app.yaml", {"sandbox": "container", "image": IMAGE})


def test_without_the_network_it_is_reached_and_reused(project, model, each_sandbox):
    ask(project, *orders(2))
    serve(project, model, "index", server={"ready": "/health"}, confinement={"network": False})
    summary = project.run("--concurrency", 1)["summary"]
    assert (summary["passed"], summary["server"]["copies"], len(model.requests)) == (2, 1, 5)


def test_without_the_network_and_namespaces_it_says_what_to_do(project, model):
    project.env["AGENTGAUGE_NAMESPACES"] = "0"
    ask(project, *orders(1))
    serve(project, model, confinement={"network": False})
    assert "use --sandbox container" in project.run(code=3)["run"]["stop_reason"]


def test_a_hooks_variables_reach_a_copy_of_the_trials_own(project, model):
    for name in "ab":
        hooks = f"def setup(ctx):\n    return {{'WORD': 'shipped-{name}'}}\n"
        check = {"type": "answer_contains", "value": f"WORD=shipped-{name}"}
        project.task(name, [check], "read /proc/self/environ", files={"hooks.py": hooks})
    serve(project, model)
    project.run("--concurrency", 1)
    assert [trial.dimensions["outcome"].score for trial, _, _ in stored(project)] == [1, 1]


def test_a_server_with_the_chat_api_is_the_agent_and_not_a_model(project, model):
    ask(project, *orders(1), "raise")
    serve(project, model)
    params = {"base_url": "http://127.0.0.1:{port}/v1", "tools": []}
    project.agent(
        "sh", **project.agents["sh"] | {"connector": "openai_compatible", "model_id": "bot", "params": params}
    )
    project.run()
    (good, steps, _), (bad, _, _) = stored(project)
    assert (good.verdict, good.usage.agent.input_tokens) == ("pass", 200)
    assert [step.tool for step in steps if step.kind == "TOOL_CALL"] == ["lookup"]
    assert (bad.failure, bad.attempt) == ("agent_error", 1)
    project.write("bot/server.py", SOURCE.replace("has shipped", "is lost"))
    assert project.trial("--replay", "sh", "--task", "t0")["failure"] == "check_failed"


def test_an_mcp_server_is_started_too(project):
    code = (
        "import os\nfrom mcp.server import MCPServer\nserver = MCPServer('shop')\n"
        "@server.tool()\ndef ask(prompt: str) -> str:\n    return 'shipped'\n"
        "server.run('streamable-http', port=int(os.environ['PORT']))"
    )
    ask(project, *orders(1))
    server = {"command": "python", "args": [str(project.write("bot/server.py", code))]}
    project.agent("sh", connector="mcp", server=server, params={"url": "http://127.0.0.1:{port}/mcp"})
    assert project.trial()["verdict"] == "pass"


@needs("setsid")
def test_nothing_is_left_after_kill_9(project, model, each_sandbox):
    ask(project, "hang", "hang")
    script = "python3 {project_root}/bot/server.py & setsid sleep 600 & wait"
    serve(project, model, server={"command": "sh", "args": ["-c", script]})
    with project.start("run", "--agent", "sh") as command:
        wait_until(lambda: sum(each.info["cmdline"] == ["sleep", "600"] for each in running(project)) == 2)
        command.kill()
    wait_until(lambda: not running(project), 30)
