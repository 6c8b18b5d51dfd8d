import re
from urllib.parse import quote

import pytest

from tests.web.archive import LONG_TRACE, page_addresses


def listed_tasks(page):
    return re.findall(r'id="trial-\d+-([^"]+)"', page)


def listed_runs(page):
    return re.findall(r'id="open-([^"]+)"', page)


def test_every_page_is_in_the_language_asked_for(archive):
    for address in page_addresses(archive.ids):
        for lang, tag, word in (("en", "en", "Switch between"), ("zh", "zh-Hans", "切换浅色")):
            page = archive.page(f"{address}{'&' if '?' in address else '?'}lang={lang}")
            assert f'<html lang="{tag}">' in page
            assert word in page
    assert (
        "<h2>提示词</h2>" in archive.request("GET", "/task?task=hello", accept_language="zh-CN,en;q=0.5").text
    )
    assert "<h2>Prompt</h2>" in archive.request("GET", "/task?task=hello", accept_language="fr,en;q=0.5").text


def test_runs_are_filtered_searched_and_sorted(archive):
    ids = archive.ids
    assert listed_runs(archive.page("/"))[:2] == [ids["new"], ids["old"]]
    assert listed_runs(archive.page("/?agent=busy")) == [ids["many"]]
    assert listed_runs(archive.page("/?status=stopped")) == [ids["spoiled"]]
    assert listed_runs(archive.page("/?search=TALK")) == [ids["long"]]
    by_rate = [ids[name] for name in ("long", "new", "many", "old")]
    assert listed_runs(archive.page("/?order=pass_rate"))[:4] == by_rate


def test_a_damaged_run_file_is_named_and_hides_no_other(archive):
    assert "damaged.db" in archive.page("/")
    assert "not a whole agentgauge run file" in archive.page("/runs/damaged", 400)
    assert len(archive.api("GET", "/runs")["runs"]) == len(archive.ids)


def test_trials_come_failures_first_and_in_pages(archive):
    run = f"/runs/{archive.ids['many']}"
    assert listed_tasks(archive.page(run))[:2] == ["t5", "t10"]
    pages = [listed_tasks(archive.page(f"{run}?page={page}")) for page in (1, 2, 3)]
    assert len({task for page in pages for task in page}) == 250
    assert listed_tasks(archive.page(f"{run}?page=99")) == pages[2]
    assert listed_tasks(archive.page(f"{run}?order=seconds&descending=true"))[0] == "t250"
    assert listed_tasks(archive.page(f"{run}?standing=fail&search=t24")) == ["t240", "t245"]


def test_a_trial_leads_to_the_failures_around_it(archive):
    page = archive.page(f"/runs/{archive.ids['many']}/trial?task=t10")
    assert re.findall(r'data-key="(.)" href="[^"]*task=(\w+)', page) == [("k", "t5"), ("j", "t15")]


def test_a_task_shows_its_past_results_and_why_it_does_not_load(archive):
    results = archive.api("GET", "/task?task=hello")["results"]
    counts = {result["run"]["id"]: result["tally"] for result in results}
    assert [counts[archive.ids["old"]][key] for key in ("trials", "passed", "partial", "errors")] == [
        1,
        1,
        0,
        0,
    ]
    assert counts[archive.ids["spoiled"]]["errors"] == 1
    assert archive.ids["many"] not in counts
    assert "task.yaml:1" in archive.page("/task?task=broken")


def test_a_task_lists_only_the_fixtures_that_an_agent_gets(archive):
    assert archive.api("GET", "/task?task=hello")["fixtures"] == ["in/data.txt"]


def test_the_trend_has_intervals_and_an_unknown_cost_is_not_drawn(archive):
    points = archive.api("GET", "/trend?agent=sh&suite=tasks")
    assert [point["summary"]["pass_rate"] for point in points] == [1, 0.5]
    assert points[1]["interval"]["low"] < 0.5 < points[1]["interval"]["high"]
    page = archive.page("/compare?run={old}&run={new}".format_map(archive.ids))
    assert page.count('class="on-dot"') == 1
    assert "cost is unknown" in page


def test_the_api_gives_steps_and_changes(archive):
    steps = archive.api("GET", f"/runs/{archive.ids['long']}/trial/steps?task=hello&offset={LONG_TRACE - 1}")
    assert [step["content"] for step in steps] == ["Done."]
    (odd,) = archive.api("GET", f"/runs/{archive.ids['new']}/trials?standing=fail")["trials"]
    (change,) = archive.api("GET", f"/runs/{archive.ids['new']}/trial/changes?task={quote(odd['task'])}")
    assert change["action"] == "modified"


def test_each_run_has_its_reports_to_download(archive):
    reply = archive.request("GET", f"/api/runs/{archive.ids['old']}/reports/report.md?download=true")
    assert reply.headers["content-disposition"].startswith("attachment")
    assert "2 of 2 trials passed" in reply.text


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/nowhere", 404, "There is no such page."),
        ("/runs/x?lang=zh", 404, "找不到运行 x"),
        ("/task?task=x", 404, "has no task x"),
        ("/?page=99999999999999999999", 422, "page:"),
        ("/compare?run=a&run=b", 404, "There is no run a."),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(archive, address, status, words):
    assert words in archive.page(address, status)
