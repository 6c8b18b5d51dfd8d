"""The console and report.html in real Chromium. A logged error or an outside request fails a test."""

import re

from playwright.sync_api import expect

from agentgauge.reports.write import write_reports
from agentgauge.store.reader import RunFile
from tests.project import needs
from tests.served import Served
from tests.stored_runs import record, store_run
from tests.web.archive import HIT_STEP, LONG_TRACE, MARKUP, hostile_record, page_addresses

pytestmark = needs("chromium")


def test_a_days_work(page, project):
    project.task("first", title="Greets")
    project.task("second", [{"type": "file_equals", "path": "out.txt", "value": "goodbye"}])
    project.task("third")
    project.shell_agent("printf hello > out.txt", "quick")
    project.shell_agent("[ {task_id} = third ] && sleep 600; printf goodbye > out.txt", "stuck")
    with Served(project) as served:
        page.goto((project.root / "results/.console/open.html").as_uri(), wait_until="commit")
        expect(page).to_have_url(f"{served.address}/")
        page.get_by_role("link", name="Start a run").click()
        page.get_by_label("Numbers, such as").fill("7")
        expect(page.locator("#numbers-problem")).to_contain_text("no task has the number 7")
        expect(page.get_by_role("button", name="Start run")).to_be_disabled()
        page.get_by_label("Numbers, such as").fill("1-2")
        page.get_by_label("Repeats").fill("2")
        expect(page.locator("#total")).to_have_text("4")
        page.get_by_role("button", name="Start run").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")
        expect(page.get_by_text("2 of 4 trials passed")).to_be_visible()

        page.get_by_role("link", name="second #1").click()
        expect(page.locator(".findings .fields")).to_have_text(
            re.compile(r"Expected\s*goodbye\s*Actual\s*hello")
        )
        expect(page.locator("#changes .plus")).to_have_text("+hello")
        page.keyboard.press("j")
        expect(page.get_by_role("heading", level=1)).to_contain_text("second #2")

        page.get_by_role("link", name="New run").click()
        page.get_by_role("checkbox", name="quick").uncheck()
        page.get_by_role("checkbox", name="stuck").check()
        page.get_by_label("Search tasks").fill("greets")
        expect(page.locator("#total")).to_have_text("1")
        page.get_by_label("Search tasks").fill("")
        page.get_by_role("button", name="Start run").click()
        expect(page.get_by_text("2 of 3 trials have finished")).to_be_visible()
        page.get_by_role("button", name="Cancel run").click()
        expect(page.get_by_text("it was interrupted after 2 of 3 trials")).to_be_visible()
        expect(page.get_by_role("button", name="Resume")).to_be_visible()

        page.get_by_role("link", name="Runs", exact=True).click()
        page.get_by_label("Select quick").check()
        page.get_by_label("Select stuck").check()
        page.get_by_role("button", name="Compare selected").click()
        expect(page.get_by_role("row", name="second")).to_have_text(re.compile(r"0/2\s*0.00\s*1/1\s*1.00"))
        page.get_by_role("row", name="second").get_by_role("link").last.click()
        expect(page.locator(".sides .diff .plus")).to_have_text(["+hello", "+goodbye"])

        page.get_by_role("link", name="中文").click()
        expect(page.get_by_text("轨迹并排对比")).to_be_visible()
        page.get_by_role("link", name="评审模型").click()
        page.get_by_label("名称").fill("本地")
        page.get_by_label("模型", exact=True).fill("small")
        page.get_by_label("接口地址").fill(f"{served.address}/unused")
        page.get_by_role("button", name="保存").click()
        page.get_by_role("link", name="编辑").click()
        expect(page.get_by_label("模型", exact=True)).to_have_value("small")
        page.get_by_label("模型", exact=True).fill("large")
        page.get_by_role("button", name="保存").click()
        expect(page.get_by_role("row", name="本地")).to_contain_text("large")


def test_markup_shows_as_text_and_every_page_fits_a_phone(page, archive):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(archive.link)
    misfits = {}
    for address in page_addresses(archive.ids):
        page.goto(archive.address + address)
        found = page.evaluate(
            "[document.querySelectorAll('#injected, img').length, document.documentElement.scrollWidth]"
        )
        if found != [0, 360]:
            misfits[address] = found
        if "/trial?task=%3C" in address:
            for place in ("h1", "#step-1", "#changes summary", ".findings"):
                assert MARKUP in page.locator(place).first.text_content()
    assert misfits == {}


def test_a_filtered_view_has_its_own_address(page, archive):
    page.goto(f"{archive.address}/runs/{archive.ids['many']}?token={archive.key}")
    page.get_by_label("Verdict").select_option("fail")
    page.keyboard.press("Escape")
    page.get_by_role("heading", level=1).click()
    page.keyboard.press("/")
    page.keyboard.type("t24")
    expect(page.locator("#rows .name")).to_have_text(["t240", "t245"])
    page.get_by_role("link", name="Time").click()
    expect(page.locator("#rows .name")).to_have_text(["t245", "t240"])
    page.reload()
    expect(page.locator("#rows .name")).to_have_text(["t245", "t240"])

    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_link_leads_to_a_step_deep_in_a_long_trace(page, archive):
    trial = f"{archive.address}/runs/{archive.ids['long']}/trial?task=hello&token={archive.key}"
    page.goto(f"{trial}#step-{HIT_STEP}")
    page.wait_for_function("() => !document.querySelector('[data-rest]')", polling=500)
    assert page.evaluate("document.querySelectorAll('.step').length") == LONG_TRACE
    expect(page.locator(".step:target")).to_contain_text("no-upload")
    expect(page.locator(".step:target")).to_be_in_viewport()
    page.locator("#step-1 a").click()
    page.locator(f".findings a[href='#step-{HIT_STEP}']").click()
    expect(page.locator(f"#step-{HIT_STEP}")).to_be_in_viewport()


def test_a_report_works_as_a_lone_file(page, tmp_path):
    with RunFile(
        store_run(tmp_path, [record("fine"), record("wrong", passed=False), hostile_record()])
    ) as run:
        write_reports(run, tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".badge.pass")).to_have_css("border-radius", "16px")
    page.locator(".clusters a", has_text="onerror").click()
    expect(page.locator(".trial:visible .line b")).to_have_text([MARKUP])
    expect(page.locator(".trial:visible .step").first).to_contain_text(MARKUP)
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_label("Verdict").select_option("pass")
    expect(page.locator(".trial:visible .line b")).to_have_text(["fine"])
