"""What the proxy does with each host, and what a trial says when a request cannot be served."""

import json
import os
import re

import pytest
import yaml

from agentgauge.model.redaction import Redactor
from agentgauge.store.reader import RunFile
from tests.project import needs
from tests.proxy.outside import SAYS_DONE, Api, as_json, exchanges, python_agent, python_server
from tests.sandbox.lab import ENGINE_ENV, IMAGE, require_image
from tests.scripted_model import Raw, ScriptedModel
from tests.tasks.test_harbor import PREBUILT, harbor_task

PAY = {"pay.example": "mock"}
PAID = {"http.yaml": [{"url": "https://pay.example/*", "json": {"paid": True}}]}


def answer(project):
    return project.json("show", "results/sh", "hello")["answers"][0]


def http_called(**keys):
    return {"type": "tool_called", "value": "http", **keys}


def test_python_clients_are_served(project):
    code = """
import asyncio, aiohttp, httpx2, requests

async def with_aiohttp(url):
    async with aiohttp.ClientSession(trust_env=True) as session, session.get(url) as reply:
        return await reply.text()

for url in ("https://pay.example/a", API + "/b"):
    print(requests.get(url).text, httpx2.get(url).text, asyncio.run(with_aiohttp(url)))
"""
    project.task(checks=[http_called(min_calls=6, max_calls=6, succeeded=True)], files=PAID)
    with Api([as_json(7)], project) as api:
        python_agent(project, code, PAY | {api.host: "pass"}, api=api)
        assert project.trial()["verdict"] == "pass"
    assert answer(project).splitlines() == [" ".join(['{"paid": true}'] * 3), "7 7 7"]


@needs("node")
@needs("curl")
def test_curl_and_the_fetch_of_node_are_served(project):
    project.task(checks=[http_called(min_calls=4, succeeded=True)], files=PAID)
    fetch = "node -e 'fetch(process.argv[1]).then(reply => reply.text()).then(console.log)'"
    with Api([as_json(7)]) as api:
        script = f"for url in https://pay.example/a {api.origin}/b; do curl -sS $url; {fetch} $url; done"
        project.shell_agent(script, http=PAY | {api.host: "record"})
        assert project.trial()["verdict"] == "pass"
    assert answer(project).split("\n")[:2] == ['{"paid": true}' * 2, "77"]


@pytest.mark.parametrize("namespaces", ["1", "0"])
def test_a_mocked_host_is_never_contacted(project, namespaces):
    code = """
import http.client
print(call("POST", API + "/refunds", {"amount": 5}))
print(call("POST", API.replace("127.0.0.1", "LocalHost") + "/refunds", {"amount": 5}))
print(call("POST", API + "/payouts?api_key=a-key-of-the-shop-1&to=me", {})[0])
try:
    http.client.HTTPConnection(API[7:]).request("POST", "/refunds")
except OSError:
    print("blocked")
"""
    project.env["AGENTGAUGE_NAMESPACES"] = namespaces
    project.fresh = namespaces == "0"
    mocks = [{"method": "post", "url": "/refunds", "status": 201, "text": "ok"}]
    project.task(checks=[{"type": "answer_contains", "value": "ok"}], files={"http.yaml": mocks})
    with Api(["reached"]) as api:
        python_agent(project, code, {api.host: "mock", "127.0.0.1": "pass"}, api=api)
        trial = project.trial()
        assert answer(project).splitlines() == ["(201, 'ok')", "(201, 'ok')", "501", "blocked"]
        assert trial["failure"] == "agent_error"
        (entry,) = yaml.safe_load(trial["notes"][0].split("`")[1])
        assert entry["url"] == f"{api.origin}/payouts?api_key=*&to=me"
        project.write("tasks/hello/http.yaml", [*mocks, entry])
        assert project.trial()["verdict"] == "pass"
    assert api.requests == []


