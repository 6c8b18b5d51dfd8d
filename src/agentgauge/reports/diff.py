"""What an agent did to one file."""

import difflib
import io
from dataclasses import dataclass, field

from agentgauge.model.trial import Entry, FileChange
from agentgauge.reports.codes import CODES
from agentgauge.store.reader import RunFile

# difflib's time grows faster than its input.
MAX_BYTES = 1 << 20
MAX_LINES = 20_000


@dataclass(frozen=True, slots=True)
class FileDiff:
    path: str
    action: str  # a code: added, modified or deleted
    note: str | None = None  # a code for what the lines do not show
    lines: list[str] = field(default_factory=list)  # the hunks of a unified diff

    def count(self, sign: str) -> int:
        return sum(line.startswith(sign) for line in self.lines)


class _NoText(Exception):
    """Holds the code that says why."""


def file_diff(run: RunFile, change: FileChange) -> FileDiff:
    action = "added" if change.before is None else "deleted" if change.after is None else "modified"
    try:
        before, after = _lines(run, change.before), _lines(run, change.after)
    except _NoText as reason:
        return FileDiff(change.path, action, str(reason))
    is_link = any(entry and entry.kind == "link" for entry in (change.before, change.after))
    lines = []
    for line in list(difflib.unified_diff(before, after))[2:]:
        lines.append(line.removesuffix("\n"))
        if not line.endswith("\n") and not is_link:
            lines.append("\\ No newline at end of file")
    note = "link" if is_link else None if lines else "mode" if action == "modified" else "empty"
    return FileDiff(change.path, action, note, lines)


def unified_diff(run: RunFile, change: FileChange) -> str:
    """The text comes from an agent, so pass it through `printable` on its way to a terminal."""
    diff = file_diff(run, change)
    old = f"a/{change.path}" if change.before else "/dev/null"
    new = f"b/{change.path}" if change.after else "/dev/null"
    note = [f"({CODES[diff.note]})"] if diff.note else []
    return "\n".join([f"--- {old}", f"+++ {new}", *note, *diff.lines])


def _lines(run: RunFile, entry: Entry | None) -> list[str]:
    if entry is None:
        return []
    if entry.kind in ("folder", "special"):
        raise _NoText(entry.kind)
    content = run.content(entry.digest) if entry.size <= MAX_BYTES else None
    if content is None or content.count(b"\n") > MAX_LINES:
        raise _NoText("too_large")
    if b"\0" in content:
        raise _NoText("binary")
    return io.StringIO(content.decode(errors="backslashreplace"), newline="\n").readlines()
