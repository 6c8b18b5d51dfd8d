"""Decides whose fault it is when a task's own code raises: a check, a hook or an evaluator.

It is the agent's, unless the code can be shown to fail whatever the agent did. Anything else would let wrong
output drop out of the pass rate.
"""

import ast
import linecache
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentgauge.model.errors import RaisedOnOutput, TrialError, as_fault
from agentgauge.model.failure import Failure
from agentgauge.model.reason import Reason
from agentgauge.model.task import Task
from agentgauge.support.project_layout import belongs_to_tests
from agentgauge.support.trees import files_under

_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_MISSPELT = re.compile(
    r"NameError: |AttributeError: '(?:Context|Evidence|types.SimpleNamespace)' object"
    r"|(?:AttributeError: module|ImportError: cannot import name '\w+' from) '(?P<module>\w+)"
)
_LONGEST_FIXTURE = 1 << 20
_MANIFEST = re.compile(
    r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|Pipfile|environment\.ya?ml|requirements.*)$"
)
_PROVIDED = re.compile(r"(?m)^\s*name\s*=.*|.*=\s*[\"']?[\w.]+:\w+")  # the project, and its entry points
_DOCUMENT = re.compile(r"(?i)\.(?:md|rst|adoc)$|(?:readme|spec|task|todo)[^/.]*(?:\.txt)?$")
_INSTALLED = re.compile(r"(?:pip3?|apt|apt-get|brew) install .*")
_IMPORTED = re.compile(r"(?m)^(?:from|import) +(\w+)")
_FIXED_FIELDS = ("value", "round", "task_id", "extra")  # of `ctx`: the same whatever the agent did
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BRANCHING = (ast.BoolOp, ast.IfExp, ast.comprehension, ast.Lambda)


class Crash(NamedTuple):
    """An exception, as seen from one source file."""

    text: str  # its type and message
    lines: Sequence[int]  # of the file's frames, outermost first
    raised_here: bool  # the innermost frame is the file's

    def located(self, file: str) -> str:
        return Reason(
            "{file}, line {n}: {error}", file=file, n=self.lines[-1] if self.lines else 1, error=self.text
        )


def _in_paths(name: str, paths: Iterable[str]) -> bool:
    return any(name in (*path.split("/"), *re.split("[/.]", path)) for path in paths)


def _as_word(name: str) -> re.Pattern[str]:
    """The module slugify_cli is asked for as "slugify-cli" or "Slugify CLI"."""
    spelling = "[-_. ]".join(map(re.escape, parts := re.split("[-_]", name)))
    return re.compile(rf"(?<![A-Za-z0-9_]){spelling}(?![A-Za-z0-9_])", re.IGNORECASE if parts[1:] else 0)


def is_asked_for(name: str, task: Task) -> bool:
    """Whether a task's files or prompts name a module or program, so that it may be the agent's."""
    paths = [*files_under(task.fixtures), *files_under(task.solution), *task.expected_files]
    word = _as_word(name)
    return _in_paths(name, paths) or any(word.search(prompt.text) for prompt in task.prompts)


def is_named_in_fixtures(name: str, task: Task) -> bool:
    """Whether a document, the project's manifest or a test asks for it, and none calls it a dependency."""
    word, is_named = _as_word(name), False
    for path, file in files_under(task.fixtures).items():
        is_manifest, is_document = _MANIFEST.search(path), _DOCUMENT.search(path)
        if not (is_manifest or is_document or belongs_to_tests(path)):
            continue
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _LONGEST_FIXTURE:
            continue
        if not word.search(text := file.read_text("utf-8", errors="replace")):
            continue
        if is_manifest:
            if not any(map(word.search, _PROVIDED.findall(text))):
                return False
        elif any(map(word.search, _INSTALLED.findall(text))):
            return False
        is_named = is_named or bool(is_manifest or is_document) or _is_under_test(name, text, task)
    return is_named


def _is_under_test(module: str, test: str, task: Task) -> bool:
    """Beside the code that a test is about, anything else that it imports is a library."""
    imported = set(_IMPORTED.findall(test)) - sys.stdlib_module_names - {"pytest", "conftest", "tests"}
    return module in imported and not any(is_asked_for(other, task) for other in imported)


