"""Compares data by value, ignoring formatting."""

import json
import math
from collections import Counter
from collections.abc import Hashable
from decimal import Decimal
from typing import Any, ClassVar

from pydantic import Field

from agentgauge.model.base import Written
from agentgauge.model.reason import Reason, joined
from agentgauge.model.task import Finding
from agentgauge.model.text import clip
from agentgauge.scoring.checks.text import diff
from agentgauge.support.output import listed


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _decimal(number: float | Decimal) -> Decimal:
    """The number as a decimal, so that 41.51 is within 0.01 of 41.5."""
    return Decimal(float.__repr__(number)) if isinstance(number, float) else Decimal(number)


def near(expected: float | Decimal, actual: float | Decimal, tolerance: float) -> bool:
    wanted, found, margin = map(_decimal, (expected, actual, tolerance))
    if not (wanted.is_finite() and found.is_finite()):
        return wanted == found
    return wanted == found or (bool(margin) and wanted - margin <= found <= wanted + margin)


def _differ_by_rounding(expected: Any, actual: Any) -> bool:
    """Whether two numbers differ only as much as the same float sum does in another order."""
    if not (isinstance(expected, float) or isinstance(actual, float)):
        return False
    wanted, found = _decimal(expected), _decimal(actual)
    return wanted.is_finite() and near(wanted, found, 1e-10 + float(abs(wanted).scaleb(-14)))


def _brief(value: Any) -> str:
    return clip(json.dumps(value, ensure_ascii=False, default=str), 120).replace("\n", " ")


def _fingerprint(value: Any) -> Hashable:
    """A key that is equal for values that differ only in order."""
    if isinstance(value, dict):
        return "object", frozenset((key, _fingerprint(item)) for key, item in value.items())
    if isinstance(value, list):
        return "list", frozenset(Counter(map(_fingerprint, value)).items())
    return ("number", _decimal(value)) if is_number(value) else ("other", value)


def _rough_order(value: Any) -> tuple[Any, ...]:
    """A sort key that tends to put nearly equal values side by side."""
    if isinstance(value, dict):
        return 3, sorted((_rough_order(item), key) for key, item in value.items())
    if isinstance(value, list):
        return 2, sorted(map(_rough_order, value))
    return (1, value) if is_number(value) and not math.isnan(_decimal(value)) else (0, str(value))


class CompareOptions(Written):
    """What counts as the same data."""

    allows_rounding: ClassVar[bool] = False

    tolerance: float = Field(default=0, ge=0)
    ignore_order: bool = False
    """Lists and rows may come in any order."""
    ignore_extra: bool = False
    """Objects may have more keys, and rows more columns."""
    exact: bool = False
    """Key order matters, and so does 1.0 against 1."""

    def compared(self, subject: str, expected: Any, actual: Any, place: str = "$") -> Finding:
        difference = self.difference(expected, actual, place)
        if difference is None:
            return Finding(True)
        wanted, found = (
            json.dumps(value, indent=1, ensure_ascii=False, sort_keys=not self.exact, default=str)
            for value in (expected, actual)
        )
        # A diff would also mark what this check lets pass.
        lines = None if self.ignore_order or self.ignore_extra else diff(wanted, found)
        return Finding(False, joined([subject, difference]), wanted, found, lines)

    def difference(self, expected: Any, actual: Any, place: str = "$") -> str | None:
        """A description of the first difference."""
        if expected is actual:  # as most of two large states is
            return None
        if isinstance(expected, dict) and isinstance(actual, dict):
            return self._in_objects(expected, actual, place)
        if isinstance(expected, list) and isinstance(actual, list):
            return self._in_lists(expected, actual, place)
        if is_number(expected) and is_number(actual):
            same_kind = isinstance(expected, int) == isinstance(actual, int)
            equal = near(expected, actual, self.tolerance) and (same_kind or not self.exact)
            if not equal and self.allows_rounding and not self.exact:
                equal = _differ_by_rounding(expected, actual)
        else:
            equal = isinstance(expected, bool) == isinstance(actual, bool) and expected == actual
        if equal:
            return None
        wanted, found = _brief(expected), _brief(actual)
        return Reason("{place} is {actual}, not {expected}", place=place, actual=found, expected=wanted)

    def _in_objects(self, expected: dict[str, Any], actual: dict[str, Any], place: str) -> str | None:
        if missing := [key for key in expected if key not in actual]:
            return Reason("{place} lacks {missing}", place=place, missing=listed(missing))
        if not self.ignore_extra and (extra := [key for key in actual if key not in expected]):
            return Reason("{place} should not have {extra}", place=place, extra=listed(extra))
        if self.exact and list(expected) != [key for key in actual if key in expected]:
            return Reason("{place} has its keys in another order", place=place)
        differences = (self.difference(item, actual[key], f"{place}.{key}") for key, item in expected.items())
        return next(filter(None, differences), None)

    def _in_lists(self, expected: list[Any], actual: list[Any], place: str) -> str | None:
        if len(expected) != len(actual):
            return Reason(
                "{place} has {n} items, not {expected}", place=place, n=len(actual), expected=len(expected)
            )
        if self.ignore_order:
            if unmatched := self._unmatched(expected, actual):
                return Reason(
                    "{place} lacks the item {unmatched}", place=place, unmatched=_brief(unmatched[0])
                )
            return None
        pairs = enumerate(zip(expected, actual, strict=True))
        differences = (
            self.difference(wanted, found, f"{place}[{index}]") for index, (wanted, found) in pairs
        )
        return next(filter(None, differences), None)

    def _unmatched(self, expected: list[Any], actual: list[Any]) -> list[Any]:
        """An expected item that stays unmatched in a maximum matching."""
        if not (self.tolerance or self.ignore_extra or self.exact):
            wanted, found = (Counter(map(_fingerprint, items)) for items in (expected, actual))
            if not (lacking := wanted - found):
                return []
            if not self.allows_rounding:
                return [item for item in expected if _fingerprint(item) in lacking]
            uneven = lacking + (found - wanted)
            expected = [item for item in expected if _fingerprint(item) in uneven]
            actual = [item for item in actual if _fingerprint(item) in uneven]
        shared = {key for item in expected if isinstance(item, dict) for key in item}

        def order(item: Any) -> tuple[Any, ...]:
            return _rough_order(
                {key: item[key] for key in shared & item.keys()} if isinstance(item, dict) else item
            )

        expected, actual = sorted(expected, key=order), sorted(actual, key=order)
        partners = {
            index: index for index, item in enumerate(expected) if not self.difference(item, actual[index])
        }
        for index in [index for index in range(len(expected)) if index not in partners]:
            if not self._pair_up(index, expected, actual, partners):
                return [expected[index]]
        return []

    def _pair_up(self, start: int, expected: list[Any], actual: list[Any], partners: dict[int, int]) -> bool:
        """Find an augmenting path. `partners` maps the index of an actual item to that of an expected one."""
        reached_from: dict[int, tuple[int, int | None]] = {}
        queue: list[tuple[int, int | None]] = [(start, None)]
        for wanted, held in queue:
            for found, item in enumerate(actual):
                if found in reached_from or self.difference(expected[wanted], item):
                    continue
                reached_from[found] = (wanted, held)
                if found in partners:
                    queue.append((partners[found], found))
                    continue
                free: int | None = found
                while free is not None:
                    partners[free], free = reached_from[free]
                return True
        return False
