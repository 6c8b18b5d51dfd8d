"""Recognises copies of the files that are known to hold answers or keys."""

import contextlib
import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from agentgauge.support.digests import file_digest
from agentgauge.support.trees import walk

_SMALLEST_BYTES = 8  # shorter files, such as "{}", are alike by chance
_SHORTEST_ROW = 8
_ROWS_COMPARED = 20
_LONGEST_SPLIT_ROW = 64 << 10
_SEPARATOR = re.compile(rb"[,;\t]")
_GIVEN_FOLDERS = frozenset({"fixtures", "environment"})


def _is_given_to_agents(path: str) -> bool:
    *folders, name = path.lower().split("/")
    return not _GIVEN_FOLDERS.isdisjoint(folders) or name.startswith(("prompt", "instruction"))


def _cells(row: bytes) -> bytes:
    """A row's values, in a form that is the same for CSV, TSV and JSONL with any order of columns."""
    if len(row) > _LONGEST_SPLIT_ROW:
        return row
    if row.startswith(b"{"):
        with contextlib.suppress(ValueError, RecursionError):
            row = ",".join(map(str, json.loads(row).values())).encode()
    return b",".join(sorted(_SEPARATOR.split(row.replace(b'"', b""))))


def _row_hashes(lines: Iterable[bytes]) -> Iterator[int]:
    rows = (line.removeprefix(b"\xef\xbb\xbf").strip() for line in lines)
    return (hash(row) for row in map(_cells, rows) if len(row) >= _SHORTEST_ROW)


class Originals:
    """Matches exact copies of the files in task folders, and files that share rows with a data set."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_size: dict[int, list[tuple[str, bool]]] = defaultdict(list)
        self._digests: dict[int, set[str]] = {}
        self.data_sets: list[str] = []
        for path in paths:
            with contextlib.suppress(OSError):
                self._add(path)

    def _add(self, path: Path) -> None:
        if path.is_file():
            self._by_size[path.stat().st_size].append((str(path), False))
            if path.suffix.lower() in (".csv", ".tsv", ".jsonl", ".txt") and os.access(path, os.R_OK):
                self.data_sets.append(str(path))
            return
        for name, entry in walk(path):
            if entry.is_file(follow_symlinks=False):
                self._by_size[entry.stat().st_size].append((entry.path, _is_given_to_agents(name)))

    @cached_property
    def _rows(self) -> set[int]:
        rows: set[int] = set()
        for path in self.data_sets:
            with open(path, "rb") as file:
                rows.update(_row_hashes(file))
        return rows

    def has_size(self, size: int) -> bool:
        return size >= _SMALLEST_BYTES and size in self._by_size

    def has_digest(self, size: int, digest: str) -> bool:
        """Whether it is a copy of an original. A file that is also a fixture or a prompt is not secret."""
        if not self.has_size(size):
            return False
        if size not in self._digests:
            found = [
                (file_digest(path)[:16], given)
                for path, given in self._by_size[size]
                if os.access(path, os.R_OK)
            ]
            self._digests[size] = {each for each, _ in found} - {each for each, given in found if given}
        return digest[:16] in self._digests[size]

    def shares_rows(self, content: bytes) -> bool:
        """Whether it starts with rows of a data set. One is not enough, since that may be the heading."""
        if not self.data_sets:
            return False
        rows = list(_row_hashes(islice(io.BytesIO(content), _ROWS_COMPARED)))
        shared = len(self._rows.intersection(rows))
        return shared >= 2 or (shared == 1 and len(rows) == 1)
