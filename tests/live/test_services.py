"""Unchanged real servers, started by `server:`, against the scripted model's ledger. None has the network."""

import shutil
import threading
from pathlib import Path

import pytest

from tests.project import REPOSITORY, wait_until
from tests.scripted_model import ScriptedModel
from tests.servers.lab import INDEX_USD, PARAMS, ask, cost, orders, running, shop_model, stored

INSTALLS = (REPOSITORY / ".cache/services").resolve()
PYTHON = INSTALLS / "python/bin"
ENTRIES = {
    "fastapi": {
        "server": {
            "command": str(PYTHON / "uvicorn"),
            "args": ["app:app", "--port", "{port}"],
            "cwd": "{project_root}",
            "ready": "/health",
        },
        "params": PARAMS,
    },
    "express": {
        "server": {
            "command": str(INSTALLS / "node/bin/node"),
            "args": ["server.mjs"],
            "cwd": "{project_root}",
        },
        "params": {
            "base_url": "http://127.0.0.1:{port}/api/chat",
            "request": {"id": "{session_id}", "messages": "{ui_messages}"},
        },
    },
    "langgraph": {
        "server": {
            "command": str(PYTHON / "langgraph"),
            "args": [
                "dev",
                "--no-browser",
                "--no-reload",
                "--port",
                "{port}",
                "--config",
                "{project_root}/langgraph.json",
            ],
            "env": {"PYTHONPATH": "{project_root}"},
            "ready": "/ok",
        },
        "params": {
            "base_url": "http://127.0.0.1:{port}/threads/{session_id}/runs/stream",
            "request": {
                "assistant_id": "agent",
                "if_not_exists": "create",
                "input": {"messages": [{"role": "user", "content": "{prompt}"}]},
            },
        },
    },
}

pytestmark = pytest.mark.skipif(not INSTALLS.exists(), reason="run tests/live/install-services.sh")


def install(project, name, model):
    shutil.copytree(Path(__file__).with_name("services") / name, project.root, dirs_exist_ok=True)
    if name == "express":
        shutil.copytree(INSTALLS / "npm/node_modules", project.root / "node_modules", symlinks=True)
    project.env |= {"OPENAI_API_KEY": "sk-dummy-0123456789abcdef", "OPENAI_BASE_URL": model.url}
    entry = ENTRIES[name] | {"server": ENTRIES[name]["server"] | {"start_timeout_sec": 300}}
    project.agent(
        "sh",
        connector="generic_http",
        gateway="openai",
        confinement={"network": False},
        timeout_sec=900,
        **entry,
    )


@pytest.mark.parametrize("name", ENTRIES)
def test_exact_at_eight_at_once_then_replayed_then_regressed(project, name):
    together, is_first_run = threading.Barrier(8, timeout=800), True

    def script(request):
        if is_first_run and not request.path.endswith("/embeddings") and request.turn == 0:
            together.wait()
        return shop_model(request)

    ask(project, *orders(8))
    with ScriptedModel(script) as model:
        install(project, name, model)
        summary = project.run("--concurrency", 8, "--repeat", 3, "--label", "before")["summary"]
        for trial, steps, _ in stored(project):
            number, usage = int(trial.task[1:]), trial.usage.agent
            assert [(step.kind, step.input or step.content) for step in steps if step.tool] == [
                ("TOOL_CALL", {"order": str(number)}),
                ("TOOL_RESULT", f"{number} has shipped"),
            ]
            assert (trial.verdict, usage.input_tokens, usage.output_tokens) == ("pass", 200 + 2 * number, 20)
            assert usage.cost_usd == pytest.approx(cost(200 + 2 * number, 20))
        indexes = sum(request.path.endswith("/embeddings") for request in model.requests)
        assert (len(model.requests) - indexes, indexes) == (48, 8 if name == "fastapi" else 0)
        assert summary["usage"]["agent"]["cost_usd"] == pytest.approx(
            cost(3 * 1656, 480) + indexes * INDEX_USD
        )
        assert (summary["server"]["copies"], summary.get("notes", []), running(project)) == (8, [], [])

        is_first_run = False
        model.requests.clear()
        gate = ["gate", "--agent", "sh", "--baseline", "before", "--replay", "--concurrency", 2]
        assert "PASS" in project.cli(*gate, "--offline").stdout
        assert model.requests == []
        (source,) = (file for file in project.root.glob("*.*") if "has shipped" in file.read_text())
        source.write_text(source.read_text().replace("has shipped", "is lost"))
        assert "REGRESSED" in project.cli(*gate, code=1).stdout


@pytest.mark.parametrize("name", ENTRIES)
def test_a_second_round_and_kill_9(project, name):
    def script(request):
        reply = shop_model(request)
        reply.delay = 600 * (b"order 2" in request.content)
        return reply

    files = {"second.txt": "And my order 2"}
    project.task("t", prompt="Where is my order 1", files=files, prompt_files=["prompt.txt", "second.txt"])
    with ScriptedModel(script) as model:
        install(project, name, model)
        with project.start("run", "--agent", "sh") as command:
            wait_until(lambda: any(b"order 2" in request.content for request in model.requests), 300)
            assert len(running(project)) > 1
            command.kill()
        wait_until(lambda: not running(project), 30)
    assert (b"1 has shipped" in model.requests[-1].content) == (name != "fastapi")
