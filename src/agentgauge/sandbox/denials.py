"""Explains the error output of a process that the sandbox denied a path."""

import os
import re

from agentgauge.sandbox.grants import Grants, is_under

_DENIAL = re.compile(r"permission denied|EACCES|read-only file system|EROFS", re.IGNORECASE)
_PATH = re.compile(r"""['"‘“](/[^'"’”\n]+)['"’”]|(?<![\w.:/])(/[^\s'"’”:,;()]+)""")
_SEARCHED_CHARACTERS = 8000


def explain_path(path: str, grants: Grants, root: str) -> str | None:
    """None where the sandbox allows all that can be done to the path."""
    real = os.path.realpath(path)
    if is_under(real, {root, *grants.write}):
        return None
    if is_under(real, grants.hidden):
        return (
            f"The sandbox hides {path}: tasks, results, config, other trials, .env files and their git "
            "history cannot be granted. Keep the agent's files elsewhere, and pass keys with `env`."
        )
    if grants.allows(real) or not os.path.exists(real):
        return f"The sandbox lets a trial write only in its own folder, not to {path}. {_how('write')}"
    return f"The sandbox denied {path}. {_how('read')}"


def _how(key: str) -> str:
    return f"To allow it, list its folder under `confinement.{key}` in the config."


def explain_denial(stderr: str, grants: Grants, root: str) -> str | None:
    for line in reversed(stderr[-_SEARCHED_CHARACTERS:].replace("\0", "").splitlines()):
        if _DENIAL.search(line):
            # A shell starts its message with its own path, so the last one is the likeliest.
            for quoted, bare in reversed(_PATH.findall(line)):
                return explain_path(quoted or bare, grants, root)
    return None
