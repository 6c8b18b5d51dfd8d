"""Runs and gates with all that they write: reports, the history line, exports and the gate's summary.

A file that cannot be written costs neither the other files nor the verdict.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from agentgauge.explain.runs import store_regression
from agentgauge.model.errors import AgentgaugeError, ExitCode, UsageError
from agentgauge.planning.plan import RunPlan
from agentgauge.planning.resuming import spent_by
from agentgauge.reports.otlp import collector_url, write_spans
from agentgauge.reports.write import write_reports
from agentgauge.runner.execution import Watcher, execute
from agentgauge.runner.results import RunResult, worst
from agentgauge.support.output import replacing

if TYPE_CHECKING:
    from agentgauge.regression.gate.result import GateResult
    from agentgauge.regression.gate.run import GatePlan
    from agentgauge.runner.scoring import TraceScorer


async def run_and_publish(plans: Sequence[RunPlan], watcher: Watcher) -> list[RunResult]:
    """One agent after another, so that they do not slow each other. The budget is for all together."""
    results: list[RunResult] = []
    for plan in plans:
        if watcher.interrupt.is_set():
            break
        spent = spent_by_others(plan, plans)
        results.append(await execute(plan, watcher=watcher, spent_usd=spent, publish=publish))
    errors = await export(plans[0], results, watcher)
    return [replace(result, write_errors=(*result.write_errors, *errors)) for result in results]


def spent_by_others(plan: RunPlan, plans: Sequence[RunPlan]) -> float:
    """How much of the run's budget is gone: to the other plans, and to the runs that were started with it."""
    if plan.options.budget_usd is None:
        return 0.0
    runs = {*(each.manifest.id for each in plans), *(each.id for each in plan.manifest.together)}
    return spent_by(plan.project.results_dir, runs - {plan.manifest.id})


async def gate_and_publish(plan: "GatePlan", watcher: Watcher) -> "GateResult":
    from agentgauge.regression.gate.run import run_gate  # a plain run starts sooner without these
    from agentgauge.reports.gate_summary import write_gate_summary

    result, run = await run_gate(plan, watcher, publish)
    errors = [*run.write_errors, *await export(plan.run, [run], watcher)] if run else []
    if plan.options.summary:
        try:
            _write(plan.run.project.path(plan.options.summary), partial(write_gate_summary, result, run))
        except UsageError as error:
            watcher.warn(str(error))
    # A pass whose history line or JUnit file is lost would leave CI green and blind.
    if result.exit_code is ExitCode.DONE:
        result.exit_code = worst(error.exit_code for error in errors)
    return result


async def score_and_publish(scoring: "TraceScorer", watcher: Watcher) -> RunResult:
    result = await scoring.score(watcher, publish)
    errors = await export(scoring.plan, [result], watcher)
    return replace(result, write_errors=(*result.write_errors, *errors))


def publish(plan: RunPlan, result: RunResult) -> RunResult:
    """Write the run's reports and its history line."""
    folder = plan.project.results_dir / result.manifest.agent
    errors: list[AgentgaugeError] = []
    with result.open() as run:
        with contextlib.suppress(OSError, UsageError):  # `explain` can do it later, and say what is amiss
            store_regression(plan.project, run)
        try:
            write_reports(run, folder, plan.options.lang or plan.project.app.lang)
            result = replace(result, report=folder / "report.html")
        except OSError as error:
            again = f"agentgauge report --run {result.manifest.id}"
            errors.append(
                AgentgaugeError(f"cannot write the reports in {folder}: {error.strerror}; then: {again}")
            )
        if plan.options.history:
            from agentgauge.regression.history import append_history

            with _collecting(errors):
                append_history(plan.project.path(plan.options.history), run)
    return replace(result, write_errors=tuple(errors))


async def export(plan: RunPlan, results: Sequence[RunResult], watcher: Watcher) -> list[AgentgaugeError]:
    """Write `--otlp` and `--junit`. Lost telemetry is only a warning; the other errors are returned."""
    project, options = plan.project, plan.options
    collector = collector_url(options.otlp)
    errors: list[AgentgaugeError] = []
    with contextlib.ExitStack() as stack:
        is_wanted = collector or options.otlp or options.junit
        runs = [stack.enter_context(result.open()) for result in results if is_wanted]
        try:
            if collector:
                from agentgauge.reports.collector import send_spans  # protobuf is slow to import

                await send_spans(runs, collector)
            elif options.otlp:
                await asyncio.to_thread(_write, project.path(options.otlp), partial(write_spans, runs))
        except AgentgaugeError as error:
            watcher.warn(f"the spans were not exported: {error}")
        if options.junit:
            from agentgauge.reports.junit import write_junit

            with _collecting(errors):
                await asyncio.to_thread(_write, project.path(options.junit), partial(write_junit, runs))
    for failure in errors:
        watcher.error(str(failure))
    return errors


@contextlib.contextmanager
def _collecting(errors: list[AgentgaugeError]) -> Iterator[None]:
    try:
        yield
    except AgentgaugeError as error:
        errors.append(error)


def _write(path: Path, write: Callable[[TextIO], None]) -> None:
    try:
        with replacing(path) as file:
            write(file)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
