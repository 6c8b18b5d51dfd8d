import gc
import os

import pytest
from hypothesis import settings

from tests.project import Project
from tests.wheels import offline_index

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """As the command line does: otherwise each collection walks all the imported modules again."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def package_index(tmp_path_factory):
    return offline_index(tmp_path_factory.mktemp("packages"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs every extra program, so a skip there hides a test."""
    report = yield
    if report.skipped and os.environ.get("AGENTGAUGE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI does not allow: {report.longrepr}"
    return report
