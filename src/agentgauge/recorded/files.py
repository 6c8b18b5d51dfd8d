"""Reads the records of a file one at a time: JSON Lines, JSON, CSV or OTLP protobuf, gzipped or not."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json

from agentgauge.model.errors import Problem
from agentgauge.support.loose_json import DECODER, MAX_DEPTH, parse, storable

MAX_RECORD_BYTES = 512 << 20
_TOO_LARGE = f"a record is larger than {MAX_RECORD_BYTES >> 20} MB; export it as JSON Lines or in parts"
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_BINARY = re.compile(rb"[\x00-\x08\x12]")
_CHUNK = 1 << 20

Record = tuple[int, Any]
"""A value and its line, or in protobuf its number. The value is a `Problem` where it cannot be read."""


class Protobuf(bytes):
    """One encoded `ResourceSpans` or `ResourceLogs`."""


END_OF_LIST = object()
"""Follows the items of a JSON array that was read item by item."""


def records(path: Path) -> Iterator[Record]:
    line = 0
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            for line, value in _read(file, path):  # type: ignore[arg-type]
                yield line, Problem(path, line, str(value)) if isinstance(value, ValueError) else value
    except UnicodeDecodeError:
        yield line + 1, Problem(path, None, "the file is not UTF-8 text; save it as UTF-8")
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        yield line + 1, Problem(path, line + 1, f"cannot be read from here on: {cause}")


def _read(file: IO[bytes], path: Path) -> Iterator[Record]:
    head = file.read(_CHUNK)
    file.seek(0)
    if _BINARY.search(head[:256]) and head[:1] in b"\n\0":
        return _protobuf(file)
    if ".csv" in (suffix.lower() for suffix in path.suffixes[-2:]):
        csv.field_size_limit(MAX_RECORD_BYTES)
        rows = csv.DictReader(io.TextIOWrapper(file, "utf-8-sig", newline=""))
        return ((rows.line_num, row) for row in rows)
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    first, *others = head.split(b"\n", 3)[:3]
    # The second line decides where the first is damaged. Those of an indented document start with a space.
    is_lines = any(
        line[:1] in b"{[" and isinstance(_parsed(line), dict | list) for line in [first, *others[:1]]
    )
    if (is_lines and first.strip() != b"[" and any(map(bytes.strip, others))) or head[:1] not in b"{[":
        return _lines(file)
    return iter(_Documents(io.TextIOWrapper(file, "utf-8-sig")))


def _parsed(line: bytes) -> Any:
    try:
        return from_json(line, allow_inf_nan=False)
    except ValueError:
        pass
    try:  # slower, but it takes a BOM and lone surrogates, and names the cause
        return parse(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return ValueError("not UTF-8 text")
    except ValueError as error:
        return error


def _lines(file: IO[bytes]) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), b""), 1):
        if len(line) == MAX_RECORD_BYTES:
            yield number, ValueError(_TOO_LARGE)
            return
        if not line.isspace():
            yield number, _parsed(line)


class _Documents:
    """JSON values in any layout. An outermost array is read item by item, so it may have any length."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at, self._line = file, "", 0, 1

    def __iter__(self) -> Iterator[Record]:
        in_list = False
        while first := self._next_character():
            if first == ("]" if in_list else "["):
                self._advance(self._at + 1)
                if not (in_list := not in_list):
                    yield self._line, END_OF_LIST
                continue
            line, value = self._value()
            yield line, value
            if isinstance(value, ValueError):
                return
        if in_list:
            yield self._line, ValueError("not valid JSON: the file ends inside a list")

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _next_character(self) -> str:
        while True:
            self._advance(space.end() if (space := _BETWEEN_VALUES.match(self._text, self._at)) else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Record:
        while True:
            line, start = self._line, self._at
            try:
                value, end = DECODER.raw_decode(self._text, start)
            except RecursionError:
                return line, ValueError(f"nested more than {MAX_DEPTH} levels deep")
            except ValueError as error:
                line += self._text.count("\n", start, getattr(error, "pos", start))
                if len(self._text) - start > MAX_RECORD_BYTES:
                    return line, ValueError(_TOO_LARGE)
                if not self._read_more():
                    return line, ValueError(f"not valid JSON from here on: {getattr(error, 'msg', error)}")
            else:
                self._advance(end)
                try:
                    return line, storable(value) if "\\ud" in self._text[start:end].lower() else value
                except ValueError as error:
                    return line, error


def _protobuf(file: IO[bytes]) -> Iterator[Record]:
    """Export requests one after another, with or without the collector's four bytes of length before each.

    A request is nothing but a list of its field 1, so the file can be read an entry at a time.
    """
    for number in itertools.count(1):
        if not (tag := file.read(1)):
            return
        if tag != b"\n":
            tag = file.read(4)[3:]
        size = 0
        for shift in range(0, 35, 7):
            byte = int.from_bytes(file.read(1))
            size |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        if tag != b"\n" or size > MAX_RECORD_BYTES or len(content := file.read(size)) < size:
            yield number, ValueError("not whole OTLP protobuf from here on")
            return
        yield number, Protobuf(content)
