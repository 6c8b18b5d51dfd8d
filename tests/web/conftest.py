import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.project import Project
from tests.served import Served
from tests.web.archive import fill

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """A console over stored runs, for tests that only read. `ids` names the runs."""
    project = Project(tmp_path_factory.mktemp("archive") / "project")
    ids = fill(project)
    with Served(project) as served:
        served.ids = ids
        yield served


# Playwright runs an event loop in this thread, which must end before other modules start theirs.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    problems = []

    def requested(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:")):
            problems.append(request.url)

    def logged(message):
        if message.type in ("error", "warning"):
            problems.append(f"{message.text} {urlsplit(message.location['url']).path}")

    with browser.new_context(locale="en-US", timezone_id="Asia/Shanghai", reduced_motion="reduce") as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("request", requested)
        page.on("pageerror", problems.append)
        page.on("console", logged)
        page.problems = problems
        yield page
    assert problems == []
