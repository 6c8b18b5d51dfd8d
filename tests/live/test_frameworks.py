"""Unchanged agents on the common frameworks and SDKs, through the gateway."""

import itertools

import pytest

from tests.gateway.frameworks import AGENTS, play
from tests.project import REPOSITORY

INSTALLS = (REPOSITORY / ".cache" / "frameworks").resolve()


@pytest.mark.skipif(
    not INSTALLS.exists(), reason="needs the frameworks: run tests/live/install-frameworks.sh"
)
@pytest.mark.parametrize("trials", [len(AGENTS), 50])
def test_no_step_lands_in_another_trial(project, trials):
    play(project, INSTALLS, list(itertools.islice(itertools.cycle(AGENTS), trials)))
