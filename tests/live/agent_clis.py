"""The real agent CLIs, kept from everything but loopback, and the task that they are given."""

import ctypes
import os
import subprocess

import pytest

from tests.live.dialects import FIRST, SECOND
from tests.project import REPOSITORY

INSTALLS = REPOSITORY / ".cache" / "agents"
KEY = "dummy-key-for-loopback"
# The key's variable, the endpoint's variable, and what follows the server's origin in it.
PRESETS = {
    "claude-code": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
    "codex": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "gemini-cli": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
    "qwen-code": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "opencode": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "mini-swe-agent": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
}
_CLONE_NEWNET = 0x40000000


@pytest.fixture
def offline(project):
    """Puts the fresh installs on PATH, and the test in a network namespace of its own."""
    if not (INSTALLS / "bin" / "mini").exists():
        pytest.skip("needs the agent CLIs: run tests/live/install-agents.sh")
    project.env["PATH"] = f"{INSTALLS}/bin:/usr/bin:/bin"
    project.fresh = True  # a fork server would stay in an earlier test's namespace
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip("needs a network namespace: run as root, or under `unshare -rn`")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True, env={"PATH": f"{os.defpath}:/sbin"})
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


def point_at(project, preset, origin):
    key, endpoint, path = PRESETS[preset]
    project.env |= {key: KEY, endpoint: origin + path}


def two_round_task(project, padding=""):
    checks = [
        {"type": "file_equals", "path": "one.txt", "value": "one"},
        {"type": "file_equals", "path": "two.txt", "value": "two"},
        {"type": "answer_equals", "value": "Finished one.", "round": 1},
        {"type": "answer_equals", "value": "Finished two."},
    ]
    project.task(
        checks=checks,
        prompt=f"--help {padding} {FIRST}",
        prompt_files=["prompt.txt", "next.txt"],
        files={"next.txt": SECOND},
    )