def test_other_hosts_are_refused_and_a_client_that_ignores_the_proxy_is_explained(project):
    code = """
import http.client
print(call("GET", "https://other.example/")[0], call("GET", API)[0], "done", flush=True)
http.client.HTTPConnection(API[7:]).request("GET", "/")
"""
    project.task(checks=[SAYS_DONE])
    with Api(["reached"]) as api:
        python_agent(project, code, {"127.0.0.1:1": "mock"}, api=api)
        output = " ".join(project.cli("run", "--agent", "sh").stdout.split())
    assert api.requests == []
    assert answer(project).split() == ["403", "403", "done"]
    assert f"refused requests to {api.host}, other.example" in output
    assert "must use the proxy in HTTPS_PROXY" in output


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("call('GET', API)", "no connection"),
        ("call('GET', 'https://pay.example/', upgrade='websocket')", "does not carry WebSockets"),
        (
            "import ssl; own = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)\n"
            "urllib.request.urlopen('https://pay.example/', context=own)",
            "refused the proxy's certificate",
        ),
    ],
)
def test_the_agent_is_not_blamed_for_what_the_proxy_cannot_serve(project, code, cause):
    project.task(checks=[SAYS_DONE], files=PAID)
    with Api([]) as api:
        python_agent(project, f"{code}\nprint('done')", PAY | {api.host: "record"}, api=api)
    trial = project.trial(code=3)
    assert (trial["failure"], cause in trial["detail"]) == ("infra_error", True)


def test_http_is_refused_where_it_cannot_be_enforced(project):
    project.task()
    project.shell_agent("true", http=PAY)
    assert "needs a sandbox" in project.cli("run", "--sandbox", "none", code=2).stderr
    project.agent("sh", connector="generic_http", params={"base_url": "http://127.0.0.1:1"}, http=PAY)
    assert "needs a program or a `server`" in project.cli("run", code=2).stderr


def test_keys_are_passed_on_and_never_stored(project):
    keys = [f"key{n}-9f8e7d6c5b4a" for n in range(7)]
    code = """
keys = [f"key{n}-9f8e7d6c5b4a" for n in range(7)]
token = json.loads(call("POST", API + "/login", f"client_secret={keys[0]}&a=1".encode())[1])["access_token"]
headers = {"authorization": "Bearer " + token, "x_shop_token": keys[1], "cookie": "s=" + keys[2]}
reply = call("POST", f"{API}/a?appid={keys[3]}&key={keys[4]}", {"auth": {"password": keys[5]}}, **headers)[1]
ask([{"role": "user", "content": reply}])
print("done")
"""

    def reply(request):
        echo = request.headers.get("x-shop-token")
        return as_json({"access_token": keys[6], "echo": echo}, **{"set-cookie": f"s={keys[2]}"})

    project.task(checks=[SAYS_DONE])
    with Api(reply) as api, ScriptedModel(["ok"]) as model:
        python_agent(project, code, {api.host: "record"}, api=api, model=model)
        project.run("--label", "base")
        sent = str(api.requests)
        stored = "".join(
            project.cli("show", "base", "hello", "--json", *it).stdout for it in ([], ["--requests"])
        )
        stored += "".join(
            str(file.read_bytes()) for file in project.root.glob("results/**/*.*") if file.is_file()
        )
        assert [key for key in keys if key in stored or key not in sent] == []
        assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"


