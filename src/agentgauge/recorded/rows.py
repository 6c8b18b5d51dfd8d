"""Reads a data set that holds the agent's answers in an `output` column."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from agentgauge.model.errors import Problem
from agentgauge.model.trace import Step, StepKind
from agentgauge.recorded import otlp, platforms
from agentgauge.recorded.conversation import Transcript, is_conversation
from agentgauge.recorded.files import records
from agentgauge.tasks.questions import DATA_SUFFIXES, SUITE_FILE_SUFFIXES
from agentgauge.tasks.questions.columns import names_an_output
from agentgauge.tasks.questions.reader import Question, QuestionTable
from agentgauge.tasks.questions.suite_file import SuiteFile, read_suite_file


class AnsweredRow(NamedTuple):
    question: Question

    @property
    def id(self) -> str:
        return self.question.id or f"q-{self.question.fingerprint}"

    def conversation(self) -> Transcript:
        question = self.question
        steps = [Step(kind=StepKind.PROMPT, content=question.prompt)]
        if question.retrieved is not None:
            steps += [
                Step.model_validate({"kind": "PROMPT", "content": text, "source": "context"})
                for text in question.retrieved or [""]  # to have found nothing is a result too
            ]
        steps.append(Step(kind=StepKind.OUTPUT, content=question.output))
        return Transcript(steps, [question.output], tags=question.tags, has_trace=False)


def is_data_set(path: Path) -> bool:
    """By its suffix, or for a format that traces have too, by its first record."""
    suffix = path.suffix.lower()
    if suffix not in (".json", ".jsonl", ".csv"):
        return suffix in (*DATA_SUFFIXES, *SUITE_FILE_SUFFIXES)
    if suffix == ".json" and path.stat().st_size > 1 << 20:
        with path.open("rb") as file:
            if b"[" not in file.read(8):  # one large object, which would be parsed twice
                return False
    record: Any = next(
        (value for _, value in islice(records(path), 20) if not isinstance(value, Problem)), None
    )
    if not isinstance(record, dict) or None in record:
        return suffix == ".csv"
    is_trace = is_conversation(record) or otlp.read_json(record) or platforms.read(record)
    return not is_trace and (suffix == ".csv" or ("role" not in record and any(map(names_an_output, record))))


def read_rows(path: Path, notes: list[str]) -> Iterator[tuple[int, AnsweredRow | Problem]]:
    """Each with its line. Adds to `notes` how the table was read."""
    is_suite_file = path.suffix.lower() in SUITE_FILE_SUFFIXES
    settings, data = read_suite_file(path) if is_suite_file else (SuiteFile(data=path.name), path)
    is_lines = data.suffix.lower() == ".jsonl" and settings.encoding == "utf-8"
    damaged = {
        line: value for line, value in (records(data) if is_lines else ()) if not isinstance(value, dict)
    }
    with tempfile.TemporaryDirectory() as folder:
        readable = Path(folder, data.name) if damaged else data
        if damaged:  # the reader of tables refuses a whole file for one bad line
            with data.open("rb") as source, readable.open("wb") as copy:
                copy.writelines(b"\n" if n in damaged else text for n, text in enumerate(source, 1))
        table = QuestionTable(readable, settings, with_output=True)
        for line, found in table.each_row():
            yield line, replace(found, file=data) if isinstance(found, Problem) else AnsweredRow(found)
    for line, value in damaged.items():
        yield line, value if isinstance(value, Problem) else Problem(data, line, "not a JSON object")
    notes += table.notes
