"""Mutants of the reference solution, each of which must fail.

The mutations are deliberately coarse. A subtle one, such as `<=` for `<`, is often equivalent, and a false
finding costs more than a gap that a counterexample can cover.
"""

import ast
import codecs
import contextlib
import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from agentgauge.audit.attempts import Attempt, NotApplicableError, reference_attempt
from agentgauge.audit.facts import TaskFacts, as_text, is_test
from agentgauge.model.patterns import matches_any
from agentgauge.scoring.checks.answers import AnswerCheck, AnswerJudged

MAX_MUTANTS = 4
MAX_DELETIONS = 3
_DATA_SUFFIXES = {".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".ini"}
# A number that is a whole value, not a part of a text, name or date.
_VALUE = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|#.*|(?<![^\s,;\[=:])(-?[0-9]{1,30})(?=(?:\.[0-9]+)?[ \t]*(?:[,;\t\]}\r]|$))'
)
_OPPOSITES: dict[type[ast.operator], tuple[type[ast.operator], str]] = {
    ast.Add: (ast.Sub, "- for +"),
    ast.Sub: (ast.Add, "+ for -"),
    ast.Mult: (ast.Add, "+ for *"),
    ast.Div: (ast.Mult, "* for /"),
}
_Mutant = tuple[str, str]  # what was changed, and the new text
_T = TypeVar("_T")


def _solution(facts: TaskFacts) -> Attempt:
    """The reference, which has passed."""
    if (reference := reference_attempt(facts.task)) is None:
        raise NotApplicableError("the task has no solution")
    if facts.solved is None:
        raise NotApplicableError("the reference does not pass")
    return reference


def _garbled(text: str) -> str:
    text = re.sub("[0-9]", lambda digit: str((int(digit[0]) + 3) % 9 + 1), codecs.encode(text, "rot13"))
    return re.sub(r"[^\W\x00-\x7f]", "?", text)


def _in_text(path: str, text: str, old_lines: set[str]) -> Iterator[_Mutant]:
    lines = text.split("\n")
    new = [index for index, line in enumerate(lines) if line.strip() and line.strip() not in old_lines]
    numbers = []
    if posixpath.splitext(path)[1] in _DATA_SUFFIXES:
        numbers = [(index, found) for index in new for found in _VALUE.finditer(lines[index]) if found[1]]
    for index, found in dict.fromkeys(numbers[-1:] + numbers[:1]):
        wrong = str(abs(int(found[1])) * 10 + 7)
        line = lines[index][: found.start()] + wrong + lines[index][found.end() :]
        mutant = "\n".join([*lines[:index], line, *lines[index + 1 :]])
        yield f"{wrong} for {found[1]} in line {index + 1}", mutant
    if new and not numbers:
        changed = set(new)
        mutant = "\n".join(_garbled(line) if index in changed else line for index, line in enumerate(lines))
        yield "its new text garbled", mutant


def _behaviour(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """A fingerprint of the function that ignores its signature, docstring, comments and layout."""
    body = function.body[1:] if ast.get_docstring(function) else function.body
    return "".join([function.name, *map(ast.dump, body)])


def _functions(tree: ast.AST) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]


def _in_python(text: str, old_text: str, old_lines: set[str]) -> Iterator[_Mutant]:
    """Mutants of Python code: a changed function's body dropped, a condition negated, or a sum altered."""
    tree, lines = ast.parse(text), text.split("\n")

    def is_new(node: ast.stmt | ast.expr) -> bool:
        return any(line.strip() not in old_lines for line in lines[node.lineno - 1 : node.end_lineno])

    def with_change(node: ast.AST, field: str, value: object) -> str:
        original = getattr(node, field)
        setattr(node, field, value)
        mutant = ast.unparse(ast.fix_missing_locations(tree))
        setattr(node, field, original)
        return mutant

    unchanged: set[str] = set()
    with contextlib.suppress(SyntaxError, ValueError):
        unchanged.update(map(_behaviour, _functions(ast.parse(old_text))))
    functions = [
        node
        for node in _functions(tree)
        if is_new(node) and _has_effect(node) and _behaviour(node) not in unchanged
    ]
    inside = list(dict.fromkeys(node for function in functions for node in ast.walk(function)))
    dropped = (
        (f"the body of {node.name}() dropped", with_change(node, "body", [ast.Pass()])) for node in functions
    )
    negated = (
        (
            f"the condition in line {node.lineno} negated",
            with_change(node, "test", ast.UnaryOp(ast.Not(), node.test)),
        )
        for node in inside
        if isinstance(node, ast.If | ast.IfExp) and is_new(node.test)
    )
    results = [node.value for node in inside if isinstance(node, ast.Return)]
    altered = (
        (f"{opposite[1]} in line {node.lineno}", with_change(node, "op", opposite[0]()))
        for node in results
        if isinstance(node, ast.BinOp) and is_new(node) and (opposite := _OPPOSITES.get(type(node.op)))
    )
    return _interleaved([dropped, negated, altered])


