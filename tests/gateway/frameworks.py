"""Ordinary agents on real libraries, none of which knows of agentgauge."""

import re
import shutil
import threading

import pytest

from tests.gateway.lab import PROGRAMS, outline, traces, use
from tests.scripted_model import Say, ScriptedModel

# Each agent's provider, and the list price of its model for a million tokens in and out.
AGENTS = {
    "on_openai.py": ("openai", 2.5, 10),
    "on_anthropic.py": ("anthropic", 3, 15),
    "on_google.py": ("gemini", 0.3, 2.5),
    "on_openai_agents.py": ("openai", 2.5, 10),
    "on_langgraph.py": ("openai", 2.5, 10),
    "on_pydantic_ai.py": ("anthropic", 3, 15),
    "on_ai_sdk.cjs": ("openai", 2.5, 10),
}
_START = """
program=${1#*-}
case $program in *.py) runtime=$PYTHON;; *) runtime=node;; esac
exec "$runtime" "$(dirname "$0")/$program" "$2"
"""


def play(project, installs, programs):
    """One trial for each of the programs, all at once, and each with words of its own."""
    shutil.copytree(PROGRAMS, project.root / "bot")
    for number, program in enumerate(programs):
        project.task(
            f"{number}-{program}", prompt=f"word-{number}", checks=[{"type": "file_exists", "path": "b"}]
        )
    env = {"PYTHON": f"{installs}/bin/python", "NODE_PATH": f"{installs}/node/node_modules"}
    project.write("bot/start.sh", _START)
    params = {
        "command": "sh",
        "args": ["{project_root}/bot/start.sh", "{task_id}", "{prompt}"],
        "cwd": "{workspace}",
        "env": env,
    }
    gateway = sorted({AGENTS[program][0] for program in programs})
    confinement = {"read": [str(installs)], "network": False}
    project.agent("sh", connector="local_process", params=params, gateway=gateway, confinement=confinement)
    all_started = threading.Barrier(len(programs), timeout=1200)

    def answer(request):
        word = re.search(r"word-\d+", request.content.decode())[0]
        if "wrote word" in request.content.decode():
            return f"Done with {word}."
        all_started.wait()
        return Say(calls=[("write", {"path": path, "text": word + path}) for path in "ab"])

    with ScriptedModel(answer) as model:
        use(project, model)
        project.run("--concurrency", len(programs), "--timeout", 1200)
    found = traces(project)
    assert len(found) == len(programs)
    for trial, steps in found:
        number, _, program = trial.task.partition("-")
        word, (_, fresh, output) = f"word-{number}", AGENTS[program]
        assert trial.verdict == "pass", trial.detail
        assert outline(steps) == [
            *(("TOOL_CALL", {"path": path, "text": word + path}) for path in "ab"),
            *(("TOOL_RESULT", f"wrote {word}{path}") for path in "ab"),
            ("OUTPUT", f"Done with {word}."),
        ], program
        usage = trial.usage.agent
        assert (usage.input_tokens, usage.output_tokens) == (200, 20), program
        assert usage.cost_usd == pytest.approx((200 * fresh + 20 * output) / 1e6), program
