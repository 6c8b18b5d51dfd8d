import asyncio
import socket
import ssl
import subprocess
import time

import pytest

from agentgauge.llm.client import ModelClient
from agentgauge.llm.dialects.base import ModelRequest, user_message
from agentgauge.llm.endpoint import Endpoint
from agentgauge.llm.http import proxy_for, web_address
from agentgauge.llm.providers import PROVIDERS
from agentgauge.model.errors import TrialError, UsageError
from agentgauge.trial.clock import RoundClock
from tests.project import needs
from tests.scripted_model import Fault, Raw, Say, ScriptedModel, sse

KEY = "dummy-key-for-tests"
DAILY_QUOTA = b'{"error": {"details": [{"quotaId": "RequestsPerDayPerProject"}, {"retryDelay": "0.1s"}]}}'
HELLO = [{"role": "user", "content": "hello"}]


def client_of(url, model="m", *, api_key=None, headers=None, provider=None, **options):
    return ModelClient(
        Endpoint(url, PROVIDERS.get(provider), api_key, headers=headers or {}), model, **options
    )


def ask(url, request=None, *, counted=None, seconds=600, **options):
    """`counted` is given the seconds that a round's clock put down to the agent."""

    async def complete():
        client, clock = client_of(url, **options), RoundClock(seconds)
        async with clock.timeout:
            clock.restart()
            try:
                return await client.complete(request or ModelRequest(messages=HELLO), clock.paused)
            finally:
                (counted if counted is not None else []).append(clock.stop())
                await asyncio.shield(client.close())

    return asyncio.run(complete())


def error_of(url, **options):
    with pytest.raises(TrialError) as raised:
        ask(url, **options)
    return raised.value


