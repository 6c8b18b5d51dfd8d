"""Explains error output that comes from the sandbox denying a path.

Each explanation is one line that starts with "The sandbox", so that a trial's one-line cause keeps it whole.
"""

import os
import re
from collections.abc import Iterator

from agentgauge.model.reason import Reason
from agentgauge.sandbox.grants import Grants, is_under

_DENIAL = re.compile(r"permission denied|EACCES|AccessDenied|read-only file system|EROFS", re.IGNORECASE)
_PATH = re.compile(r"""['"‘“](/[^'"’”\n]+)['"’”]|(?<![\w.:/])(/[^\s'"’”:,;()]+)""")
_RELATIVE_PATH = re.compile(
    r"""['"‘“]([\w.][^'"’”\n]*)['"’”](?=$|: [PR])|(?<=\s)([\w.][^\s'"’”:]*)"""
    r"(?=: (?:Permission denied|Read-only file system)$)"
)
_SEARCHED_CHARACTERS = 8000


def denied_paths(stderr: str, cwd: str) -> Iterator[str]:
    """The path in each line that reports a denial, the last first."""
    for line in reversed(stderr[-_SEARCHED_CHARACTERS:].replace("\0", "").splitlines()):
        if _DENIAL.search(line):
            # A shell starts its message with its own path, so the last one is the likeliest.
            matches = [*_PATH.finditer(line), *_RELATIVE_PATH.finditer(line)]
            if last := max(matches, key=lambda match: (match.end(), -match.start()), default=None):
                path = last[1] or last[2]
                yield path if path.startswith("/") else os.path.normpath(os.path.join(cwd, path))


def explain_path(path: str, grants: Grants, root: str) -> str | None:
    """Why the path is denied, and what to do. None where the sandbox allows all that can be done to it."""
    real = os.path.realpath(path)
    if is_under(real, {root, *grants.write}):
        return None
    if hidden := next((place for place in grants.reasons if is_under(real, {place})), None):
        return Reason(
            "The sandbox hides {path} ({why}). If that is a mistake, list {hidden} under "
            "`confinement.read` in the config.",
            path=path,
            why=grants.reasons[hidden],
            hidden=hidden,
        )
    if is_under(real, grants.hidden):
        return Reason(
            "The sandbox hides {path}: tasks, results, config, other trials and their git history cannot "
            "be granted. Keep the agent's files elsewhere.",
            path=path,
        )
    if grants.allows(real) or not os.path.exists(real):
        return Reason(
            "The sandbox lets a trial write only in its own folder, not to {path}. Write to $TMPDIR or "
            "{sandbox}, or to a folder that is listed under `confinement.write` in the config.",
            path=path,
        )
    return Reason(
        "The sandbox denied {path}. To allow it, list its folder under `confinement.read` in the config.",
        path=path,
    )
