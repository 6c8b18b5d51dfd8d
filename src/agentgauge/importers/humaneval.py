"""HumanEval, and suites in its shape: JSON Lines with a function to complete and a `check` for it."""

import ast
import gzip
import json
import re
import warnings
import zlib
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentgauge.importers.drafts import TaskDraft, folder_name
from agentgauge.model.errors import InvalidFileError, Problem, UsageError
from agentgauge.model.validation import explain
from agentgauge.support.documents import invalid

MAX_BYTES = 256 << 20
_DEFINES_CHECK = re.compile(r"(?m)^(?:def check\b|check *=)")
_DATA_FILES = ("data/HumanEval.jsonl.gz", "data/HumanEval.jsonl", "HumanEval.jsonl.gz", "HumanEval.jsonl")
# Fields that only describe a problem. Any other could hold tests or instructions.
_METADATA = frozenset(
    {"id", "name", "title", "language", "difficulty", "category", "tags", "source", "url", "license", "split"}
)
_PROMPT = """Complete the function `{name}` in solution.py so that it does what its docstring says. \
Keep its name and signature. The file now holds:

```python
{stub}
```"""
# The stub comes first, so that the helpers which `check` uses are not the agent's to change.
_TEST = """{stub}

from solution import {name}

{test}

def test_solution():
    check({name})
"""
# For a function that the test's own `check` would replace, or that pytest would take for a test.
_TEST_WITH_ALIAS = """{stub}

from solution import {name} as _candidate

{name} = _candidate

{test}

for _name, _value in list(globals().items()):
    if _name.lower().startswith("test") and callable(_value):
        _value.__test__ = False


def test_solution_passes():
    check(_candidate)
"""


class _Problem(BaseModel):
    model_config = ConfigDict(extra="allow")

    task_id: str | int
    prompt: str
    entry_point: str = Field(pattern=r"^[A-Za-z_]\w*$")
    test: str
    canonical_solution: str | None = None

    def unused_fields(self) -> list[str]:
        """The other fields, except empty ones and those that repeat a part of the prompt or the test."""
        used = " ".join(f"{self.prompt} {self.test}".split())
        return [
            name
            for name, value in (self.model_extra or {}).items()
            if name not in _METADATA
            and value not in (None, [], {})
            and not (isinstance(value, str) and " ".join(value.split()) in used)
        ]

    def faults_of_test(self) -> list[str]:
        """Only `check` runs, so a test beside it that nothing calls would be dropped."""
        if not _DEFINES_CHECK.search(self.test):
            return ["the test does not define check(candidate)"]
        tree = _parse(self.test)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        defined = (node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef))
        return [
            f"the test defines {name}, which would never run; call it from check(candidate)"
            for name in defined
            if name.lower().startswith("test") and name not in used
        ]


def read_humaneval(source: Path, ignored_fields: Collection[str] = ()) -> list[TaskDraft]:
    file = source
    if source.is_dir():
        file = next((source / name for name in _DATA_FILES if (source / name).is_file()), source)
        if file == source:
            raise UsageError(f"{source} holds no {_DATA_FILES[0]}; name the data file itself")
    drafts: dict[str, TaskDraft] = {}
    problems = []
    seen_fields = set(ignored_fields)
    for number, line in enumerate(_text(file).split("\n"), 1):
        try:
            if line.strip():
                problem = _Problem.model_validate(json.loads(line))
                for name in (name for name in problem.unused_fields() if name not in seen_fields):
                    seen_fields.add(name)
                    cause = (
                        f"the field {name!r} would be dropped; move it into `prompt` or `test`, "
                        f"or pass --ignore-field {name} if the task does not need it"
                    )
                    problems.append(Problem(file, number, cause))
                problems += [Problem(file, number, cause) for cause in problem.faults_of_test()]
                draft = _draft(problem, file)
                if drafts.setdefault(draft.id, draft) is not draft:
                    problems.append(Problem(file, number, f"the id {draft.id!r} is used twice"))
        except ValidationError as error:
            problems += [Problem(file, number, cause) for _, cause in explain(error, _Problem)]
        except SyntaxError as error:
            problems.append(Problem(file, number, f"the prompt or the test is not valid Python: {error.msg}"))
        except (ValueError, RecursionError) as error:
            problems.append(Problem(file, number, f"not a line of JSON: {getattr(error, 'msg', error)}"))
    if problems or not drafts:
        raise InvalidFileError(problems[:20] or [Problem(file, None, "holds no problems")])
    return list(drafts.values())


def _text(file: Path) -> str:
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(
            file, "rt", encoding="utf-8-sig"
        ) as stream:
            text: str = stream.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise invalid(file, None, "the file is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise invalid(file, None, f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(text) > MAX_BYTES:
        raise invalid(file, None, f"the file is larger than the limit of {MAX_BYTES >> 20} MB")
    return text


def _parse(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def _draft(problem: _Problem, source: Path) -> TaskDraft:
    name, stub = problem.entry_point, problem.prompt.strip("\n")
    try:
        _parse(stub)
    except SyntaxError:  # a signature with no docstring under it
        stub += "\n    pass"
    clashes = name == "check" or re.search(r"(?im)^(?:def|class) test", f"{stub}\n{problem.test}")
    test = (_TEST_WITH_ALIAS if clashes else _TEST).format(
        stub=stub, name=name, test=problem.test.strip("\n") + "\n"
    )
    _parse(test)
    files = {"fixtures/solution.py": stub + "\n", "hidden/test_solution.py": test}
    if problem.canonical_solution:
        files["solution/files/solution.py"] = problem.prompt.lstrip("\n") + problem.canonical_solution
    return TaskDraft(
        id=folder_name(str(problem.task_id)).lower(),
        prompt=_PROMPT.format(name=name, stub=stub),
        checks=[{"type": "pytest", "hidden": "hidden", "timeout_sec": 30}],
        keys={"title": name, "tags": ["humaneval", "python"], "expected_files": ["solution.py"]},
        source=source,
        files={path: text.encode(errors="replace") for path, text in files.items()},
    )