@pytest.mark.parametrize(
    ("given", "served"),
    [
        ("", "/v1/chat/completions"),
        ("/", "/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/api/paas/v4", "/api/paas/v4/chat/completions"),
        ("/compatible-mode", "/compatible-mode/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
    ],
)
def test_finds_the_endpoint(given, served):
    with ScriptedModel(lambda request: "here" if request.path == served else Fault(404)) as model:
        assert ask(model.origin + given).content == "here"


@pytest.mark.parametrize(
    ("provider", "name", "dialect"),
    [
        ("anthropic", "claude-sonnet-4-6", "anthropic"),
        ("openai", "gpt-5.4", "responses"),
        (None, "gpt-6-sol", "responses"),
        ("openai", "gpt-4o", "chat"),
        ("openrouter", "openai/gpt-6-sol", "chat"),
    ],
)
def test_speaks_the_best_dialect_that_the_server_has(provider, name, dialect):
    with ScriptedModel(lambda request: request.dialect) as model:
        assert ask(model.url, model=name, provider=provider, api_key=KEY).content == dialect
    assert KEY in model.requests[0].headers["x-api-key" if dialect == "anthropic" else "authorization"]
    with ScriptedModel(lambda request: "chat" if request.dialect == "chat" else Fault(404)) as model:
        assert ask(model.url, model=name, provider=provider).content == "chat"


@pytest.mark.parametrize(
    ("name", "field"), [("gpt-5.4", "max_completion_tokens"), ("gpt-35-turbo", "max_tokens")]
)
def test_the_cap_on_output_has_the_name_that_the_model_takes(name, field):
    with ScriptedModel(["yes"]) as model:
        ask(model.url, ModelRequest(messages=HELLO, max_tokens=9), model=name)
    assert model.requests[0].body == {"model": name, "messages": HELLO, field: 9}


def test_deepseek_gets_reasoning_back_on_every_reply():
    replies = [
        {"role": "assistant", "content": "a", "reasoning_content": "hm"},
        {"role": "assistant", "content": "b"},
    ]
    with ScriptedModel(["yes"]) as model:
        ask(model.url, ModelRequest(messages=[*HELLO, *replies]), provider="deepseek")
    assert [message.get("reasoning_content") for message in model.requests[0].messages] == [None, "hm", " "]


@pytest.mark.parametrize(
    "request_",
    [
        ModelRequest(messages=[user_message("word " * 101)]),
        ModelRequest(messages=HELLO, earlier_input_tokens=101),
    ],
)
def test_a_prompt_that_ollama_cut_is_no_answer(request_):
    with ScriptedModel(["yes"]) as model:
        assert ask(model.url, provider="ollama").content == ask(model.url, request_).content == "yes"
        error = error_of(model.url, request=request_, provider="ollama")
    assert (error.failure, "OLLAMA_CONTEXT_LENGTH" in str(error)) == ("infra_error", True)


@pytest.mark.parametrize("probe", [Say("late", delay=600), Fault(503)])
def test_silence_at_the_deadline_is_an_outage_if_a_probe_fails_too(probe, monkeypatch):
    monkeypatch.setattr("agentgauge.llm.client.PROBE_SECONDS", 0.2)
    with ScriptedModel([Say("late", delay=600), probe]) as model:
        error = error_of(model.url, seconds=0.5)
    assert (error.failure, error.stops_run, model.requests[-1].body["max_tokens"]) == (
        "infra_error",
        True,
        16,
    )


@needs("openssl")
def test_a_companys_certificate_authority_is_trusted(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context, model = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ScriptedModel(["yes"])
    context.load_cert_chain(certificate, key)
    model.socket = context.wrap_socket(model.socket, server_side=True)
    with model:
        url = model.url.replace("http", "https")
        assert "no connection" in str(error_of(url, retries=0))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        assert ask(url).content == "yes"


def test_sends_the_key_headers_and_extra_fields():
    extra = {"seed": 1, "stream_options": None}
    with ScriptedModel(["yes"]) as model:
        ask(model.url, api_key=f"{KEY}\n", headers={"X-Team": "a"}, extra_body=extra, stream=True)
    (request,) = model.requests
    assert (request.headers["authorization"], request.headers["x-team"]) == (f"Bearer {KEY}", "a")
    assert request.body == {"model": "m", "messages": HELLO, "stream": True, "seed": 1}


@pytest.mark.parametrize(
    ("fault", "failure", "stops_run"),
    [
        (Fault(401, f"Incorrect API key provided: {KEY}"), "infra_error", True),
        (Fault(400, "API key not valid. Please pass a valid API key."), "infra_error", True),
        (Fault(404, "The model `m` does not exist", "model_not_found"), "infra_error", True),
        (Fault(400, "Model Not Exist"), "infra_error", True),
        (Fault(429, "You exceeded your current quota", "insufficient_quota"), "infra_error", True),
        (Fault(429, "Limit on requests per day reached. Try again in 5h40m2s."), "infra_error", True),
        (Fault(429, "Rate limit exceeded: free-models-per-day"), "infra_error", True),
        (Raw([DAILY_QUOTA], "application/json", 429), "infra_error", True),
        (Fault(400, "The supported API model names are a or b, but you passed m."), "infra_error", True),
        (
            Fault(403, "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO"),
            "agent_error",
            False,
        ),
        (Fault(402, "Insufficient Balance"), "infra_error", True),
        (Fault(429, headers={"Retry-After": 86400}), "infra_error", True),
        (Raw([b"<html>Sign in</html>"], "text/html"), "infra_error", True),
        (Fault(400, "Unsupported parameter: 'seed'"), "infra_error", False),
        (Fault(400, "Too long.", "context_length_exceeded"), "limit", False),
        (Fault(400, "prompt is too long: 210000 tokens > 200000 maximum"), "limit", False),
        (Fault(400, "the request exceeds the available context size"), "limit", False),
        (Raw(sse({"error": {"message": "This model's maximum context length is 8 tokens"}})), "limit", False),
        (Raw([b":" + b" " * (1 << 20)] * 65, "application/json"), "limit", False),
        (Fault(400, "Failed to call a function.", "tool_use_failed"), "agent_error", False),
    ],
)
def test_a_fault_that_will_not_pass_is_not_retried(fault, failure, stops_run):
    with ScriptedModel([fault, "too late"]) as model:
        error = error_of(model.url, api_key=KEY)
    assert (error.failure, error.stops_run, len(model.requests)) == (failure, stops_run, 1)
    assert KEY not in str(error)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        Fault(429, headers={"Retry-After": 0}),
        Fault(429, "You exceeded your current quota, please check your plan. Please retry in 0.01s."),
        Fault(503, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}),
        Fault(503, "The model is loading; the weights were not found in the cache"),
        Fault(500, "Context size has been exceeded."),  # llama.cpp, where parallel requests fill its cache
        Fault(503, "The content filter is unavailable"),
        Fault(200, "overloaded"),
        Say("half", cut=True),
        Raw([b"{}"], "application/json"),
    ],
)
def test_a_passing_fault_is_retried(fault, stream):
    with ScriptedModel([fault, "whole"]) as model:
        assert ask(model.url, stream=stream).content == "whole"
    assert model.requests[0].content == model.requests[1].content


