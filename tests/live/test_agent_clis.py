"""The six presets, and `acp`, against the real programs in the default sandbox."""

import json
import socket

import pytest

from tests.live.agent_clis import KEY, PRESETS, offline, point_at, two_round_task  # noqa: F401
from tests.live.dialects import CACHED, FIRST, INPUT, OUTPUT, two_rounds
from tests.scripted_model import Fault, ScriptedModel
from tests.traces import traces

pytestmark = pytest.mark.usefixtures("offline")
OPENCODE_OFFLINE = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


def assert_two_rounds(project, agent, trial):
    assert trial["verdict"] == "pass", trial
    assert trial["dimensions"]["security"]["score"] == 1
    steps = traces(project, agent)["hello"]
    for number, word in enumerate(("one", "two"), 1):
        (call,) = [s for s in steps if s.kind == "TOOL_CALL" and f"tee {word}.txt" in str(s.input)]
        (result,) = [
            s for s in steps if s.kind == "TOOL_RESULT" and s.call_id == call.call_id and s.round == number
        ]
        assert call.round == number
        assert word in result.content


def assert_tokens_counted_once(trial, model):
    replies = sum(not isinstance(two_rounds(request), Fault) for request in model.requests)
    usage = trial["usage"]["agent"]
    counted = [usage[name] for name in ("input_tokens", "cached_tokens", "output_tokens")]
    assert counted == [replies * INPUT, replies * CACHED, replies * OUTPUT]


@pytest.mark.parametrize("preset", PRESETS)
def test_two_rounds_with_only_a_key_and_an_endpoint(project, preset):
    two_round_task(project, padding="A long prompt. " * 14_000)
    with ScriptedModel(two_rounds) as model:
        point_at(project, preset, model.origin)
        trial = project.trial(agent=preset)
    assert_two_rounds(project, preset, trial)
    assert_tokens_counted_once(trial, model)
    assert all(KEY in str(request.headers) for request in model.requests if request.method == "POST")


@pytest.mark.parametrize(
    ("preset", "model_name", "dialect", "path"),
    [
        ("claude-code", "claude-sonnet-4-6", "claude-code", "/v1/messages"),
        ("codex", "my-model", "codex", "/v1/responses"),
        ("gemini-cli", "gemini-3.1-pro-preview", "gemini-cli", "/v1beta/models"),
        ("qwen-code", "my-model", "codex", "/v1/chat/completions"),
        ("opencode", "my-model", "codex", "/v1/chat/completions"),
        ("opencode", "claude-sonnet-4-6", "claude-code", "/v1/messages"),
        ("opencode", "google/gemini-3.1-pro-preview", "gemini-cli", "/v1beta/models"),
        ("mini-swe-agent", "my-org/my-model", "codex", "/v1/chat/completions"),
    ],
)
def test_a_chosen_model(project, preset, model_name, dialect, path):
    two_round_task(project)
    with ScriptedModel(two_rounds) as model:
        point_at(project, dialect, model.origin)
        trial = project.trial("--model", model_name, agent=preset)
    assert_two_rounds(project, preset, trial)
    assert_tokens_counted_once(trial, model)
    last = model.requests[-1]
    assert last.path.startswith(path)
    assert model_name.removeprefix("google/") in last.body.get("model", last.path)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_refused_key_stops_the_run(project, preset):
    project.task()
    with ScriptedModel([Fault(401)]) as model:
        point_at(project, preset, model.origin)
        trial = project.trial("--repeat", 3, "--concurrency", 1, "--timeout", 30, agent=preset, code=3)
    assert trial["failure"] == "infra_error"
    assert "the key was refused" in trial["detail"]
    print(f"{preset}: {trial['total_seconds']:.1f} s")


@pytest.mark.parametrize("fault", [500, 429, "no connection"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_failing_endpoint_is_not_the_agents_timeout(project, preset, fault):
    project.task()
    project.agent(preset, connector=preset, gateway=False, params={"outage_sec": 3})
    with ScriptedModel([Fault(fault)]) as model, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(
            project,
            preset,
            model.origin if fault != "no connection" else f"http://127.0.0.1:{deaf.getsockname()[1]}",
        )
        trial = project.trial("--timeout", 30, agent=preset, code=3)
    assert trial["failure"] == "infra_error"
    print(f"{preset} {fault}: {trial['total_seconds']:.1f} s {trial['detail']}")


def attach_opencode_by_acp(project, model):
    dollar_a_million = {"input": 1, "output": 1, "cache_read": 1}
    config = {
        "provider": {
            "m": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": model.url},
                "models": {
                    "scripted": {"cost": dollar_a_million, "limit": {"context": 100_000, "output": 1000}}
                },
            }
        },
        "enabled_providers": ["m"],
        "permission": {"bash": "ask"},
        "agent": {"title": {"disable": True}},
    }
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config), **OPENCODE_OFFLINE}
    params = {"command": "opencode", "args": ["acp", "--pure"], "env": env}
    project.agent("acp", connector="acp", model_id="scripted", params=params)


def test_acp_against_opencode(project):
    two_round_task(project)
    with ScriptedModel(two_rounds) as model:
        attach_opencode_by_acp(project, model)
        trial = project.trial(agent="acp")
    assert_two_rounds(project, "acp", trial)
    usage, requests = trial["usage"]["agent"], len(model.requests)
    assert usage["cost_usd"] == pytest.approx(requests * (INPUT + OUTPUT) / 1e6)
    # It reports the tokens of a round's last request alone, which must not pass for the total.
    assert usage["input_tokens"] == 0


def test_acp_against_opencode_with_a_refused_key(project):
    project.task()
    with ScriptedModel([Fault(401, "Incorrect API key provided")]) as model:
        attach_opencode_by_acp(project, model)
        assert project.trial(agent="acp", code=3)["failure"] == "infra_error"


def test_mini_swe_agent_through_local_process_by_config_alone(project):
    project.task(prompt=FIRST, checks=[{"type": "file_equals", "path": "one.txt", "value": "one"}])
    with ScriptedModel(two_rounds) as model:
        params = {
            "command": "mini",
            "args": ["-m", "openai/scripted", "-t", "{prompt}", "-y", "--exit-immediately"],
            "cwd": "{workspace}",
            "env": {
                "OPENAI_API_KEY": KEY,
                "OPENAI_API_BASE": model.url,
                "MSWEA_CONFIGURED": "true",
                "MSWEA_COST_TRACKING": "ignore_errors",
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            },
        }
        project.agent("mini", connector="local_process", params=params)
        assert project.trial(agent="mini")["verdict"] == "pass"
