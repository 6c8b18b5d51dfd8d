"""Finds the table in a CSV, TSV, XLSX or JSON Lines file as people save it, and streams its rows."""

import csv
import datetime
import functools
import itertools
import json
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from agentgauge.model.errors import UsageError
from agentgauge.support.documents import invalid
from agentgauge.support.output import encodable, listed, nearest, one_line

MAX_BYTES = 256 << 20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 2000
_MAX_UNPACKED_BYTES = 1 << 30
_PEEKED_WORKBOOK_BYTES = 1 << 20
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50

csv.field_size_limit(MAX_BYTES)


class Row(NamedTuple):
    line: int
    cells: list[str]


Rows = Callable[[], Iterator[Row]]


@dataclass(frozen=True)
class Column:
    """A column to look for. A heading of an earlier group is preferred; two of one group are ambiguous."""

    headings: Sequence[Sequence[str]]
    required: bool = False
    advice: str = ""  # for when it is missing or ambiguous
    never: re.Pattern[str] | None = None  # headings that are not taken, however similar
    exact: bool = False  # the user spelled the heading out, so the one that is spelled so wins

    def places(self, cells: Sequence[str]) -> list[int]:
        for spelled in (_tidy, str.casefold, plain_heading) if self.exact else (plain_heading,):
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


def _tidy(cell: str) -> str:
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", encodable(cell).replace("\xa0", " ")).strip("\u200b\ufeff")
    return cell.strip()


def _as_text(value: Any) -> str:
    """A workbook's or JSON's value, as it would stand in a CSV file."""
    if isinstance(value, str):
        return _tidy(value)
    if isinstance(value, float):
        return f"{value:.15G}"  # the digits that a spreadsheet keeps
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if value is None or isinstance(value, int | list | dict):
        return "" if value is None else encodable(json.dumps(value, ensure_ascii=False))
    return str(value.value)  # an error such as #REF!


def _lines(path: Path, encoding: str) -> Iterator[str]:
    advice = f'is not {encoding} text; save it as "CSV UTF-8", or name its encoding, as in --encoding gbk'
    advice += " (`encoding` in a suite file)"
    try:
        with path.open(encoding=encoding, newline="") as file:
            for number, line in enumerate(file):
                if "\0" in line:
                    raise invalid(path, None, f"the file {advice}")
                yield line if number else line.removeprefix("\ufeff")
    except LookupError:
        raise UsageError(f"unknown encoding {encoding!r}") from None
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            bad = (number for number, line in enumerate(file, 1) if "\ufffd" in line)
            raise invalid(
                path, next(bad, None) if encoding == "utf-8" else None, f"the file {advice}"
            ) from None


def _csv_rows(path: Path, encoding: str, separator: str, *, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(_lines(path, encoding), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for record in reader:
            yield Row(line, list(map(_tidy, record)))
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"not valid CSV: {error}; is a quotation mark left open or not doubled?"
        raise invalid(path, line, cause) from None


def _json_objects(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The keys of an inner object are columns too, as in `meta.topic`."""
    for line, text in enumerate(_lines(path, encoding), 1):
        if not text.strip():
            continue
        try:
            entry = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise invalid(path, line, f"not a line of JSON: {getattr(error, 'msg', error)}") from None
        if not isinstance(entry, dict):
            raise invalid(path, line, "each line should be one JSON object")
        for key, inner in [item for item in entry.items() if isinstance(item[1], dict)]:
            entry |= {f"{key}.{name}": value for name, value in inner.items()}
        yield line, entry


def _json_table(path: Path, encoding: str, named: set[str], lines: int | None) -> Rows:
    """Its header, at line 0, has the keys of that many lines: inner ones only where they are named."""
    keys: dict[str, None] = {}
    for line, entry in itertools.islice(_json_objects(path, encoding), lines):
        if not entry.keys() <= keys.keys():
            keys |= {
                key: None for key in entry if key in named or key.split(".")[0] not in entry.keys() - {key}
            }
        if len(keys) > MAX_COLUMNS:
            raise invalid(path, line, f"the lines have more than {MAX_COLUMNS:,} different keys")

    def rows() -> Iterator[Row]:
        yield Row(0, list(map(_tidy, keys)))
        for line, entry in _json_objects(path, encoding):
            values = map(entry.get, keys)
            yield Row(line, [repr(value) if type(value) is float else _as_text(value) for value in values])

    return rows


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    """A cell that is merged down several rows holds for each of them."""
    left = sheet.start[1]
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        merged.setdefault(top, []).append((column - left, bottom))
    held: list[tuple[int, int, str]] = []
    for index, values in enumerate(sheet.iter_rows(preserve_errors=True)):
        cells = list(map(_as_text, values))
        held = [each for each in held if each[1] >= index]
        for column, _, text in held if any(cells) else ():
            cells[column] = text
        held += [
            (column, end, cells[column]) for column, end in merged.get(index, ()) if 0 <= column < len(cells)
        ]
        yield Row(index + 1, cells)


def _sheets(path: Path, wanted: str | None) -> dict[str, Rows]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise invalid(path, None, f"unpacks to more than {_MAX_UNPACKED_BYTES >> 30} GB")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if wanted is not None and wanted not in book.sheet_names:
                raise invalid(
                    path, None, f"no sheet is named {wanted!r}; {nearest(wanted, book.sheet_names)}"
                )
            shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            names = [wanted] if wanted else shown
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    except (zipfile.BadZipFile, CalamineError) as error:
        cause = f"not a readable .xlsx workbook ({error}); save it as one, without a password"
        raise invalid(path, None, cause) from None
    return {name: functools.partial(_sheet_rows, sheet) for name, sheet in sheets.items() if sheet.start}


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
        return _sheets(path, sheet), False
    if path.suffix.lower() == ".jsonl":
        named = {column.headings[0][0] for column in columns.values() if column.exact}
        return {"": _json_table(path, encoding, named, lines)}, False
    order = sorted(_SEPARATORS, key=lambda each: (each == "\t") != (path.suffix.lower() == ".tsv"))
    return {each: functools.partial(_csv_rows, path, encoding, each, strict=False) for each in order}, True


def peek_header(path: Path, columns: Mapping[str, Column], encoding: str) -> list[str] | None:
    """The header with those columns, if there is one near the start. A large workbook is not opened."""
    if path.suffix.lower() == ".xlsx" and path.stat().st_size > _PEEKED_WORKBOOK_BYTES:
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
    rows = functools.partial(_csv_rows, path, encoding, name) if is_csv else readings[name]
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