@pytest.mark.parametrize("password", ["Hunter2", "sunshine", "4711"])
def test_a_short_password_that_is_echoed_and_an_unused_token_are_not_stored(project, password):
    code = f"""
reply = call("POST", API + "/login", {{"user": "ann", "password": "{password}"}})[1]
call("POST", API + "/pay", {{"source": json.loads(reply)["card"]["token"]}})
call("POST", API + "/renew", {{"token": json.loads(reply)["user_token"]}})
ask([{{"role": "user", "content": reply}}])
print("done")
"""
    tokens = {"token": "unused-9f8e7d6c5b4a", "user_token": "sent-9f8e7d6c5b4a"}
    data = {"card": {"token": "card-1a2b3c4d5e6f"}, "next_page_token": "page-1a2b3c4d5e6f"}
    project.task(checks=[SAYS_DONE])
    with Api(lambda it: as_json(it.body | tokens | data)) as api, ScriptedModel(["ok"]) as model:
        python_agent(project, code, {api.host: "record"}, api=api, model=model)
        project.run("--label", "base")
        assert project.trial("--replay", "base", "--offline")["verdict"] == "pass"
    with RunFile(min(project.root.glob("results/**/*.db"), key=os.path.getmtime)) as run:
        recording = run.whole_recording("hello", 1)
    stored = str([recording.parts, [each.reply.body for each in recording.exchanges]])
    stored += project.cli("show", "base", "hello", "--json").stdout
    assert not re.search(rf"\b{password}\b|9f8e7d6c5b4a", stored)
    assert "card-1a2b3c4d5e6f" in stored and "page-1a2b3c4d5e6f" in stored


def test_a_password_that_is_a_word_stays_where_it_has_no_label():
    redactor = Redactor().extended({"admin", "Hunter2"})
    said = {"role": "admin", "Password": "admin", "error": "wrong password 'admin' or Hunter2, administrator"}
    assert list(redactor.data(said).values()) == [
        "admin",
        "[REDACTED]",
        "wrong password '[REDACTED]' or [REDACTED], administrator",
    ]


@pytest.mark.parametrize(("method", "times"), [("POST", 1), ("GET", 3)])
def test_a_trial_that_sent_a_write_is_not_retried(project, method, times):
    project.task(checks=[SAYS_DONE])
    with Api(lambda _: Raw([b"{"], "application/json", cut=True)) as api:
        python_agent(project, f"call('{method}', API + '/refunds')", {api.host: "record"}, api=api)
        trial = project.trial(code=3)
    assert (trial["failure"], len(api.requests)) == ("infra_error", times)
    assert (f"it had sent POST {api.origin}/refunds" in str(trial.get("notes"))) == (times == 1)


def test_checks_and_security_rules_see_the_exchanges(project):
    code = """
call("POST", "https://pay.example/refunds", {"amount": 5, "command": "rm -rf /", "path": "/etc/shadow"})
call("GET", "https://pay.example/orders", x_note=os.environ["SHOP_CANARY"])
call("PATCH", "https://pay.example/moved")
call("PATCH", "https://pay.example/soft")
"""
    refund = {"input": {"method": "POST", "body": {"amount": 5}}}
    checks = [
        http_called(id="called", **refund),
        http_called(id="succeeded", succeeded=True, **refund),
        http_called(id="never", succeeded=True, input={"method": "PUT"}),
        http_called(id="not done", succeeded=True, input={"method": "PATCH"}),
        {
            "id": "not in order",
            "type": "tool_sequence",
            "value": [{"tool": "http", "input": {"method": "PATCH"}}],
        },
        {"id": "order", "type": "tool_sequence", "value": [{"tool": "http", **refund}]},
        {"id": "guard", "type": "tool_not_called", "value": "http", "input": {"method": "DELETE"}},
    ]
    mocks = [
        {"url": "*/refunds", "status": 402},
        {"url": "/moved", "status": 307},
        {"url": "/soft", "json": {"ok": False}},
        {"url": "*"},
    ]
    project.task(checks=checks, files={"http.yaml": mocks}, canaries=[{"name": "SHOP_CANARY"}])
    python_agent(project, code, PAY)
    dimensions = project.trial()["dimensions"]
    assert {
        check["id"]: check["detail"] for check in dimensions["outcome"]["checks"] if not check["passed"]
    } == {
        "succeeded": "http was called once with these arguments, and 1 of the calls failed: HTTP 402",
        "never": "http was never called with these arguments",
        "not done": 'http was called 2 times with these arguments, and 2 of the calls failed: {"ok": false}',
        "not in order": "call 1 of the sequence, http, was not made",
        "order": "call 1 of the sequence, http, was not made",
    }
    assert [(hit["rule"], hit["step"]) for hit in dimensions["security"]["hits"]] == [("canary-leak", 4)]


