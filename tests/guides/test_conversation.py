from tests.conversations.shop import CLOSING, NUMBER, QUESTION, customer
from tests.guides.following import follow
from tests.scripted_model import ScriptedModel, calls


def both_sides(request):
    if "tools" not in request.body:
        return customer(request)
    if NUMBER not in request.content.decode():
        return QUESTION
    return CLOSING if request.turn > 1 else calls("refund", order_id="1001")


def test_a_conversation_is_audited_run_and_shown(project):
    with ScriptedModel(both_sides) as model:
        project.env |= {"OPENAI_API_KEY": "sk-dummy-key-of-the-guides", "OPENAI_BASE_URL": model.url}
        audited, ran, shown = follow(project, "docs/guides/conversation.md")
    assert "No findings" in audited and "4/4" in ran and "user:" in ran
    assert NUMBER in shown and '+"refunded"' in shown
