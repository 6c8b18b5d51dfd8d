"""Why the sandbox hides a file, and which hidden files the agent may have needed."""

from collections.abc import Collection, Mapping
from enum import StrEnum


class WhyHidden(StrEnum):
    """Why a file or folder is hidden from the agent."""

    TASK = "a task or its checks"
    COPY = "a copy of a hidden file"
    OUTPUT = "a run file, report, history or export"
    LOG = "this command's output is written there"
    TABLE = "another suite's expected answers"
    KEY_FILE = "a key file"
    KEY = "holds a key"
    DENIED = "listed under `deny`"
    ALWAYS = "always"
    HISTORY = "a repository's history or another worktree"
    ARCHIVE = "an archive that holds something hidden, or that cannot be searched"


_ROUTINE = (WhyHidden.ALWAYS, WhyHidden.HISTORY, WhyHidden.LOG)
# A prompt or data file that the agent needs can be hidden for one of these.
_MAY_BE_INPUT = (WhyHidden.COPY, WhyHidden.TABLE, WhyHidden.KEY, WhyHidden.ARCHIVE, WhyHidden.DENIED)


def unexpectedly_hidden(hidden: Mapping[str, str]) -> dict[str, str]:
    """Leaves out what every run hides, and lists the agent's possible inputs first."""
    kept = (item for item in hidden.items() if item[1] not in _ROUTINE)
    return dict(sorted(kept, key=lambda item: item[1] not in _MAY_BE_INPUT))


def newly_hidden(
    now: Mapping[str, str], hidden_before: Collection[str] | None, readable_before: Collection[str]
) -> list[str]:
    """The hidden files that the baseline's agent could read, or that are new and may be its input.

    A new log, report or `.env` is not among them, since it would excuse any regression.
    """
    folders = {path[:end] for path in readable_before for end, char in enumerate(path) if char == "/"}
    # The settings of a `.env` file are part of the agent's version, and stay readable.
    env_files = [path for path, why in now.items() if why == WhyHidden.KEY_FILE and ".env" in path]
    new = {path: now[path] for path in sorted(now.keys() - {*env_files, *(hidden_before or ())})}
    return [
        path
        for path, why in new.items()
        if (why != WhyHidden.LOG and (path in readable_before or path in folders))
        or (why in _MAY_BE_INPUT and hidden_before is not None)
    ]
