"""What an agent did to one file."""

import bisect
import difflib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agentgauge.model.text import shared_length
from agentgauge.model.trial import Entry, FileChange
from agentgauge.reports import databases
from agentgauge.reports.codes import CODES
from agentgauge.store.reader import RunFile

# difflib's time grows faster than its input.
MAX_BYTES = 1 << 20
MAX_LINES = 20_000
_SHOWN_COLUMNS = 1000
_CONTEXT_COLUMNS = 100
_SPLITS, _PIECE = 5, 32  # so a line shows at most 32 places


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
    if (rows := _row_changes(run, change)) is not None:
        return FileDiff(change.path, action, "rows" if rows else "same_rows", rows)
    try:
        contents = _content(run, change.before), _content(run, change.after)
    except _NoText as reason:
        return FileDiff(change.path, action, str(reason))
    is_link = any(entry and entry.kind == "link" for entry in (change.before, change.after))
    before, after = (
        io.StringIO(content.decode(errors="backslashreplace"), newline="\n").readlines()
        for content in contents
    )
    lines = []
    for line in list(difflib.unified_diff(before, after))[2:]:
        lines.append(line.removesuffix("\n"))
        if not line.endswith("\n") and not is_link:
            lines.append("\\ No newline at end of file")
    note: str | None
    if is_link:
        note = "link"
    elif not lines:
        note = "mode" if action == "modified" else "empty"
    else:
        note = None if all(map(is_utf8, contents)) else "not_utf8"
    return FileDiff(change.path, action, note, lines)


def _row_changes(run: RunFile, change: FileChange) -> list[str] | None:
    """None unless the file is an SQLite database."""
    entries = [entry for entry in (change.before, change.after) if entry]
    # A database is a whole number of pages, which spares reading most other files twice.
    if any(entry.kind != "file" or entry.size % 512 or entry.size > databases.MAX_BYTES for entry in entries):
        return None
    before, after = (run.content(entry.digest) if entry else b"" for entry in (change.before, change.after))
    if before is None or after is None or not (before or after):
        return None
    is_database = all(content.startswith(databases.HEADER) for content in (before, after) if content)
    return databases.row_changes(before, after) if is_database else None


def is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def narrowed(lines: Sequence[str]) -> list[str]:
    """A diff's lines, each long one cut to the places where it differs from the line most like it."""
    if all(len(line) <= _SHOWN_COLUMNS for line in lines):
        return list(lines)
    sides = {sign: sorted({line[1:] for line in lines if line.startswith(sign)}) for sign in "+-"}

    def cut(line: str) -> str:
        sign, text = line[:1], line[1:]
        if len(text) <= _SHOWN_COLUMNS:
            return line
        others = sides.get({"+": "-", "-": "+"}.get(sign, ""), [])
        at = bisect.bisect_left(others, text)
        other = max(others[max(0, at - 1) : at + 1], key=lambda each: shared_length(each, text), default=text)
        return sign + _excerpts(text, list(_differences(text, other)) or [(0, 0)])

    return [cut(line) for line in lines]


def _differences(text: str, other: str, offset: int = 0, depth: int = _SPLITS) -> Iterator[tuple[int, int]]:
    """The spans of `text` that differ. It is halved at a piece that both hold, since difflib is quadratic."""
    if text == other:
        return
    start = shared_length(text, other)
    end = shared_length(text[start:][::-1], other[start:][::-1])
    text, other, offset = text[start : len(text) - end], other[start : len(other) - end], offset + start
    if depth and len(text) > _CONTEXT_COLUMNS:
        for at in (len(text) // 2, len(text) // 3, 2 * len(text) // 3):
            piece, near = text[at : at + _PIECE], at * len(other) // len(text)
            places = {other.find(piece, near), other.rfind(piece, 0, near + _PIECE)} - {-1}
            if places:
                _, there = min((abs(place - near), place) for place in places)
                yield from _differences(text[:at], other[:there], offset, depth - 1)
                yield from _differences(text[at:], other[there:], offset + at, depth - 1)
                return
    yield offset, offset + len(text)


def _excerpts(text: str, spans: list[tuple[int, int]]) -> str:
    """The spans with their context, and `…` for the rest. Of a long span, only the ends."""
    reach = max(_CONTEXT_COLUMNS, _SHOWN_COLUMNS // (4 * len(spans)))
    kept, done = "", 0
    for edge in (edge for span in spans for edge in span):
        start = max(done, edge - reach)
        kept += "…" * (start > done) + text[start : edge + reach]
        done = edge + reach
    return kept + "…" * (done < len(text))


def unified_diff(run: RunFile, change: FileChange) -> str:
    """The diff as text. It comes from an agent, so pass it through `printable` for a terminal."""
    diff = file_diff(run, change)
    old = f"a/{change.path}" if change.before else "/dev/null"
    new = f"b/{change.path}" if change.after else "/dev/null"
    note = [f"({CODES[diff.note]})"] if diff.note else []
    return "\n".join([f"--- {old}", f"+++ {new}", *note, *diff.lines])


def _content(run: RunFile, entry: Entry | None) -> bytes:
    if entry is None:
        return b""
    if entry.kind in ("folder", "special"):
        raise _NoText(entry.kind)
    content = run.content(entry.digest) if entry.size <= MAX_BYTES else None
    if content is None or content.count(b"\n") > MAX_LINES:
        raise _NoText("too_large")
    if b"\0" in content:
        raise _NoText("binary")
    return content
