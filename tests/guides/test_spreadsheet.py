from tests.guides.following import follow
from tests.scripted_model import ScriptedModel

ANSWERS = {"France": "It is **Paris**.", "refund": "Within 14 days, not 30.", "abroad": "No we don't."}


def bot(request):
    return next(answer for word, answer in ANSWERS.items() if word in str(request.messages[-1]))


def test_the_guide_works_as_written(project):
    with ScriptedModel(bot) as model:
        project.env["BOT_URL"] = model.url
        listed, ran, shown, calibrated, rescored = follow(project, "docs/guides/spreadsheet.md")
    assert "Rows by match: text (1), number (1), choice (1)" in listed
    assert "6/9" in ran and "6/9" in rescored
    assert "the answer gives 14" in shown
    assert "agreement     100%" in calibrated
    assert len(model.requests) == 9
    assert (project.root / "results/bot/report.html").exists()
