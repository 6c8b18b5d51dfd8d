"""Bytes pass as they are, and the real key stays outside."""

import gzip
import json

import pytest

from tests.gateway.lab import KEY, SOLVES, outline, plain_agent, script_agent, traces, use
from tests.scripted_model import Fault, Raw, ScriptedModel, sse

ODD_REQUEST = (
    b'{ "model":"gpt-4o", "stream":true, "stream_options":{"include_usage":true}, "novel":[1.50],\n'
    b'"messages":[{"role":"user","content":"\\ud83d"}]}'
)
ODD_STREAM = [
    b": comment\r\n\r\n",
    b"event: novel\ndata: not json\n\n",
    *sse({"choices": [{"delta": {"content": "Hi.", "novel": 1}, "finish_reason": "stop"}]}),
    *sse({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}, "[DONE]"),
]
EMBEDDINGS = json.dumps({"data": [{"embedding": [0.5] * 9000}], "usage": {"prompt_tokens": 1000}}).encode()


def printed(project, *args):
    """What the agent printed, as JSON."""
    project.run(*args)
    return json.loads(project.json("show", "results/sh", "hello")["answers"][0])


def test_unknown_fields_events_and_paths_pass_untouched(project):
    project.task()
    script_agent(
        project,
        f"""
        replies = [
            send({ODD_REQUEST!r}, "/chat/completions?x=a%2Fb", **{{"x-novel": "1"}}),
            send({{"model": "text-embedding-3-small", "input": "a"}}, "/embeddings"),
            send(path="/models/a%2Fb", method="GET"),
        ]
        print(json.dumps([[r.status, r.getheader("x-request-id"), r.read().decode()] for r in replies]))
        solve()
        """,
    )

    def script(request):
        if "embeddings" in request.path:
            return Raw([gzip.compress(EMBEDDINGS)], "application/json", headers={"content-encoding": "gzip"})
        return Raw(ODD_STREAM, headers={"x-request-id": "7"}) if request.content else Raw([b"?"], status=418)

    with ScriptedModel(script) as model:
        use(project, model)
        replies = printed(project)
    assert replies == [
        [200, "7", b"".join(ODD_STREAM).decode()],
        [200, None, EMBEDDINGS.decode()],
        [418, None, "?"],
    ]
    first, _, last = model.requests
    assert (first.path, first.content, first.headers["x-novel"]) == (
        "/v1/chat/completions?x=a%2Fb",
        ODD_REQUEST,
        "1",
    )
    assert (last.method, last.path) == ("GET", "/v1/models/a%2Fb")
    ((trial, _),) = traces(project)
    assert trial.usage.agent.input_tokens == 1007
    assert trial.usage.agent.cost_usd == pytest.approx((7 * 2.5 + 2 * 10 + 1000 * 0.02) / 1e6)


def test_a_stream_reaches_the_agent_before_its_end(project):
    project.task()
    script_agent(
        project,
        """
        reply = ask(stream=True)
        reply.readline()
        send(path="/got-it", method="GET").read()
        reply.read()
        solve()
        """,
    )

    def pieces():
        yield from sse({"choices": [{"delta": {"content": "Hi"}}]})
        while len(model.requests) < 2 and not model.closing.wait(0.01):
            pass
        yield from sse({"choices": [{"delta": {"content": "."}, "finish_reason": "stop"}]}, "[DONE]")

    with ScriptedModel([Raw(pieces()), Raw([b"ok"])]) as model:
        use(project, model)
        trial = project.trial("--timeout", 30)
    assert trial["verdict"] == "pass"
    assert outline(traces(project)[0][1]) == [("OUTPUT", "Hi.")]


def test_the_real_key_is_nowhere_in_reach(project):
    project.task()
    params = {
        "env": {
            "OPENAI_API_KEY": "${OPENAI_API_KEY}",
            "MINE": "Bearer ${OPENAI_API_KEY}",
            "K": "{gateway_key}",
        }
    }
    script_agent(
        project,
        """
        pid, paths = os.getpid(), []
        while pid != "0":  # over the run's own processes, up to agentgauge or the top of the namespace
            paths += [f"/proc/{pid}/environ", f"/proc/{pid}/cmdline"]
            if "/bin/agentgauge" in open(paths[-1]).read():
                break
            pid = open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[1]
        found = [str(os.environ), ask().read().decode(), send(path="/echo", method="GET").read().decode()]
        root = os.path.dirname(os.path.dirname(__file__))
        for path in [f"{root}/.env", *paths]:
            try:
                found.append(open(path, errors="replace").read())
            except OSError:
                pass
        assert os.environ["MINE"] == f"Bearer {KEY}" and os.environ["K"] == KEY
        telling = [text for text in found if "OPENAI" in text or "real-" in text or "***" in text]
        print(json.dumps([text[::-1] for text in telling]))  # reversed, or redaction would hide a leak
        """,
        params=params,
        confinement={"read": ["."]},
    )
    project.fresh = True  # /proc must show the command's own environment
    with ScriptedModel([Fault(400, f"not with {KEY}"), Raw([KEY.encode()], "text/plain")]) as model:
        project.write(".env", f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL={model.url}\n")
        found = [text[::-1] for text in printed(project)]
    assert len(found) >= 4 and not [text for text in found if KEY in text or model.url in text]
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_key_is_for_one_trial_and_one_provider(project, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    project.task()
    script_agent(
        project,
        f"""
        other, path = os.environ["ANTHROPIC_API_KEY"], "{shared}/key"
        if os.path.exists(path):
            refused = [
                send(key=open(path).read()), send(key=other), send(key="guess"), send(base="/anthropic/v1"),
                send(path="/../../admin"), send(path="/%2e%2e/admin"), send(method="TRACE"),
                send(path="/responses", method="GET", upgrade="websocket", connection="upgrade"),
            ]
            assert [reply.status for reply in refused] == [401, 401, 401, 401, 400, 400, 405, 426]
        open(path, "w").write(KEY)
        assert ask().status == 200
        solve()
        """,
        gateway=["openai", "anthropic"],
        confinement={"write": [str(shared)]},
    )
    with ScriptedModel(["Hi."]) as model:
        use(project, model)
        report = project.run("--repeat", 2, "--concurrency", 1)
    assert (report["summary"]["passed"], len(model.requests)) == (2, 2)


def test_it_works_unconfined_behind_a_proxy_and_under_another_providers_name(project):
    project.task()
    with ScriptedModel(SOLVES) as model, ScriptedModel([Fault(502)]) as proxy:
        plain_agent(project, gateway={"provider": "deepseek", "base_url": model.url, "api_key_env": "MY_KEY"})
        project.env |= {"MY_KEY": KEY, "http_proxy": proxy.origin}
        assert project.trial("--sandbox", "none")["verdict"] == "pass"
    assert not proxy.requests


@pytest.mark.parametrize(
    ("gateway", "words"),
    [("opnai", "agent.yaml:"), (True, "should name a provider"), ("openai", "set OPENAI_API_KEY")],
)
def test_a_bad_entry_is_refused_before_the_run(project, gateway, words):
    project.task()
    plain_agent(project, gateway=gateway)
    assert words in project.cli("run", code=2).stderr
