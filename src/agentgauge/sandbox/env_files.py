"""Copies of hidden `.env` files without their secrets ("stand-ins"), so that `load_dotenv()` works."""

import io
import os
import re
from collections.abc import Collection
from pathlib import Path

from agentgauge.model.process import SandboxSettings
from agentgauge.model.redaction import is_secret
from agentgauge.sandbox.grants import Grants, is_under

_NAME = re.compile(r"\.env(\..+)?|.+\.env", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[\w./:@,+-]*")
_LARGEST_FILE = 1 << 20
_SHORTEST_REUSED_SECRET = 8


def read_settings(path: str) -> dict[str, str] | None:
    """The assignments of a `.env` file as written. None where it is no such file."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)) or os.path.getsize(path) > _LARGEST_FILE:
        return None
    from dotenv.parser import parse_stream  # most projects have no such file

    lines = list(parse_stream(io.StringIO(Path(path).read_text("utf-8-sig", errors="replace"))))
    settings = {line.key: line.value for line in lines if line.key and line.value is not None}
    return None if not settings and any(line.key or line.error for line in lines) else settings


def _quoted(value: str) -> str:
    """Quote a value so that dotenv libraries and shells read it the same way."""
    if _PLAIN_VALUE.fullmatch(value):
        return value
    if "${" not in value and not re.search(r"['\\]", value):
        return f"'{value}'"
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _without_secrets(settings: dict[str, str], passed: Collection[str], *, refer: bool) -> str:
    """The text of a stand-in. Comments are dropped, since they often hold old keys.

    A variable that the config has `passed` keeps that value, even if the file is loaded with `override`.
    """
    secrets = {name: value for name, value in settings.items() if is_secret(name, value)}
    reusable = [value for value in secrets.values() if len(value) >= _SHORTEST_REUSED_SECRET]
    lines = []
    for name, value in settings.items():
        if name in passed:
            if refer:
                lines.append(f'{name}="${{{name}}}"\n')
        elif name not in secrets and not is_secret("", name) and not any(key in value for key in reusable):
            lines.append(f"{name}={_quoted(value)}\n")
    return "".join(lines)


def stand_ins(settings: SandboxSettings, grants: Grants) -> dict[str, str]:
    """The text to show in place of each hidden `.env` file, by its real path.

    One outside the agent's own folders is shown empty: libraries look for it in every folder above them.
    """
    own_folders = {*grants.listed, *grants.read}
    denied = {os.path.realpath(settings.project_root / path) for path in settings.confinement.deny}
    places = {
        path: os.path.dirname(path) for path in grants.hidden if _NAME.fullmatch(os.path.basename(path))
    }
    project = os.path.realpath(settings.project_root)
    if (linked := os.path.realpath(f"{project}/.env")) in grants.hidden:
        places[linked] = project
    shown = {}
    for path, folder in places.items():
        if path in denied or is_under(folder, grants.hidden) or (found := read_settings(path)) is None:
            continue
        # Node's dotenv would take ${NAME} for the value itself.
        refer = not os.path.exists(f"{folder}/package.json")
        is_own = is_under(folder, own_folders)
        shown[path] = _without_secrets(found, settings.access.variables, refer=refer) if is_own else ""
    return shown
