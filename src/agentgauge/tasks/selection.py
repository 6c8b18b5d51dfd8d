"""Picks tasks by id, glob, list number and tag."""

import fnmatch
import re
from collections.abc import Sequence

from agentgauge.model.errors import UsageError
from agentgauge.model.task import BrokenTask, Task
from agentgauge.support.output import nearest
from agentgauge.tasks.suite import Suite

_SEPARATORS = re.compile(r"[,，、;；]")
_NUMBERS = re.compile(r"(\d{1,9})(?:\s*[-–~～]\s*(\d{1,9}))?")


def select(suite: Suite, wanted: Sequence[str] = (), tags: Sequence[str] = ()) -> list[Task | BrokenTask]:
    """The tasks that match any of `wanted` and have any of `tags`, in the suite's order.

    A word that matches nothing is an error: a typo must not shrink a run unnoticed.
    """
    if not suite.tasks:
        raise UsageError(f"{suite.folder} holds no tasks; `agentgauge init` writes an example")
    tasks = list(suite.tasks)
    if wanted:
        ids = {task.id: number for number, task in enumerate(tasks, 1)}
        numbers = {
            number for text in wanted for word in _words(text, ids) for number in _numbers(word, ids, suite)
        }
        tasks = [task for number, task in enumerate(tasks, 1) if number in numbers]
    if tags:
        known = {tag.lower() for task in suite.tasks if isinstance(task, Task) for tag in task.tags}
        asked = {word for text in tags for word in _words(text.lower(), known)}
        if unknown := sorted(asked - known):
            raise UsageError(f"no task has the tag {unknown[0]!r}; {nearest(unknown[0], known)}")
        # Its tags are unknown, so a broken task stays: it must not vanish from the totals.
        tasks = [
            task for task in tasks if isinstance(task, BrokenTask) or asked & set(map(str.lower, task.tags))
        ]
    if not tasks:
        raise UsageError("no task matches the selection")
    return tasks


def _words(text: str, whole: set[str] | dict[str, int]) -> list[str]:
    return [text] if text in whole else [word.strip() for word in _SEPARATORS.split(text) if word.strip()]


def _numbers(word: str, ids: dict[str, int], suite: Suite) -> Sequence[int]:
    if word in ids:
        return [ids[word]]
    if match := _NUMBERS.fullmatch(word):
        first, last = int(match[1]), int(match[2] or match[1])
        if not 1 <= first <= last <= len(ids):
            raise UsageError(f"no task has the number {word}; they run from 1 to {len(ids)}")
        return range(first, last + 1)
    if found := [number for name, number in ids.items() if fnmatch.fnmatchcase(name.lower(), word.lower())]:
        return found
    problems = [str(found) for task in suite.tasks if isinstance(task, BrokenTask) for found in task.problems]
    unread = "".join(f"\n{line}" for line in ["these tasks did not load:", *problems]) if problems else ""
    raise UsageError(f"no task matches {word!r}; {nearest(word, ids)}{unread}")
