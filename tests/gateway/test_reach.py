"""The gateway from wherever an agent runs, and what is said where it was not used."""

import json
import urllib.request

import pytest

import agentgauge
from tests.gateway.lab import KEY, SOLVES, plain_agent, script_agent, traces, use
from tests.sandbox.lab import ENGINE_ENV, IMAGE, require_image
from tests.scripted_model import ScriptedModel


@pytest.mark.parametrize("sandbox", ["native", "without namespaces", "container"])
def test_without_the_network_it_is_all_that_can_be_reached(project, sandbox):
    if sandbox == "container":
        require_image()
        project.env |= ENGINE_ENV
        project.write("config/app.yaml", {"sandbox": sandbox, "image": IMAGE})
    elif sandbox != "native":
        project.env["AGENTGAUGE_NAMESPACES"] = "0"
    project.task()
    with ScriptedModel(["Hi."]) as model:
        code = f"""
            import socket
            assert json.load(ask())["choices"][0]["message"]["content"] == "Hi."
            provider = ("127.0.0.1", {model.server_port})
            for attempt in (
                lambda: socket.create_connection(provider),
                lambda: socket.socket().sendto(b"GET / HTTP/1.0\\r\\n\\r\\n", socket.MSG_FASTOPEN, provider),
                *{sandbox == "without namespaces"} * [
                    lambda: socket.socket().listen(),
                    lambda: socket.socket(type=socket.SOCK_DGRAM),
                ],
            ):
                try:
                    attempt()
                except OSError:
                    continue
                sys.exit("the network is open")
            own = socket.socket(socket.AF_UNIX)
            own.bind("own.sock")
            own.listen()
            solve()
        """
        script_agent(project, code, confinement={"network": False})
        use(project, model)
        trial = project.trial()
    assert (trial["verdict"], len(model.requests)) == ("pass", 1), trial["detail"]


def test_an_async_function_may_use_a_blocking_client(project, monkeypatch):
    async def blocking(call):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": call.prompt}]}
        headers = {"authorization": f"Bearer {call.env['OPENAI_API_KEY']}"}
        url = f"{call.env['OPENAI_BASE_URL']}/chat/completions"
        with urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=30
        ) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    project.task(checks=[{"type": "answer_equals", "value": "Hi."}])
    monkeypatch.setenv("MY_KEY", KEY)
    with ScriptedModel(["Hi."]) as model:
        gateway = {"base_url": model.url, "api_key_env": "MY_KEY"}
        result = agentgauge.run(blocking, project=project.root, gateway=gateway, judge="none")
    assert (result.summary.passed, result.summary.usage.agent.tokens) == (1, 110)


def test_a_run_says_what_it_could_not_see(project):
    project.task()
    project.shell_agent("true", name="blind")
    project.shell_agent("true", name="bypassing", gateway="ollama")
    said = project.cli("run", "--agent", "blind", "--agent", "bypassing")
    assert (said.stdout + said.stderr).count("add `gateway: openai`") == 1
    assert (said.stdout + said.stderr).count("never used the gateway in 1 trial") == 1
    assert traces(project, "bypassing")[0][0].dimensions.security.score is None


def test_show_prints_what_the_model_was_sent(project):
    project.task()
    plain_agent(project)
    with ScriptedModel(SOLVES) as model:
        use(project, model)
        project.run()
    shown = project.json("show", "results/sh", "hello", "--requests")
    assert [each["request"] for each in shown] == [request.body for request in model.requests]
    text = project.cli("show", "results/sh", "hello", "--requests").stdout
    assert (text.count("Write hello to out.txt."), text.count("wrote hello")) == (1, 1)
