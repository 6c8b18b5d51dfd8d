"""Agents on OpenAI's and Anthropic's own SDKs. tests/live has the frameworks."""

import pytest

from tests.gateway.frameworks import play
from tests.project import REPOSITORY

INSTALLS = (REPOSITORY / ".cache" / "sdks").resolve()


@pytest.mark.skipif(not INSTALLS.exists(), reason="needs the SDKs that .ci/run installs")
def test_unchanged_agents_give_their_calls_tokens_and_cost(project):
    play(project, INSTALLS, ["on_openai.py", "on_anthropic.py"])
