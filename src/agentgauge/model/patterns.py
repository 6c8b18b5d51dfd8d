"""User-written regular expressions, globs and paths, matched against an agent's output."""

import posixpath
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any

import re2
from pydantic import AfterValidator

_GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@lru_cache(maxsize=4096)
def compiled(pattern: str | bytes) -> Any:
    """RE2 takes linear time, so no output of an agent can stall the scoring."""
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def _valid(pattern: str) -> str:
    try:
        compiled(pattern)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"not an RE2 pattern (no look-around or back-references): {cause}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_valid)]


def workspace_path(path: str) -> str:
    """The plain form of a path inside the workspace."""
    plain = posixpath.normpath(path.replace("\\", "/").removeprefix("{workspace}/"))
    if not path or "\0" in path or plain.startswith("/") or plain.split("/")[0] == "..":
        raise ValueError(f"{path!r} is not a path inside the workspace")
    return plain


@lru_cache(maxsize=4096)
def _glob(glob: str) -> Any:
    parts = compiled(r"\*\*/|\*\*|\*|\?|[^*?]+").findall(glob.rstrip("/"))
    pattern = "".join(_GLOB_PARTS.get(part) or re2.escape(part) for part in parts)
    return compiled(f"(?s){pattern}(?:/.*)?".encode())


def matches_any(path: str, globs: Iterable[str]) -> bool:
    """`*` and `?` stay within a name, `**` crosses folders, and a folder stands for all that is in it."""
    name = path.encode(errors="replace")  # a file's name need not be UTF-8
    return any(path == glob or glob == "." or _glob(glob).fullmatch(name) for glob in globs)
