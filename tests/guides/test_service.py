"""The guide for services, and the template of `init`."""

import venv

from tests.guides.following import follow
from tests.scripted_model import ScriptedModel, calls
from tests.servers.lab import SOURCE


def support_model(request):
    if request.turn:
        return f"The day of delivery: {request.messages[-1]['content']}."
    return calls("find_order", id="1001") if "order" in request.messages[0]["content"] else "Within 30 days."


def test_a_service_is_tested_replayed_and_gated(project):
    source = SOURCE.replace("""f"{arguments['order']} has shipped\"""", "find_order(**arguments)")
    project.write("supportbot/server.py", f"from supportbot.orders import find_order\n{source}")
    project.write("supportbot/orders.py", "def find_order(id):\n    return 'Friday'\n")
    venv.create(project.root / ".venv", symlinks=True)
    with ScriptedModel(support_model) as model:
        project.write(".env", f"OPENAI_API_KEY=sk-dummy-key-of-the-guides\nOPENAI_BASE_URL={model.url}\n")
        doctor, ran, unchanged, broken = follow(project, "docs/guides/service.md")
    assert "its server started" in doctor and "10/10" in ran and "PASS" in unchanged and "REGRESSED" in broken
    assert sum(b"unknown" not in request.content for request in model.requests if request.turn) == 5


def test_the_template_runs_as_init_says(project):
    command = project.cli("init", "--service").stdout.splitlines()[-1].split()
    assert "2/2 passed" in project.cli(*command[1:]).stdout
