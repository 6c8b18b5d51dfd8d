"""The presets on what the real CLIs printed. tests/live has the real ones, and records these."""

import json
from pathlib import Path

import pytest

from tests.live.agent_clis import KEY, PRESETS, point_at
from tests.live.dialects import CACHED, INPUT, OUTPUT
from tests.traces import traces

HERE = Path(__file__).parent
REQUESTS = dict.fromkeys(PRESETS, 4) | {"gemini-cli": 6}  # it asks which model to use, too
ENDPOINT = "http://127.0.0.1:9"  # never contacted


def attach(project, preset, recording=None, gateway=None, **params):
    program = project.write(
        "cli/replay", "#!/usr/bin/env python3\n" + (HERE / "programs/replay_cli.py").read_text()
    )
    program.chmod(0o755)
    played = project.write(f"cli/{preset}.json", recording or (HERE / f"data/{preset}.json").read_text())
    params |= {"command": str(program), "env": {"RECORDING": str(played)}}
    project.agent(preset, connector=preset, gateway=gateway, params=params)
    point_at(project, preset, ENDPOINT)


def started(project, trial, number=0):
    return json.loads((project.root / trial["kept_at"] / f"workspace/start-{number}.json").read_text())


def two_rounds(project):
    checks = [{"type": "answer_equals", "value": "Finished two."}]
    rounds = {"prompt_files": ["prompt.txt", "next.txt"], "files": {"next.txt": "/help two-rounds"}}
    project.task(prompt="- two-rounds {x}", checks=checks, **rounds)


@pytest.mark.parametrize("preset", PRESETS)
def test_two_rounds(project, preset):
    two_rounds(project)
    attach(project, preset, args=["--mine"])
    project.env["DEEPSEEK_API_KEY"] = "dummy-key-of-another"
    trial = project.trial("--keep", agent=preset)
    assert trial["verdict"] == "pass"

    usage = trial["usage"]["agent"]
    counted = [usage[name] for name in ("input_tokens", "cached_tokens", "output_tokens")]
    assert counted == [REQUESTS[preset] * tokens for tokens in (INPUT, CACHED, OUTPUT)]
    steps = [step for step in traces(project, preset)["hello"] if step.round == 2]
    assert [step.kind for step in steps[:5]] == ["PROMPT", "OUTPUT", "TOOL_CALL", "TOOL_RESULT", "OUTPUT"]
    assert "tee two.txt" in steps[2].input["command"]
    assert (steps[3].content.strip(), steps[3].call_id) == ("two", steps[2].call_id)

    first, second = started(project, trial), started(project, trial, 1)
    assert "- two-rounds {x}" in first["prompt"]
    assert "--mine" in first["args"]
    assert KEY not in str(first) and ENDPOINT not in str(first)
    assert any(value.startswith("agk-") for value in first["env"].values())
    assert "dummy-key-of-another" not in str(first)
    if preset == "mini-swe-agent":
        assert "Finished one." in second["prompt"]
    else:
        assert second["prompt"] == " /help two-rounds"
        (conversation,) = set(second["args"]) - set(first["args"]) - {"--resume", "resume", "--session"}
        assert conversation in (HERE / f"data/{preset}.json").read_text()


@pytest.mark.parametrize(("fault", "words"), [("401", "key was refused"), ("500", "endpoint failed")])
def test_a_fault_of_the_endpoint_is_not_the_agents(project, fault, words):
    project.task(prompt=fault)
    for preset in PRESETS:
        attach(project, preset, outage_sec=0.2)
    for report in project.json("run", *(f"--agent={preset}" for preset in PRESETS), code=3):
        (trial,) = report["trials"]
        assert (trial["failure"], trial["attempt"]) == ("infra_error", 1), report["run"]["agent"]
        assert words in trial["detail"]


def test_how_a_round_of_claude_code_can_end(project):
    def ending(*events, code=0):
        return [{"events": events, "stderr": ["a complaint"], "files": {}, "exit_code": code}]

    def error(text, kind):
        return {"type": "assistant", "error": kind, "message": {"content": [{"type": "text", "text": text}]}}

    def answer(text, **result):
        said = {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}
        return ending(said, failed | {"is_error": False, "result": text, **result})

    failed = {"type": "result", "subtype": "success", "is_error": True}
    refused = error("API Error: 400 Could not process image", "unknown"), failed
    cases = {
        "heading": (answer("## API Error Handling"), "check_failed"),
        "mimic": (answer("[API Error: 500 overloaded]"), "check_failed"),
        "excuse": (answer("API Error: 529", is_error=True), "agent_error"),
        "image": (ending(answer("Looking.")[0]["events"][0], *refused), "agent_error"),
        "turns": (ending(failed | {"subtype": "error_max_turns"}), "limit"),
        "context": (ending(error("Prompt is too long", "invalid_request"), failed), "limit"),
        "broke": (ending(failed | {"subtype": "error_during_execution"}, code=1), "agent_error"),
        "cut": (ending({"type": "system"}), "agent_error"),
        "flag": (ending(code=2), "infra_error"),
        "z-login": (ending(error("Not logged in", "authentication_failed"), failed), "infra_error"),
    }
    for task in cases:
        project.task(task, prompt=task)
    attach(project, "claude-code", {task: rounds for task, (rounds, _) in cases.items()})
    trials = project.run("--concurrency", 6, agent="claude-code", code=3)["trials"]
    assert {t["task"]: t["failure"] for t in trials} == {task: case[1] for task, case in cases.items()}


@pytest.mark.parametrize(
    ("provider", "key", "name", "address"),
    [
        ("zhipu", "ZHIPUAI_API_KEY", "zai", "https://open.bigmodel.cn/api/paas/v4"),
        ("moonshot", "MOONSHOT_API_KEY", "moonshot", "https://api.moonshot.cn/v1"),
    ],
)
def test_mini_swe_agent_sends_a_key_to_the_address_that_it_is_for(project, provider, key, name, address):
    two_rounds(project)
    attach(project, "mini-swe-agent", gateway=False)
    project.env[key] = "dummy-regional-key"
    start = started(project, project.trial("--keep", "--model", f"{provider}/m", agent="mini-swe-agent"))
    assert f"--model={name}/m" in start["args"]
    assert [start["env"][f"{name.upper()}_API_{end}"] for end in ("KEY", "BASE")] == [
        "dummy-regional-key",
        address,
    ]


@pytest.mark.parametrize(("sandbox", "mode"), [("native", "danger-full-access"), ("none", "workspace-write")])
def test_codex_keeps_its_own_sandbox_unless_ours_confines_it(project, sandbox, mode):
    two_rounds(project)
    attach(project, "codex")
    trial = project.trial("--keep", "--sandbox", sandbox, agent="codex")
    assert f"sandbox_mode={mode}" in started(project, trial)["args"]


def test_qwen_code_sends_a_key_to_its_own_provider_only(project):
    two_rounds(project)
    attach(project, "qwen-code", gateway=False)
    del project.env["OPENAI_BASE_URL"]
    env = started(project, project.trial("--keep", agent="qwen-code"))["env"]
    assert env["OPENAI_BASE_URL"] == "https://api.openai.com/v1"


@pytest.mark.parametrize("preset", PRESETS)
def test_a_missing_key_is_named(project, preset):
    project.task()
    attach(project, preset)
    del project.env[PRESETS[preset][0]]
    assert "_API_KEY" in project.cli("run", "--agent", preset, code=2).stderr
