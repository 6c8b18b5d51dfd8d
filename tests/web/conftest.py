import pytest

from tests.project import Project
from tests.served import Served
from tests.web.archive import fill


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """A console over stored runs, for tests that only read. `ids` names the runs."""
    project = Project(tmp_path_factory.mktemp("archive") / "project")
    ids = fill(project)
    with Served(project) as served:
        served.ids = ids
        yield served
