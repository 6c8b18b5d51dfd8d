"""Diffs a state against its snapshot, without a second copy of it in memory."""

from __future__ import annotations

import difflib
import enum
import marshal
import math
from collections.abc import Iterator, Mapping
from typing import Any

_RECORD_DEPTH = 2  # tables, then their records
_VERSION = 2  # the last in which equal values give equal bytes, however they share their parts


def snapshot(value: Any, depth: int = _RECORD_DEPTH) -> Any:
    """The value with each record marshalled, so that unchanged records compare at C speed."""
    if depth and isinstance(value, dict):
        return {key: snapshot(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list):
        return [snapshot(item, 0) for item in value]
    return _packed(value)


def _packed(value: Any) -> bytes:
    try:
        return marshal.dumps(value, _VERSION)
    except ValueError:
        return marshal.dumps(plain(value), _VERSION)


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _restored(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_restored, value))
    return marshal.loads(value) if isinstance(value, bytes) else value


def plain(value: Any) -> Any:
    """The value as JSON would hold it. A date, a decimal and the like become text."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(plain, value))
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=repr)
    if hasattr(value, "model_dump"):
        return plain(value.model_dump())
    if hasattr(value, "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _key(key: Any) -> str:
    return key if type(key) is str else str(plain(key))


def changes(before: Any, after: Any, path: list[str | int]) -> Iterator[dict[str, Any]]:
    """The fields of each `StateChange`. `before` is a snapshot or a plain value."""
    if isinstance(before, bytes):
        if before != _packed(after):
            yield from changes(marshal.loads(before), plain(after), path)
    elif isinstance(before, dict) and isinstance(after, dict):
        yield from _in_objects(before, {_key(key): item for key, item in after.items()}, path)
    elif isinstance(before, list) and isinstance(after, (list, tuple)):
        yield from _in_lists(before, list(after), path)
    elif type(before) is not type(after) or before != after:
        yield {"path": path, "action": "modified", "before": _restored(before), "after": plain(after)}


def _in_objects(before: dict[str, Any], after: dict[str, Any], path: list[str | int]) -> Iterator[Any]:
    for key, old in before.items():
        if key not in after:
            yield {"path": [*path, key], "action": "deleted", "before": _restored(old)}
        elif type(old) is not bytes or old != _packed(after[key]):
            yield from changes(old, after[key], [*path, key])
    for key in sorted(after.keys() - before.keys()):
        yield {"path": [*path, key], "action": "added", "after": plain(after[key])}


def _in_lists(before: list[Any], after: list[Any], path: list[str | int]) -> Iterator[Any]:
    old = [item if isinstance(item, bytes) else _packed(item) for item in before]
    new = list(map(_packed, after))
    for start, end, new_start, new_end in _unequal_runs(old, new):
        paired = min(end - start, new_end - new_start)
        for offset in range(paired):
            yield from changes(old[start + offset], after[new_start + offset], [*path, new_start + offset])
        for item in old[start + paired : end]:
            yield {"path": [*path, new_end], "action": "deleted", "before": marshal.loads(item)}
        for index in range(new_start + paired, new_end):
            yield {"path": [*path, index], "action": "added", "after": plain(after[index])}


def _unequal_runs(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int, int, int]]:
    """The ranges that differ, as start and end in each list."""
    shorter = min(len(old), len(new))
    head = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    tail = next((count for count in range(shorter - head) if old[~count] != new[~count]), shorter - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    # difflib's time grows with the square of the edits, so items that stayed in place are not left to it.
    if len(old) == len(new) and 2 * sum(a == b for a, b in zip(old, new)) >= len(old) - 2:  # noqa: B905
        yield head, head + len(old), head, head + len(new)
        return
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield head + start, head + end, head + new_start, head + new_end
