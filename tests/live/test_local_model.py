"""The guide to a local model, against the real llama.cpp."""

import re

from tests.guides.following import follow
from tests.live.llama_server import serving
from tests.project import REPOSITORY

GUIDE = "docs/guides/local-model.md"


def test_a_real_model_is_run_and_gated_with_no_key(project, tmp_path):
    options = re.search(r"llama-server -m smollm2.gguf (.*) --port 8080", (REPOSITORY / GUIDE).read_text())[1]
    with serving(tmp_path / "log", *options.split()) as url:
        project.env["LLAMA_URL"] = url
        ran, unchanged, broken, explained = follow(project, GUIDE)
    assert "15/20 passed" in ran and "answered by: smollm2\n" in ran and "unknown" not in ran
    assert "Gate: PASS" in unchanged and ", 0 live" in unchanged
    assert "Gate: REGRESSED" in broken and "[max_tokens]" in broken
    assert "cut off by a cap on tokens" in explained
