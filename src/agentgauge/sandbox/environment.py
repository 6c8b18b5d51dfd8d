"""The minimal environment of a trial's processes, isolated from the user's git and pytest config."""

import contextlib
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from agentgauge.model.process import Role
from agentgauge.support.temporary import TemporaryFolder

OWN_PYTHON = sys.executable
GIT_CONFIG = Path(__file__).parent / "launcher" / "gitconfig"
_PYENV_HOOKS = Path(__file__).parent / "launcher" / "pyenv"
# A Unix socket's path holds 107 bytes, of which Chromium leaves 62 to TMPDIR.
LONGEST_TMPDIR = 62
_LONGEST_SCRATCH_PARENT = 30

_LOCALE = ("LANG", "LANGUAGE", "TZ")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_PYTEST_LOOKS_FOR = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg", "setup.py", "conftest.py"),
)


def proxies() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}


def inherited() -> dict[str, str]:
    """Locale, proxy and CA variables, and the library path where Python was moved and needs it."""
    passed = (*_LOCALE, *CERTIFICATES)
    found = {name: value for name, value in os.environ.items() if name in passed or name.startswith("LC_")}
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    if own := [folder for folder in libraries if folder.rstrip("/") == f"{sys.base_prefix}/lib"]:
        found["LD_LIBRARY_PATH"] = ":".join(own)
    return found | proxies()


def search_path() -> list[str]:
    """The user's PATH. A relative entry is made absolute, or it would lead into the agent's own folder."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return list(dict.fromkeys(os.path.abspath(folder) for folder in folders if folder))


def find_program(named: str, project_root: Path) -> str | None:
    """The absolute path of a name on PATH, or of a path from the project's root."""
    name = os.path.expanduser(named)
    found = shutil.which(os.path.join(project_root, name) if "/" in name else name)
    return found and os.path.abspath(found)


def own_folders(root: str, role: Role) -> dict[str, str]:
    """HOME and TMPDIR. Checks and hooks get random names, so the agent cannot plant files there."""
    if role is Role.AGENT:
        return {"HOME": f"{root}/home", "TMPDIR": f"{root}/tmp"}
    folder = f"{root}/.{secrets.token_hex(4)}"
    return {"HOME": folder, "TMPDIR": folder}


def make_scratch_folder() -> TemporaryFolder:
    """A private folder with a short path, for a run's links to TMPDIR and its stand-ins of `.env` files."""
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_SCRATCH_PARENT and os.access("/tmp", os.W_OK):
        parent = "/tmp"
    return TemporaryFolder(parent=Path(parent))


def java_options(folders: Mapping[str, str]) -> str:
    """For JAVA_TOOL_OPTIONS, since Java reads neither HOME nor TMPDIR."""
    return f'-Duser.home="{folders["HOME"]}" -Djava.io.tmpdir="{folders["TMPDIR"]}"'


def combined(own: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Merge the sandbox's variables with a command's, which win. Java's options are concatenated."""
    env = {**own, **given}
    if (name := "JAVA_TOOL_OPTIONS") in own and name in given:
        env[name] = f"{own[name]} {given[name]}"
    return env


def pyenv_variables() -> dict[str, str]:
    """The chosen version, and the hook that lets pip work through pyenv's shims."""
    if not any(
        os.path.exists(f"{folder}/../libexec/pyenv") or "pyenv/shims" in folder for folder in search_path()
    ):
        return {}
    chosen = {name: os.environ[name] for name in ["PYENV_VERSION"] if name in os.environ}
    return chosen | {"PYENV_HOOK_PATH": str(_PYENV_HOOKS)}


def git_ceiling(root: str) -> dict[str, str]:
    """The variable that keeps git from looking for a repository above the workspace."""
    return {"GIT_CEILING_DIRECTORIES": f"{root}:{os.path.dirname(root)}"}


@lru_cache(maxsize=256)
def _pytest_finds_config(folder: str) -> bool:
    if any(os.path.exists(os.path.join(folder, name)) for name in _PYTEST_LOOKS_FOR):
        return True
    parent = os.path.dirname(folder)
    return parent != folder and _pytest_finds_config(parent)


def shield_pytest(root: str) -> None:
    """Write an empty pytest.ini, so that pytest does not find the user's config further up."""
    if _pytest_finds_config(os.path.dirname(root)):
        with contextlib.suppress(FileExistsError):
            Path(root, "pytest.ini").touch(0o644, exist_ok=False)
