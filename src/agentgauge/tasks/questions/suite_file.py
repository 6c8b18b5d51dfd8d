"""The suite file, which names a table of questions and says how to read it."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from agentgauge.model.base import AnyCase, Seconds, Text, TextList, Written
from agentgauge.model.errors import InvalidFileError
from agentgauge.model.patterns import Pattern
from agentgauge.model.task import JudgeScope
from agentgauge.support.documents import read_yaml
from agentgauge.tasks.questions import DATA_SUFFIXES
from agentgauge.tasks.schemas import Rubric

Match = Literal[
    "text", "contains", "equals", "number", "choice", "date", "formula", "matches", "json", "judged"
]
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
    tags: TextList = []
    """Templates, beside the tags column."""
    rubric: Rubric = {}
    """The criteria of the process score. `false` turns process grading off."""
    timeout_sec: Seconds | None = None

    @property
    def templates(self) -> dict[str, str]:
        named = {"id": self.id, "prompt": self.prompt, "expected": self.expected, "criterion": self.criterion}
        named["tags"] = ",".join(self.tags)
        return {key: template for key, template in named.items() if template}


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
    if problems:
        raise InvalidFileError(problems)
    return keys, data.resolve()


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
