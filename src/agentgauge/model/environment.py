"""The dependencies that a task needs installed."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from agentgauge.model.base import Text, Written

# The folders from which an environment's Python imports the workspace's code. They differ for each trial.
IMPORT_PATH = "AGENTGAUGE_IMPORT_PATH"


class OwnPackage(Written):
    """The workspace's own distribution. Its metadata is installed, and never its code."""

    name: Text
    version: Text = "0"
    entry_points: dict[str, dict[Text, Text]] = {}
    """By group, such as `console_scripts` or `pytest11`."""


@dataclass(frozen=True)
class Environment:
    """A task's `environment` with its files read, so that any machine can build it."""

    python: str = ""  # by default the version that runs agentgauge
    requirements: tuple[str, ...] = ()  # lines of a requirements file; without any there is no Python
    python_path: tuple[str, ...] = ()
    package: OwnPackage | None = None
    setup: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)  # for `setup`, and wheels
    env: Mapping[str, str] = field(default_factory=dict)
    members: tuple[OwnPackage, ...] = ()  # the workspace's other distributions
    indexes: Mapping[str, str] = field(
        default_factory=dict
    )  # by package: the only index that it may come from

    @property
    def own_packages(self) -> tuple[OwnPackage, ...]:
        return (self.package, *self.members) if self.package else self.members

    @cached_property
    def digest(self) -> str:
        package = self.package and self.package.model_dump_json(exclude_defaults=True)
        parts = [self.python, self.requirements, self.python_path, package, self.setup]
        parts += [str(sorted(self.files.items())), str(sorted(self.env.items()))]
        parts += [member.model_dump_json(exclude_defaults=True) for member in self.members]
        parts += sorted(self.indexes.items())
        return hashlib.sha256(str(parts).encode()).hexdigest()[:16]
