import pytest


@pytest.fixture
def project(project, package_index):
    project.env |= package_index
    return project
