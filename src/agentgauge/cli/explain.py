"""`agentgauge explain`"""

import asyncio
import sys
import textwrap
from collections.abc import Iterator, Sequence

import click

from agentgauge.cli.errors import warn
from agentgauge.cli.options import json_option
from agentgauge.config.project import load_project
from agentgauge.explaining import Explainer
from agentgauge.model.errors import ExitCode, UsageError
from agentgauge.model.explanation import Cause, Citation, Explanation, StepFinding
from agentgauge.model.options import RunOptions
from agentgauge.store.locate import locate_run
from agentgauge.store.reader import RunFile
from agentgauge.support.formatting import dollars
from agentgauge.support.output import listed, one_line, printable, quantity

_MOST_CHECKS = 20


@click.command("explain")
@click.argument("run")
@click.argument("task", required=False)
@click.option("--baseline", metavar="RUN", help="Say what changed since. Default: its gate's or replay's.")
@click.option("--judge", metavar="NAME", help="A judge from the config, or PROVIDER/MODEL, to name modes.")
@click.option("--find-step", is_flag=True, help="Fork a failed trial of TASK to find the reply that lost it.")
@click.option("--repeat", type=click.IntRange(1), metavar="N", help="Which trial. Default: the first failed.")
@click.option("--budget-usd", type=float, metavar="USD", help="Spend no more.")
@json_option
def command(
    run: str,
    task: str | None,
    baseline: str | None,
    judge: str | None,
    find_step: bool,
    repeat: int | None,
    budget_usd: float | None,
    as_json: bool,
) -> None:
    """Rank the causes of a run's failures, or find the reply after which one trial was lost.

    RUN is a run file, a run id, or results/AGENT for its latest run.
    """
    if bool(task) != find_step or (repeat and not task):
        raise UsageError("give TASK and --find-step together, with --repeat to choose among its trials")
    if find_step and (baseline or judge):
        raise UsageError("--find-step takes no --baseline or --judge; forks are scored as the run was")
    project, budget_usd = load_project(), RunOptions.of(budget_usd=budget_usd).budget_usd
    with RunFile(locate_run(run, project.results_dir)) as stored:
        explainer = Explainer(project, stored, budget_usd, _say, warn)
        found: Explanation | StepFinding
        if task:
            found = asyncio.run(explainer.step(task, repeat))
            lines, is_open = _step_lines(found), found.is_open
        else:
            found = asyncio.run(explainer.causes(baseline, judge))
            lines = _lines(found, stored.summary.errors)
            is_open = bool(found.judge and found.judge.unusable and not found.judge.read)
    click.echo(found.model_dump_json(indent=1) if as_json else "\n".join(lines))
    sys.exit(ExitCode.INCONCLUSIVE if is_open else ExitCode.DONE)


def _step_lines(found: StepFinding) -> Iterator[str]:
    yield one_line(f"{found.task} #{found.repeat}: {found.conclusion}", 1000)
    texts = {
        "Its reply" + (f", at step {found.step}" if found.step else ""): found.reply,
        "A passing fork's": found.passing_reply,
        "The difference": found.divergence.diff if found.divergence else "",
    }
    for title, text in texts.items():
        if text:
            yield f"  {title}:\n" + textwrap.indent(printable(text.rstrip()), "    ")
    if found.changed_parts and found.result != "changed":
        yield f"  The agent has changed since the run: {listed(found.changed_parts, 5, one_line)}"
    yield f"  {quantity(found.live_requests, 'live request')}, {dollars(found.cost_usd)}"


def _say(text: str) -> None:
    click.echo(one_line(text, 400), err=True)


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
