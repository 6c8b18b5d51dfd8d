from tests.guides.following import follow
from tests.importers.shop import shop_with_one_fix


def test_the_guide_works_as_written(project, package_index):
    project.env |= package_index
    shop_with_one_fix(project.root.parent / "shop")
    page, real_agent = "docs/guides/repository.md", "agentgauge run --agent claude-code"
    imported, solved, idle, audited = follow(project, page, leave_out=(real_agent,))
    assert "Imported 1 task into tasks; left out 1." in imported
    assert "1/1 passed" in solved and "0/1 passed" in idle
    assert "No findings in 1 task" in audited and "accepted" not in audited
