"""Rows of text, and the limits on a table's size."""

import datetime
import json
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from agentgauge.model.errors import UsageError
from agentgauge.support.documents import invalid
from agentgauge.support.output import encodable

MAX_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 1 << 30
MAX_ROWS = 1_000_000
MAX_COLUMNS = 2000


class Row(NamedTuple):
    line: int
    cells: list[str]


Rows = Callable[[], Iterator[Row]]


def tidy(cell: str) -> str:
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", encodable(cell).replace("\xa0", " ")).strip("\u200b\ufeff")
    return cell.strip()


def as_text(value: Any) -> str:
    """A workbook's or JSON's value, as it would stand in a CSV file."""
    if isinstance(value, str):
        return tidy(value)
    if isinstance(value, float):
        return f"{value:.15G}"  # the digits that a spreadsheet keeps
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if value is None or isinstance(value, int | list | dict):
        return "" if value is None else encodable(json.dumps(value, ensure_ascii=False))
    return str(getattr(value, "value", value))  # an error such as #REF!


def text_lines(path: Path, encoding: str) -> Iterator[str]:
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
