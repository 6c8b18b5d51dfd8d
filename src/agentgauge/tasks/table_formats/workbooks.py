"""The sheets of an .xlsx workbook, with each cell as the sheet shows it."""

import functools
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from agentgauge.support.documents import invalid
from agentgauge.support.output import nearest
from agentgauge.tasks.table_formats.number_formats import BUILT_IN, shown
from agentgauge.tasks.table_formats.rows import MAX_UNPACKED_BYTES, Row, Rows, as_text

_Formats = dict[int, list[tuple[int, str]]]  # by row, the column and format code of numbers; both from 0
_COLUMN_LETTERS = re.compile("[A-Z]+")


def _cell_formats(sheet: IO[bytes], codes: dict[str, str]) -> _Formats:
    formats: _Formats = {}
    row = 0
    for _, element in ElementTree.iterparse(sheet):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                letters = _COLUMN_LETTERS.match(cell.get("r", ""))
                column = (
                    functools.reduce(lambda n, each: 26 * n + ord(each) - 64, letters[0], 0)
                    if letters
                    else column + 1
                )
                if cell.get("t", "n") == "n" and (code := codes.get(cell.get("s", "0"))):
                    formats.setdefault(row - 1, []).append((column - 1, code))
            element.clear()
    return formats


def _number_formats(path: Path, names: list[str]) -> dict[str, _Formats]:
    """By sheet. calamine reads the values, and does not give their formats."""
    with zipfile.ZipFile(path) as archive:
        if "xl/styles.xml" not in archive.namelist():
            return {}
        styles, book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("styles.xml", "workbook.xml", "_rels/workbook.xml.rels")
        )
        known = {str(number): code for number, code in BUILT_IN.items()}
        known |= {
            each.attrib["numFmtId"]: each.attrib["formatCode"] for each in styles.iterfind("{*}numFmts/*")
        }
        used = (known.get(each.get("numFmtId", "0"), "General") for each in styles.iterfind("{*}cellXfs/*"))
        codes = {str(index): code for index, code in enumerate(used) if code.lower() not in ("general", "@")}
        targets = {each.get("Id"): posixpath.join("/xl", each.attrib["Target"])[1:] for each in links}
        formats = {}
        for sheet in book.iterfind("{*}sheets/*"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            if codes and sheet.attrib["name"] in names:
                with archive.open(targets[link]) as content:
                    formats[sheet.attrib["name"]] = _cell_formats(content, codes)
        return formats


def _sheet_rows(sheet: Any, formats: _Formats) -> Iterator[Row]:
    """A cell that is merged down several rows holds for each of them."""
    left = sheet.start[1]
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        merged.setdefault(top, []).append((column - left, bottom))
    held: list[tuple[int, int, str]] = []
    for index, values in enumerate(sheet.iter_rows(preserve_errors=True)):
        cells = list(map(as_text, values))
        for column, code in formats.get(index, ()):
            if 0 <= column - left < len(cells):
                cells[column - left] = shown(values[column - left], code) or cells[column - left]
        held = [each for each in held if each[1] >= index]
        for column, _, text in held if any(cells) else ():
            cells[column] = text
        held += [
            (column, end, cells[column]) for column, end in merged.get(index, ()) if 0 <= column < len(cells)
        ]
        yield Row(index + 1, cells)


def sheets_in(path: Path, wanted: str | None) -> dict[str, Rows]:
    """The one that is wanted, else all that are visible."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise invalid(path, None, f"unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if wanted is not None and wanted not in book.sheet_names:
                raise invalid(
                    path, None, f"no sheet is named {wanted!r}; {nearest(wanted, book.sheet_names)}"
                )
            visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            names = [wanted] if wanted else visible
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
        formats = _number_formats(path, names)
    except (zipfile.BadZipFile, CalamineError, ElementTree.ParseError, KeyError, ValueError) as error:
        cause = f"not a readable .xlsx workbook ({error}); save it as one, without a password"
        raise invalid(path, None, cause) from None
    return {
        name: functools.partial(_sheet_rows, sheet, formats.get(name, {}))
        for name, sheet in sheets.items()
        if sheet.start
    }