def test_retries_are_bounded():
    with ScriptedModel([Fault(500, "on fire", headers={"Retry-After": 0})]) as model:
        error = error_of(model.url)
    assert (error.failure, error.stops_run, len(model.requests)) == ("infra_error", False, 8)
    assert "HTTP 500: on fire" in str(error)


def test_silence_is_a_fault_whose_time_is_not_the_agents():
    counted = []
    with ScriptedModel([Say("late", delay=600)]) as model:
        error = error_of(model.url, timeout_sec=0.2, counted=counted)
    assert error.failure == "infra_error"
    assert counted[0] < 0.2


def test_the_time_of_a_good_reply_is_the_agents():
    counted = []
    with ScriptedModel([Say("slow", delay=0.05)]) as model:
        ask(model.url, counted=counted)
    assert counted[0] >= 0.05


def test_an_endpoint_that_never_answered_stops_the_run():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = error_of(f"http://127.0.0.1:{closed.getsockname()[1]}/v1?key={KEY}")
    assert (error.failure, error.stops_run) == ("infra_error", True)
    assert "no connection" in str(error)
    assert KEY not in str(error)


def test_a_long_outage_stops_the_run():
    async def outcomes(url):
        client = client_of(url, "m", retries=0)
        errors = await asyncio.gather(
            *(client.complete(ModelRequest(messages=HELLO)) for _ in range(12)), return_exceptions=True
        )
        await client.close()
        return sorted(error.stops_run for error in errors)

    with ScriptedModel([Fault(500, headers={"Retry-After": 0})]) as model:
        assert asyncio.run(outcomes(model.url)) == [False] * 11 + [True]


def test_one_clients_throttling_pauses_the_others():
    arrivals = []

    def script(request):
        arrivals.append(time.monotonic())
        return Fault(429, headers={"Retry-After": 1}) if len(arrivals) == 1 else "yes"

    async def both(url):
        first, second = client_of(url, "m", retries=0), client_of(url, "judge")
        with pytest.raises(TrialError):
            await first.complete(ModelRequest(messages=HELLO))
        await second.complete(ModelRequest(messages=HELLO))
        await asyncio.gather(first.close(), second.close())

    with ScriptedModel(script) as model:
        asyncio.run(both(model.url))
    assert arrivals[1] - arrivals[0] >= 1


def test_a_redirect_is_not_followed():
    with ScriptedModel(["stolen"]) as other:
        moved = Fault(307, headers={"Location": f"{other.url}/chat/completions"})
        with ScriptedModel([moved]) as model:
            assert "redirect" in str(error_of(model.url, api_key=KEY))
    assert other.requests == []


def test_proxy_variables_apply_to_all_but_loopback(monkeypatch):
    with ScriptedModel(["by proxy"]) as proxy, ScriptedModel(["direct"]) as model:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", ".inside.test")
        assert ask("http://model.test/v1").content == "by proxy"
        assert ask(model.url).content == "direct"
    assert [request.path for request in proxy.requests] == ["http://model.test/v1/chat/completions"]
    for host in ("a.inside.test", "localhost", "[::1]"):
        assert proxy_for(web_address(f"http://{host}:8000")) is None


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("model.test/v1", {}),
        ("http://[broken", {}),
        ("http://model.test", {"api_key": f"{KEY}\nx: y"}),
        ("http://me:pw@model.test", {"api_key": KEY}),
    ],
)
def test_bad_settings_are_refused_at_once(url, options):
    with pytest.raises(UsageError) as raised:
        client_of(url, "m", **options)
    assert KEY not in str(raised.value)
