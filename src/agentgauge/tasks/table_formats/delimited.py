"""CSV and TSV files."""

import csv
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from agentgauge.support.documents import invalid
from agentgauge.tasks.table_formats.rows import MAX_BYTES, Row, text_lines, tidy

csv.field_size_limit(MAX_BYTES)


def csv_rows(path: Path, encoding: str, separator: str, *, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(text_lines(path, encoding), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for record in reader:
            yield Row(line, list(map(tidy, record)))
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"not valid CSV: {error}; is a quotation mark left open or not doubled?"
        raise invalid(path, line, cause) from None


def is_plain_tsv(path: Path, encoding: str) -> bool:
    """Whether its quotation marks are text. Spreadsheets quote cells as in CSV, and most programs do not."""
    reader = csv.reader(text_lines(path, encoding), delimiter="\t", skipinitialspace=True, strict=True)
    try:
        records = deque(enumerate(reader, 1), maxlen=1)[0][0]
    except csv.Error:
        return True
    # Two stray marks can join whole rows into one cell, which leaves every line with the same tabs.
    tabs = (line.count("\t") for line in text_lines(path, encoding) if line.strip())
    return records < reader.line_num and len(set(tabs)) == 1


def plain_tsv_rows(path: Path, encoding: str) -> Iterator[Row]:
    for number, line in enumerate(text_lines(path, encoding), 1):
        yield Row(number, list(map(tidy, line.split("\t"))))
