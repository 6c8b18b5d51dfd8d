"""Detects objects that equal anything. Rewrites a test's asserts, which then also show their values."""

from __future__ import annotations

import ast
import builtins
import collections
import os
import reprlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

_WATCH, _EXPLAIN, _FORGET = "__gauge_watch__", "__gauge_explain__", "__gauge_forget__"
_PLAIN = frozenset({int, float, complex, str, bytes, bool, type(None), type, range})
_CONTAINERS = (list, tuple, set, frozenset, collections.deque)
_VALUE_OPERATORS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_NOISE = os.urandom(8).hex()
# One of each type, to catch an object that equals any value of the expected type.
_DECOYS = (object(), int(_NOISE, 16), int(_NOISE[:10], 16) + 0.5, _NOISE, [_NOISE], (_NOISE,), {_NOISE: 0})


class AlwaysEqual(BaseException):
    """Not an `Exception`, so that a test's own handlers let it through."""


def _is_true(value: Any, comparison: Callable[[], Any]) -> bool:
    """Whether the comparison is true. An array or query object as its result does not count."""
    try:
        answer = comparison()
        return (answer is value or isinstance(answer, int)) and bool(answer)
    except Exception:
        return False


def _equals_anything(value: Any) -> bool:
    if any(_is_true(value, lambda decoy=decoy: value == decoy) for decoy in _DECOYS):  # type: ignore[misc]
        return True
    below = _is_true(value, lambda: value < float("-inf")) or _is_true(value, lambda: value <= float("-inf"))
    return below and (_is_true(value, lambda: value > 0) or _is_true(value, lambda: value >= 0))


def _comparing_files(kind: type) -> list[str]:
    codes = (getattr(getattr(kind, name, None), "__code__", None) for name in ("__eq__", "__lt__"))
    return [code.co_filename for code in codes if code]


def _is_mock(file: str) -> bool:
    return file.endswith("/unittest/mock.py")


class AlwaysEqualDetector:
    """Checks each compared value.

    A test may use its own wildcards, such as `mock.ANY`. So a class is exempt if its file `is_tests_own`, or
    if its file `is_given` and a test names the class.
    """

    def __init__(
        self, is_tests_own: Callable[[str], bool], is_given: Callable[[str], bool] = _is_mock
    ) -> None:
        self._is_tests_own, self._is_given = is_tests_own, is_given
        self._sources: list[str] = []
        self._exempt: set[type] = set()
        self._operands: dict[int, Any] = {}
        self.caught: str | None = None
        self._repr = reprlib.Repr()
        self._repr.maxstring = self._repr.maxother = 400
        self._repr.maxlist = self._repr.maxtuple = self._repr.maxdict = self._repr.maxset = 30
        vars(builtins).update({_WATCH: self._watch, _EXPLAIN: self._explain, _FORGET: self._operands.clear})

    def compile(self, source: str, file: str) -> CodeType:
        self._sources.append(source)
        tree = _Rewriter(source).visit(ast.parse(source, file))
        code: CodeType = compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)
        return code

    def _watch(self, value: Any, slot: int | None = None) -> Any:
        if slot is not None:
            self._operands[slot] = value
        pending, seen = [value], set()
        while pending:
            item = pending.pop()
            if type(item) in _PLAIN or id(item) in seen:
                continue
            seen.add(id(item))
            kind = type(item)
            if self._is_snapshot(kind):
                fields = getattr(item, "__dict__", {})
                pending += [fields.get("_old_value"), fields.get("value")]
                continue
            if self._is_suspect(kind) and _equals_anything(item) and not self._is_wildcard(kind):
                self.caught = f"the code gave an object of type {kind.__name__} that equals anything"
                raise AlwaysEqual(self.caught)
            pending += _items_of(item)
        return value

    def _is_snapshot(self, kind: type) -> bool:
        """inline-snapshot fails a test after any unequal comparison, so only the value inside is probed."""
        files = _comparing_files(kind)
        return bool(files) and all("/inline_snapshot/" in file and self._is_given(file) for file in files)

    def _is_suspect(self, kind: type) -> bool:
        if kind in _CONTAINERS or kind is dict or kind in self._exempt:
            return False
        return not any(map(self._is_tests_own, _comparing_files(kind)))

    def _is_wildcard(self, kind: type) -> bool:
        files, name = _comparing_files(kind), kind.__name__.lstrip("_")
        if files and all(map(self._is_given, files)) and any(name in source for source in self._sources):
            self._exempt.add(kind)
        return kind in self._exempt

    def _explain(self, text: str) -> str:
        left, right = (self._repr.repr(self._operands.get(slot)) for slot in (0, 1))
        return f"{text}\n  left:  {left}\n  right: {right}"


def _items_of(item: Any) -> list[Any]:
    """A container's items, read through the base class so that none of the agent's code runs."""
    kind = type(item)
    if issubclass(kind, dict):
        return list(dict.values(item))
    for container in _CONTAINERS:
        if issubclass(kind, container):
            return list(container.__iter__(item))
    return []


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _watched(node: ast.expr, *slot: ast.expr) -> ast.expr:
    if isinstance(node, ast.Starred) or (isinstance(node, ast.Constant) and not slot):
        return node
    return ast.copy_location(_call(_WATCH, node, *slot), node)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, source: str) -> None:
        self._lines = source.split("\n")

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ops[0], (*_VALUE_OPERATORS, ast.In, ast.NotIn)):
            node.left = _watched(node.left)
        node.comparators = [
            _watched(operand) if isinstance(operator, _VALUE_OPERATORS) else operand
            for operator, operand in zip(node.ops, node.comparators)  # noqa: B905 - `strict` needs 3.10
        ]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "attr", "")
        if name.startswith("assert") and name.endswith(("Equal", "Equals", "Less", "Greater")):
            node.args = [_watched(argument) for argument in node.args]
        elif name == "assertIn":
            node.args[:1] = map(_watched, node.args[:1])
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST | list[ast.AST]:
        test = node.test
        text = " ".join(line.strip() for line in self._lines[node.lineno - 1 : node.end_lineno])[:300]
        single = (
            isinstance(test, ast.Compare) and len(test.ops) == 1 and isinstance(test.ops[0], _VALUE_OPERATORS)
        )
        if node.msg or not single:
            node.msg = node.msg or ast.Constant(text)
            return self.generic_visit(node)
        assert isinstance(test, ast.Compare)
        test.left = _watched(self.visit(test.left), ast.Constant(0))
        test.comparators = [_watched(self.visit(test.comparators[0]), ast.Constant(1))]
        node.msg = _call(_EXPLAIN, ast.Constant(text))
        # Keeping the operands alive would break tests of garbage collection.
        return [node, ast.copy_location(ast.Expr(_call(_FORGET)), node)]