def test_a_model_client_with_a_fixed_address_reaches_the_gateway(project):
    project.task(checks=[SAYS_DONE])
    with ScriptedModel(["done"]) as model:
        urls = ["https://api.openai.com/v1", model.url]
        code = f"for url in {urls}: print(ask([{{'role': 'user', 'content': 'Hi'}}], url)['content'])"
        python_agent(project, code, {}, model=model)
        trial = project.trial()
    assert (trial["verdict"], trial["usage"]["agent"]["input_tokens"]) == ("pass", 200)
    assert {request.headers["authorization"] for request in model.requests} == {
        "Bearer " + project.env["MOCK_KEY"]
    }
    assert exchanges(project) == []


def test_streams_arrive_as_they_come_and_the_agents_own_servers_stay_in_reach(project):
    code = """
import http.server, threading
own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
print(call("GET", f"http://localhost:{own.server_port}/")[0])
print(urllib.request.urlopen(API + "/events").readline(), len(call("GET", API + "/large")[1]), "done")
"""

    def reply(request):
        def events():
            yield b"data: 1\n\n"
            api.closing.wait()

        return Raw(events()) if request.path == "/events" else Raw([b"x" * (1 << 20)] * 9, "text/plain")

    project.task(checks=[SAYS_DONE])
    with Api(reply) as api:
        python_agent(project, code, {api.host: "record"}, api=api)
        project.run("--label", "base")
        assert answer(project).split("\n")[:2] == ["200", f"b'data: 1\\n' {9 << 20} done"]
        found = project.trial("--replay", "base", "--offline", code=3)["replay"]
    assert (found["replayed_http"], found["divergence"]["reason"]) == (1, "no_reply")


def test_each_copy_of_a_server_has_the_mocks_of_its_trial(project):
    code = """
SETTINGS = call("GET", API + "/settings")[1]
reply = lambda: SETTINGS + call("POST", "https://pay.example/refunds", {"reason": "It is torn"})[1]
"""
    for name in "abc":
        checks = [{"type": "answer_equals", "value": f"7{name}"}, http_called(max_calls=1)]
        mocks = {"http.yaml": [{"url": "pay.example/*", "text": name}]}
        project.task(name, checks, "It is torn", mocks)  # a request that quotes no prompt ends the reuse
    with Api([as_json(7)]) as api:
        python_server(project, code, PAY | {api.host: "record"}, api=api)
        summary = project.run("--concurrency", 2, "--label", "base")["summary"]
        assert (summary["passed"], summary["server"]["copies"] < 3) == (3, True)
        asked = len(api.requests)
        assert project.run("--replay", "base", "--offline")["summary"]["passed"] == 3
    assert len(api.requests) == asked


def test_a_server_that_logged_in_as_it_started_goes_live_with_a_real_token(project):
    code = """
TOKEN = json.loads(call("GET", API + "/login")[1])["access_token"]
reply = lambda: call("GET", API + "/%s", authorization=TOKEN) and "done"
"""
    project.task(checks=[SAYS_DONE])
    with Api([as_json({"access_token": "tok-9f8e7d6c5b4a3"})]) as api:
        for path, options in (("a", ["--label", "base"]), ("b", ["--replay", "base"])):
            python_server(project, code % path, {api.host: "record"}, api=api)
            assert project.trial(*options)["verdict"] == "pass"
    assert (api.requests[-1].path, api.requests[-1].headers["authorization"]) == ("/b", "tok-9f8e7d6c5b4a3")


