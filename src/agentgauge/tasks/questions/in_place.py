"""A table of questions as a suite, with one task for each row and no folder for any."""

import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from agentgauge.model.task import Check, Prompt, Task
from agentgauge.support.digests import content_digest, data_digest
from agentgauge.tasks.questions import SUITE_FILE_SUFFIXES
from agentgauge.tasks.questions.attachments import as_fixtures
from agentgauge.tasks.questions.keys import Entry
from agentgauge.tasks.questions.reader import QuestionTable, validated
from agentgauge.tasks.questions.suite_file import SuiteFile, read_suite_file

_DIGEST_LENGTH = 16


@lru_cache(maxsize=256)
def _checks_of(entries: bytes) -> tuple[Check, ...]:
    return tuple(map(validated, pickle.loads(entries)))


class _RowChecks(Sequence[Check]):
    """Made when they are read, since the models would double a table's memory."""

    __slots__ = ("_entries",)

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = pickle.dumps(entries)

    def __iter__(self) -> Iterator[Check]:
        return iter(_checks_of(self._entries))

    def __getitem__(self, index: Any) -> Any:
        return _checks_of(self._entries)[index]

    def __len__(self) -> int:
        return len(_checks_of(self._entries))


def load_rows(path: Path) -> tuple[list[Task], list[str]]:
    """The tasks of a data file or a suite file, and notes on how it was read."""
    is_suite_file = path.suffix.lower() in SUITE_FILE_SUFFIXES
    settings, data = read_suite_file(path) if is_suite_file else (SuiteFile(data=path.name), path)
    table = QuestionTable(data, settings)
    # Made once, since a table may have a million rows.
    sources, rubric, nothing = tuple({data, path}), settings.rubric or {}, dict[str, str]()
    no_fixtures, shared = data_digest({}), data_digest([settings.timeout_sec, settings.rubric])
    tasks: dict[str, Task] = {}
    repeats: Counter[str] = Counter()
    for question in table:
        task_id = question.id or f"q-{question.fingerprint}"
        if twin := tasks.get(task_id):
            if question.id:
                table.reject(question.line, f"the id {task_id!r} is also that of line {twin.row}")
                continue
            repeats[task_id] += 1
            task_id += f"-{repeats[task_id] + 1}"
        prompts_digest = content_digest(question.prompt.encode())[:_DIGEST_LENGTH]
        fixtures = as_fixtures(question.files) if question.files else None
        identity = [prompts_digest, shared, question.entries, *([fixtures.name] if fixtures else [])]
        tasks[task_id] = Task(
            id=task_id,
            folder=data,
            row=question.line,
            attachments=tuple(question.files),
            prompts=(Prompt("prompt.txt", question.prompt),),
            literal_prompts=True,
            checks=_RowChecks(question.entries),
            title=question.title,
            tags=question.tags,
            timeout_sec=settings.timeout_sec,
            rubric=rubric,
            grade_process=settings.rubric is not False,
            reference_answer=question.reference_answer,
            sources=sources,
            audit_accept=nothing,
            extra=nothing,
            digest=content_digest(to_json(identity))[:_DIGEST_LENGTH],
            fixtures=fixtures,
            fixtures_digest=fixtures.name if fixtures else no_fixtures,
            prompts_digest=prompts_digest,
        )
    return list(tasks.values()), table.notes
