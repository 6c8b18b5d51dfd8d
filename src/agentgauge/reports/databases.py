"""The rows in which two SQLite databases differ."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

HEADER = b"SQLite format 3\0"
MAX_BYTES = 8 << 20
_MAX_INSTRUCTIONS = 50_000_000  # of one query, since a damaged file can hold a loop
_LONGEST_VALUE = 500


class _TableRows(NamedTuple):
    sql: str
    columns: list[str]
    rows: dict[tuple[Any, ...], tuple[Any, ...]]  # by primary key, else by rowid


def row_changes(before: bytes, after: bytes) -> list[str] | None:
    """Lines in the manner of a unified diff, or None where either side cannot be read."""
    try:
        old, new = _tables(before), _tables(after)
    except (sqlite3.Error, MemoryError):
        return None
    lines, nothing = [], _TableRows("", [], {})
    for name in dict.fromkeys([*old, *new]):
        if changed := list(_changes(old.get(name, nothing), new.get(name, nothing))):
            lines += [f"@@ {name}", *changed]
    return lines


def _changes(old: _TableRows, new: _TableRows) -> Iterator[str]:
    if old.sql != new.sql:
        yield from (sign + " ".join(sql.split()) for sign, sql in (("-", old.sql), ("+", new.sql)) if sql)
    for key in {**old.rows, **new.rows}:
        if old.rows.get(key) != new.rows.get(key):
            for sign, table in (("-", old), ("+", new)):
                if key in table.rows:
                    yield sign + ", ".join(map(_cell, table.columns, table.rows[key]))


def _cell(column: str, value: Any) -> str:
    text = f"x'{value.hex()}'" if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
    return f"{column}={text[:_LONGEST_VALUE]}{'…' if len(text) > _LONGEST_VALUE else ''}"


def _tables(content: bytes) -> dict[str, _TableRows]:
    """The database is an agent's, so no view or virtual table of it is run."""
    if not content:
        return {}
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        # These two bytes ask for a write-ahead log, which a database in memory cannot have.
        db.deserialize(content[:18] + b"\1\1" + content[20:])
        db.text_factory = lambda text: text.decode(errors="replace")
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BYTES)
        db.set_progress_handler(lambda: 1, _MAX_INSTRUCTIONS)
        db.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA query_only = ON;")
        listed = db.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        return {
            f"{kind} {name}": _table(db, name, sql)
            if sql.startswith("CREATE TABLE")
            else _TableRows(sql, [], {})
            for kind, name, sql in listed
            if not name.startswith("sqlite_")
        }


def _table(db: sqlite3.Connection, name: str, sql: str) -> _TableRows:
    def quoted(word: str) -> str:
        return '"' + word.replace('"', '""') + '"'

    # Generated columns are not listed here, and so never computed.
    columns = db.execute(f"PRAGMA table_info({quoted(name)})").fetchall()
    names = [column[1] for column in columns]
    keys = [quoted(column[1]) for column in columns if column[5]] or ["_rowid_"]
    rows = db.execute(f"SELECT {', '.join([*keys, *map(quoted, names)])} FROM {quoted(name)}")
    return _TableRows(sql, names, {row[: len(keys)]: row[len(keys) :] for row in rows})
