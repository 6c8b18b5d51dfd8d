import random

import pytest

from tests.sandbox.lab import ENGINE_ENV, Lab, require_image


@pytest.fixture
def lab(project, monkeypatch):
    for name, value in ENGINE_ENV.items():
        monkeypatch.setenv(name, value)
    lab = Lab(project)
    yield lab
    lab.close()


@pytest.fixture(params=["native", "none", "container"])
def kind(request):
    if request.param == "container":
        require_image()
    return request.param


@pytest.fixture
def marker():
    """A number of seconds to sleep, by which a test finds its own processes."""
    return f"300.{random.SystemRandom().randrange(10**12)}"


@pytest.fixture(params=["with namespaces", "without namespaces"])
def namespaces(request, monkeypatch, project):
    if request.param == "without namespaces":
        monkeypatch.setenv("AGENTGAUGE_NAMESPACES", "0")
        project.env["AGENTGAUGE_NAMESPACES"] = "0"
