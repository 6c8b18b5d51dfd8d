"""Tables whose rows are objects: JSON Lines, JSON and Parquet."""

import base64
import functools
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from agentgauge.support.documents import invalid
from agentgauge.support.output import listed
from agentgauge.tasks.table_formats.rows import (
    MAX_COLUMNS,
    MAX_UNPACKED_BYTES,
    Row,
    Rows,
    as_text,
    text_lines,
    tidy,
)

Records = Callable[[], Iterator[tuple[int, dict[str, Any]]]]  # each with its line or number


def _json_lines(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(text_lines(path, encoding), 1):
        if not text.strip():
            continue
        try:
            entry = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise invalid(path, line, f"not a line of JSON: {getattr(error, 'msg', error)}") from None
        if not isinstance(entry, dict):
            raise invalid(path, line, "each line should be one JSON object")
        yield line, entry


def _json_list(path: Path, encoding: str) -> Records:
    """A list of objects, on its own or as the only such list in an object."""
    try:
        found = json.loads("".join(text_lines(path, encoding)))
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":  # pandas and `datasets` write JSON Lines to .json
            return functools.partial(_json_lines, path, encoding)
        cause = f"not valid JSON: {getattr(error, 'msg', error)}"
        raise invalid(path, getattr(error, "lineno", None), cause) from None
    if isinstance(found, dict):
        lists = [
            key
            for key, value in found.items()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        if len(lists) > 1:
            raise invalid(path, None, f"{listed(lists)} each hold a list of objects; keep one in the file")
        found = found[lists[0]] if lists else None
    if not isinstance(found, list) or not all(isinstance(entry, dict) for entry in found):
        raise invalid(path, None, "the file should be a list of JSON objects, one for each row")
    return lambda: enumerate(found, 1)


def _json_value(value: Any) -> Any:
    """A Parquet value as JSON data. Bytes, such as an image of a Hugging Face data set, become a data URL."""
    if isinstance(value, dict) and isinstance(value.get("bytes"), bytes):
        value = value["bytes"]
    if isinstance(value, bytes):
        return f"data:;base64,{base64.b64encode(value).decode()}"
    if isinstance(value, dict):
        return {key: _json_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _parquet(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise invalid(
            path, None, "reading Parquet needs pyarrow: pip install 'agentgauge[parquet]'"
        ) from None
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if sum(group.total_byte_size for group in groups) > MAX_UNPACKED_BYTES:
                raise invalid(path, None, f"unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
            # As a double, the float 0.1 would be 0.10000000149.
            floats = [field.name for field in file.schema_arrow if field.type == pyarrow.float32()]
            entries = (
                entry for batch in file.iter_batches(256, use_threads=False) for entry in batch.to_pylist()
            )
            for number, entry in enumerate(entries, 1):
                entry |= {name: float(f"{entry[name]:.7g}") for name in floats if entry[name] is not None}
                yield number, _json_value(entry)
    except (pyarrow.ArrowException, OSError) as error:
        raise invalid(path, None, f"not a readable Parquet file ({error})") from None


def records_in(path: Path, encoding: str) -> Records | None:
    """None for a file of another format."""
    match path.suffix.lower():
        case ".jsonl":
            return functools.partial(_json_lines, path, encoding)
        case ".json":
            return _json_list(path, encoding)
        case ".parquet":
            return functools.partial(_parquet, path)
    return None


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    """The keys of an inner object are columns too, as in `meta.topic`."""
    inner = [item for item in entry.items() if isinstance(item[1], dict)]
    return (
        entry | {f"{key}.{name}": value for key, each in inner for name, value in each.items()}
        if inner
        else entry
    )


def _cell(value: Any) -> str:
    if type(value) is float:
        return "" if value != value else repr(value)  # NaN is pandas' empty cell
    return as_text(value)


def record_rows(path: Path, records: Records, named: set[str], most: int | None) -> Rows:
    """The header, at line 0, has the keys of the first `most` records: inner ones only if named."""
    keys: dict[str, None] = {}
    for line, entry in itertools.islice(records(), most):
        if named or not entry.keys() <= keys.keys():
            keys |= dict.fromkeys(key for key in _flat(entry) if key in entry or key in named)
        if len(keys) > MAX_COLUMNS:
            raise invalid(path, line, f"the lines have more than {MAX_COLUMNS:,} different keys")

    def rows() -> Iterator[Row]:
        yield Row(0, list(map(tidy, keys)))
        for line, entry in records():
            yield Row(line, list(map(_cell, map((_flat(entry) if named else entry).get, keys))))

    return rows
