"""One task with a simulated user and its own tools, played by the real CLIs and by a framework's agent."""

import json
import re

import pytest

from tests.conversations.shop import (
    BRIEF,
    CLOSING,
    NUMBER,
    POLICY,
    QUESTION,
    REFUND,
    customer,
    set_user,
    write_shop,
)
from tests.live.agent_clis import KEY, PRESETS, offline, point_at  # noqa: F401
from tests.live.dialects import SUBMIT, two_rounds
from tests.live.test_agent_clis import attach_opencode_by_acp
from tests.project import REPOSITORY
from tests.scripted_model import Say, ScriptedModel
from tests.scripted_replies import FreeText
from tests.traces import traces

pytestmark = pytest.mark.usefixtures("offline")


def clerk(request):
    """Calls `refund` by whichever name, and in whichever way, the agent offers it."""
    said = request.content.decode()
    if (
        request.method != "POST"
        or "ount" in request.path
        or (request.dialect == "gemini" and not request.streamed)
    ):
        return two_rounds(request)
    if NUMBER not in said or "REFUND-DONE" in said:
        answer = CLOSING if NUMBER in said else QUESTION
        return Say(answer, [("bash", {"command": f"echo {SUBMIT}"})] if SUBMIT in said else [])
    if SUBMIT in said:
        curl = f"curl -s \"$AGENTGAUGE_TOOLS_URL/refund\" -d '{json.dumps(REFUND)}'"
        return Say("One moment.", [("bash", {"command": curl})])
    if re.search(r'"name": ?"exec"', said):  # Codex's newer models call their tools from JavaScript
        return Say(calls=[("exec", FreeText(f"text(await tools.mcp__task__refund({json.dumps(REFUND)}))"))])
    named = re.search(r'"name": ?"(\w*refund)"', said)
    return Say(calls=[(named[1], REFUND)]) if named else "I have no such tool."


def assert_refunds(project, agent, model):
    write_shop(project)
    with ScriptedModel(customer) as user:
        trial = project.trial(*set_user(project, user), agent=agent)
    steps = traces(project, agent)["refund"]
    assert trial["verdict"] == "pass", (trial["detail"], steps)
    (call,) = [step for step in steps if step.kind == "TOOL_CALL" and "refund" in step.tool]
    assert (call.tool, call.input, call.task_call, call.round) == ("refund", REFUND, 1, 2)
    assert sum(step.kind == "TOOL_RESULT" and step.call_id == call.call_id for step in steps) == 1
    seen = b"".join(request.content for request in model.requests).decode()
    assert POLICY in seen
    assert BRIEF not in seen


@pytest.mark.parametrize("preset", PRESETS)
def test_a_real_cli(project, preset):
    with ScriptedModel(clerk) as model:
        point_at(project, preset, model.origin)
        assert_refunds(project, preset, model)


def test_acp(project):
    with ScriptedModel(clerk) as model:
        attach_opencode_by_acp(project, model)
        assert_refunds(project, "acp", model)


def test_a_framework_agent_over_mcp(project):
    python = REPOSITORY / ".cache/frameworks/bin/python"
    if not python.exists():
        pytest.skip("needs the agent frameworks")
    project.write("bot.py", (REPOSITORY / "tests/live/programs/mcp_framework_agent.py").read_text())
    params = {"command": str(python), "args": ["{project_root}/bot.py", "{tools_url}", "{messages}"]}
    project.agent("bot", connector="local_process", params=params, gateway="openai")
    with ScriptedModel(clerk) as model:
        project.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": model.url}
        assert_refunds(project, "bot", model)
