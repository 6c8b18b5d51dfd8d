"""Writes `--junit` and `--otlp` for the runs of one command."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from agentgauge.api.options import RunOptions
from agentgauge.api.results import RunResult
from agentgauge.api.watching import Watcher
from agentgauge.config.project import Project
from agentgauge.model.errors import AgentgaugeError, UsageError
from agentgauge.store.reader import RunFile
from agentgauge.support.output import replacing


async def export(
    project: Project, results: Sequence[RunResult], options: RunOptions, watcher: Watcher
) -> None:
    """Telemetry that cannot be delivered is a warning. A missing JUnit file would hide results from CI."""
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(result.open()) for result in results if options.otlp or options.junit]
        if options.otlp:
            try:
                await _export_spans(project, runs, options.otlp)
            except AgentgaugeError as error:
                watcher.warn(f"the spans were not exported: {error}")
        if options.junit:
            from agentgauge.reports.junit import write_junit

            await asyncio.to_thread(_write, project.path(options.junit), write_junit, runs)


async def _export_spans(project: Project, runs: Sequence[RunFile], target: str) -> None:
    from agentgauge.reports.otlp import send_spans, write_spans

    if "://" in target:
        await send_spans(runs, target)
    else:
        await asyncio.to_thread(_write, project.path(target), write_spans, runs)


def _write(path: Path, write: Callable[[Sequence[RunFile], TextIO], None], runs: Sequence[RunFile]) -> None:
    try:
        with replacing(path) as file:
            write(runs, file)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
