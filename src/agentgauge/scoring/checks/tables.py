"""Checks of CSV files and SQLite databases."""

import asyncio
import contextlib
import csv
import io
import re
import sqlite3
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from agentgauge.model.base import Seconds
from agentgauge.model.evidence import Evidence
from agentgauge.model.reason import Reason, joined
from agentgauge.model.task import Check, Finding, WorkspacePath
from agentgauge.scoring.checks.compare import CompareOptions
from agentgauge.scoring.checks.execution import SANDBOXED, run_program
from agentgauge.scoring.checks.files import MAX_FILE_BYTES, ContentCheck, unreadable
from agentgauge.scoring.checks.text import plain
from agentgauge.support.output import listed
from agentgauge.support.untrusted_files import open_inside

# Without a leading zero or a plus, which mark a code or a telephone number.
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,99}))(?:\.0+)?")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?|[eE][-+][0-9]{1,2})")
_SURPLUS_ROWS = 1000

csv.field_size_limit(MAX_FILE_BYTES)

Cell = str | bool | int | float | None


class CsvEquals(ContentCheck, CompareOptions):
    value: list[dict[str, Cell]]
    """The rows, each with a key for each column."""
    delimiter: str = Field(default=",", pattern=r'^[^"\r\n]$')

    @field_validator("value")
    @classmethod
    def _rows_are_alike(cls, rows: list[dict[str, Cell]]) -> list[dict[str, Cell]]:
        for number, row in enumerate(rows, 1):
            if row.keys() != rows[0].keys():
                raise ValueError(f"row {number} does not have the same columns as the first")
        return rows

    def _parsed(self, cell: Cell) -> Cell:
        text = "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)
        if self.exact:
            return text
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        if _DECIMAL.fullmatch(text):
            return float(text)
        return {"true": True, "false": False}.get(text.lower(), plain(text))

    def examine(self, text: str) -> Finding:
        try:
            source = io.StringIO(text.removeprefix("\ufeff"), newline="")
            table = [row for row in csv.reader(source, delimiter=self.delimiter, strict=True) if row]
        except csv.Error as error:
            return Finding(
                False, Reason("{path} is not valid CSV: {error}", path=self.path, error=error), actual=text
            )
        if problem := self._shape_problem(table):
            return Finding(False, problem, actual=text)
        header, *rows = table
        actual = [dict(zip(header, map(self._parsed, row), strict=True)) for row in rows]
        expected = [{name: self._parsed(cell) for name, cell in row.items()} for row in self.value]
        return self.compared(self.path, expected, actual, "rows")

    def _shape_problem(self, table: list[list[str]]) -> str | None:
        if not table:
            return Reason("{path} is empty", path=self.path)
        header = table[0]
        if len(set(header)) < len(header):
            return Reason("{path} has the same column twice", path=self.path)
        if missing := [name for name in (self.value[0] if self.value else ()) if name not in header]:
            return Reason("{path} lacks the column {missing}", path=self.path, missing=listed(missing))
        for number, row in enumerate(table, 1):
            if len(row) != len(header):
                return Reason(
                    "{path} has {n} cells in row {row}, and {expected} in its header",
                    path=self.path,
                    n=len(row),
                    row=number,
                    expected=len(header),
                )
        return None


def _valid_sql(query: str) -> str:
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"EXPLAIN {query}")
        except sqlite3.Error as error:
            # Only the agent's database has the tables.
            if not str(error).startswith(("no such table", "no such column")):
                raise ValueError(f"not one SQL statement: {error}") from None
    return query


class SqliteQuery(Check, CompareOptions):
    """The query runs in the sandbox: a view in the agent's database could compute for ever."""

    path: WorkspacePath
    query: Annotated[str, AfterValidator(_valid_sql)]
    value: Any
    timeout_sec: Seconds = 60

    async def verify(self, evidence: Evidence) -> Finding:
        try:
            open_inside(evidence.workspace, self.path).close()
        except OSError as error:
            return unreadable(self.path, error)
        most_rows = _SURPLUS_ROWS + (len(self.value) if isinstance(self.value, list) else 1)
        job = {"path": self.path, "query": self.query, "most_rows": most_rows}
        report = await run_program(
            evidence, f"{SANDBOXED}.query", job, cwd=evidence.workspace, timeout_sec=self.timeout_sec
        )
        if "failed" in report:
            return Finding(False, joined([self.path, report["failed"]]))
        actual = self._shaped(report["columns"], report["rows"])
        return await asyncio.to_thread(self.compared, self.path, self.value, actual, "result")

    def _shaped(self, columns: list[str], rows: list[list[Any]]) -> Any:
        """The result in the shape in which `value` is written, where it has that shape."""
        first = self.value[0] if isinstance(self.value, list) and self.value else self.value
        shaped: list[Any] = rows
        if isinstance(first, dict):
            shaped = [dict(zip(columns, row, strict=True)) for row in rows]
        elif not isinstance(first, list) and len(columns) == 1:
            shaped = [cell for (cell,) in rows]
        elif not isinstance(first, list) and len(rows) == 1:
            return rows[0]
        return shaped[0] if len(shaped) == 1 and not isinstance(self.value, list) else shaped