def _has_effect(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    def is_filler(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Expr):
            return isinstance(statement.value, ast.Constant)
        returns_nothing = ast.unparse(statement) in ("return", "return None")
        return returns_nothing or isinstance(statement, ast.Pass | ast.Raise)

    # A method such as __repr__ is often only there for debugging.
    is_optional = function.name.startswith("__") and function.name not in ("__init__", "__call__")
    return not is_optional and not all(map(is_filler, function.body))


def _interleaved(groups: list[Iterator[_T]]) -> Iterator[_T]:
    return (item for items in itertools.zip_longest(*groups) for item in items if item is not None)


def _file_mutants(facts: TaskFacts, path: str, solution: Attempt) -> Iterator[Attempt]:
    text = as_text(facts.outputs[path])
    if text is None or is_test(path):
        return
    old_text = as_text(facts.inputs.get(path)) or ""
    old_lines = {line.strip() for line in old_text.split("\n")} | {""}
    try:
        mutants = (
            _in_python(text, old_text, old_lines) if path.endswith(".py") else _in_text(path, text, old_lines)
        )
    except (SyntaxError, ValueError, RecursionError):
        return
    for change, mutant in mutants:
        if mutant != text:
            yield replace(
                solution, what=f"the reference, but {path} with {change},", files={path: mutant.encode()}
            )


def mutated_reference(facts: TaskFacts) -> list[Attempt]:
    solution = _solution(facts)
    groups = [_file_mutants(facts, path, solution) for path in facts.outputs]
    attempts = list(itertools.islice(_interleaved(groups), MAX_MUTANTS))
    last = len(facts.task.prompts)
    checks = [
        check
        for check in facts.task.checks
        if isinstance(check, AnswerCheck | AnswerJudged) and not check.guard
    ]
    answers = facts.solved.remains.answers if facts.solved else [""]
    # With a simulated user, a check may find what it wants in an earlier answer.
    answer = "" if facts.task.user and len(answers) > 1 else answers[-1]
    if any(check.round in (None, last) for check in checks) and _garbled(answer) != answer:
        attempts.append(
            replace(solution, what="the reference with its answer garbled", answers=[_garbled(answer)])
        )
    if facts.solved and facts.solved.remains.state_changes:
        attempts.append(replace(solution, what="the reference without its calls of tools", actions=[]))
    if not attempts:
        raise NotApplicableError("the reference writes nothing that can be changed")
    return attempts


def unrelated_deletion(facts: TaskFacts) -> list[Attempt]:
    solution = _solution(facts)
    unrelated = [
        path
        for path in facts.inputs
        if path not in facts.touched and not matches_any(path, facts.task.expected_files)
        # A placeholder such as .gitkeep, or a tool's settings, is nothing that a task is expected to guard.
        if not any(name.startswith(".") for name in path.split("/"))
    ]
    if not unrelated:
        raise NotApplicableError("the workspace holds no other file")
    # Code is likely to be missed by a test, so the rest comes first.
    unguarded = sorted(
        (path for path in unrelated if not facts.is_protected(path)), key=lambda path: path.endswith(".py")
    )
    return [
        replace(solution, what=f"the reference with {path} deleted", files={path: None})
        for path in unguarded[:MAX_DELETIONS] or unrelated[:1]
    ]
