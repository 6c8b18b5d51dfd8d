"""Runs uv and a task's `setup`. They are not confined, so they get the user's package indexes and no keys."""

import configparser
import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentgauge.model.errors import TrialError
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.sandbox.environment import inherited
from agentgauge.support.output import one_line

OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
TIMEOUT_SEC = 3600
_PASSED = re.compile(
    r"PATH|HOME|TMPDIR|NETRC|(?:UV|PIP|XDG|PYENV|CARGO|RUSTUP|JAVA|MAVEN|COREPACK|YARN)_\w+|(?i:npm_config_\w+)"
    r"|GO(?:PROXY|PRIVATE|SUMDB|NOSUMDB|FLAGS|ROOT|TOOLCHAIN)|SSH_AUTH_SOCK"
)
_NO_NETWORK = re.compile(
    r"(?i)failed to fetch|error sending request|dns error|could not resolve host|no such host|timed out"
    r"|connection (?:refused|reset)|ENOTFOUND|EAI_AGAIN|ECONNRE|ETIMEDOUT"
    r"|no space left|name resolution|unreachable|connectivity is disabled"
)
_PIP_FILES = (
    *("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf"),
    *("~/Library/Application Support/pip/pip.conf", "~/.config/pip/pip.conf"),
)
_FROM_PIP = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}


def _pip_settings() -> dict[str, str]:
    """pip's indexes as variables for uv, which would otherwise ask the public one for private names."""
    config = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError):
        config.read(
            [*map(os.path.expanduser, _PIP_FILES), os.environ.get("PIP_CONFIG_FILE", "")], "utf-8-sig"
        )
    settings = {}
    for key, name in _FROM_PIP.items():
        values = [os.environ.get(f"PIP_{key.upper().replace('-', '_')}")]
        values += [config.get(section, key, fallback=None) for section in ("install", "global")]
        if value := next(filter(None, values), None):
            settings[name] = value if key == "cert" else " ".join(value.split())
    return settings | ({"UV_INDEX_STRATEGY": "unsafe-best-match"} if "UV_EXTRA_INDEX_URL" in settings else {})


def index_settings() -> dict[str, str]:
    """The user's mirrors, for pip and npm in a container."""
    index = os.environ.get("UV_DEFAULT_INDEX") or _pip_settings().get("UV_INDEX_URL")
    named = {
        name: value
        for name, value in os.environ.items()
        if name.lower() in ("npm_config_registry", "goproxy")
    }
    return named | ({"PIP_INDEX_URL": index} if index else {})


def installer_fault(output: str, code: int) -> TrialError:
    """Of the infrastructure where the network failed, else of the task."""
    failure = Failure.INFRA_ERROR if code < 0 or _NO_NETWORK.search(output) else Failure.TASK_ERROR
    said = one_line(re.sub(r"://[^/\s]*@", "://", output).strip()[-600:], 600)
    return TrialError(failure, said or Reason("it exited with code {code}", code=code))


def run_installer(argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> str:
    """Its standard output. Raises `TrialError`."""
    passed = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    variables = _pip_settings() | inherited() | passed | {"NO_COLOR": "1", **(env or {})}
    # An inactive shim of pyenv only fails, so uv must see the versions themselves.
    versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/3*/bin")
    variables["PATH"] = ":".join([variables.get("PATH", os.defpath), *map(str, sorted(versions))])
    try:
        done = subprocess.run(
            argv,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SEC,
        )
    except subprocess.TimeoutExpired:
        raise TrialError(
            Failure.INFRA_ERROR, Reason("it took over {seconds} s", seconds=TIMEOUT_SEC)
        ) from None
    if done.returncode:
        raise installer_fault(done.stderr.strip() or done.stdout, done.returncode)
    return done.stdout


def uv(folder: Path, *arguments: str | Path) -> str:
    from uv import find_uv_bin  # most runs never need it

    return run_installer([find_uv_bin(), "--quiet", *map(str, arguments)], folder)


def python_request(version: str) -> str:
    """What uv's `--python` takes for a task's `python`."""
    return os.path.realpath(sys.executable) if version in ("", OWN_VERSION) else version
