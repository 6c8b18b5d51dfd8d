"""Running git on this machine."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from agentgauge.model.errors import UsageError
from agentgauge.support.output import one_line

# For repositories of our own making, which must come out the same for every user.
WITHOUT_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}


class GitError(UsageError):
    """git is missing, or refused."""


def git(folder: Path, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Its standard output."""
    # Within one of git's hooks, such variables would point at the user's repository.
    own = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments], input=given, env=own | dict(env or {}), capture_output=True
        )
    except FileNotFoundError:
        raise GitError("git is needed, and is not installed") from None
    if done.returncode:
        raise GitError(f"git {arguments[0]}: {one_line(done.stderr.decode(errors='replace'), 300)}")
    return done.stdout


def split_names(output: bytes) -> list[str]:
    """The entries of output that was asked for with `-z`."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def joined_names(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
