"""The `checks` of a suite file, filled in from each row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agentgauge.tasks.questions.keys import Entry
from agentgauge.tasks.questions.options import listed_in
from agentgauge.tasks.questions.suite_file import CODE_KEYS, columns_in, renderer, templates_in

Cells = list[str]


class RowChecks:
    """A check is left out of a row in which one of its cells is empty."""

    def __init__(self, checks: Sequence[Entry], place: Callable[[str], int]) -> None:
        self._checks = [{key.lower(): value for key, value in check.items()} for check in checks]
        self._place = place
        self._used = [
            [place(name) for text in templates_in(check) for name in columns_in(text)] for check in checks
        ]

    def of(self, cells: Cells) -> Iterator[Entry]:
        for check, used in zip(self._checks, self._used, strict=True):
            if all(cells[place] not in ("", "[]") for place in used):
                kind = check["type"].strip()
                filled = {
                    key: value if key in CODE_KEYS else self._filled(value, cells, kind)
                    for key, value in check.items()
                }
                yield filled | {"type": kind}

    def _filled(self, value: Any, cells: Cells, kind: str) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(item, cells, kind) for key, item in value.items()}
        if isinstance(value, list):
            items = []
            for item in value:
                filled = self._filled(item, cells, kind)
                items += filled if isinstance(item, str) and isinstance(filled, list) else [filled]
            return items
        if not isinstance(value, str) or not columns_in(value):
            return value
        text = renderer(value, self._place)(cells)
        is_whole_cell = len(columns_in(value)) == 1 and text == cells[self._place(columns_in(value)[0])]
        data = listed_in(text) if is_whole_cell else None
        # In an answer, [3] is more likely a citation than a list.
        is_citation = isinstance(data, list) and len(data) == 1 and not isinstance(data[0], str)
        if is_citation and kind.endswith("_contains") and "answer" in kind:
            return text
        return data if isinstance(data, list | dict) else text