def is_agents_module(module: str, task: Task) -> bool:
    """Whether the workspace should provide a module, as opposed to the interpreter."""
    solved = files_under(task.solution)
    # A solution that is all files is the full list of what the agent has to make.
    if solved and not any(path.endswith("solve.sh") for path in solved):
        return _in_paths(module, [*files_under(task.fixtures), *solved, *task.expected_files])
    return is_asked_for(module, task) or is_named_in_fixtures(module, task)


def blame(crash: Crash, source: str, task: Task, message: str, culprit: str = "") -> TrialError:
    """The fault that a crash in the given source amounts to."""
    if _is_inevitable(crash, source, task):
        return TrialError(Failure.TASK_ERROR, message)
    return RaisedOnOutput(message, culprit)


def blame_extension(error: Exception, extension: object, culprit: str, task: Task) -> TrialError:
    """The same for a check, hook or evaluator in this process. A `TrialError` has said whose fault it is."""
    fault = as_fault(error, Failure.CHECK_FAILED, culprit)
    if fault is error or fault.failure is not Failure.CHECK_FAILED:
        return fault
    file = getattr(sys.modules.get(type(extension).__module__), "__file__", "")
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno or 1 for frame in frames if frame.filename == file]
    if not lines:
        return RaisedOnOutput(str(fault), culprit)
    crash = Crash(f"{type(error).__name__}: {error}", lines, frames[-1].filename == file)
    return blame(crash, "".join(linecache.getlines(file)), task, str(fault), culprit)


def _is_inevitable(crash: Crash, source: str, task: Task) -> bool:
    if not crash.lines:
        return True  # the file does not compile, or its function takes other arguments
    if not crash.raised_here:
        return False
    if (missing := _MISSING_MODULE.match(crash.text)) and missing[1] in source:
        return not is_agents_module(missing[1], task)
    tree = ast.parse(source.removeprefix("\ufeff"))
    statements = [_always_run(tree, line, outermost=index == 0) for index, line in enumerate(crash.lines)]
    if None in statements or not (last := statements[-1]):
        return False
    if misspelt := _MISSPELT.match(crash.text):
        return misspelt["module"] is None or misspelt["module"] in sys.stdlib_module_names
    return isinstance(last, ast.Raise) or _is_fixed(last)


def _always_run(tree: ast.Module, line: int, *, outermost: bool) -> ast.AST | None:
    """The statement or condition on a line, if its function cannot succeed without running all of it."""
    body: list[ast.stmt] = tree.body
    earlier: list[ast.stmt] = []
    while node := next((node for node in body if _spans(node, line)), None):
        earlier += [before for before in body[: body.index(node)] if not isinstance(before, _FUNCTIONS)]
        inner: list[ast.stmt] = getattr(node, "body", [])
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            earlier = []
        elif isinstance(node, ast.If) and _is_fixed(node.test):
            inner = inner + node.orelse
        elif not isinstance(node, ast.With | ast.AsyncWith | ast.Try):
            code = node.test if isinstance(node, ast.If) else node
            # A condition that shares its line with its body may not be what raised.
            unclear = inner and (code is node or line >= inner[0].lineno)
            branches = any(isinstance(part, _BRANCHING) for part in ast.walk(code))
            skipped = any(_may_succeed(before, outermost) for before in earlier)
            return None if unclear or branches or skipped else code
        body = inner
    return None


def _spans(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _may_succeed(statement: ast.stmt, outermost: bool) -> bool:
    """Whether it may end its function early, other than by failing the check."""
    return any(
        isinstance(node, ast.Return) and not (outermost and getattr(node.value, "value", None) is False)
        for node in ast.walk(statement)
    )


def _is_fixed(node: ast.AST) -> bool:
    """Whether it is made of constants alone, so that nothing of the agent's can reach it."""
    if isinstance(node, ast.Attribute) and node.attr in _FIXED_FIELDS:
        return isinstance(node.value, ast.Name) and node.value.id in ("ctx", "self")
    if isinstance(node, ast.Name):
        return isinstance(node.ctx, ast.Store)
    return not isinstance(node, ast.Import | ast.ImportFrom) and all(
        map(_is_fixed, ast.iter_child_nodes(node))
    )
