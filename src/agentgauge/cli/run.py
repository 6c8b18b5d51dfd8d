"""`agentgauge run`"""

import sys
from collections.abc import Sequence
from typing import Any

import click

from agentgauge.cli.options import json_option, resume_option, run_options
from agentgauge.cli.progress import TerminalWatcher
from agentgauge.config.project import load_project
from agentgauge.model.errors import ExitCode
from agentgauge.model.options import RunOptions
from agentgauge.reports.json_report import write_json
from agentgauge.reports.publishing import run_and_publish
from agentgauge.runner.planning import plan_runs
from agentgauge.runner.results import RunResult, worst
from agentgauge.runner.resuming import plan_resumes


@click.command("run")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="The agent to evaluate. Repeatable.")
@run_options()
@resume_option
@json_option
def command(agents: tuple[str, ...], resume: str | None, as_json: bool, **choices: Any) -> None:
    """Evaluate agents, store the runs and write reports.

    Exits 0 when done, even if tasks failed; 1 below --fail-under; 2 on bad usage or config; 3 when faults or
    the budget spoiled the result; 130 when interrupted.
    """
    options, project = RunOptions.of(**choices), load_project()
    plans = (
        plan_runs(project, agents, options)
        if resume is None
        else plan_resumes(project, resume, agents, options)
    )
    watcher = TerminalWatcher(quiet=as_json)
    results = watcher.run(run_and_publish(plans, watcher))
    if as_json:
        print_reports(results, as_list=len(plans) > 1)
    codes = [result.exit_code() for result in results]
    for plan, code in zip(plans, codes, strict=False):
        if code is ExitCode.FINDING:
            watcher.say(f"{plan.manifest.agent}: the pass rate is under {plan.options.fail_under:g}%")
    if len(results) > 1:
        watcher.say(f"\nTo compare: agentgauge compare {' '.join(result.manifest.id for result in results)}")
    sys.exit(ExitCode.INTERRUPTED if watcher.interrupt.is_set() else worst(codes))


def print_reports(results: Sequence[RunResult], *, as_list: bool = False) -> None:
    if as_list:
        sys.stdout.write("[")
    for index, result in enumerate(results):
        if index:
            sys.stdout.write(",")
        with result.open() as run:
            write_json(run, sys.stdout)
    if as_list:
        sys.stdout.write("]\n")
