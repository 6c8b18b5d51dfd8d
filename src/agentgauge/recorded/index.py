"""Sorts the records of any number of files into conversations, on disk, so that memory stays flat."""

import hashlib
import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agentgauge.connectors.traces.messages import message_steps
from agentgauge.connectors.traces.steps import kind_of
from agentgauge.model.errors import Problem, UsageError
from agentgauge.model.trace import StepKind
from agentgauge.recorded import otlp, platforms
from agentgauge.recorded.assembly import assemble
from agentgauge.recorded.content import reply_steps, request_messages, steps_of
from agentgauge.recorded.conversation import (
    Transcript,
    continued,
    is_conversation,
    is_user_prompt,
    read_conversation,
)
from agentgauge.recorded.files import END_OF_LIST, Protobuf, records
from agentgauge.recorded.rows import AnsweredRow, is_data_set, read_rows
from agentgauge.recorded.spans import Span, first
from agentgauge.support.loose_json import at, objects, text_of
from agentgauge.support.output import listed, one_line
from agentgauge.tasks.schemas import MAX_ID_LENGTH

FORMATS = "OTLP, a Langfuse or LangSmith export, chat messages, ATIF, or a data set with an `output` column"
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".pb", ".binpb", ".proto", ".bin", ".otlp", ".gz")
_OWN_IDS = ("id", "trace_id", "traceId", "trajectory_id")
_SESSION_IDS = ("conversation_id", "session_id", "thread_id")
_IDS = (*_OWN_IDS, *_SESSION_IDS, "task_id")
_SLIPS = (ValueError, TypeError, AttributeError, LookupError, RecursionError)  # of a record in a wrong shape
_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE spans (trace TEXT, session TEXT, start REAL, relevant, file, line, data BLOB);
CREATE TABLE links (call TEXT, trace TEXT, is_made, start REAL, asked BLOB, is_open DEFAULT 1);
CREATE TABLE joined (digest BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE entries (id TEXT, repeat, file, line, digest, data, session TEXT, trace TEXT, names_task);
CREATE INDEX by_id ON entries (id, repeat);
CREATE INDEX by_digest ON entries (id, digest) WHERE digest NOT NULL;
"""
# A trace belongs to the session of its outermost span that names one.
_GROUP_TRACES = """
CREATE INDEX by_trace ON spans (trace);
CREATE TABLE traces AS
    SELECT trace, min(start) FILTER (WHERE start) AS start, max(relevant) AS relevant,
           file, min(line) AS line,
           (SELECT session FROM spans AS own WHERE own.trace = spans.trace AND session NOT NULL
            ORDER BY start LIMIT 1) AS session
    FROM spans GROUP BY trace;
CREATE INDEX by_session ON traces (session) WHERE session NOT NULL;
INSERT INTO entries (id, repeat, file, line, session, trace)
    SELECT iif(count(*) > 1, session, trace), 1, file, line, session, min(trace) FROM traces WHERE relevant
    GROUP BY session, iif(session IS NULL, trace, NULL) ORDER BY min(start), trace;
"""


class IndexEntry(NamedTuple):
    """One trial that is yet to be read. Records that share an id are its repeats."""

    id: str
    repeat: int
    path: Path
    line: int
    row: int
    names_task: bool  # its id is that of a task, which each conversation may word differently


class TraceIndex:
    """Raises `UsageError` for a file in which nothing is of a known format."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.notes: list[str] = []
        self.files = list(dict.fromkeys(file for path in paths for file in _files_in(path, self.notes)))
        self.has_rows = False
        self._db = sqlite3.connect("", check_same_thread=False)  # a temporary file, gone with the process
        self._db.executescript(_SCHEMA)
        self._digest = hashlib.sha256()
        self._spans: list[tuple[Any, ...]] = []
        try:
            for number, path in enumerate(self.files):
                self._read(number, path)
            self._join_lone_requests()
            self._db.executescript(_GROUP_TRACES)
        except sqlite3.OperationalError as error:
            raise UsageError(f"cannot sort the traces in the temporary folder: {error}; set TMPDIR") from None
        (others,) = self._db.execute("SELECT count(*) FROM traces WHERE NOT relevant").fetchone()
        if others:
            self.notes.append(f"Left out: {others:,} traces without a span of a model, a tool or an answer")

    @property
    def digest(self) -> str:
        """Of all that was read."""
        return self._digest.hexdigest()[:16]

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM entries").fetchone()[0])

    @property
    def most_repeats(self) -> int:
        return int(self._db.execute("SELECT max(repeat) FROM entries").fetchone()[0])

    def close(self) -> None:
        self._db.close()

    def keep_sample(self, size: int) -> None:
        """The choice depends on the ids alone, so it is the same each time. Bad records all stay."""
        self._db.create_function("hash", 1, lambda text: hashlib.sha256(text.encode()).digest())
        sound = "FROM entries WHERE coalesce(digest, trace) NOT NULL"
        chosen = f"SELECT rowid {sound} ORDER BY hash(id || ' ' || repeat) LIMIT ?"
        self._db.execute(f"DELETE {sound} AND rowid NOT IN ({chosen})", (size,))

    def entries(self) -> Iterator[IndexEntry]:
        query = "SELECT id, repeat, file, line, rowid, names_task FROM entries"
        for name, repeat, file, line, row, names_task in self._db.execute(query):
            yield IndexEntry(_usable_id(name), repeat, self.files[file], line, row, bool(names_task))

    def load(self, entry: IndexEntry) -> tuple[Transcript, list[dict[str, Any]]] | Problem:
        """The conversation, and its own checks if it is a row of a data set."""
        query = "SELECT data, session, trace FROM entries WHERE rowid = ?"
        data, session, trace = self._db.execute(query, (entry.row,)).fetchone()
        value = data and pickle.loads(data)
        try:
            if isinstance(value, Problem):
                return value
            if isinstance(value, AnsweredRow):
                return value.conversation(), value.question.entries
            return (assemble(self._spans_of(session, trace)) if trace else read_conversation(value)), []
        except _SLIPS as error:
            return Problem(entry.path, entry.line, _cause(error))

    def _spans_of(self, session: str | None, trace: str) -> Iterator[Span]:
        traces = "SELECT trace FROM traces WHERE session = ? AND relevant" if session else "?"
        rows = self._db.execute(
            f"SELECT trace, data FROM spans WHERE trace IN ({traces})", (session or trace,)
        )
        for own, data in dict.fromkeys(rows):  # exports may overlap
            span: Span = pickle.loads(data)
            span.trace = own
            yield span

    def _read(self, file: int, path: Path) -> None:
        if is_data_set(path):
            self.has_rows = True
            for line, row in read_rows(path, self.notes):
                self._add_entry(file, line, row.id if isinstance(row, AnsweredRow) else None, row)
            return
        loose: list[tuple[int, Any]] = []  # messages or steps, which together are one conversation
        known, unknown = 0, None
        for line, value in records(path):
            if value is END_OF_LIST:
                self._add_loose(file, loose)
                continue
            try:
                if isinstance(value, Problem):
                    raise ValueError(value.cause)
                if not self._add(file, line, value):
                    if not _is_message(value):
                        raise ValueError(f"not a record of a known format: {_outline(value)}")
                    loose.append((line, value))
                known += 1
            except _SLIPS as error:
                problem = Problem(path, line, _cause(error))
                unknown = unknown or problem
                if loose:  # it may have been a call
                    loose.append((line, problem.cause))
                self._add_entry(file, line, None, problem)
        self._add_loose(file, loose)
        self._store_spans()
        if unknown and not known:
            raise UsageError(f"{unknown}\n{path.name} is in an unknown format. It should be {FORMATS}")

    def _add(self, file: int, line: int, value: Any) -> bool:
        """Whether the value is a whole record of a known format."""
        if (spans := _spans_in(value)) is not None:
            for span in spans:
                self._add_span(file, line, span)
        elif page := _page_of(value):
            return all([self._add(file, line, item) for item in page])  # noqa: C419 - every item is added
        elif is_conversation(value):
            name = first(value, *_IDS) if isinstance(value, dict) else None
            if not (name and self._continues_session(text_of(name), value)):
                self._add_entry(file, line, text_of(name) or None, value)
        else:
            return False
        return True

    def _continues_session(self, name: str, record: dict[str, Any]) -> bool:
        """Join a chat record that has only a session's id to the earlier ones of that session."""
        if first(record, *_OWN_IDS) or not first(record, *_SESSION_IDS) or not record.get("messages"):
            return False
        digest = _digest(record)
        if not self._db.execute("INSERT OR IGNORE INTO joined VALUES (?)", (digest,)).rowcount:
            return True  # exports may overlap
        found = self._db.execute("SELECT rowid, data FROM entries WHERE id = ?", (name,)).fetchone()
        if not found or not at(earlier := pickle.loads(found[1]), "messages"):
            return False
        self._digest.update(digest)
        self._db.execute(
            "UPDATE entries SET data = ? WHERE rowid = ?",
            (pickle.dumps(continued(earlier, record)), found[0]),
        )
        return True

    def _add_loose(self, file: int, loose: list[tuple[int, Any]]) -> None:
        if loose:
            self._add_entry(file, loose[0][0], None, [value for _, value in loose])
            loose.clear()

    def _add_entry(self, file: int, line: int, name: str | None, value: Any) -> None:
        is_bad, data = isinstance(value, Problem), pickle.dumps(value)
        digest = None if is_bad else _digest(value)
        self._digest.update(digest or b"")
        same = "SELECT 1 FROM entries WHERE id = ? AND digest = ?"
        if name and self._db.execute(same, (name, digest)).fetchone():
            return  # exports may overlap
        if name is None:
            name = f"{self.files[file].name}:{line}"
            while self._db.execute("SELECT 1 FROM entries WHERE id = ?", (name,)).fetchone():
                name = f"{self.files[file].name}:{line}#{len(self) + 1}"  # several on one line
        names_task = isinstance(value, dict) and name == text_of(value.get("task_id"))
        self._db.execute(
            """INSERT INTO entries (id, repeat, file, line, digest, data, names_task)
               SELECT ?1, coalesce(max(repeat), 0) + 1, ?2, ?3, ?4, ?5, ?6 FROM entries WHERE id = ?1""",
            (name, file, line, digest, data, names_task),
        )

    def _add_span(self, file: int, line: int, span: Span) -> None:
        is_answered = span.kind in ("other", "trace") and span.output is not None
        is_relevant = span.kind in ("model", "tool", "trace") or is_answered
        data = pickle.dumps(span)
        self._digest.update(f"{span.trace}{span.id}{len(data)}".encode(errors="replace"))
        self._spans.append((span.trace, span.session, span.start, is_relevant, file, line, data))
        if len(self._spans) >= 200:
            self._store_spans()
        if span.kind == "model" and span.parent is None:
            messages = request_messages(span)
            given = [step for message in messages for step in steps_of(message, "user")]
            asked = _digest([step.content for step in given if is_user_prompt(step)])
            ending = [step for message in messages[-1:] for step in steps_of(message, "user")]
            links = [(step.call_id, False) for step in ending if step.kind is StepKind.TOOL_RESULT][-1:]
            links += [(step.call_id, True) for step in reply_steps(span.output) if step.tool]
            rows = [(call, span.trace, is_made, span.start, asked) for call, is_made in links if call]
            self._db.executemany("INSERT INTO links VALUES (?, ?, ?, ?, ?, 1)", rows)

    def _store_spans(self) -> None:
        self._db.executemany("INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)", self._spans)
        self._spans.clear()

    def _join_lone_requests(self) -> None:
        """Without a span around it, each request is a trace. One with a result joins that of the call."""
        if not self._db.execute("SELECT 1 FROM links WHERE NOT is_made").fetchone():
            return
        self._db.executescript(
            """CREATE INDEX by_call ON links (call, is_made, asked, is_open, start);
               CREATE INDEX linked ON links (trace);
               CREATE INDEX moved ON spans (trace);
               CREATE TABLE answers AS
                   SELECT DISTINCT call, trace, asked, start FROM links WHERE NOT is_made ORDER BY start"""
        )
        for call, trace, asked, start in self._db.execute("SELECT * FROM answers"):
            if maker := self._maker(call, asked, start):
                for table in ("spans", "links"):
                    self._db.execute(f"UPDATE {table} SET trace = ? WHERE trace = ?", (maker, trace))

    def _maker(self, call: str, asked: bytes, start: float) -> str | None:
        """The trace that made a call. Some servers reuse ids; then it is the last with the same prompts."""
        made = "FROM links WHERE call = ? AND is_made = 1"
        makers = self._db.execute(f"SELECT DISTINCT trace {made} LIMIT 2", (call,)).fetchall()
        if len(makers) < 2:
            return str(makers[0][0]) if makers else None
        last = f"SELECT rowid, trace {made} AND asked = ? AND is_open = 1 AND start < ? ORDER BY start DESC"
        row, trace = self._db.execute(f"{last} LIMIT 1", (call, asked, start)).fetchone() or (None, None)
        self._db.execute("UPDATE links SET is_open = 0 WHERE rowid = ?", (row,))
        return trace


def _digest(value: Any) -> bytes:
    return hashlib.sha256(repr(value).encode(errors="replace")).digest()[:16]


def _files_in(path: Path, notes: list[str]) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = [file for file in sorted(path.rglob("*")) if not file.name.startswith(".") and file.is_file()]
    if others := [str(file.relative_to(path)) for file in visible if file.suffix.lower() not in _SUFFIXES]:
        notes.append(f"Not read, unless you name them: {listed(others)} in {path.name}")
    if files := [file for file in visible if file.suffix.lower() in _SUFFIXES]:
        return files
    raise UsageError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}")


def _spans_in(value: Any) -> Iterator[Span] | None:
    if isinstance(value, Protobuf):
        return otlp.read_protobuf(value)
    return (otlp.read_json(value) or platforms.read(value)) if isinstance(value, dict) else None


def _page_of(value: Any) -> list[Any] | None:
    """The records in a list of them, or in a page of an API."""
    items = value if isinstance(value, list) else objects(value, "data") or objects(value, "runs")
    return items if items and (_spans_in(items[0]) is not None or is_conversation(items[0])) else None


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and bool(kind_of(value.get("kind")) or message_steps(value) is not None)


def _outline(value: Any) -> str:
    return (
        f"its keys are {listed(list(value), 8)}" if isinstance(value, dict) else one_line(text_of(value), 60)
    )


def _cause(error: Exception) -> str:
    if type(error) is ValueError:
        return str(error)
    return f"a field is missing or has the wrong type ({type(error).__name__}: {one_line(str(error), 120)})"


def _usable_id(name: str) -> str:
    if name.isprintable() and len(name) <= MAX_ID_LENGTH:
        return name
    return f"{one_line(name, MAX_ID_LENGTH - 9)}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
