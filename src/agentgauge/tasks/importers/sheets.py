"""Finds the table in a CSV file as spreadsheets save it."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentgauge.model.errors import UsageError
from agentgauge.support.documents import invalid
from agentgauge.support.output import one_line

MAX_BYTES = 64 << 20
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_OTHER_FILES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

csv.field_size_limit(MAX_BYTES)


@dataclass(frozen=True)
class Column:
    """Its headings, in groups. One of an earlier group is preferred, and two of one group are ambiguous."""

    headings: Sequence[Sequence[str]]
    required: bool = False


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]  # by the names of the columns asked for
    problem: str | None = None


@dataclass(frozen=True)
class Sheet:
    separator: str
    rows: list[Row]


def _heading(cell: str) -> str:
    """Without case, spacing, marks such as *, and a remark in brackets."""
    return re.sub(r"\(.*?\)|[\W_]", "", unicodedata.normalize("NFKC", cell[:200])).casefold()


def _tidy(cell: str) -> str:
    plain = cell.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return unicodedata.normalize("NFC", plain).strip("\u200b\ufeff").strip()


def _text(path: Path, encoding: str) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise invalid(path, None, f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise invalid(path, None, f"the file is larger than the limit of {MAX_BYTES >> 20} MB")
    if content.startswith(_OTHER_FILES):
        raise invalid(path, None, 'this is a workbook; save it as "CSV UTF-8"')
    advice = f'is not {encoding} text; save it as "CSV UTF-8", or name its encoding, as in --encoding gbk'
    try:
        text = content.decode(encoding)
    except LookupError:
        raise UsageError(f"--encoding: unknown encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        raise invalid(path, content.count(b"\n", 0, error.start) + 1, f"the file {advice}") from None
    if "\0" in text:
        raise invalid(path, None, f"the file {advice}")
    return text.removeprefix("\ufeff")


def _records(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str] | csv.Error]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for record in reader:
            yield line, [_tidy(cell) for cell in record]
            line = reader.line_num + 1
    except csv.Error as error:
        yield line, error


def _places(record: Sequence[str], columns: Mapping[str, Column]) -> dict[str, list[int]]:
    headings = [_heading(cell) for cell in record]
    places = {}
    for name, column in columns.items():
        groups = ({_heading(text) for text in group} - {""} for group in column.headings)
        matches = ([index for index, heading in enumerate(headings) if heading in group] for group in groups)
        if found := next(filter(None, matches), None):
            places[name] = found
    return places


def read_sheet(path: Path, columns: Mapping[str, Column], encoding: str) -> Sheet:
    """The separator is the one that gives a header; whatever stands above the header is a title."""
    text = _text(path, encoding)
    if not text.strip():
        raise invalid(path, None, "the file is empty")
    required = [name for name, column in columns.items() if column.required]
    nearest: tuple[int, list[str], dict[str, list[int]]] = (1, [], {})
    for separator in _SEPARATORS:
        for line, record in itertools.islice(_records(text, separator, strict=False), _ROWS_ABOVE_HEADER):
            if isinstance(record, csv.Error):
                break
            places = _places(record, columns)
            if all(name in places for name in required):
                return _sheet(path, text, separator, line, record, places)
            if (len(places), len(record)) > (len(nearest[2]), len(nearest[1])):
                nearest = (line, record, places)
    line, record, places = nearest
    name = next(name for name in required if name not in places)
    examples = ", ".join(repr(heading) for heading in columns[name].headings[0][:4])
    cause = f"no {name} column, headed {examples} or the like, among: {one_line(' | '.join(record))}"
    raise invalid(path, line, f"{cause}. Name it with --{name}-column")


def _sheet(
    path: Path, text: str, separator: str, header_line: int, header: list[str], places: dict[str, list[int]]
) -> Sheet:
    for name, found in places.items():
        if len(found) > 1:
            both = " and ".join(repr(header[index]) for index in found[:2])
            raise invalid(path, header_line, f"{both} could each be the {name} column; rename one")
    width = max(index for index, cell in enumerate(header) if cell) + 1
    rows = []
    for line, record in _records(text, separator, strict=True):
        if isinstance(record, csv.Error):
            raise invalid(
                path, line, f"not valid CSV: {record}; is a quotation mark left open or not doubled?"
            )
        # A header is repeated where tables were pasted together.
        if line <= header_line or not any(record) or record[:width] == header[:width]:
            continue
        cells = {name: record[index] if index < len(record) else "" for name, (index,) in places.items()}
        problem = None
        if any(record[len(header) :]):
            problem = f"the row has more cells than the header; put a cell that holds {separator!r} in quotes"
        rows.append(Row(line, cells, problem))
    return Sheet(separator, rows)
