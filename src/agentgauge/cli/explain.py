"""`agentgauge explain`"""

import asyncio
import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from agentgauge.cli.errors import warn
from agentgauge.cli.options import json_option
from agentgauge.config.project import Project, load_project
from agentgauge.explain.causes import explain_run
from agentgauge.explain.stored import store_explanation, stored_explanation
from agentgauge.llm.prices import Prices
from agentgauge.model.errors import ExitCode
from agentgauge.model.explanation import Cause, Citation, Explanation
from agentgauge.reports.write import write_reports
from agentgauge.store.locate import locate_run, run_with_id, runs_of
from agentgauge.store.reader import RunFile
from agentgauge.support.formatting import dollars
from agentgauge.support.output import listed, one_line, quantity

_MOST_CHECKS = 20


@click.command("explain")
@click.argument("run")
@click.option("--baseline", metavar="RUN", help="Say what changed since. Default: its gate's or replay's.")
@click.option("--judge", metavar="NAME", help="A judge from the config, or PROVIDER/MODEL, to name modes.")
@click.option("--budget-usd", type=click.FloatRange(0, min_open=True), metavar="USD", help="Spend no more.")
@json_option
def command(
    run: str, baseline: str | None, judge: str | None, budget_usd: float | None, as_json: bool
) -> None:
    """Rank the causes of a run's failures.

    RUN is a run file, a run id, or results/AGENT for its latest run.
    """
    project = load_project()
    settings = project.judge(judge, None) if judge else None
    with RunFile(locate_run(run, project.results_dir)) as stored:
        path = locate_run(baseline, project.results_dir) if baseline else _baseline_of(project, stored)
        with RunFile(path) if path else contextlib.nullcontext() as earlier:
            found = explain_run(stored, earlier)
        if kept := stored_explanation(stored.path, stored.manifest):
            found.judge = kept.judge  # it was paid for
        reading = None
        if settings and found.failures:
            from agentgauge.explain.modes import read_failures

            prices = Prices(project.app.prices)
            reading = asyncio.run(read_failures(stored, found, settings.use(), prices, budget_usd, _say))
            found.judge = reading if reading.read else found.judge
        _keep(project, stored, found)
        found.judge = reading or found.judge
        errors = stored.summary.errors
    click.echo(found.model_dump_json(indent=1) if as_json else "\n".join(_lines(found, errors)))
    if reading and reading.unusable and not reading.read:
        sys.exit(ExitCode.INCONCLUSIVE)


def _say(text: str) -> None:
    click.echo(one_line(text, 400), err=True)


def _baseline_of(project: Project, run: RunFile) -> Path | None:
    gate = run.manifest.gate
    pin = gate.baseline if gate else None
    if pin and pin.last_line is None and (path := project.path(pin.path)).is_file():
        return path
    names = [*(gate.result.baseline.runs[::-1] if gate and gate.result else ()), run.manifest.replayed_from]
    path_of = (run_with_id(project.results_dir, name) for name in names if name)
    found = next(filter(None, path_of), None)
    if not found and any(names):
        warn("the baseline's run file is not here, so changes are not shown; name it with --baseline")
    return found


def _keep(project: Project, run: RunFile, found: Explanation) -> None:
    """Stores it, and writes the agent's reports again if they are of this run."""
    folder = project.results_dir / run.manifest.agent
    try:
        store_explanation(run.path, found)
        if [path.resolve() for path in runs_of(folder)[:1]] == [run.path]:
            write_reports(run, folder, run.manifest.options.lang or project.app.lang)
    except OSError as error:
        warn(f"the reports will not show this: {error.filename}: {error.strerror}")


def _examples(trials: Sequence[Citation]) -> str:
    names = [
        f"{each.task} #{each.repeat}" + (f" (step {', '.join(map(str, each.steps))})" if each.steps else "")
        for each in trials
    ]
    return one_line(listed(names, 3, str), 400)


def _causes(causes: Sequence[Cause]) -> Iterator[str]:
    for cause in causes:
        yield f"{cause.count:>6}  {one_line(cause.title, 400)}"
        yield f"        {one_line(cause.evidence, 400)}"
        yield f"        {_examples(cause.trials)}"


def _lines(found: Explanation, errors: int) -> Iterator[str]:
    left_out = f"; {quantity(errors, 'error')} left out" if errors else ""
    yield one_line(f"Run {found.run}: {found.failures} of {quantity(found.trials, 'trial')} failed{left_out}")
    if found.failures:
        yield "\nCauses"
        yield from _causes(found.causes)
    if found.unexplained:
        yield f"{found.unexplained:>6}  unexplained: nothing sets them apart from the passes beyond chance"
        yield f"        {_examples(found.unexplained_trials)}"
    if found.failed_checks:
        yield "\nFailed checks"
        yield from (f"{each.count:>6}  {one_line(each.check)}" for each in found.failed_checks[:_MOST_CHECKS])
        if more := len(found.failed_checks[_MOST_CHECKS:]):
            yield f"        and {more} more, which --json lists"
    if found.baseline:
        yield f"\nChanges since {one_line(found.baseline)}"
        yield from (f"        {one_line(text, 400)}" for text in found.changed_setup)
        yield from _causes(found.changes)
        if not found.changes:
            yield "        the traces do not differ beyond chance"
    if judge := found.judge:
        yield (
            f"\nA model's reading, not a measurement: {one_line(judge.model)} on {judge.read} of "
            f"{quantity(found.failures, 'failure')}, for {dollars(judge.cost_usd)}"
        )
        yield from _causes(judge.modes)
        if judge.unusable:
            yield f"        no usable reply for {quantity(judge.unusable, 'trial')}"
        if judge.stopped:
            yield f"        stopped early: {one_line(judge.stopped, 400)}"