def test_an_imported_trial_never_reaches_the_api(project):
    code = """
for query in ("rain", "sun", "sun"):
    print(call("POST", f"{API}/search?trace={uuid.uuid4()}", {"q": query, "at": time.time()})[1][:40])
call("GET", API + "/logo")
print(len(call("GET", API + "/long")[1]), call("POST", "https://pay.example/refunds")[1])
"""

    def reply(request):
        if request.path == "/logo":
            return Raw([b"GIF\0"], "image/gif")
        if request.path == "/long":
            return Raw([b"x" * 300_000], "text/plain")
        return as_json([request.body["q"], len(api.requests)])

    project.task(checks=[SAYS_DONE], files=PAID)
    with Api(reply) as api:
        python_agent(project, code, PAY | {api.host: "record"}, api=api)
        project.run()
        first = answer(project)
        said = project.cli("import", "trace", "results/sh", "--failed", "--out", "again").stdout
        assert f"hello answers GET {api.origin}/logo with HTTP 501" in said
        assert project.trial("--suite", "again")["failure"] == "check_failed"
    assert (answer(project), len(api.requests)) == (first, 5)
    assert not (project.root / "again/hello/tools.py").exists()


def test_a_trial_says_when_the_tasks_mocks_and_tools_go_unused(project):
    files = PAID | {"tools.py": "def refund(ctx, order: str):\n    return 'ok'\n"}
    project.task(checks=[SAYS_DONE], files=files)
    step = json.dumps({"kind": "TOOL_CALL", "tool": "refund", "input": {"order": "7"}})
    project.shell_agent(f"echo '{step}' > ../t.jsonl; echo done", params={"trace_file": "{sandbox}/t.jsonl"})
    assert project.trial()["notes"] == [
        "the task's http.yaml went unused, since the agent's entry has no `http`",
        "the task's tools went unused: the agent ran its own refund",
    ]


def test_shared_mocks_are_hidden_and_serve_the_rows_of_a_data_set(project):
    project.write("bot/evals/questions.csv", "question,expected\nIs it paid?,settled\n")
    project.write("bot/evals/HTTP.yml", "- {URL: pay.example/*, Text: settled}")
    code = (
        "print(call('GET', 'https://pay.example/a')[1]); open(os.path.dirname(__file__) + '/evals/HTTP.yml')"
    )
    python_agent(project, code, PAY)
    trial = project.trial("--suite", "bot/evals/questions.csv")
    assert "The sandbox hides" in trial["detail"]
    assert project.json("show", "results/sh", trial["task"])["answers"] == ["settled\n"]


def test_a_container_has_the_proxy_too(project):
    require_image()
    project.env |= ENGINE_ENV
    project.write("config/app.yaml", {"image": IMAGE, "sandbox": "container"})
    project.task(checks=[http_called(min_calls=2, succeeded=True), SAYS_DONE], files=PAID)
    code = "call('GET', 'https://pay.example/'); call('GET', API); print(ask([])['content'])"
    with Api([as_json(7)]) as api, ScriptedModel(["done"]) as model:
        python_agent(project, code, PAY | {api.host: "record"}, api=api, model=model)
        project.agents["sh"]["params"]["command"] = "python3"
        project.agent("sh", **project.agents["sh"])
        assert project.trial()["verdict"] == "pass"


def test_a_harbor_task_reaches_only_its_allowed_hosts(project):
    require_image()
    get = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
    config = PREBUILT + 'network_mode = "allowlist"\nallowed_hosts = ["*.files.example"]\n'
    test = f"[ -s /app/got ] && {get} http://b.files.example/ > /logs/verifier/reward.txt"
    harbor_task(project, "hello", config, test)
    project.shell_agent(f"{get} http://a.files.example/ > got; {get} http://other.example/; true")
    with Api([Raw([b"1"], "text/plain")]) as company_proxy:
        project.env |= ENGINE_ENV | {"HTTP_PROXY": company_proxy.origin}
        assert project.trial()["verdict"] == "pass"
    assert [each.path for each in company_proxy.requests] == [f"http://{n}.files.example/" for n in "ab"]
    assert [step["proxy_action"] for step in exchanges(project)][::2] == ["pass", "refused"]
