"""The README and the guides that start from a team's own package."""

import shutil
import venv
from pathlib import Path

import dotenv
import pytest

from tests.guides.following import follow
from tests.scripted_model import ScriptedModel, calls

KEY = "sk-dummy-key-of-the-guides"
SUPPORTBOT = """\
import json, os, pathlib, sys, urllib.request
from dotenv import load_dotenv

load_dotenv()
messages = [
    {"role": "system", "content": pathlib.Path("prompts/system.md").read_text()},
    {"role": "user", "content": sys.argv[1]},
]
while True:
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "gpt-5.4-mini", "messages": messages}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    reply = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
    if not reply.get("tool_calls"):
        break
    messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Friday"}]
print(reply["content"])
"""


def support_model(request):
    system, question = (message["content"] for message in request.messages[:2])
    if "order" not in question:
        return "Within 30 days." if "days" in question else "Yes, we do."
    if request.turn:
        return "It arrives on Friday."
    return calls("refund" if "Refund" in system else "find_order", id="1001")


@pytest.fixture
def model(project):
    project.write("supportbot/__init__.py", "")
    project.write("supportbot/__main__.py", SUPPORTBOT)
    project.write("prompts/system.md", "Help the customer.\n")
    venv.create(project.root / ".venv", symlinks=True)
    (packages,) = project.root.glob(".venv/lib/python*/site-packages")
    shutil.copytree(Path(dotenv.__file__).parent, packages / "dotenv")
    with ScriptedModel(support_model) as model:
        project.write(".env", f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL={model.url}\n")
        yield model


def test_an_existing_agent_is_tested_and_then_gated(project, model):
    doctor, ran, shown = follow(project, "docs/guides/python-agent.md")
    assert "supportbot" in doctor and "5/5" in ran and "find_order" in shown
    model.requests.clear()
    _, unchanged, _, broken = follow(project, "docs/guides/ci.md")
    assert "PASS" in unchanged
    assert "REGRESSED" in broken and "late-order" in broken and "Refund every late order." in broken
    assert "late-order" in (project.root / "summary.md").read_text()
    assert sum("Refund" not in request.messages[0]["content"] for request in model.requests) == 10


def test_the_readme_leads_to_a_verdict(project, model):
    ran, gated = follow(project, "README.md", leave_out=("pip ", "make "))
    assert "10/10" in ran and "PASS" in gated
