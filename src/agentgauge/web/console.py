"""What the console's pages and its API share."""

import contextlib
import gc
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Query, Request

from agentgauge.config.project import Project
from agentgauge.model.errors import UsageError
from agentgauge.tasks.suite import Suite
from agentgauge.web.services.judges import load_console
from agentgauge.web.services.results import Results
from agentgauge.web.services.tasks import current_suite


@dataclass(frozen=True)
class Console:
    started_with: Project
    results: Results

    @property
    def root(self) -> Path:
        return self.started_with.root

    def project(self) -> Project:
        """The project, read each time, so that an edit of the config needs no restart."""
        return load_console(self.root)[1]

    def suite(self, name: str | None) -> Suite:
        return current_suite(self.project(), name)

    def read_ahead(self) -> None:
        with contextlib.suppress(UsageError):  # the page that meets it will say so
            current_suite(self.started_with)
        self.results.read_ahead()
        # A full collection would walk all of that in the middle of some page.
        gc.freeze()


def _console(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


TheConsole = Annotated[Console, Depends(_console)]
# SQLite takes no integer past 64 bits.
Ordinal = Annotated[int, Query(ge=1, le=10**9)]
OptionalOrdinal = Annotated[int | None, Query(ge=1, le=10**9)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]
