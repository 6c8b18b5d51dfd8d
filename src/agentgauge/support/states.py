"""Applies and formats the changes to a tool state."""

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentgauge.model.tools import StateChange

_ONE_LINE = 100


def applied(state: Any, changes: Iterable[StateChange]) -> Any:
    """A copy of the state with the changes applied. Unchanged parts are shared with the original."""
    root = [state]
    own: dict[int, Any] = {}  # the copies made here, kept alive so that their ids stay theirs
    for change in changes:
        holder: Any = root
        *parents, last = 0, *change.path
        for key in parents:
            if id(holder[key]) not in own:
                holder[key] = copy.copy(holder[key])
                own[id(holder[key])] = holder[key]
            holder = holder[key]
        if change.action == "deleted":
            del holder[last]
        elif change.action == "added" and isinstance(holder, list):
            holder.insert(int(last), change.after)
        else:
            holder[last] = change.after
    return root[0]


def json_path(path: Sequence[str | int]) -> str:
    """As a check's `query` would name it."""
    return "$" + "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in path
    )


def diff_lines(changes: Iterable[StateChange]) -> Iterator[str]:
    """The changes in the manner of a unified diff, with the path of each as its heading."""
    for change in changes:
        yield f"@@ {json_path(change.path)}"
        if change.action != "added":
            yield from (f"-{line}" for line in _formatted(change.before).split("\n"))
        if change.action != "deleted":
            yield from (f"+{line}" for line in _formatted(change.after).split("\n"))


def _formatted(value: Any) -> str:
    short = json.dumps(value, ensure_ascii=False)
    return short if len(short) <= _ONE_LINE else json.dumps(value, ensure_ascii=False, indent=1)
