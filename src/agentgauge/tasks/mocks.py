"""Reads a task's http.yaml."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.http import MOCKS_FILE, Mock
from agentgauge.model.task import BrokenTask, Task
from agentgauge.support.digests import data_digest
from agentgauge.support.documents import find_file, invalid, read_yaml


def with_mocks_beside(data_file: Path, tasks: Sequence[Task | BrokenTask]) -> Sequence[Task | BrokenTask]:
    """The rows of a data set share the http.yaml in its folder."""
    path = find_file(data_file.parent, MOCKS_FILE)
    if not (path and (mocks := read_mocks(path))):
        return tasks
    digest = mocks_digest(mocks)
    return [
        replace(task, mocks=mocks, sources=(*task.sources, path), digest=data_digest([task.digest, digest]))
        if isinstance(task, Task)
        else task
        for task in tasks
    ]


def mocks_digest(mocks: Sequence[Mock]) -> str:
    return data_digest([mock.model_dump_json(exclude_defaults=True) for mock in mocks])


def read_mocks(path: Path) -> tuple[Mock, ...]:
    document = read_yaml(path)
    if not isinstance(document.data, list | None):
        raise invalid(path, 1, "should be a list, each entry starting like `- url: https://api.example/*`")
    mocks: list[Mock] = []
    problems: list[Problem] = []
    for index, entry in enumerate(document.data or ()):
        try:
            mocks.append(document.validate(Mock, entry, (index,)))
        except InvalidFileError as error:
            problems += error.problems
    if problems:
        raise InvalidFileError(problems)
    return tuple(mocks)
