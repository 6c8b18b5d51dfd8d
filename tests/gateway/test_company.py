"""Set-ups that companies have: Azure, other SDKs' paths, proxies, authorities and rate limits."""

import shutil
import ssl
import subprocess
import time

import pytest
from yarl import URL

from agentgauge.gateway.endpoints import Traffic, traffic_at
from agentgauge.llm.http import proxy_for
from tests.gateway.lab import KEY, script_agent, use
from tests.scripted_model import ScriptedModel

AT = """
def at(variable, path, key):
    base = urllib.parse.urlsplit(os.environ[variable]).path
    reply = send({"model": "m"}, "/chat/completions", "", "POST", base + path, **{"api-key": os.environ[key]})
    assert reply.status == 200, reply.read()
"""


def test_sdks_that_add_the_whole_path_reach_their_provider(project):
    project.task()
    code = """
at("AZURE_OPENAI_ENDPOINT", "/openai/deployments/prod", "AZURE_OPENAI_API_KEY")
at("OPENAI_BASE_URL", "", "OPENAI_API_KEY")
at("GROQ_BASE_URL", "/openai/v1", "GROQ_API_KEY")
at("GROQ_API_BASE", "", "GROQ_API_KEY")
solve()
"""
    script_agent(project, AT + code, gateway=["azure", "groq"])
    with ScriptedModel(["Hi."]) as model:
        project.env |= {
            "AZURE_OPENAI_API_KEY": KEY,
            "GROQ_API_KEY": KEY,
            "GROQ_BASE_URL": f"{model.origin}/openai/v1",
        }
        assert "set AZURE_OPENAI_ENDPOINT" in project.cli("run", "--agent", "sh", code=2).stderr
        project.env["AZURE_OPENAI_ENDPOINT"] = f"{model.origin}/"
        assert project.trial("--model", "m=x,prod=cheap")["verdict"] == "pass"
        project.run("--provider", "azure", "--model", "prod", agent="api")
    paths = [request.path.removesuffix("/chat/completions") for request in model.requests]
    assert paths == ["/openai/deployments/cheap", *["/openai/v1"] * 4]
    assert {request.headers["api-key"] for request in model.requests} == {KEY}


@pytest.mark.parametrize("prefix", ["/deployments/x", "/openai/deployments/x", "/openai/v1", ""])
def test_an_endpoint_is_known_below_any_usual_prefix(prefix):
    assert traffic_at("POST", f"{prefix}/embeddings") == (Traffic.METERED, None)


@pytest.mark.parametrize(
    ("listed", "exempt", "others"),
    [
        ("10.20.0.0/16", ["10.20.0.5"], ["10.21.0.5", "a.example"]),
        ("fd00::/8, ::2", ["[fd00::1]", "[::2]"], ["[fe00::1]"]),
        ("*.corp.example", ["llm.corp.example"], ["corp.example.net", "xcorp.example"]),
        (".Corp.example", ["corp.example", "a.b.corp.example"], ["xcorp.example"]),
        ("10.*,llm:8000", ["10.1.2.3", "llm:8000"], ["110.1.2.3", "llm:9000"]),
        ("*", ["a.example"], []),
    ],
)
def test_no_proxy(monkeypatch, listed, exempt, others):
    monkeypatch.setenv("http_proxy", "http://proxy.example")
    monkeypatch.setenv("no_proxy", listed)
    assert [host for host in exempt + others if proxy_for(URL(f"http://{host}/v1")) is None] == exempt


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_nodes_authority_is_trusted_and_a_zstd_request_is_read(project, tmp_path):
    command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem -subj /CN=t"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *command.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    project.task()
    script_agent(
        project,
        r"""
        plain = b'{"model": "gpt-4o"}'
        raw_block = (len(plain) * 8 + 1).to_bytes(3, "little") + plain
        frame = b"\x28\xb5\x2f\xfd\x20" + bytes([len(plain)]) + raw_block
        assert send(frame, **{"content-encoding": "zstd"}).status == 200
        solve()
        """,
    )
    model = ScriptedModel(["Hi."])
    model.socket, model.url = context.wrap_socket(model.socket, True), model.url.replace("http", "https")
    with model:
        use(project, model)
        project.env["NODE_EXTRA_CA_CERTS"] = str(tmp_path / "ca.pem")
        assert project.trial()["verdict"] == "pass"
    assert model.requests[0].body == {"model": "gpt-4o"}


def test_requests_a_minute_are_capped_off_the_clock(project):
    project.task()
    project.write("config/app.yaml", {"requests_per_minute": {"openai": 240}})
    script_agent(project, "ask().read(), ask().read(), solve()")
    times = []
    with ScriptedModel(lambda request: times.append(time.monotonic()) or "Hi.") as model:
        use(project, model)
        report = project.run("--repeat", 4, "--concurrency", 4)
    assert report["summary"]["passed"] == 4 and len(times) == 8
    assert times[-1] - times[0] > 6 * 0.25  # one interval less, for a first request that arrived late
    project.write("config/app.yaml", {"requests_per_minute": {"opnai": 240}})
    assert "openai" in project.cli("run", "--agent", "sh", code=2).stderr
