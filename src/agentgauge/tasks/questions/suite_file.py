"""The suite file, which names a table of questions and says how to read it."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from agentgauge.model.base import AnyCase, Seconds, Text, TextList, Written
from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.patterns import Pattern
from agentgauge.model.task import JudgeScope
from agentgauge.support.documents import Document, read_yaml
from agentgauge.tasks.native import read_check
from agentgauge.tasks.questions import DATA_SUFFIXES
from agentgauge.tasks.schemas import Rubric

Match = Literal[
    "text", "contains", "equals", "number", "choice", "date", "formula", "matches", "json", "judged"
]
CODE_KEYS = ("code", "run")  # a cell must never become code
_COLUMN = re.compile(r"\{\{\s*([^{}\n]*?[^{}\s])\s*\}\}")


class SuiteFile(Written):
    """A suite file. In a template, `{{heading}}` stands for that cell of the row."""

    data: Text
    """The .csv, .tsv, .xlsx, .jsonl, .json or .parquet file, from this file's folder."""
    sheet: Text | None = None
    """Of a workbook that has several tables."""
    encoding: Text = "utf-8"
    id: Text | None = None
    """A template. By default the id column, else a digest of the question."""
    prompt: Text | None = None
    """A template. By default the prompt column, with the context and option columns."""
    expected: Text | None = None
    """A template. By default the expected column."""
    expected_pattern: Pattern | None = None
    """The part of the expected text that counts: its first group, at its last match."""
    match: Annotated[Match, AnyCase] | None = None
    """For rows without their own. By default it follows from each expected answer."""
    tolerance: float = Field(default=0, ge=0)
    """How far a number may be off."""
    criterion: Text | None = None
    """A template of what the judge decides. By default, agreement with the expected answer."""
    scope: Annotated[JudgeScope, AnyCase] = "answer"
    """What the judge sees."""
    check_id: Text | None = None
    """The id of the check of the expected answer, under which reports count it. By default its type."""
    checks: list[dict[str, Any]] = []
    """For each row, as in ground_truth.json, with templates. Their columns stay out of the prompt."""
    output: Text | None = None
    """For `score`: a template of the agent's answer. By default the output column."""
    tags: TextList = []
    """Templates, beside the tags column."""
    rubric: Rubric = {}
    """The criteria of the process score. `false` turns process grading off."""
    timeout_sec: Seconds | None = None

    @property
    def templates(self) -> dict[str, str]:
        named = {"id": self.id, "prompt": self.prompt, "expected": self.expected, "criterion": self.criterion}
        named |= {"tags": ",".join(self.tags), "output": self.output}
        named["checks"] = "\n".join(templates_in(self.checks))
        return {key: template for key, template in named.items() if template}


def templates_in(value: Any) -> Iterator[str]:
    """The texts in checks that name a column."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if str(key).lower() not in CODE_KEYS]
    if isinstance(value, list):
        for item in value:
            yield from templates_in(item)
    elif isinstance(value, str) and columns_in(value):
        yield value


def columns_in(template: str) -> list[str]:
    return _COLUMN.findall(template)


def renderer(template: str, place: Callable[[str], int]) -> Callable[[list[str]], str]:
    """A function that fills the template from a row's cells, which are never templates themselves."""
    first, *parts = _COLUMN.split(template)
    pairs = [(place(heading), text) for heading, text in zip(parts[::2], parts[1::2], strict=True)]
    return lambda cells: (first + "".join([cells[index] + text for index, text in pairs])).strip()


def read_suite_file(path: Path) -> tuple[SuiteFile, Path]:
    """Its keys, and its data file."""
    document = read_yaml(path)
    keys = document.validate(SuiteFile, document.data)
    data = _data_file(path, keys.data)
    problems = [
        document.problem((key,), f"{key}: names no column; write one as {{{{heading}}}}")
        for key, template in keys.templates.items()
        if key in ("id", "prompt") and not columns_in(template)
    ]
    # A fixed key, such as "no" for every row, is rare enough that a bare heading is the likelier meaning.
    if keys.expected and not columns_in(keys.expected) and keys.match is None:
        cause = "expected: names no column; write one as {{heading}}, or set `match` for a fixed answer"
        problems.append(document.problem(("expected",), cause))
    if keys.criterion and keys.match not in (None, "judged"):
        problems.append(document.problem(("criterion",), "criterion: is for `match: judged`"))
    if data.suffix.lower() not in DATA_SUFFIXES or not data.is_file():
        cause = f"data: {data} is not an existing {', '.join(DATA_SUFFIXES)} file"
        problems.append(document.problem(("data",), cause))
    for index, entry in enumerate(keys.checks):
        problems += _check_problems(document, index, entry)
    if problems:
        raise InvalidFileError(problems)
    return keys, data.resolve()


def _check_problems(document: Document, index: int, entry: dict[str, Any]) -> list[Problem]:
    """Those that no row is to blame for."""
    if {"script", "hidden"} & {key.lower() for key in entry}:
        return [
            document.problem(("checks", index), "a row has no folder for files; write the check as `code`")
        ]
    try:
        read_check(document, index, entry)
    except InvalidFileError as error:
        filled = tuple(f"{key.lower()}" for key, value in entry.items() if any(templates_in({key: value})))
        return [problem for problem in error.problems if not (filled and problem.cause.startswith(filled))]
    return []


def _data_file(suite_file: Path, written: str) -> Path:
    return suite_file.parent / os.path.expanduser(written.replace("\\", "/").replace("\0", ""))


def files_of(path: Path) -> list[Path]:
    """A suite file and its data, even where its other keys are wrong. Empty for any other YAML file."""
    try:
        found = read_yaml(path).data
    except InvalidFileError:
        return []
    keys = {str(key).lower(): value for key, value in found.items()} if isinstance(found, dict) else {}
    data, known = keys.get("data"), keys.keys() & SuiteFile.model_fields
    # An agent's own settings may name a data file too, among keys that a suite file does not have.
    if isinstance(data, str) and data.lower().endswith(DATA_SUFFIXES) and 2 * len(known) > len(keys):
        return [path, _data_file(path, data).resolve()]
    return []
