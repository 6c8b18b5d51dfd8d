"""Reads a task's http.yaml."""

from pathlib import Path

from agentgauge.model.errors import InvalidFileError, Problem
from agentgauge.model.http import Mock
from agentgauge.support.documents import invalid, read_yaml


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
