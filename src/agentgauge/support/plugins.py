"""Finds connectors, checks, evaluators, hooks and task formats by name."""

import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from agentgauge.model.connector import Connector
from agentgauge.model.errors import UsageError
from agentgauge.model.evidence import Evaluator
from agentgauge.model.hook import Hook
from agentgauge.model.task import Check, TaskFormat
from agentgauge.support.output import nearest

T = TypeVar("T")


@cache
def _installed(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points  # scanning is slow, and built-in names never need it

    return {entry.name: entry.value for entry in entry_points(group=f"agentgauge.{group}")}


@dataclass(frozen=True)
class ExtensionPoint(Generic[T]):
    noun: str
    group: str
    base: Any
    package: str  # its `BUILT_IN` maps names to `module:Name`, so that nothing is imported before its use

    def _built_in(self) -> dict[str, str]:
        return dict(pkgutil.resolve_name(f"{self.package}:BUILT_IN"))

    def names(self) -> list[str]:
        return list(self._built_in() | _installed(self.group))

    @cache  # noqa: B019 - the five instances live as long as the process
    def find(self, name: str) -> type[T]:
        """By built-in name, entry point or `module:Name`."""
        target = (
            name if ":" in name else self._built_in().get(name.lower()) or _installed(self.group).get(name)
        )
        if target is None:
            raise UsageError(f"unknown {self.noun} {name!r}; {nearest(name, self.names())}")
        try:
            found = pkgutil.resolve_name(target)
        except Exception as error:
            raise UsageError(
                f"{self.noun} {name!r} does not load: {type(error).__name__}: {error}"
            ) from error
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise UsageError(f"{self.noun} {name!r} is not a subclass of {self.base.__name__}")
        return found


def unusable_names(point: ExtensionPoint[Any], names: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The index of each name that cannot be found, and why."""
    for index, name in enumerate(names):
        try:
            point.find(name)
        except UsageError as error:
            yield index, str(error)


CONNECTORS: ExtensionPoint[Connector] = ExtensionPoint(
    "connector", "connectors", Connector, "agentgauge.connectors"
)
CHECKS: ExtensionPoint[Check] = ExtensionPoint("check type", "checks", Check, "agentgauge.scoring.checks")
EVALUATORS: ExtensionPoint[Evaluator] = ExtensionPoint(
    "evaluator", "evaluators", Evaluator, "agentgauge.scoring"
)
HOOKS: ExtensionPoint[Hook] = ExtensionPoint("hook", "hooks", Hook, "agentgauge.trial.hooks")
TASK_FORMATS: ExtensionPoint[TaskFormat] = ExtensionPoint(
    "task format", "task_formats", TaskFormat, "agentgauge.tasks"
)
