"""Finds the table in a file as people save it, and streams its rows."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentgauge.model.errors import Problem, UsageError
from agentgauge.support.documents import invalid
from agentgauge.support.output import listed, one_line
from agentgauge.tasks.table_formats.delimited import csv_rows, is_plain_tsv, plain_tsv_rows
from agentgauge.tasks.table_formats.records import record_rows, records_in
from agentgauge.tasks.table_formats.rows import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, Row, Rows, tidy

_PEEKED_BYTES = 1 << 20  # of a file that must be read whole
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50


@dataclass(frozen=True)
class Column:
    """A column to look for. A heading of an earlier group is preferred; two of one group are ambiguous."""

    headings: Sequence[Sequence[str]]
    required: bool = False
    advice: str = ""  # for when it is missing or ambiguous
    never: re.Pattern[str] | None = None  # headings that are not taken, however similar
    exact: bool = False  # the user spelled the heading out, so the one that is spelled so wins

    def places(self, cells: Sequence[str]) -> list[int]:
        for spelled in (tidy, str.casefold, plain_heading) if self.exact else (plain_heading,):
            found = ["" if self.never and self.never.search(cell[:200]) else spelled(cell) for cell in cells]
            for group in self.headings:
                wanted = set(map(spelled, group)) - {""}
                if places := [index for index, heading in enumerate(found) if heading in wanted]:
                    return places
        return []


@dataclass(frozen=True)
class Table:
    path: Path
    header: Row
    places: Mapping[str, int]  # of the columns asked for
    separator: str | None
    _rows: Rows

    def problem(self, line: int, cause: str) -> Problem:
        """At a row. Those of JSON and Parquet files are numbered, since they have no line of their own."""
        if self.path.suffix.lower() in (".json", ".parquet"):
            return Problem(self.path, None, f"row {line}: {cause}")
        return Problem(self.path, line, cause)

    def rows(self) -> Iterator[Row]:
        """Those under the header, padded to its width. Each call reads them anew."""
        header = self.header.cells
        named = max(index for index, cell in enumerate(header) if cell) + 1
        for count, row in enumerate(self._rows()):
            line, cells = row
            if count > MAX_ROWS:
                raise invalid(self.path, line, f"the table has more than the limit of {MAX_ROWS:,} rows")
            # A header is repeated where tables were pasted together.
            if line <= self.header.line or not any(cells) or cells[:named] == header[:named]:
                continue
            if any(cells[len(header) :]):
                advice = f"put a cell that holds {self.separator!r} in quotes"
                raise invalid(self.path, line, f"the row has more cells than the header; {advice}")
            cells += [""] * (len(header) - len(cells))
            yield row


@functools.lru_cache(maxsize=4096)
def plain_heading(cell: str) -> str:
    """A heading without case, spacing, marks such as *, and a remark in brackets."""
    return re.sub(r"\(.*?\)|[\W_]", "", unicodedata.normalize("NFKC", cell[:200])).casefold()


def _header(rows: Rows, columns: Mapping[str, Column]) -> tuple[Row, list[str]]:
    """The first row with all required columns, else the one that comes nearest; and what it lacks."""
    best, lacking = Row(1, []), [name for name, column in columns.items() if column.required]
    required = list(lacking)
    for row in itertools.islice(rows(), _ROWS_ABOVE_HEADER):
        missing = [name for name in required if not columns[name].places(row.cells[:MAX_COLUMNS])]
        if not missing or not row.line:
            return row, missing
        if (-len(missing), len(row.cells)) > (-len(lacking), len(best.cells)):
            best, lacking = row, missing
    return best, lacking


def _readings(
    path: Path, columns: Mapping[str, Column], encoding: str, sheet: str | None, lines: int | None = None
) -> tuple[dict[str, Rows], bool]:
    """The ways to read the file: by sheet, or by separator, which the flag then says."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if path.stat().st_size > MAX_BYTES:
            raise invalid(path, None, f"the file is larger than the limit of {MAX_BYTES >> 20} MB")
    except OSError as error:
        raise invalid(path, None, f"cannot be read: {error.strerror}") from None
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from agentgauge.tasks.table_formats.workbooks import sheets_in

        return sheets_in(path, sheet), False
    if records := records_in(path, encoding):
        named = {column.headings[0][0] for column in columns.values() if column.exact}
        return {"": record_rows(path, records, named, lines)}, False
    order = sorted(_SEPARATORS, key=lambda each: (each == "\t") != (path.suffix.lower() == ".tsv"))
    return {each: functools.partial(csv_rows, path, encoding, each, strict=False) for each in order}, True


def peek_header(path: Path, columns: Mapping[str, Column], encoding: str) -> list[str] | None:
    """The header with those columns, if it is near the start. A large file that does not stream has none."""
    if path.suffix.lower() in (".xlsx", ".json", ".parquet") and path.stat().st_size > _PEEKED_BYTES:
        return None
    headers = (_header(rows, columns) for rows in _readings(path, columns, encoding, None, 1)[0].values())
    return next((row.cells for row, missing in headers if not missing), None)


def read_table(
    path: Path, columns: Mapping[str, Column], encoding: str = "utf-8", sheet: str | None = None
) -> Table:
    """The separator, or the sheet, is the one that gives a header. What stands above that is a title."""
    readings, is_csv = _readings(path, columns, encoding, sheet)
    headers = {name: _header(rows, columns) for name, rows in readings.items()}
    whole = [name for name, (_, missing) in headers.items() if not missing]
    if not whole:
        raise _no_header(path, columns, list(headers.values()))
    if not is_csv and len(whole) > 1:
        cause = f"the sheets {listed(whole)} each hold such a table"
        raise invalid(
            path, None, f"{cause}; name one with `sheet` in a suite file, or import it with --sheet"
        )
    name, header = whole[0], headers[whole[0]][0]
    rows = functools.partial(csv_rows, path, encoding, name) if is_csv else readings[name]
    if is_csv and name == "\t" and is_plain_tsv(path, encoding):
        rows = functools.partial(plain_tsv_rows, path, encoding)
    return Table(path, header, _places(path, header, columns), name if is_csv else None, rows)


def _no_header(path: Path, columns: Mapping[str, Column], tried: list[tuple[Row, list[str]]]) -> UsageError:
    if not any(any(row.cells) for row, _ in tried):
        return invalid(path, None, "the file is empty")
    row, (name, *_) = min(tried, key=lambda each: (len(each[1]), -len(each[0].cells)))
    column = columns[name]
    examples = ", ".join(map(repr, column.headings[0][:4]))
    wanted = f"column {examples}" if column.exact else f"{name} column, headed {examples} or the like,"
    cause = f"no {wanted} among: {one_line(' | '.join(row.cells))}. {column.advice}"
    return invalid(path, row.line or 1, cause.strip())


def _places(path: Path, header: Row, columns: Mapping[str, Column]) -> dict[str, int]:
    found = {name: column.places(header.cells) for name, column in columns.items()}
    for name, places in found.items():
        if len(places) > 1:
            both = " and ".join(repr(header.cells[index]) for index in places[:2])
            advice = columns[name].advice or "Rename one"
            raise invalid(path, header.line or 1, f"{both} could each be the {name} column. {advice}")
    return {name: places[0] for name, places in found.items() if places}
